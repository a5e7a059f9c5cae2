-- The unbroken runs of these seqs, which are in order.
CREATE FUNCTION {schema}.runs(p_seqs bigint[], OUT firsts bigint[], OUT lasts bigint[]) LANGUAGE plpgsql STABLE AS $$
BEGIN
    firsts := p_seqs[:1];
    lasts := p_seqs[cardinality(p_seqs):];
    IF lasts[1] - firsts[1] >= cardinality(p_seqs) THEN
        SELECT array_agg(first), array_agg(last) INTO firsts, lasts
        FROM (
            SELECT min(seq) AS first, max(seq) AS last
            FROM (SELECT unnest(p_seqs) AS seq, generate_series(1, cardinality(p_seqs)) AS n) s GROUP BY seq - n ORDER BY 1
        ) r;
    END IF;
END $$;

-- The messages with these seqs, by one look into the index for each run.
CREATE FUNCTION {schema}.rows_of(p_sub integer, p_seqs bigint[])
RETURNS TABLE (place tid, seq bigint, id text, key text, payload bytea, headers jsonb) LANGUAGE sql STABLE AS $$
    SELECT m.* FROM (SELECT unnest(firsts) AS first, unnest(lasts) AS last FROM {schema}.runs(p_seqs)) run, LATERAL (
        SELECT ctid, seq, id, key, payload, headers FROM {schema}.messages WHERE sub = p_sub AND seq BETWEEN first AND last OFFSET 0
    ) m
$$;

-- Returns those of the messages that are the oldest of their lanes, and queues the
-- others. p_lanes has the lane of each, and after them the lanes that are busy.
CREATE FUNCTION {schema}.sift(p_sub integer, p_seqs bigint[], p_lanes bigint[], p_any_queued boolean, OUT seqs bigint[], OUT lanes bigint[], OUT added integer)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(seq), array_agg(lane) INTO seqs, lanes
    FROM (
        SELECT lane, min(seq) AS seq FROM (SELECT unnest(p_lanes) AS lane, unnest(p_seqs) AS seq) m
        GROUP BY lane HAVING count(seq) = count(*) ORDER BY 2 OFFSET 0
    ) f
    WHERE NOT p_any_queued OR lane < 0 OR
        (SELECT true FROM {schema}.queued q WHERE q.lane = f.lane AND sub = p_sub ORDER BY seq DESC LIMIT 1) IS NULL;
    INSERT INTO {schema}.queued
    SELECT lane, seq, p_sub FROM (SELECT unnest(p_lanes) AS lane, unnest(p_seqs) AS seq) m WHERE seq IS NOT NULL AND seq NOT IN (SELECT unnest(seqs));
    GET DIAGNOSTICS added = ROW_COUNT;
END $$;

