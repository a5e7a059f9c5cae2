CREATE FUNCTION {schema}.park(p_sub integer, p_seqs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO {schema}.parked SELECT lane, seq, p_sub, CASE WHEN NOT alone THEN data END FROM {schema}.unpack(p_sub, p_seqs);
END $$;

-- Sorts messages, which are in order, into those that are first in their lanes
-- and those that wait. One that is behind a parked message is parked, and in
-- neither. p_busy are the lanes of the turns that are not parked, and p_oldest
-- is the oldest parked message, if any.
CREATE FUNCTION {schema}.sift(
    p_sub integer, p_seqs bigint[], p_lanes bigint[], p_busy bigint[], p_oldest bigint,
    OUT free_seqs bigint[], OUT free_lanes bigint[], OUT waiting_seqs bigint[], OUT waiting_lanes bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    v_parked_lanes bigint[];
    v_behind bigint[];
BEGIN
    -- Most often no two share a lane, and that is quicker to find out.
    IF p_oldest IS NULL AND (SELECT count(*) FROM (SELECT DISTINCT unnest(p_busy || p_lanes)) l) = cardinality(p_busy) + cardinality(p_lanes) THEN
        free_seqs := p_seqs;
        free_lanes := p_lanes;
        RETURN;
    END IF;
    SELECT array_agg(seq) FILTER (WHERE free), array_agg(lane) FILTER (WHERE free), array_agg(lane) FILTER (WHERE NOT free)
    INTO free_seqs, free_lanes, v_parked_lanes
    FROM (
        -- From the newest down, since the dead rows of a lane are its oldest.
        SELECT seq, lane, p_oldest IS NULL OR (
            SELECT true FROM {schema}.parked m WHERE m.lane = f.lane AND m.sub = p_sub AND m.seq >= p_oldest ORDER BY m.seq DESC LIMIT 1
        ) IS NULL AS free
        FROM (
            SELECT lane, min(seq) AS seq
            FROM (SELECT unnest(p_busy || p_lanes) lane, unnest(array_fill(0::bigint, ARRAY[cardinality(p_busy)]) || p_seqs) seq) m
            GROUP BY lane HAVING min(seq) > 0 ORDER BY 2
        ) f OFFSET 0
    ) firsts;
    IF cardinality(free_seqs) = cardinality(p_seqs) THEN
        RETURN;
    END IF;
    SELECT array_agg(seq) FILTER (WHERE NOT behind), array_agg(lane) FILTER (WHERE NOT behind), array_agg(seq) FILTER (WHERE behind)
    INTO waiting_seqs, waiting_lanes, v_behind
    FROM (
        SELECT seq, lane, lane IN (SELECT unnest(v_parked_lanes)) AS behind FROM (SELECT unnest(p_seqs) seq, unnest(p_lanes) lane) m
        WHERE seq NOT IN (SELECT unnest(free_seqs)) OFFSET 0
    ) rest;
    IF v_behind IS NOT NULL THEN
        PERFORM {schema}.park(p_sub, v_behind);
    END IF;
END $$;

-- Leases up to p_count messages that have had no turn, moving the cursor, and
-- deletes the pages that are done with. It says whether it stopped short of the end.
CREATE FUNCTION {schema}.advance(was {schema}.cursors, p_token bigint, p_count integer, p_now timestamptz, p_lease interval, OUT leased integer, OUT more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    p_sub integer := was.sub;
    c {schema}.cursors := was;
    r record;
    v_turns integer := 0;      -- that are not parked,
    v_busy bigint[] := '{}';   -- their lanes,
    v_first bigint;            -- and their oldest message
    v_parked bigint;           -- the oldest parked message
    v_asked integer;
    v_seqs bigint[];
    v_lanes bigint[];
    v_free_seqs bigint[] := '{}';
    v_free_lanes bigint[] := '{}';
    v_overdue boolean := false;
BEGIN
    FOR r IN
        SELECT parked, seqs[1] AS seq, lanes FROM {schema}.turns WHERE sub + 0 = p_sub AND NOT parked AND seqs[1] >= c.swept
        UNION ALL
        (SELECT parked, seqs[1], NULL FROM {schema}.turns WHERE sub + 0 = p_sub AND parked AND seqs[1] >= c.oldest ORDER BY seqs[1] LIMIT 1)
    LOOP
        IF r.parked THEN
            v_parked := r.seq;
        ELSE
            v_turns := v_turns + 1;
            v_busy := v_busy || r.lanes;
            v_first := least(v_first, r.seq);
        END IF;
    END LOOP;

    FOR v_round IN 0..3 LOOP
        -- What is left over rests in a turn, from which the next small takes are cheap.
        v_asked := greatest(p_count - cardinality(v_free_seqs), 32, 128 * v_round);
        SELECT array_agg(seq), array_agg(lane) INTO v_seqs, v_lanes FROM (SELECT * FROM {schema}.onward(p_sub, c.next) WHERE lane IS NOT NULL LIMIT v_asked) m;
        more := coalesce(cardinality(v_seqs), 0) = v_asked;
        c.next := coalesce(v_seqs[cardinality(v_seqs)] + 1, c.next);
        IF NOT more THEN
            c.next := (c.next + 63) >> 6 << 6; -- so that the last page can go
        END IF;
        IF v_round = 0 THEN -- acks may have freed some of those that wait
            v_seqs := c.seqs || v_seqs;
            v_lanes := c.lanes || v_lanes;
            c.seqs := '{}';
            c.lanes := '{}';
        END IF;
        IF v_seqs <> '{}' THEN
            r := {schema}.sift(p_sub, v_seqs, v_lanes, v_busy || v_free_lanes, v_parked);
            v_free_seqs := v_free_seqs || r.free_seqs;
            v_free_lanes := v_free_lanes || r.free_lanes;
            c.seqs := c.seqs || r.waiting_seqs;
            c.lanes := c.lanes || r.waiting_lanes;
        END IF;
        EXIT WHEN cardinality(v_free_seqs) >= p_count OR NOT more;
    END LOOP;
    leased := least(cardinality(v_free_seqs), p_count);
    IF leased > 0 THEN
        INSERT INTO {schema}.turns VALUES (p_now + p_lease, p_token, p_sub, 1, 0, false, false, v_free_seqs[:leased], v_free_lanes[:leased]);
    END IF;
    IF cardinality(v_free_seqs) > leased THEN
        INSERT INTO {schema}.turns VALUES (p_now, NULL, p_sub, 0, 0, false, false, v_free_seqs[leased + 1:], v_free_lanes[leased + 1:]);
    END IF;

    -- Whatever waits is younger than a message of some turn.
    c.swept := least(v_first, v_free_seqs[1], c.next);
    c.oldest := least(v_parked, c.swept);
    IF c.next <> was.next THEN
        c.moves := c.moves + 1;
        IF c.moves % 64 = 0 THEN
            v_overdue := c.swept < c.mark;
            c.mark := c.next;
        END IF;
    END IF;
    -- These bound the pages that one message keeps, what a take reads, and the size of the cursor's row.
    IF v_overdue OR v_turns > 32 OR cardinality(v_busy) > 256 + 4 * p_count OR cardinality(c.seqs) > 480 THEN
        WITH moved AS (UPDATE {schema}.turns SET parked = true WHERE sub + 0 = p_sub AND NOT parked AND seqs[1] >= c.swept RETURNING seqs)
        SELECT ARRAY(SELECT unnest(seqs) FROM moved) INTO v_seqs;
        PERFORM {schema}.park(p_sub, v_seqs || c.seqs);
        c.seqs := '{}';
        c.lanes := '{}';
        c.swept := c.next;
    END IF;
    IF c.swept >> 6 > was.swept >> 6 THEN
        DELETE FROM {schema}.pages p WHERE sub = p_sub AND page >= was.swept >> 6 AND page < c.swept >> 6
            AND (c.oldest = c.swept OR cardinality(lanes) > 1 OR
                (SELECT true FROM {schema}.parked m WHERE m.lane = p.lanes[1] AND m.sub = p_sub AND m.seq = 64 * p.page) IS NULL);
    END IF;
    IF c <> was THEN
        UPDATE {schema}.cursors SET (next, swept, oldest, moves, mark, seqs, lanes) = (c.next, c.swept, c.oldest, c.moves, c.mark, c.seqs, c.lanes)
        WHERE sub = p_sub;
    END IF;
END $$;

-- Leases up to p_count messages. If there are none, it returns the seconds
-- until one may be free, or -1.
CREATE FUNCTION {schema}.lease(p_sub integer, p_token bigint, p_count integer, p_lease interval) RETURNS double precision
LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    v_want integer := p_count;
    t record;
    a record;
    c {schema}.cursors;
    v_quiet boolean;
    v_stretched integer;
BEGIN
    SELECT * INTO c FROM {schema}.cursors WHERE sub = p_sub;
    IF NOT FOUND THEN
        INSERT INTO {schema}.cursors VALUES (p_sub) RETURNING * INTO c;
    END IF;
    v_quiet := c.token IS NULL AND c.seqs = '{}';
    IF v_quiet AND c.oldest < c.next THEN
        v_quiet := NOT EXISTS (SELECT FROM {schema}.turns WHERE sub + 0 = p_sub AND parked = ANY ('{f, t}') AND seqs[1] >= c.oldest);
    END IF;
    IF v_quiet THEN
        v_stretched := {schema}.stretch(p_sub, c.next, p_token, p_count, v_now + p_lease);
        IF v_stretched > 0 THEN
            RETURN NULL;
        ELSIF v_stretched = 0 AND c.oldest = c.next THEN -- and so no page is left to delete
            RETURN -1;
        END IF;
    END IF;
    c := {schema}.unfold(c);
    FOR t IN SELECT ctid, * FROM {schema}.turns WHERE sub = p_sub AND due <= v_now ORDER BY due LIMIT v_want LOOP
        IF cardinality(t.seqs) > v_want THEN
            INSERT INTO {schema}.turns
            VALUES (t.due, t.token, p_sub, t.attempts, t.failures, false, t.parked, t.seqs[v_want + 1:], t.lanes[v_want + 1:]);
        END IF;
        UPDATE {schema}.turns
        SET due = v_now + p_lease, token = p_token, attempts = attempts + 1, lapsed = token IS NOT NULL, seqs = seqs[:v_want], lanes = lanes[:v_want]
        WHERE ctid = t.ctid;
        v_want := v_want - cardinality(t.seqs);
        IF v_want <= 0 THEN
            RETURN NULL;
        END IF;
    END LOOP;
    a := {schema}.advance(c, p_token, v_want, v_now, p_lease);
    IF v_want < p_count OR a.leased > 0 THEN
        RETURN NULL;
    ELSIF a.more THEN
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

CREATE FUNCTION {schema}.recall(p_sub integer, p_lock bigint, p_token bigint) RETURNS void LANGUAGE plpgsql {planner} AS $$
BEGIN
    PERFORM {schema}.lock(p_lock);
    PERFORM {schema}.unfold(c) FROM {schema}.cursors c WHERE sub = p_sub AND token = p_token;
    UPDATE {schema}.turns SET token = NULL, due = now(), attempts = attempts - 1 WHERE token = p_token;
END $$;
