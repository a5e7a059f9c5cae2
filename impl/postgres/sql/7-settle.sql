-- Takes messages out of their turns. p_seqs has those of the first token, in
-- order, up to position p_ends[1], then those of the second, and so on. For each
-- that its token still held it returns the position, the lane and whether it is parked.
CREATE FUNCTION {schema}.detach(
    p_sub integer, p_seqs bigint[], p_tokens bigint[], p_ends integer[], OUT stood integer[], OUT lanes bigint[], OUT parked boolean[])
LANGUAGE plpgsql {planner} AS $$
DECLARE
    t {schema}.turns;
    v_before integer := 0;
    v_named bigint[];
    a integer;
    z integer;
    v_stood integer[];
    v_lanes bigint[];
BEGIN
    PERFORM {schema}.unfold(c) FROM {schema}.cursors c WHERE sub = p_sub AND token = ANY (p_tokens);
    stood := '{}';
    FOR i IN 1..cardinality(p_tokens) LOOP
        v_named := p_seqs[v_before + 1:p_ends[i]];
        FOR t IN DELETE FROM {schema}.turns WHERE token = p_tokens[i] RETURNING * LOOP
            -- Most often one list is a stretch of the other.
            a := width_bucket(t.seqs[1], v_named);
            z := a + cardinality(t.seqs) - 1;
            IF a > 0 AND v_named[a:z] = t.seqs THEN
                v_stood := ARRAY(SELECT generate_series(v_before + a, v_before + z));
                v_lanes := t.lanes;
            ELSE
                a := width_bucket(v_named[1], t.seqs);
                z := a + cardinality(v_named) - 1;
                IF a > 0 AND t.seqs[a:z] = v_named THEN
                    v_stood := ARRAY(SELECT generate_series(v_before + 1, p_ends[i]));
                    v_lanes := t.lanes[a:z];
                    t.seqs := t.seqs[:a - 1] || t.seqs[z + 1:];
                    t.lanes := t.lanes[:a - 1] || t.lanes[z + 1:];
                ELSE
                    SELECT array_agg(v_before + n) FILTER (WHERE n IS NOT NULL), array_agg(lane) FILTER (WHERE n IS NOT NULL),
                        array_agg(seq) FILTER (WHERE n IS NULL), array_agg(lane) FILTER (WHERE n IS NULL)
                    INTO v_stood, v_lanes, t.seqs, t.lanes
                    FROM (
                        SELECT seq, lane, CASE WHEN v_named[n] = seq THEN n END AS n
                        FROM (SELECT seq, lane, width_bucket(seq, v_named) n FROM (SELECT unnest(t.seqs) seq, unnest(t.lanes) lane) m OFFSET 0) m
                        OFFSET 0
                    ) members;
                END IF;
                IF t.seqs <> '{}' THEN
                    INSERT INTO {schema}.turns VALUES (t.*);
                END IF;
                CONTINUE WHEN v_stood IS NULL;
            END IF;
            stood := stood || v_stood;
            lanes := lanes || v_lanes;
            parked := parked || array_fill(t.parked, ARRAY[cardinality(v_stood)]);
        END LOOP;
        v_before := p_ends[i];
    END LOOP;
END $$;

-- Ends messages that are in no turn any more, and offers the next of each parked
-- lane. For those that are not parked, the next take does the rest.
CREATE FUNCTION {schema}.discard(p_sub integer, p_seqs bigint[], p_stood integer[], p_lanes bigint[], p_parked boolean[], p_bury boolean)
RETURNS void LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_seqs bigint[];
    v_lanes bigint[];
    v_packed bigint[];
    v_rows tid[];
    v_pages bigint[];