-- Moves the cursor, and leases up to p_count of the messages that it passes. The
-- others rest or are queued. more says that it stopped short of the end.
CREATE FUNCTION {schema}.advance(p_sub integer, p_token bigint, p_count integer, p_now timestamptz, p_lease interval, OUT leased integer, OUT more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    c {schema}.cursors;
    was {schema}.cursors;
    v_turns integer := 0;    -- that are not indexed,
    v_busy bigint[] := '{}'; -- and their lanes
    v_asked integer;
    v_last bigint;
    v_delayed boolean;
    v_seqs bigint[];
    v_lanes bigint[];
    v_all bigint[];
    v_free_seqs bigint[] := '{}';
    v_free_lanes bigint[] := '{}';
    v_added bigint;
BEGIN
    SELECT * INTO c FROM {schema}.cursors WHERE sub = p_sub;
    IF NOT FOUND THEN
        INSERT INTO {schema}.cursors VALUES (p_sub) RETURNING * INTO c;
    END IF;
    was := c;
    FOR v_lanes IN SELECT lanes FROM {schema}.turns WHERE sub + 0 = p_sub AND NOT indexed LOOP
        v_turns := v_turns + 1;
        v_busy := v_busy || v_lanes;
    END LOOP;
    IF v_turns > 32 OR cardinality(v_busy) > 256 + 8 * p_count THEN
        WITH moved AS (UPDATE {schema}.turns SET indexed = true WHERE sub + 0 = p_sub AND NOT indexed RETURNING seqs, lanes)
        INSERT INTO {schema}.queued SELECT lane, seq, p_sub FROM moved, unnest(lanes, seqs) m(lane, seq) WHERE lane >= 0;
        GET DIAGNOSTICS v_added = ROW_COUNT;
        c.queued := c.queued + v_added;
        v_busy := '{}';
    END IF;

    FOR v_round IN 0..3 LOOP
        -- What is left over rests in a turn, from which the next small takes are cheap.
        v_asked := greatest(p_count - cardinality(v_free_seqs), 32, 128 * v_round);
        SELECT array_agg(seq) FILTER (WHERE ready), array_agg(lane) FILTER (WHERE ready), bool_or(NOT ready), max(seq), count(*) = v_asked
        INTO v_seqs, v_lanes, v_delayed, v_last, more
        FROM (
            SELECT seq, {schema}.lane(m) AS lane, (not_before > p_now) IS NOT TRUE AS ready
            FROM {schema}.messages m WHERE sub = p_sub AND seq >= c.next ORDER BY seq LIMIT v_asked
        ) m;
        EXIT WHEN v_last IS NULL;
        IF v_delayed THEN
            INSERT INTO {schema}.turns
            SELECT p_sub, not_before, array_agg(seq ORDER BY seq), array_agg({schema}.lane(m) ORDER BY seq), true
            FROM {schema}.messages m WHERE sub = p_sub AND seq BETWEEN c.next AND v_last AND not_before > p_now GROUP BY not_before;
        END IF;
        c.next := v_last + 1;

        -- Most often nothing is in the way, which is cheaper to see than what is.
        v_all := v_lanes || v_busy || v_free_lanes;
        IF c.queued > 0 OR (SELECT count(*) FROM (SELECT DISTINCT unnest(v_all)) d) < cardinality(v_all) THEN
            SELECT seqs, lanes, c.queued + added INTO v_seqs, v_lanes, c.queued FROM {schema}.sift(p_sub, v_seqs, v_all, c.queued > 0);
        END IF;
        v_free_seqs := v_free_seqs || v_seqs;
        v_free_lanes := v_free_lanes || v_lanes;
        EXIT WHEN cardinality(v_free_seqs) >= p_count OR NOT more;
    END LOOP;

    leased := least(cardinality(v_free_seqs), p_count);
    IF leased > 0 THEN
        INSERT INTO {schema}.turns VALUES (p_sub, p_now + p_lease, v_free_seqs[:leased], v_free_lanes[:leased], false, p_token, 1);
    END IF;
    IF cardinality(v_free_seqs) > leased THEN
        INSERT INTO {schema}.turns VALUES (p_sub, p_now, v_free_seqs[leased + 1:], v_free_lanes[leased + 1:], false);
    END IF;
    IF c <> was THEN
        UPDATE {schema}.cursors SET next = c.next, queued = c.queued WHERE sub = p_sub;
    END IF;
END $$;

-- Leases up to p_count messages, unless p_token holds some already. If there are
-- none, it returns the seconds until one may be free, or -1.
CREATE FUNCTION {schema}.take(p_sub integer, p_token bigint, p_count integer, p_lease interval) RETURNS double precision
LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_want integer := p_count;
    t record;
    a record;
BEGIN
    IF EXISTS (SELECT FROM {schema}.turns WHERE token = p_token) THEN
        RETURN NULL;
    END IF;
    FOR t IN SELECT ctid, * FROM {schema}.turns WHERE sub = p_sub AND due <= v_now ORDER BY due LIMIT v_want LOOP
        IF cardinality(t.seqs) > v_want THEN
            INSERT INTO {schema}.turns VALUES (p_sub, t.due, t.seqs[v_want + 1:], t.lanes[v_want + 1:], t.indexed, t.token, t.attempts, t.failures);
        END IF;
        UPDATE {schema}.turns
        SET due = v_now + p_lease, token = p_token, attempts = attempts + 1, lapsed = token IS NOT NULL, seqs = seqs[:v_want], lanes = lanes[:v_want]
        WHERE ctid = t.ctid;
        v_want := v_want - cardinality(t.seqs);
        IF v_want <= 0 THEN
            RETURN NULL;
        END IF;
    END LOOP;
    a := {schema}.advance(p_sub, p_token, v_want, v_now, p_lease);
    IF v_want < p_count OR a.leased > 0 THEN
        RETURN NULL;
    ELSIF a.more THEN
        RETURN 0;
    END IF;
    RETURN coalesce((SELECT extract(epoch FROM due - v_now) FROM {schema}.turns WHERE sub = p_sub ORDER BY due LIMIT 1), -1);
END $$;

-- What a take has leased.
CREATE FUNCTION {schema}.taken(p_token bigint)
RETURNS TABLE (seq bigint, id text, key text, payload bytea, headers jsonb, attempts integer, failures integer, lapsed boolean)
LANGUAGE plpgsql STABLE {planner} AS $$
BEGIN
    RETURN QUERY SELECT m.seq, m.id, m.key, m.payload, m.headers, t.attempts, t.failures, t.lapsed
    FROM (SELECT * FROM {schema}.turns WHERE token = p_token ORDER BY seqs[1]) t, {schema}.rows_of(t.sub, t.seqs) m;
END $$;

CREATE FUNCTION {schema}.untake(p_token bigint) RETURNS void LANGUAGE plpgsql {planner} AS $$
BEGIN
    UPDATE {schema}.turns SET token = NULL, due = now(), attempts = attempts - 1 WHERE token = p_token;
END $$;
