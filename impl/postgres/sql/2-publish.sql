-- A queue swings between empty and huge faster than statistics can follow, so
-- the functions leave the planner only the indexes, and OFFSET 0 keeps it from
-- reordering a join. Their callers hold the lock of the topic or subscription.

-- The seq of a subscription's next message. Unlike a sequence, it cannot fall
-- behind the cursor when the rows are copied to another server.
CREATE FUNCTION {schema}.next_seq(p_sub integer) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_next bigint := coalesce((SELECT next FROM {schema}.cursors WHERE sub = p_sub), 0);
BEGIN
    RETURN coalesce((SELECT seq + 1 FROM {schema}.messages WHERE sub = p_sub AND seq >= v_next ORDER BY seq DESC LIMIT 1), v_next);
END $$;

-- Stores the messages whose ids are new for every subscription of the topic, and
-- says whether there were any. p_headers may be null.
CREATE FUNCTION {schema}.store(p_topic text, p_ids text[], p_keys text[], p_payloads bytea[], p_headers jsonb[], p_delay interval)
RETURNS boolean LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_subs integer[] := ARRAY(SELECT sub FROM {schema}.subscriptions WHERE topic = p_topic);
    v_now timestamptz := clock_timestamp();
    v_mark text := {schema}.mark(p_topic);
    v_sub integer;
    v_first bigint;
BEGIN
    IF v_subs = '{}' THEN
        RETURN false;
    END IF;
    -- Repeats are rare, and a plain insert costs much less than ON CONFLICT.
    BEGIN
        INSERT INTO {schema}.seen SELECT v_now, v_mark || unnest(p_ids);
    EXCEPTION WHEN unique_violation THEN
        WITH new AS (INSERT INTO {schema}.seen SELECT v_now, v_mark || unnest(p_ids) ON CONFLICT DO NOTHING RETURNING id)
        SELECT array_agg(id), array_agg(key), array_agg(payload), array_agg(headers) INTO p_ids, p_keys, p_payloads, p_headers
        FROM (
            SELECT * FROM unnest(p_ids, p_keys, p_payloads, p_headers) WITH ORDINALITY m(id, key, payload, headers, n)
            WHERE (n IN (SELECT min(n) FROM unnest(p_ids) WITH ORDINALITY m(id, n) GROUP BY id) AND v_mark || id IN (SELECT id FROM new)) IS TRUE
        ) firsts;
        IF p_ids IS NULL THEN
            RETURN false;
        END IF;
    END;
    FOREACH v_sub IN ARRAY v_subs LOOP
        v_first := {schema}.next_seq(v_sub);
        INSERT INTO {schema}.messages
        SELECT generate_series(v_first, v_first + cardinality(p_ids) - 1), v_sub, unnest(p_ids), unnest(p_keys), unnest(p_payloads), unnest(p_headers),
            CASE WHEN p_delay > '0' THEN v_now + p_delay END;
    END LOOP;
    RETURN true;
END $$;

CREATE FUNCTION {schema}.restore(p_sub integer, p_ids text[]) RETURNS void LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_first bigint := {schema}.next_seq(p_sub);
BEGIN
    WITH back AS (DELETE FROM {schema}.dead WHERE sub + 0 = p_sub AND id = ANY (p_ids) RETURNING *)
    INSERT INTO {schema}.messages SELECT v_first + row_number() OVER (ORDER BY n) - 1, sub, id, key, payload, headers FROM back;
END $$;
