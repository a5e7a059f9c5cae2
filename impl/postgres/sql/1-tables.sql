-- Open fills in the words in braces.
--
-- A subscription is a log of messages and a cursor. A message's row is written
-- once and deleted once, since an update would cost more than both. What changes
-- is kept for many messages together, in a turn.
--
-- The messages that must keep their order share a lane. Behind the cursor,
--
--   - the oldest message of each lane is in exactly one turn;
--   - every other has a row in queued;
--   - the messages of a key in an indexed turn have one too. The other turns are
--     few enough to be read at each take.
--
-- Every table has a replica identity, or a publication would forbid changing it.
CREATE TABLE {schema}.subscriptions (
    sub   integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  text COLLATE "C" NOT NULL UNIQUE,
    topic text COLLATE "C" NOT NULL
);
CREATE INDEX ON {schema}.subscriptions (topic);

CREATE {unlogged} TABLE {schema}.messages (
    seq        bigint NOT NULL,
    sub        integer NOT NULL,
    id         text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    payload    bytea NOT NULL,
    headers    jsonb,
    not_before timestamptz,
    PRIMARY KEY (sub, seq)
) WITH (toast_tuple_target = 8160);
-- Compressing a large payload takes longer than writing it.
ALTER TABLE {schema}.messages ALTER payload SET STORAGE EXTERNAL;

-- A message that has no place in an order gets a lane of its own, below zero.
-- Two keys whose hashes collide merely share an order.
CREATE FUNCTION {schema}.lane(m {schema}.messages) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN m.key = '' OR m.not_before IS NOT NULL THEN ~m.seq ELSE hashtextextended(m.key, 0) & 9223372036854775807 END
$$;

CREATE {unlogged} TABLE {schema}.cursors (
    sub    integer PRIMARY KEY,
    next   bigint NOT NULL DEFAULT 0, -- no message from this seq on has been looked at
    queued bigint NOT NULL DEFAULT 0  -- its rows in queued
);

-- Messages that are leased together, or that rest until the same time.
CREATE {unlogged} TABLE {schema}.turns (
    sub      integer NOT NULL,
    due      timestamptz NOT NULL,
    seqs     bigint[] NOT NULL, -- in order
    lanes    bigint[] NOT NULL,
    indexed  boolean NOT NULL,
    token    bigint, -- null while they rest
    attempts integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,
    lapsed   boolean NOT NULL DEFAULT false
) WITH (toast_tuple_target = 8160);
ALTER TABLE {schema}.turns ALTER seqs SET STORAGE EXTERNAL, ALTER lanes SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
CREATE INDEX ON {schema}.turns (sub, due);
CREATE INDEX ON {schema}.turns (token) WHERE token IS NOT NULL;
-- The sum keeps the planner from ever taking one of these indexes for another.
CREATE INDEX ON {schema}.turns ((sub + 0)) WHERE NOT indexed;

CREATE {unlogged} TABLE {schema}.queued (
    lane bigint NOT NULL,
    seq  bigint NOT NULL,
    sub  integer NOT NULL,
    PRIMARY KEY (lane, sub, seq)
);

CREATE {unlogged} TABLE {schema}.seen (
    at timestamptz NOT NULL,
    id text COLLATE "C" PRIMARY KEY -- after its topic's mark, since one column compares faster than two
);

CREATE FUNCTION {schema}.mark(topic text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT left(encode(int8send(hashtextextended(topic, 0)), 'base64'), 11)
$$;

CREATE TABLE {schema}.dead (
    n       bigint GENERATED ALWAYS AS IDENTITY,
    sub     integer NOT NULL,
    id      text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    payload bytea NOT NULL,
    headers jsonb,
    PRIMARY KEY (sub, n)
);
CREATE INDEX ON {schema}.dead (id);

-- Always empty: see finish.
CREATE TABLE {schema}.syncs ();
ALTER TABLE {schema}.syncs REPLICA IDENTITY FULL;
