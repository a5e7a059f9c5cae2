-- Open fills in the words in braces.
CREATE SCHEMA {schema};
CREATE TABLE {schema}.format AS SELECT 1 AS version;

CREATE TABLE {schema}.subscriptions (
    sub   integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  bytea NOT NULL UNIQUE,
    topic bytea NOT NULL
);
CREATE INDEX ON {schema}.subscriptions (topic);

-- One step numbers a whole publish.
CREATE SEQUENCE {schema}.seq INCREMENT 1024;

-- A message is inserted, read and deleted, and never updated.
CREATE {unlogged} TABLE {schema}.messages (
    seq     bigint NOT NULL DEFAULT nextval('{schema}.seq'),
    lane    bigint NOT NULL, -- a hash of its key, or else of its id, xor sub
    sub     integer NOT NULL,
    id      bytea NOT NULL,
    key     bytea NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (sub, seq)
);
-- The minus keeps the planner from ever searching a lane by the primary key.
CREATE INDEX ON {schema}.messages (lane, (-seq));

-- A message up to the cursor is in exactly one turn, or else waits for an older
-- one of its lane. One beyond the cursor has not been looked at.
CREATE {unlogged} TABLE {schema}.cursors (
    sub     integer PRIMARY KEY,
    cursor  bigint NOT NULL,
    oldest  bigint NOT NULL, -- no message is older
    waiting bigint NOT NULL  -- how many wait for an older one
);

-- Messages that are leased together, or that rest until the same time.
CREATE {unlogged} TABLE {schema}.turns (
    due      timestamptz NOT NULL,
    token    bigint, -- null while they rest
    sub      integer NOT NULL,
    attempts integer NOT NULL,
    failures integer NOT NULL,
    lapsed   boolean NOT NULL DEFAULT false,
    seqs     bigint[] NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX ON {schema}.turns (sub, due);
CREATE INDEX ON {schema}.turns (token) WHERE token IS NOT NULL;

CREATE {unlogged} TABLE {schema}.seen (
    topic bigint NOT NULL, -- a hash
    at    timestamptz NOT NULL,
    id    bytea NOT NULL,
    PRIMARY KEY (topic, id)
);

CREATE TABLE {schema}.dead (
    seq     bigint NOT NULL DEFAULT nextval('{schema}.seq'),
    lane    bigint NOT NULL,
    sub     integer NOT NULL,
    id      bytea NOT NULL,
    key     bytea NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (sub, seq)
);

-- Always empty: see finish.
CREATE TABLE {schema}.syncs ();
