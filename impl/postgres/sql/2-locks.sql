-- Each operation is one procedure, so the server has all of a request before it
-- takes a lock, and sends nothing until it has let go: a client that stalls
-- holds up nobody.
--
-- Publishers take turns at a topic's lock, so that pages become visible in the
-- order of their numbers, which a cursor needs. Consumers take turns at a
-- subscription's.
--
-- A queue swings between empty and huge faster than statistics can follow, so
-- the functions leave the planner only the indexes.

-- Takes a lock, and says whether that meant waiting.
CREATE FUNCTION {schema}.lock(p_lock bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'ackward needs default_transaction_isolation to be read committed';
    END IF;
    IF pg_try_advisory_xact_lock(p_lock) THEN
        RETURN false;
    END IF;
    PERFORM pg_advisory_xact_lock(p_lock);
    RETURN true;
END $$;

-- Commits, and returns once that is as durable as the server's settings make a
-- commit. It lets go of the lock first, so that callers share syncs instead of
-- queueing for one each. The log is written in order, so syncing a later write
-- covers this transaction and every one that it saw.
--
-- A plain COMMIT does as well for less, if the transaction has written
-- something and had its lock to itself.
CREATE PROCEDURE {schema}.finish() LANGUAGE plpgsql AS $$
DECLARE
    v_row tid;
BEGIN
    SET LOCAL synchronous_commit = off;
    COMMIT;
    INSERT INTO {schema}.syncs DEFAULT VALUES RETURNING ctid INTO v_row;
    DELETE FROM {schema}.syncs WHERE ctid = v_row;
    COMMIT;
END $$;
