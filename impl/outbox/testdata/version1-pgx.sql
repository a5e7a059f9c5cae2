-- A dump of what the outbox wrote with version 1 of its tables. The message a1 was
-- sent, b1 failed, and b2, a2, b3 and c1 are unsent.
CREATE TABLE ackward_outbox (
    seq bigint NOT NULL,
    id text NOT NULL,
    topic text NOT NULL,
    key text NOT NULL,
    payload bytea,
    lane bigint,
    attempts integer DEFAULT 0 NOT NULL,
    retry_at bigint,
    last_error text
);
CREATE FUNCTION ackward_outbox_due(bigint, bigint, bigint) RETURNS SETOF ackward_outbox
    LANGUAGE sql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $_$ SELECT * FROM ackward_outbox WHERE attempts > 0 AND (retry_at <= $1 OR retry_at > $2)
	ORDER BY retry_at LIMIT $3 $_$;
CREATE FUNCTION ackward_outbox_fresh(bigint) RETURNS SETOF ackward_outbox
    LANGUAGE sql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $_$ SELECT * FROM ackward_outbox o WHERE attempts = 0 AND NOT EXISTS
	(SELECT 1 FROM ackward_outbox f WHERE f.attempts > 0 AND f.lane = o.lane) ORDER BY seq LIMIT $1 $_$;
CREATE FUNCTION ackward_outbox_remove(bigint[]) RETURNS void
    LANGUAGE sql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $_$ DELETE FROM ackward_outbox WHERE seq = ANY ($1) $_$;
ALTER TABLE ackward_outbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ackward_outbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE ackward_outbox_turn (
    one integer NOT NULL,
    since bigint NOT NULL
);
CREATE TABLE ackward_versions (
    name text NOT NULL,
    version integer NOT NULL
);
INSERT INTO ackward_outbox OVERRIDING SYSTEM VALUE VALUES (3, 'b2', 't', 'b', '\x00ff6232', -1189758071779649069, 0, NULL, NULL);
INSERT INTO ackward_outbox OVERRIDING SYSTEM VALUE VALUES (2, 'b1', 't', 'b', '\x00ff6231', -1189758071779649069, 1, 1799177788473818706, 'no answer');
INSERT INTO ackward_outbox OVERRIDING SYSTEM VALUE VALUES (4, 'a2', 't', 'a', '\x00ff6132', -4868507570698649286, 0, NULL, NULL);
INSERT INTO ackward_outbox OVERRIDING SYSTEM VALUE VALUES (5, 'b3', 't', 'b', '\x00ff6233', -1189758071779649069, 0, NULL, NULL);
INSERT INTO ackward_outbox OVERRIDING SYSTEM VALUE VALUES (6, 'c1', 't', 'c', '\x00ff6331', 6624450334246560356, 0, NULL, NULL);
INSERT INTO ackward_outbox_turn VALUES (1, 0);
INSERT INTO ackward_versions VALUES ('outbox', 1);
SELECT pg_catalog.setval('ackward_outbox_seq_seq', 6, true);
ALTER TABLE ONLY ackward_outbox
    ADD CONSTRAINT ackward_outbox_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY ackward_outbox_turn
    ADD CONSTRAINT ackward_outbox_turn_pkey PRIMARY KEY (one);
ALTER TABLE ONLY ackward_versions
    ADD CONSTRAINT ackward_versions_pkey PRIMARY KEY (name);
CREATE INDEX ackward_outbox_blocked ON ackward_outbox USING btree (lane) WHERE (attempts > 0);
CREATE INDEX ackward_outbox_retries ON ackward_outbox USING btree (retry_at) WHERE (attempts > 0);
