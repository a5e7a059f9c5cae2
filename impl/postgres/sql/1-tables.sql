-- Open fills in the words in braces.
--
-- A subscription is a log of pages and a cursor. While all goes well a message
-- has no row of its own: it is leased and acked as an element of a turn's
-- arrays, and the lanes of all turns are few enough to be read at each take.
-- What would make them too many, or stays too long, is parked: it gets a row,
-- and an index finds its lane. Behind the cursor,
--
--   - the oldest unsettled message of each lane is in exactly one turn, or in
--     the stretch, beside which there is no turn;
--   - the others wait, in the cursor's row or parked;
--   - the messages of a lane are either all parked, or none is.
CREATE SCHEMA {schema};
CREATE TABLE {schema}.format AS SELECT 3 AS version;

CREATE TABLE {schema}.subscriptions (
    sub   integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  bytea NOT NULL UNIQUE,
    topic bytea NOT NULL
);
CREATE INDEX ON {schema}.subscriptions (topic);

-- One step numbers the pages of a whole publish.
CREATE SEQUENCE {schema}.page INCREMENT 1024;

-- Up to 64 messages of one publish, as page.go lays them out. The seq of a
-- message is 64 * page + its position from 0. A page is never updated.
CREATE {unlogged} TABLE {schema}.pages (
    page  bigint NOT NULL DEFAULT nextval('{schema}.page'),
    sub   integer NOT NULL,
    lanes bigint[] NOT NULL,  -- a hash of each key, or else id; null for a repeat
    ends  integer[] NOT NULL, -- where each message ends in data
    data  bytea NOT NULL,
    PRIMARY KEY (sub, page)
) WITH (toast_tuple_target = 8160);
-- Compressing a large payload takes longer than writing it.
ALTER TABLE {schema}.pages ALTER data SET STORAGE EXTERNAL;

CREATE {unlogged} TABLE {schema}.cursors (
    sub    integer PRIMARY KEY,
    next   bigint NOT NULL DEFAULT 0,  -- no message from this seq on has been looked at
    swept  bigint NOT NULL DEFAULT 0,  -- every message before this one is settled or parked
    oldest bigint NOT NULL DEFAULT 0,  -- every message before this one is settled
    moves  bigint NOT NULL DEFAULT 0,  -- how often next has changed
    mark   bigint NOT NULL DEFAULT 0,  -- what next was, up to 64 moves ago
    token  bigint,                     -- if not null, it holds a stretch:
    size   integer,                    -- so many messages,
    start  bigint,                     -- from this seq up to next,
    due    timestamptz,                -- until this time
    seqs   bigint[] NOT NULL DEFAULT '{}', -- the messages that wait and are not parked, in order
    lanes  bigint[] NOT NULL DEFAULT '{}'
) WITH (toast_tuple_target = 8160);

-- Messages that are leased together, or that rest until the same time.
CREATE {unlogged} TABLE {schema}.turns (
    due      timestamptz NOT NULL,
    token    bigint, -- null while they rest
    sub      integer NOT NULL,
    attempts integer NOT NULL,
    failures integer NOT NULL,
    lapsed   boolean NOT NULL,
    parked   boolean NOT NULL,
    seqs     bigint[] NOT NULL, -- in order
    lanes    bigint[] NOT NULL
) WITH (toast_tuple_target = 8160);
ALTER TABLE {schema}.turns ALTER seqs SET STORAGE EXTERNAL, ALTER lanes SET STORAGE EXTERNAL;
CREATE INDEX ON {schema}.turns (sub, due);
CREATE INDEX ON {schema}.turns (token) WHERE token IS NOT NULL;
-- The sum keeps the planner from ever taking one of these indexes for another.
CREATE INDEX ON {schema}.turns ((sub + 0), parked, (seqs[1]));

CREATE {unlogged} TABLE {schema}.parked (
    lane bigint NOT NULL,
    seq  bigint NOT NULL,
    sub  integer NOT NULL,
    data bytea, -- null if it is alone on its page, which then stays: a large message is never copied
    PRIMARY KEY (lane, sub, seq)
) WITH (toast_tuple_target = 8160);

CREATE {unlogged} TABLE {schema}.seen (
    at timestamptz NOT NULL,
    id bytea PRIMARY KEY -- after a hash of its topic, since one column compares faster than two
);

CREATE TABLE {schema}.dead (
    n    bigint GENERATED ALWAYS AS IDENTITY,
    lane bigint NOT NULL,
    sub  integer NOT NULL,
    id   bytea NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (sub, n)
);

-- Always empty: see finish.
CREATE TABLE {schema}.syncs ();