BEGIN
    SELECT array_agg(p_seqs[n]) FILTER (WHERE parked), array_agg(lane) FILTER (WHERE parked), array_agg(p_seqs[n]) FILTER (WHERE NOT parked)
    INTO v_seqs, v_lanes, v_packed FROM (SELECT unnest(p_stood) n, unnest(p_lanes) lane, unnest(p_parked) parked) m;
    IF p_bury THEN
        INSERT INTO {schema}.dead (lane, sub, id, data)
        SELECT lane, p_sub, substring(data FROM 9 FOR 256 * get_byte(data, 0) + get_byte(data, 1)), data FROM (
            SELECT lane, seq, data FROM {schema}.fetch(p_sub, v_seqs, v_lanes) UNION ALL SELECT lane, seq, data FROM {schema}.unpack(p_sub, v_packed)
        ) m ORDER BY seq;
    END IF;
    -- One look into the index finds a message and the next of its lane.
    SELECT array_agg(ctid) FILTER (WHERE gone), array_agg(seq >> 6) FILTER (WHERE gone AND alone),
        array_agg(seq) FILTER (WHERE NOT gone), array_agg(lane) FILTER (WHERE NOT gone)
    INTO v_rows, v_pages, v_seqs, v_lanes
    FROM (
        SELECT m.*, w.lane, m.seq = w.seq AS gone FROM (SELECT unnest(v_seqs) seq, unnest(v_lanes) lane) w, LATERAL (
            SELECT ctid, seq, data IS NULL AS alone FROM {schema}.parked WHERE lane = w.lane AND sub = p_sub AND seq >= w.seq ORDER BY seq LIMIT 2
        ) m ORDER BY m.seq
    ) pairs;
    DELETE FROM {schema}.parked WHERE ctid = ANY (v_rows);
    IF v_pages IS NOT NULL THEN -- for "page = ANY" the planner may choose to read all of a subscription
        DELETE FROM {schema}.pages
        WHERE ctid = ANY (ARRAY(SELECT (SELECT ctid FROM {schema}.pages WHERE sub = p_sub AND page = wanted) FROM unnest(v_pages) wanted));
    END IF;
    IF v_seqs IS NOT NULL THEN
        INSERT INTO {schema}.turns VALUES (clock_timestamp(), NULL, p_sub, 0, 0, false, true, v_seqs, v_lanes);
    END IF;
END $$;

-- The first three arrays are as for detach, and the others are for the verbs
-- return and renew. stood is null if all did.
CREATE PROCEDURE {schema}.settle(
    p_sub integer, p_lock bigint, p_verb text, p_seqs bigint[], p_tokens bigint[], p_ends integer[],
    p_delays interval[], p_attempts integer[], p_failures integer[], INOUT stood integer[])
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz;
    v_crowded boolean := {schema}.lock(p_lock);
    d record := {schema}.detach(p_sub, p_seqs, p_tokens, p_ends);
BEGIN
    stood := CASE WHEN cardinality(d.stood) < cardinality(p_seqs) THEN d.stood END;
    IF p_verb IN ('return', 'renew') THEN
        v_now := clock_timestamp();
        INSERT INTO {schema}.turns
        SELECT v_now + p_delays[n], token, p_sub, p_attempts[n], p_failures[n], false, parked,
            array_agg(p_seqs[n] ORDER BY p_seqs[n]), array_agg(lane ORDER BY p_seqs[n])
        FROM (
            SELECT *, CASE WHEN p_verb = 'renew' THEN p_tokens[width_bucket(n - 1, p_ends) + 1] END AS token
            FROM unnest(d.stood, d.lanes, d.parked) m(n, lane, parked)
        ) m GROUP BY p_delays[n], token, p_attempts[n], p_failures[n], parked;
    ELSIF p_verb = 'bury' OR true = ANY (d.parked) THEN
        PERFORM {schema}.discard(p_sub, p_seqs, d.stood, d.lanes, d.parked, p_verb = 'bury');
    END IF;
    IF v_crowded OR stood = '{}' THEN
        CALL {schema}.finish();
    ELSE
        COMMIT;
    END IF;
END $$;
