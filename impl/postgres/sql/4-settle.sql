-- Offers the next message of each of these lanes, whose oldest have ended.
CREATE FUNCTION {schema}.promote(p_sub integer, p_seqs bigint[], p_lanes bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_rows tid[];
BEGIN
    -- One look into the index finds a message's own row, if it has one, and the next.
    SELECT array_agg(own) FILTER (WHERE own IS NOT NULL), array_agg(next) FILTER (WHERE next IS NOT NULL), array_agg(lane) FILTER (WHERE next IS NOT NULL)
    INTO v_rows, p_seqs, p_lanes
    FROM (
        SELECT ended.lane, own, next FROM (SELECT unnest(p_seqs) AS seq, unnest(p_lanes) AS lane) ended, LATERAL (
            SELECT min(place) FILTER (WHERE seq = ended.seq) AS own, min(seq) FILTER (WHERE seq > ended.seq) AS next
            FROM (SELECT ctid AS place, seq FROM {schema}.queued WHERE lane = ended.lane AND sub = p_sub AND seq >= ended.seq ORDER BY seq LIMIT 2) two
        ) q WHERE ended.lane >= 0 ORDER BY next
    ) pairs;
    IF v_rows IS NOT NULL THEN
        DELETE FROM {schema}.queued WHERE ctid = ANY (v_rows);
        UPDATE {schema}.cursors SET queued = queued - cardinality(v_rows) WHERE sub = p_sub;
    END IF;
    IF p_seqs IS NOT NULL THEN
        INSERT INTO {schema}.turns VALUES (p_sub, clock_timestamp(), p_seqs, p_lanes, true);
    END IF;
END $$;

-- Applies a verb of package remote to messages. The arrays have an element for
-- each, in the order of p_seqs; of equal seqs only the last counts. The last two
-- are for return and renew. It returns the positions whose tokens still stood.
CREATE FUNCTION {schema}.settle(p_sub integer, p_verb text, p_seqs bigint[], p_tokens bigint[], p_delays interval[], p_failures integer[])
RETURNS integer[] LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    t record;
    v_named integer[]; -- the positions of those in t
    v_seqs bigint[];
    v_lanes bigint[];
    v_stood integer[] := '{}';
    v_ended_seqs bigint[];
    v_ended_lanes bigint[];
BEGIN
    FOR t IN
        SELECT ctid, * FROM {schema}.turns
        WHERE token = ANY (p_tokens) AND sub + 0 = p_sub AND seqs[1] <= p_seqs[cardinality(p_seqs)] AND seqs[cardinality(seqs)] >= p_seqs[1]
    LOOP
        IF t.seqs = p_seqs AND t.token = ALL (p_tokens) THEN -- the usual case
            v_named := ARRAY(SELECT generate_series(1, cardinality(p_seqs)));
            v_seqs := t.seqs;
            v_lanes := t.lanes;
            t.seqs := NULL;
        ELSE
            SELECT array_agg(n) FILTER (WHERE named), array_agg(seq) FILTER (WHERE named), array_agg(lane) FILTER (WHERE named),
                array_agg(seq) FILTER (WHERE NOT named), array_agg(lane) FILTER (WHERE NOT named)
            INTO v_named, v_seqs, v_lanes, t.seqs, t.lanes
            FROM (
                SELECT *, n > 0 AND p_seqs[n] = seq AND p_tokens[n] = t.token AS named
                FROM (SELECT *, width_bucket(seq, p_seqs) AS n FROM (SELECT unnest(t.seqs) AS seq, unnest(t.lanes) AS lane) m OFFSET 0) m OFFSET 0
            ) m;
        END IF;
        CONTINUE WHEN v_named IS NULL;
        v_stood := v_stood || v_named;
        IF t.seqs IS NULL THEN
            DELETE FROM {schema}.turns WHERE ctid = t.ctid;
        ELSE
            UPDATE {schema}.turns SET seqs = t.seqs, lanes = t.lanes WHERE ctid = t.ctid;
        END IF;
        IF p_verb IN ('return', 'renew') THEN
            INSERT INTO {schema}.turns
            SELECT p_sub, v_now + p_delays[n], array_agg(seq ORDER BY seq), array_agg(lane ORDER BY seq), t.indexed,
                CASE WHEN p_verb = 'renew' THEN t.token END, t.attempts, p_failures[n]
            FROM unnest(v_named, v_seqs, v_lanes) m(n, seq, lane) GROUP BY p_delays[n], p_failures[n];
        ELSE
            v_ended_seqs := v_ended_seqs || v_seqs;
            v_ended_lanes := v_ended_lanes || v_lanes;
        END IF;
    END LOOP;

    IF v_ended_seqs IS NOT NULL THEN
        v_seqs := p_seqs;
        IF cardinality(v_stood) < cardinality(p_seqs) THEN
            v_seqs := ARRAY(SELECT unnest(v_ended_seqs) ORDER BY 1);
        END IF;
        IF p_verb = 'bury' THEN
            INSERT INTO {schema}.dead (sub, id, key, payload, headers) SELECT p_sub, id, key, payload, headers FROM {schema}.rows_of(p_sub, v_seqs);
        END IF;
        IF v_seqs[cardinality(v_seqs)] - v_seqs[1] < cardinality(v_seqs) THEN
            DELETE FROM {schema}.messages WHERE sub = p_sub AND seq BETWEEN v_seqs[1] AND v_seqs[cardinality(v_seqs)];
        ELSE
            DELETE FROM {schema}.messages WHERE ctid = ANY (ARRAY(SELECT place FROM {schema}.rows_of(p_sub, v_seqs)));
        END IF;
        IF (SELECT queued > 0 FROM {schema}.cursors WHERE sub = p_sub) THEN
            PERFORM {schema}.promote(p_sub, v_ended_seqs, v_ended_lanes);
        END IF;
    END IF;
    RETURN v_stood;
END $$;
