-- These find messages. The planner inlines them, and OFFSET 0 leaves it no plan
-- but one look into the index for each page or parked message.

-- The pages of these messages, and which of them each has.
CREATE FUNCTION {schema}.pages_of(p_sub integer, p_seqs bigint[])
RETURNS TABLE (page bigint, wanted bigint, lanes bigint[], ends integer[], data bytea) LANGUAGE sql STABLE AS $$
    SELECT w.page, w.wanted, p.lanes, p.ends, p.data
    FROM (
        SELECT seq >> 6 AS page, bit_or(1::bigint << (seq & 63)::integer) AS wanted
        FROM (SELECT unnest(p_seqs) seq) named GROUP BY 1 ORDER BY 1
    ) w, LATERAL (SELECT * FROM {schema}.pages WHERE sub = p_sub AND page = w.page OFFSET 0) p
$$;

-- Messages that are not parked, each cut out of its page.
CREATE FUNCTION {schema}.unpack(p_sub integer, p_seqs bigint[])
RETURNS TABLE (lane bigint, seq bigint, alone boolean, data bytea) LANGUAGE sql STABLE AS $$
    SELECT lanes[i + 1], 64 * page + i, cardinality(lanes) = 1,
        substring(data FROM coalesce(ends[i], 0) + 1 FOR ends[i + 1] - coalesce(ends[i], 0))
    FROM (SELECT *, generate_series(0, cardinality(lanes) - 1) i FROM {schema}.pages_of(p_sub, p_seqs)) p
    WHERE (wanted >> i) & 1 = 1
$$;

-- Messages that are parked.
CREATE FUNCTION {schema}.fetch(p_sub integer, p_seqs bigint[], p_lanes bigint[])
RETURNS TABLE (lane bigint, seq bigint, data bytea) LANGUAGE sql STABLE AS $$
    SELECT w.lane, w.seq, coalesce(m.data, (SELECT data FROM {schema}.pages WHERE sub = p_sub AND page = w.seq >> 6))
    FROM (SELECT unnest(p_seqs) seq, unnest(p_lanes) lane) w,
        LATERAL (SELECT data FROM {schema}.parked WHERE lane = w.lane AND sub = p_sub AND seq = w.seq OFFSET 0) m
$$;

-- What a take has leased. Bit i of wanted stands for message i of data, whose
-- seq is base + i. Being stable, it sees one moment, whatever is parked meanwhile.
CREATE FUNCTION {schema}.taken(p_token bigint)
RETURNS TABLE (attempts integer, failures integer, lapsed boolean, base bigint, wanted bigint, data bytea)
LANGUAGE plpgsql STABLE {planner} AS $$
DECLARE
    t {schema}.turns;
BEGIN
    FOR t IN SELECT * FROM {schema}.turns WHERE token = p_token LOOP
        IF t.parked THEN
            RETURN QUERY SELECT t.attempts, t.failures, t.lapsed, m.seq, 1::bigint, m.data FROM {schema}.fetch(t.sub, t.seqs, t.lanes) m;
        ELSE
            RETURN QUERY SELECT t.attempts, t.failures, t.lapsed, 64 * p.page, p.wanted, p.data FROM {schema}.pages_of(t.sub, t.seqs) p;
        END IF;
    END LOOP;
END $$;
