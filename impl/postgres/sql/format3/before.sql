-- Sets the tables of format 3 aside. This script, those that make the present
-- format and after.sql run in one transaction. None of the old routines is left,
-- so every call of a process that knows only format 3 fails from then on.
SET LOCAL statement_timeout = 0;
-- The new tables must belong to the owner of the old ones, whoever migrates.
SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class WHERE oid = '{schema}.pages'::regclass;

-- This is the order in which the old routines take them.
LOCK TABLE {schema}.subscriptions, {schema}.cursors, {schema}.dead, {schema}.turns, {schema}.seen, {schema}.pages, {schema}.parked, {schema}.syncs;

-- A cursor's row could hold a lease. This makes a turn of it.
SELECT {schema}.unfold(c) FROM {schema}.cursors c;

-- Unlogged tables are in no publication.
CREATE UNLOGGED TABLE {schema}.old_subscriptions AS TABLE {schema}.subscriptions;
CREATE UNLOGGED TABLE {schema}.old_cursors AS TABLE {schema}.cursors;
CREATE UNLOGGED TABLE {schema}.old_turns AS SELECT sub, unnest(seqs) AS seq, due, token, attempts, failures, parked FROM {schema}.turns;
CREATE UNLOGGED TABLE {schema}.old_seen AS TABLE {schema}.seen;
CREATE UNLOGGED TABLE {schema}.old_dead AS TABLE {schema}.dead;

DROP ROUTINE {schema}.lock, {schema}.finish, {schema}.publish, {schema}.revive, {schema}.onward, {schema}.pages_of, {schema}.unpack,
    {schema}.fetch, {schema}.bits, {schema}.taken, {schema}.stretch, {schema}.unfold, {schema}.end_stretch, {schema}.ack_stretch,
    {schema}.park, {schema}.sift, {schema}.advance, {schema}.lease, {schema}.take, {schema}.recall, {schema}.detach, {schema}.discard,
    {schema}.settle;
DROP TABLE {schema}.subscriptions, {schema}.cursors, {schema}.turns, {schema}.seen, {schema}.dead, {schema}.syncs;
