-- While nothing else of a subscription is out, and no two of the next messages
-- share a lane, nothing need be noted about each. They are leased as a stretch
-- of the log, of which the cursor keeps only the bounds. If one ack ends it
-- whole, that is all. Any other call first unfolds it into a turn.

-- Leases up to p_count messages as a stretch, and returns how many. It returns
-- null if they cannot be one.
CREATE FUNCTION {schema}.stretch(p_sub integer, p_from bigint, p_token bigint, p_count integer, p_due timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_count integer;
    v_lanes integer;
    v_after bigint;
BEGIN
    SELECT count(*), count(DISTINCT lane), max(after) INTO v_count, v_lanes, v_after
    FROM (SELECT * FROM {schema}.onward(p_sub, p_from) LIMIT p_count) m;
    IF v_lanes < v_count THEN -- a repeat has no lane, so it comes here too
        RETURN NULL;
    ELSIF v_count > 0 THEN
        UPDATE {schema}.cursors SET token = p_token, due = p_due, size = v_count, start = p_from, next = v_after WHERE sub = p_sub;
    END IF;
    RETURN v_count;
END $$;

CREATE FUNCTION {schema}.unfold(c {schema}.cursors) RETURNS {schema}.cursors LANGUAGE plpgsql AS $$
BEGIN
    IF c.token IS NOT NULL THEN
        INSERT INTO {schema}.turns
        SELECT c.due, c.token, c.sub, 1, 0, false, false, array_agg(seq), array_agg(lane)
        FROM (SELECT * FROM {schema}.onward(c.sub, c.start) LIMIT c.size) m;
        UPDATE {schema}.cursors SET token = NULL WHERE sub = c.sub RETURNING * INTO c;
    END IF;
    RETURN c;
END $$;

-- Deletes the stretch if p_token holds it, and says whether it did.
CREATE FUNCTION {schema}.end_stretch(p_sub integer, p_token bigint) RETURNS boolean LANGUAGE plpgsql {planner} AS $$
DECLARE
    v_from bigint;
    v_to bigint;
BEGIN
    SELECT swept, next INTO v_from, v_to FROM {schema}.cursors WHERE sub = p_sub AND token = p_token;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE {schema}.cursors SET token = NULL, swept = next, oldest = next WHERE sub = p_sub;
    DELETE FROM {schema}.pages WHERE sub = p_sub AND page >= v_from >> 6 AND page < v_to >> 6;
    RETURN true;
END $$;

CREATE PROCEDURE {schema}.ack_stretch(p_sub integer, p_lock bigint, p_token bigint, INOUT ended boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_crowded boolean := {schema}.lock(p_lock);
BEGIN
    ended := {schema}.end_stretch(p_sub, p_token);
    IF v_crowded AND ended THEN
        CALL {schema}.finish();
    ELSE
        COMMIT;
    END IF;
END $$;
