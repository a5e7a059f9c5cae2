-- Each operation is one procedure, so the server has all of a request before it
-- takes a lock, and sends nothing until it has let go: a client that stalls
-- holds up nobody.
--
-- Publishers take turns at a topic's lock, so that rows become visible in the
-- order of seq, which a cursor needs. Consumers take turns at a subscription's.
--
-- A queue swings between empty and huge faster than statistics can follow, so
-- the functions leave the planner only the indexes.

-- Takes a lock, and says whether that meant waiting.
CREATE FUNCTION {schema}.lock(p_lock bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'ackward needs default_transaction_isolation to be read committed';
    END IF;
    IF pg_try_advisory_xact_lock(p_lock) THEN
        RETURN false;
    END IF;
    PERFORM pg_advisory_xact_lock(p_lock);
    RETURN true;
END $$;

-- Commits, and returns once that is as durable as the server's settings make a
-- commit. It lets go of the lock first, so that callers share syncs instead of
-- queueing for one each. The log is written in order, so syncing a later write
-- covers this transaction and every one that it saw.
--
-- A plain COMMIT does as well for less, if the transaction has written
-- something and had its lock to itself.
CREATE PROCEDURE {schema}.finish() LANGUAGE plpgsql AS $$
DECLARE
    v_row tid;
BEGIN
    SET LOCAL synchronous_commit = off;
    COMMIT;
    INSERT INTO {schema}.syncs DEFAULT VALUES RETURNING ctid INTO v_row;
    DELETE FROM {schema}.syncs WHERE ctid = v_row;
    COMMIT;
END $$;

-- The ids are distinct, and fewer than the step of the sequence.
CREATE PROCEDURE {schema}.publish(p_name bytea, p_topic bigint, p_lanes bigint[], p_ids bytea[], p_keys bytea[], p_payloads bytea[])
LANGUAGE plpgsql AS $$
DECLARE
    v_subs integer[] := ARRAY(SELECT sub FROM {schema}.subscriptions WHERE topic = p_name);
    v_repeats bytea[] := '{}';
    v_base bigint;
    v_crowded boolean;
BEGIN
    IF v_subs = '{}' THEN
        RETURN;
    END IF;
    v_crowded := {schema}.lock(p_topic);
    -- Repeats are rare, and a plain insert costs much less than ON CONFLICT.
    BEGIN
        INSERT INTO {schema}.seen SELECT p_topic, now(), unnest(p_ids);
    EXCEPTION WHEN unique_violation THEN
        WITH new AS (INSERT INTO {schema}.seen SELECT p_topic, now(), unnest(p_ids) ON CONFLICT DO NOTHING RETURNING id)
        SELECT ARRAY(SELECT unnest(p_ids) EXCEPT SELECT id FROM new) INTO v_repeats;
    END;
    v_base := nextval('{schema}.seq');
    FOR i IN 1..cardinality(v_subs) LOOP
        INSERT INTO {schema}.messages (seq, sub, lane, id, key, payload)
        SELECT v_base + n, v_subs[i], lane # v_subs[i], id, key, payload
        FROM (SELECT generate_series(1, cardinality(p_ids)) n, -- in FROM, each would be stored first
            unnest(p_lanes) lane, unnest(p_ids) id, unnest(p_keys) key, unnest(p_payloads) payload) m
        WHERE id <> ALL (v_repeats);
    END LOOP;
    IF v_crowded OR v_repeats <> '{}' THEN
        CALL {schema}.finish();
    ELSE
        COMMIT;
    END IF;
END $$;

-- Moves the cursor over up to p_count messages, and returns how many, and those
-- that are the oldest of their lanes. So each is looked at once, however long it waits.
CREATE FUNCTION {schema}.advance(p_sub integer, p_count integer, OUT passed integer, OUT free bigint[]) LANGUAGE plpgsql AS $$
DECLARE
    c record;
    v_last bigint;
    v_seqs bigint[];
    v_lanes bigint[];
BEGIN
    SELECT cursor, (SELECT seq FROM {schema}.messages WHERE sub = p_sub AND seq >= k.oldest ORDER BY seq LIMIT 1) AS oldest
    INTO c FROM {schema}.cursors k WHERE sub = p_sub;
    IF NOT FOUND THEN
        INSERT INTO {schema}.cursors VALUES (p_sub, 0, 0, 0) RETURNING cursor, oldest INTO c;
    END IF;
    SELECT count(*), max(seq), array_agg(seq), array_agg(lane) INTO passed, v_last, v_seqs, v_lanes
    FROM (SELECT seq, lane FROM {schema}.messages WHERE sub = p_sub AND seq > c.cursor AND c.oldest IS NOT NULL ORDER BY seq LIMIT p_count) next;
    IF passed = 0 THEN
        free := '{}';
        RETURN;
    END IF;
    free := ARRAY(
        SELECT f.seq FROM (SELECT lane, min(seq) AS seq FROM (SELECT unnest(v_lanes) lane, unnest(v_seqs) seq) next GROUP BY lane OFFSET 0) f
        WHERE c.oldest > c.cursor OR (
            SELECT true FROM {schema}.messages m
            WHERE m.lane = f.lane AND -m.seq BETWEEN -c.cursor AND -c.oldest AND m.sub + 0 = p_sub ORDER BY -m.seq LIMIT 1
        ) IS NULL
        ORDER BY f.seq);
    UPDATE {schema}.cursors SET cursor = v_last, oldest = c.oldest, waiting = waiting + passed - cardinality(free) WHERE sub = p_sub;
END $$;

-- Leases up to p_count messages. If there are none, it returns the seconds
-- until one may be free, or -1.
CREATE FUNCTION {schema}.lease(p_sub integer, p_token bigint, p_count integer, p_lease interval) RETURNS double precision
LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_want integer := p_count;
    v_asked integer;
    t record;
    a record;
BEGIN
    FOR t IN SELECT ctid, * FROM {schema}.turns WHERE sub = p_sub AND due <= v_now ORDER BY due LIMIT v_want LOOP
        IF cardinality(t.seqs) > v_want THEN
            INSERT INTO {schema}.turns VALUES (t.due, t.token, p_sub, t.attempts, t.failures, false, t.seqs[v_want + 1:]);
            t.seqs := t.seqs[:v_want];
        END IF;
        UPDATE {schema}.turns
        SET due = v_now + p_lease, token = p_token, attempts = attempts + 1, lapsed = token IS NOT NULL, seqs = t.seqs
        WHERE ctid = t.ctid;
        v_want := v_want - cardinality(t.seqs);
        IF v_want = 0 THEN
            RETURN NULL;
        END IF;
    END LOOP;
    FOR v_round IN 0..3 LOOP
        v_asked := greatest(v_want, 128 * v_round);
        a := {schema}.advance(p_sub, v_asked);
        IF a.free <> '{}' THEN
            INSERT INTO {schema}.turns VALUES (v_now + p_lease, p_token, p_sub, 1, 0, false, a.free[:v_want]);
        END IF;
        IF cardinality(a.free) > v_want THEN
            INSERT INTO {schema}.turns VALUES (v_now, NULL, p_sub, 0, 0, false, a.free[v_want + 1:]);
        END IF;
        v_want := v_want - cardinality(a.free);
        EXIT WHEN v_want <= 0 OR a.passed < v_asked;
    END LOOP;
    IF v_want < p_count THEN
        RETURN NULL;
    ELSIF a.passed = v_asked THEN
        RETURN 0;
    END IF;
    RETURN coalesce((SELECT extract(epoch FROM due - v_now) FROM {schema}.turns WHERE sub = p_sub ORDER BY due LIMIT 1), -1);
END $$;

CREATE PROCEDURE {schema}.take(p_sub integer, p_lock bigint, p_token bigint, p_count integer, p_lease interval, INOUT wait double precision)
LANGUAGE plpgsql AS $$
DECLARE
    v_crowded boolean := {schema}.lock(p_lock);
BEGIN
    wait := {schema}.lease(p_sub, p_token, p_count, p_lease);
    IF wait IS NOT NULL THEN
        SET LOCAL synchronous_commit = off;
        COMMIT;
    ELSIF v_crowded THEN
        CALL {schema}.finish();
    ELSE
        COMMIT;
    END IF;
END $$;

-- Finds messages, which exist and whose seqs are distinct. Most often they are
-- neighbours. For "seq = ANY" the planner may choose to read all of a subscription.
CREATE FUNCTION {schema}.locate(p_sub integer, p_seqs bigint[]) RETURNS tid[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_count integer := cardinality(p_seqs);
    v_first bigint;
    v_last bigint;
    v_rows tid[];
BEGIN
    SELECT min(seq), max(seq) INTO v_first, v_last FROM (SELECT unnest(p_seqs) seq) named;
    IF v_last - v_first < 256 * v_count THEN -- or the dead rows between them could be many
        v_rows := ARRAY(SELECT ctid FROM {schema}.messages WHERE sub = p_sub AND seq BETWEEN v_first AND v_last LIMIT v_count + 1);
        IF cardinality(v_rows) = v_count THEN
            RETURN v_rows;
        END IF;
    END IF;
    RETURN ARRAY(SELECT (SELECT ctid FROM {schema}.messages WHERE sub = p_sub AND seq = wanted) FROM unnest(p_seqs) wanted);
END $$;

CREATE FUNCTION {schema}.taken(p_token bigint)
RETURNS TABLE (seq bigint, attempts integer, failures integer, lapsed boolean, id bytea, key bytea, payload bytea)
LANGUAGE plpgsql STABLE {planner} AS $$
DECLARE
    t {schema}.turns;
    v_rows tid[];
BEGIN
    FOR t IN SELECT * FROM {schema}.turns WHERE token = p_token LOOP
        v_rows := {schema}.locate(t.sub, t.seqs);
        RETURN QUERY SELECT m.seq, t.attempts, t.failures, t.lapsed, m.id, m.key, m.payload
        FROM {schema}.messages m WHERE m.ctid = ANY (v_rows);
    END LOOP;
END $$;

-- Takes messages out of their turns, and returns the positions, from 1, of those
-- whose tokens still stood. A message may be named with an old token and a new.
CREATE FUNCTION {schema}.detach(p_seqs bigint[], p_tokens bigint[]) RETURNS bigint[] LANGUAGE plpgsql {planner} AS $$
DECLARE
    t {schema}.turns;
    v_named bigint[];
    v_positions bigint[];
    v_rest bigint[];
    v_stood bigint[] := '{}';
BEGIN
    FOR t IN DELETE FROM {schema}.turns WHERE token = ANY (p_tokens) RETURNING * LOOP
        SELECT array_agg(seq), array_agg(n) INTO v_named, v_positions
        FROM unnest(p_seqs, p_tokens) WITH ORDINALITY named(seq, token, n) WHERE token = t.token;
        IF v_named <> t.seqs THEN
            v_rest := ARRAY(SELECT unnest(t.seqs) EXCEPT SELECT unnest(v_named) ORDER BY 1);
            v_positions := ARRAY(SELECT n FROM unnest(v_named, v_positions) named(seq, n) WHERE seq IN (SELECT unnest(t.seqs)));
            IF v_rest <> '{}' THEN
                INSERT INTO {schema}.turns VALUES (t.due, t.token, t.sub, t.attempts, t.failures, t.lapsed, v_rest);
            END IF;
        END IF;
        v_stood := v_stood || v_positions;
    END LOOP;
    RETURN v_stood;
END $$;

-- Deletes messages, and offers the next of each lane.
CREATE FUNCTION {schema}.discard(p_sub integer, p_seqs bigint[], p_bury boolean) RETURNS void LANGUAGE plpgsql {planner} AS $$
DECLARE
    c {schema}.cursors;
    v_rows tid[] := {schema}.locate(p_sub, p_seqs);
    v_free bigint[];
BEGIN
    SELECT * INTO c FROM {schema}.cursors WHERE sub = p_sub;
    IF c.waiting > 0 THEN
        v_free := ARRAY(
            SELECT behind.seq FROM {schema}.messages gone, LATERAL (
                SELECT m.seq FROM {schema}.messages m
                WHERE m.lane = gone.lane AND -m.seq BETWEEN -c.cursor AND -gone.seq - 1 AND m.sub + 0 = p_sub ORDER BY -m.seq DESC LIMIT 1
            ) behind
            WHERE gone.ctid = ANY (v_rows) ORDER BY 1);
        IF v_free <> '{}' THEN
            INSERT INTO {schema}.turns (due, sub, attempts, failures, seqs) VALUES (clock_timestamp(), p_sub, 0, 0, v_free);
            UPDATE {schema}.cursors SET waiting = waiting - cardinality(v_free) WHERE sub = p_sub;
        END IF;
    END IF;
    IF p_bury THEN
        INSERT INTO {schema}.dead (lane, sub, id, key, payload)
        SELECT lane, sub, id, key, payload FROM {schema}.messages WHERE ctid = ANY (v_rows) ORDER BY seq;
    END IF;
    DELETE FROM {schema}.messages WHERE ctid = ANY (v_rows);
END $$;

-- The last three arrays are for the verbs return and renew.
CREATE PROCEDURE {schema}.settle(
    p_sub integer, p_lock bigint, p_verb text, p_seqs bigint[], p_tokens bigint[],
    p_delays interval[], p_attempts integer[], p_failures integer[], INOUT stood bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz;
    v_crowded boolean := {schema}.lock(p_lock);
BEGIN
    stood := {schema}.detach(p_seqs, p_tokens);
    IF p_verb IN ('remove', 'bury') THEN
        PERFORM {schema}.discard(p_sub, ARRAY(SELECT p_seqs[n] FROM unnest(stood) n), p_verb = 'bury');
    ELSE
        v_now := clock_timestamp();
        INSERT INTO {schema}.turns (due, token, sub, attempts, failures, seqs)
        SELECT v_now + delay, CASE WHEN p_verb = 'renew' THEN token END, p_sub, attempts, failures, array_agg(seq ORDER BY seq)
        FROM unnest(p_seqs, p_tokens, p_delays, p_attempts, p_failures) WITH ORDINALITY named(seq, token, delay, attempts, failures, n)
        WHERE n IN (SELECT unnest(stood)) GROUP BY delay, token, attempts, failures;
    END IF;
    IF v_crowded OR stood = '{}' THEN
        CALL {schema}.finish();
    ELSE
        COMMIT;
    END IF;
END $$;

CREATE FUNCTION {schema}.recall(p_lock bigint, p_token bigint) RETURNS void LANGUAGE plpgsql {planner} AS $$
BEGIN
    PERFORM {schema}.lock(p_lock);
    UPDATE {schema}.turns SET token = NULL, due = now(), attempts = attempts - 1 WHERE token = p_token;
END $$;

CREATE PROCEDURE {schema}.revive(p_sub integer, p_topic bigint, p_ids bytea[]) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM {schema}.lock(p_topic);
    WITH back AS (DELETE FROM {schema}.dead WHERE sub = p_sub AND id IN (SELECT unnest(p_ids)) RETURNING *)
    INSERT INTO {schema}.messages (lane, sub, id, key, payload) SELECT lane, sub, id, key, payload FROM back ORDER BY seq;
    CALL {schema}.finish();
END $$;
