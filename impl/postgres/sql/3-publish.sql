-- The first three arrays have an element for each message, and the others one
-- for each page: the positions of its first and last message, and its data.
-- The messages are fewer than the step of the sequence.
CREATE PROCEDURE {schema}.publish(
    p_name bytea, p_topic bigint, p_ids bytea[], p_lanes bigint[], p_ends integer[],
    p_firsts integer[], p_lasts integer[], p_pages bytea[])
LANGUAGE plpgsql AS $$
DECLARE
    v_subs integer[] := ARRAY(SELECT sub FROM {schema}.subscriptions WHERE topic = p_name);
    v_now timestamptz := now();
    v_repeats boolean := false;
    v_base bigint;
    v_crowded boolean;
BEGIN
    IF v_subs = '{}' THEN
        RETURN;
    END IF;
    v_crowded := {schema}.lock(p_topic);
    -- Repeats are rare, and a plain insert costs much less than ON CONFLICT.
    BEGIN
        INSERT INTO {schema}.seen SELECT v_now, unnest(p_ids);
    EXCEPTION WHEN unique_violation THEN
        WITH new AS (INSERT INTO {schema}.seen SELECT v_now, unnest(p_ids) ON CONFLICT DO NOTHING RETURNING id)
        SELECT array_agg(CASE WHEN nth = 1 AND id IN (SELECT id FROM new) THEN lane END ORDER BY n) INTO p_lanes
        FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY n) nth FROM unnest(p_ids, p_lanes) WITH ORDINALITY m(id, lane, n)) m;
        v_repeats := true;
    END;
    v_base := nextval('{schema}.page');
    FOR i IN 1..cardinality(v_subs) LOOP
        INSERT INTO {schema}.pages
        SELECT v_base + a, v_subs[i], p_lanes[a:z], p_ends[a:z], data
        FROM (SELECT unnest(p_firsts) a, unnest(p_lasts) z, unnest(p_pages) AS data) p -- in FROM, each would be stored first
        WHERE NOT v_repeats OR array_remove(p_lanes[a:z], NULL) <> '{}';
    END LOOP;
    IF v_crowded OR v_repeats THEN
        CALL {schema}.finish();
    ELSE
        COMMIT;
    END IF;
END $$;

CREATE PROCEDURE {schema}.revive(p_sub integer, p_topic bigint, p_ids bytea[]) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM {schema}.lock(p_topic);
    WITH back AS (DELETE FROM {schema}.dead WHERE sub = p_sub AND id IN (SELECT unnest(p_ids)) RETURNING *)
    INSERT INTO {schema}.pages (sub, lanes, ends, data) SELECT sub, ARRAY[lane], ARRAY[length(data)], data FROM back ORDER BY n;
    CALL {schema}.finish();
END $$;
