-- A dump of what the outbox wrote with version 1 of its tables. The message a1 was
-- sent, b1 failed, and b2, a2, b3 and c1 are unsent.
BEGIN TRANSACTION;
CREATE TABLE ackward_outbox (
	seq        INTEGER PRIMARY KEY AUTOINCREMENT,
	id         TEXT NOT NULL,
	topic      TEXT NOT NULL,
	key        TEXT NOT NULL,
	payload    BLOB,
	lane       BIGINT,
	attempts   INTEGER NOT NULL DEFAULT 0,
	retry_at   BIGINT,
	last_error TEXT
);
INSERT INTO "ackward_outbox" VALUES(2,'b1','t','b',X'00FF6231',-1189758071779649069,1,1799177788312144767,'no answer');
INSERT INTO "ackward_outbox" VALUES(3,'b2','t','b',X'00FF6232',-1189758071779649069,0,NULL,NULL);
INSERT INTO "ackward_outbox" VALUES(4,'a2','t','a',X'00FF6132',-4868507570698649286,0,NULL,NULL);
INSERT INTO "ackward_outbox" VALUES(5,'b3','t','b',X'00FF6233',-1189758071779649069,0,NULL,NULL);
INSERT INTO "ackward_outbox" VALUES(6,'c1','t','c',X'00FF6331',6624450334246560356,0,NULL,NULL);
CREATE TABLE ackward_outbox_turn (one INTEGER PRIMARY KEY, since BIGINT NOT NULL);
INSERT INTO "ackward_outbox_turn" VALUES(1,0);
CREATE TABLE ackward_versions (name TEXT PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO "ackward_versions" VALUES('outbox',1);
CREATE INDEX ackward_outbox_blocked ON ackward_outbox (lane) WHERE attempts > 0;
CREATE INDEX ackward_outbox_retries ON ackward_outbox (retry_at) WHERE attempts > 0;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('ackward_outbox',6);
COMMIT;
