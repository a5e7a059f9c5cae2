-- Open fills in the words in braces.
CREATE SCHEMA {schema};
CREATE TABLE {schema}.format AS SELECT 1 AS version;

CREATE TABLE {schema}.subscriptions (
    sub   integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  bytea NOT NULL UNIQUE,
    topic bytea NOT NULL
);
CREATE INDEX ON {schema}.subscriptions (topic);

CREATE SEQUENCE {schema}.seq;

CREATE {unlogged} TABLE {schema}.messages (
    lane     bigint NOT NULL,            -- a hash of the key, or of the id if there is none
    seq      bigint NOT NULL DEFAULT nextval('{schema}.seq'),
    due      timestamptz,                -- when it is free; null while an older row has its lane
    token    bigint NOT NULL DEFAULT 0,  -- of its turn; 0 between turns
    sub      integer NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,
    id       bytea NOT NULL,
    key      bytea NOT NULL,
    payload  bytea NOT NULL,
    PRIMARY KEY (lane, sub, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX ON {schema}.messages (sub, due) WHERE due IS NOT NULL;

CREATE {unlogged} TABLE {schema}.seen (
    topic bigint NOT NULL,               -- a hash
    at    timestamptz NOT NULL,
    id    bytea NOT NULL,
    PRIMARY KEY (id, topic)
);

CREATE TABLE {schema}.dead (
    sub     integer NOT NULL,
    seq     bigint NOT NULL DEFAULT nextval('{schema}.seq'),
    lane    bigint NOT NULL,
    id      bytea NOT NULL,
    key     bytea NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (sub, seq)
);

-- Each operation is one function, so the server has all of a request before it
-- takes a lock, and a client that stalls holds none.
--
-- A queue swings between empty and huge faster than statistics can follow, so
-- the functions leave the planner only the indexes.

-- Whoever adds to a lane or removes from it holds its lock. Otherwise a publish
-- could queue behind a row whose ack no longer sees it, and wait for ever.
CREATE FUNCTION {schema}.lock_lanes(p_topic bigint, p_lanes bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'ackward needs default_transaction_isolation to be read committed';
    END IF;
    PERFORM pg_advisory_xact_lock(p_topic # bucket)
    FROM (SELECT DISTINCT lane & 31 AS bucket FROM unnest(p_lanes) lane ORDER BY 1) buckets;
END $$;

-- The caller holds the lanes' locks.
CREATE FUNCTION {schema}.append(p_sub integer, p_lanes bigint[], p_ids bytea[], p_keys bytea[], p_payloads bytea[], p_skip bytea[])
RETURNS void LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_firsts bigint[] := ARRAY(
        SELECT min(n) FROM unnest(p_lanes, p_ids) WITH ORDINALITY b(lane, id, n) WHERE id <> ALL (p_skip) GROUP BY lane);
BEGIN
    INSERT INTO {schema}.messages (sub, lane, id, key, payload, due)
    SELECT p_sub, b.lane, b.id, b.key, b.payload,
        CASE WHEN b.n = ANY (v_firsts) AND (
            SELECT m.seq FROM {schema}.messages m WHERE m.lane = b.lane AND m.sub = p_sub ORDER BY m.seq DESC LIMIT 1
        ) IS NULL THEN v_now END
    FROM unnest(p_lanes, p_ids, p_keys, p_payloads) WITH ORDINALITY b(lane, id, key, payload, n)
    WHERE b.id <> ALL (p_skip)
    ORDER BY b.n;
END $$;

-- The ids are distinct.
CREATE FUNCTION {schema}.publish(p_name bytea, p_topic bigint, p_lanes bigint[], p_ids bytea[], p_keys bytea[], p_payloads bytea[])
RETURNS void LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_subs integer[] := ARRAY(SELECT sub FROM {schema}.subscriptions WHERE topic = p_name);
    v_new bytea[];
    v_skip bytea[] := '{}';
BEGIN
    IF v_subs = '{}' THEN
        RETURN;
    END IF;
    PERFORM {schema}.lock_lanes(p_topic, p_lanes);
    WITH new AS (
        INSERT INTO {schema}.seen SELECT p_topic, now(), unnest(p_ids) ON CONFLICT DO NOTHING RETURNING id
    ) SELECT coalesce(array_agg(id), '{}') INTO v_new FROM new;
    IF cardinality(v_new) < cardinality(p_ids) THEN
        v_skip := ARRAY(SELECT unnest(p_ids) EXCEPT SELECT unnest(v_new));
    END IF;
    PERFORM {schema}.append(sub, p_lanes, p_ids, p_keys, p_payloads, v_skip) FROM unnest(v_subs) sub;
END $$;

CREATE FUNCTION {schema}.take(p_sub integer, p_token bigint, p_count integer, p_lease interval)
RETURNS TABLE (lane bigint, seq bigint, attempts integer, failures integer, lapsed boolean, id bytea, key bytea, payload bytea)
LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY
    UPDATE {schema}.messages m SET token = p_token, due = v_now + p_lease, attempts = m.attempts + 1
    FROM (
        SELECT f.ctid, f.token FROM {schema}.messages f WHERE f.sub = p_sub AND f.due <= v_now
        ORDER BY f.due LIMIT p_count FOR UPDATE SKIP LOCKED
    ) free
    WHERE m.ctid = free.ctid
    RETURNING m.lane, m.seq, m.attempts, m.failures, free.token <> 0, m.id, m.key, m.payload;
END $$;

CREATE FUNCTION {schema}.soonest(p_sub integer) RETURNS interval LANGUAGE plpgsql {planner} AS $$
BEGIN
    RETURN (SELECT due - clock_timestamp() FROM {schema}.messages WHERE sub = p_sub AND due IS NOT NULL ORDER BY due LIMIT 1);
END $$;

-- Like reschedule, it returns the positions, from 1, of the turns that still stood.
CREATE FUNCTION {schema}.remove(p_sub integer, p_topic bigint, p_bury boolean, p_lanes bigint[], p_seqs bigint[], p_tokens bigint[])
RETURNS integer[] LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_done integer[];
    v_now timestamptz := clock_timestamp();
BEGIN
    PERFORM {schema}.lock_lanes(p_topic, p_lanes);
    WITH gone AS (
        DELETE FROM {schema}.messages m
        USING (SELECT * FROM unnest(p_lanes, p_seqs, p_tokens) WITH ORDINALITY t(lane, seq, token, n) ORDER BY seq) t
        WHERE (m.lane, m.sub, m.seq, m.token) = (t.lane, p_sub, t.seq, t.token)
        RETURNING t.n, m.lane, m.seq, m.id, m.key, CASE WHEN p_bury THEN m.payload END AS payload
    ), buried AS (
        INSERT INTO {schema}.dead (sub, lane, id, key, payload) SELECT p_sub, lane, id, key, payload FROM gone WHERE p_bury
    ), freed AS (
        UPDATE {schema}.messages SET due = v_now WHERE ctid = ANY (ARRAY(
            SELECT behind.ctid FROM gone, LATERAL (
                SELECT m.ctid FROM {schema}.messages m
                WHERE m.lane = gone.lane AND m.sub = p_sub AND m.seq > gone.seq ORDER BY m.seq LIMIT 1
            ) behind))
    ) SELECT array_agg(n) INTO v_done FROM gone;
    RETURN v_done;
END $$;

CREATE FUNCTION {schema}.reschedule(p_sub integer, p_renew boolean, p_lanes bigint[], p_seqs bigint[], p_tokens bigint[], p_delays interval[], p_failures integer[])
RETURNS integer[] LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_done integer[];
BEGIN
    WITH moved AS (
        UPDATE {schema}.messages m
        SET due = clock_timestamp() + t.delay, failures = t.failures, token = CASE WHEN p_renew THEN m.token ELSE 0 END
        FROM (
            SELECT * FROM unnest(p_lanes, p_seqs, p_tokens, p_delays, p_failures) WITH ORDINALITY t(lane, seq, token, delay, failures, n)
            ORDER BY seq
        ) t
        WHERE (m.lane, m.sub, m.seq, m.token) = (t.lane, p_sub, t.seq, t.token)
        RETURNING t.n
    ) SELECT array_agg(n) INTO v_done FROM moved;
    RETURN v_done;
END $$;

CREATE FUNCTION {schema}.recall(p_sub integer, p_token bigint) RETURNS void LANGUAGE plpgsql {planner} AS $$
BEGIN
    UPDATE {schema}.messages SET token = 0, due = now(), attempts = attempts - 1
    WHERE sub = p_sub AND due > now() AND token = p_token;
END $$;

CREATE FUNCTION {schema}.revive(p_sub integer, p_topic bigint, p_ids bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_back record;
BEGIN
    PERFORM {schema}.lock_lanes(p_topic, ARRAY(SELECT generate_series(0, 31)::bigint));
    FOR v_back IN
        WITH back AS (DELETE FROM {schema}.dead WHERE sub = p_sub AND id IN (SELECT unnest(p_ids)) RETURNING *)
        SELECT * FROM back ORDER BY seq
    LOOP
        PERFORM {schema}.append(p_sub, ARRAY[v_back.lane], ARRAY[v_back.id], ARRAY[v_back.key], ARRAY[v_back.payload], '{}');
    END LOOP;
END $$;
