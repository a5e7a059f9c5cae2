-- Fills the tables of the present format from those that before.sql set aside.
SET LOCAL enable_nestloop = off;
SET LOCAL jit = off;
SET LOCAL work_mem = '64MB';

-- Format 3 kept names as bytes. This writes them as escape in text.go does.
CREATE FUNCTION {schema}.old_text(b bytea) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_text text := encode(b, 'escape');
    v_hex text;
BEGIN
    IF strpos(v_text, chr(92)) = 0 THEN -- it is ASCII without NUL or a backslash
        RETURN v_text;
    END IF;
    v_hex := chr(92) || 'x' || encode(b, 'hex');
    IF current_setting('server_encoding') <> 'UTF8' AND v_hex ~ '^(..)+[89a-f]' THEN
        RETURN v_hex;
    END IF;
    BEGIN
        v_text := convert_from(b, 'UTF8');
    EXCEPTION WHEN character_not_in_repertoire THEN
        RETURN v_hex;
    END;
    IF starts_with(v_text, chr(92) || 'x') AND substr(v_text, 3) ~ '^([0-9a-f]{2})+$' THEN
        RETURN CASE WHEN {schema}.old_text(decode(substr(v_text, 3), 'hex')) = v_text THEN v_hex ELSE v_text END;
    END IF;
    RETURN v_text;
END $$;

-- A message was laid out like this, with the lengths big-endian:
--
--   id length (2)  key length (2)  payload length (4)  id  key  payload
CREATE FUNCTION {schema}.old_message(data bytea) RETURNS TABLE (id text, key text, payload bytea) LANGUAGE sql STABLE AS $$
    SELECT {schema}.old_text(substring(data FROM 9 FOR i)), {schema}.old_text(substring(data FROM 9 + i FOR k)), substring(data FROM 9 + i + k)
    FROM (SELECT 256 * get_byte(data, 0) + get_byte(data, 1) AS i, 256 * get_byte(data, 2) + get_byte(data, 3) AS k) lengths
$$;

INSERT INTO {schema}.subscriptions OVERRIDING SYSTEM VALUE
SELECT sub, {schema}.old_text(name), {schema}.old_text(topic) FROM {schema}.old_subscriptions;
SELECT setval(pg_get_serial_sequence('{schema}.subscriptions', 'sub'), max(sub)) FROM {schema}.subscriptions;

-- An id came after a hash of its schema and topic.
INSERT INTO {schema}.seen
SELECT at, mark || {schema}.old_text(substring(id FROM 9)) FROM {schema}.old_seen JOIN (
    SELECT DISTINCT substring(sha256('{name}.'::bytea || topic) FOR 8) AS hash, {schema}.mark({schema}.old_text(topic)) AS mark FROM {schema}.old_subscriptions
) topics ON hash = substring(id FOR 8);

INSERT INTO {schema}.dead (sub, id, key, payload)
SELECT sub, m.* FROM {schema}.old_dead, {schema}.old_message(data) m ORDER BY n;

-- A page held up to 64 messages, settled ones too, and a repeat had no lane. An
-- unsettled message was parked, ahead of the cursor, in a turn, or listed in the
-- cursor's row. A parked one had no data if it was alone on its page.
INSERT INTO {schema}.messages
SELECT seq, sub, m.* FROM (
    SELECT sub, seq, coalesce(data, (SELECT data FROM {schema}.pages WHERE sub = k.sub AND page = k.seq >> 6)) AS data FROM {schema}.parked k
    UNION ALL
    SELECT sub, seq, substring(data FROM coalesce(ends[i - 1], 0) + 1 FOR ends[i] - coalesce(ends[i - 1], 0))
    FROM (
        -- A join after this step would copy a page for each of its messages.
        SELECT *, generate_series(1, cardinality(lanes)) AS i, generate_series(64 * page, 64 * page + cardinality(lanes) - 1) AS seq
        FROM {schema}.pages LEFT JOIN (SELECT sub, next FROM {schema}.old_cursors) c USING (sub)
    ) p
    WHERE lanes[i] IS NOT NULL AND (seq >= coalesce(next, 0) OR (sub, seq) IN (
        SELECT sub, seq FROM {schema}.old_turns WHERE NOT parked UNION SELECT sub, unnest(seqs) FROM {schema}.old_cursors
    ))
    OFFSET 0
) unsettled, {schema}.old_message(data) m;

-- Leases, back-offs and counts go on where they were.
WITH behind AS (
    SELECT sub, seq, {schema}.lane(m) AS lane FROM {schema}.messages m JOIN {schema}.old_cursors USING (sub) WHERE seq < next
), keyed AS (
    INSERT INTO {schema}.queued SELECT lane, seq, sub FROM behind WHERE lane >= 0 RETURNING sub
), counted AS (
    INSERT INTO {schema}.cursors
    SELECT sub, next, coalesce(n, 0) FROM {schema}.old_cursors LEFT JOIN (SELECT sub, count(*) AS n FROM keyed GROUP BY sub) k USING (sub)
)
INSERT INTO {schema}.turns
SELECT sub, coalesce(due, now()), array_agg(seq ORDER BY seq), array_agg(lane ORDER BY seq), true, token, coalesce(attempts, 0), coalesce(failures, 0)
FROM (SELECT sub, lane, min(seq) AS seq FROM behind GROUP BY sub, lane) oldest LEFT JOIN {schema}.old_turns USING (sub, seq)
GROUP BY sub, seq >> 6, due, token, attempts, failures;

-- Whoever could use the old tables can use the new ones.
DO $$
DECLARE
    a record;
BEGIN
    FOR a IN SELECT e.* FROM pg_class c, aclexplode(relacl) e WHERE c.oid = '{schema}.pages'::regclass LOOP
        EXECUTE format('GRANT %s ON ALL TABLES IN SCHEMA {schema} TO %s', a.privilege_type, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END);
    END LOOP;
END $$;

DROP FUNCTION {schema}.old_message, {schema}.old_text;
DROP TABLE {schema}.old_subscriptions, {schema}.old_cursors, {schema}.old_turns, {schema}.old_seen, {schema}.old_dead, {schema}.pages, {schema}.parked;
DROP SEQUENCE {schema}.page;
ALTER TABLE {schema}.format ADD PRIMARY KEY (version);
UPDATE {schema}.format SET version = 4;
