-- These find messages. The planner inlines them, and OFFSET 0 leaves it no plan
-- but one look into the index for each page or parked message.

-- The messages from a seq on, in order. after is where the cursor goes next:
-- past the page at its end, so that the page can go.
CREATE FUNCTION {schema}.onward(p_sub integer, p_from bigint) RETURNS TABLE (seq bigint, lane bigint, after bigint) LANGUAGE sql STABLE AS $$
    SELECT seq, lane, CASE WHEN seq = last THEN seq | 63 ELSE seq END + 1
    FROM (
        SELECT generate_series(first, last) seq, unnest(lanes) lane, last
        FROM (
            SELECT 64 * page AS first, 64 * page + cardinality(lanes) - 1 AS last, lanes FROM {schema}.pages
            WHERE sub = p_sub AND page >= p_from >> 6 ORDER BY page OFFSET 0
        ) p
    ) m WHERE seq >= p_from
$$;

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

-- Sets the bits from first to last.
CREATE FUNCTION {schema}.bits(first bigint, last bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (-1::bigint << first::integer) & ~(-2::bigint << last::integer)
$$;

-- What a take has leased. Bit i of wanted stands for message i of data, whose
-- seq is base + i. Being stable, it sees one moment, whatever is parked meanwhile.
CREATE FUNCTION {schema}.taken(p_sub integer, p_token bigint)
RETURNS TABLE (attempts integer, failures integer, lapsed boolean, stretch boolean, base bigint, wanted bigint, data bytea)
LANGUAGE plpgsql STABLE {planner} AS $$
DECLARE
    t {schema}.turns;
BEGIN
    RETURN QUERY SELECT 1, 0, false, true, 64 * p.page,
        {schema}.bits(greatest(c.start - 64 * p.page, 0), least(c.next - 64 * p.page, cardinality(p.lanes)) - 1), p.data
    FROM {schema}.cursors c, LATERAL (SELECT * FROM {schema}.pages WHERE sub = p_sub AND page BETWEEN c.start >> 6 AND (c.next - 1) >> 6 OFFSET 0) p
    WHERE c.sub = p_sub AND c.token = p_token;
    IF FOUND THEN
        RETURN;
    END IF;
    FOR t IN SELECT * FROM {schema}.turns WHERE token = p_token LOOP
        IF t.parked THEN
            RETURN QUERY SELECT t.attempts, t.failures, t.lapsed, false, m.seq, 1::bigint, m.data FROM {schema}.fetch(t.sub, t.seqs, t.lanes) m;
        ELSE
            RETURN QUERY SELECT t.attempts, t.failures, t.lapsed, false, 64 * p.page, p.wanted, p.data FROM {schema}.pages_of(t.sub, t.seqs) p;
        END IF;
    END LOOP;
END $$;
