-- Each call of the adapter is one procedure, so the server has all of a request
-- before it takes a lock, and sends nothing until it has let go: a client that
-- stalls holds up nobody.

-- Takes a lock until the transaction ends, and says whether that meant waiting.
-- Publishers take turns at a topic's, so that messages become visible in the
-- order of their seqs, which a cursor needs. Consumers take turns at a
-- subscription's.
CREATE FUNCTION {schema}.lock(p_kind text, p_name text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_lock bigint := hashtextextended('{name} ' || p_kind || ' ' || p_name, 0);
BEGIN
    -- Under any other level, what the last holder wrote would stay hidden.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'ackward needs a transaction that is read committed';
    END IF;
    IF pg_try_advisory_xact_lock(v_lock) THEN
        RETURN false;
    END IF;
    PERFORM pg_advisory_xact_lock(v_lock);
    RETURN true;
END $$;

-- What a commit survives under the present settings: 0 is nothing, 1 a kill, and
-- 2 power loss too.
CREATE FUNCTION {schema}.durability() RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN current_setting('synchronous_commit') = 'off' THEN 0
        WHEN current_setting('fsync') = 'off' OR current_setting('full_page_writes') = 'off' THEN 1
        ELSE 2
    END
$$;

-- Whether the transaction is read committed, and as durable as the caller has
-- declared. Settings can change after Open, and a pooler shares sessions, so each
-- call asks.
CREATE FUNCTION {schema}.fit(p_durability integer) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT current_setting('transaction_isolation') = 'read committed' AND {schema}.durability() >= p_durability
$$;

-- Makes the transaction fit.
CREATE PROCEDURE {schema}.mend(p_durability integer) LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    IF p_durability > 0 AND {schema}.durability() = 0 THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    IF {schema}.durability() < p_durability THEN
        RAISE 'fsync or full_page_writes is off now, and the broker has promised to survive power loss: turn it on, or open the broker again';
    END IF;
END $$;

-- Commits, and returns once that is durable. It lets go of the lock first, so
-- that callers share syncs instead of queueing for one each. The log is written
-- in order, so syncing a later write covers this transaction and every one that
-- it saw, such as the first try of a call that is repeated.
--
-- A plain commit does as well for less, if the transaction has written something
-- and had its lock to itself.
CREATE PROCEDURE {schema}.finish(p_durability integer) LANGUAGE plpgsql AS $$
DECLARE
    v_row tid;
BEGIN
    SET LOCAL synchronous_commit = off;
    COMMIT;
    IF NOT {schema}.fit(p_durability) THEN CALL {schema}.mend(p_durability); END IF;
    INSERT INTO {schema}.syncs DEFAULT VALUES RETURNING ctid INTO v_row;
    DELETE FROM {schema}.syncs WHERE ctid = v_row;
    COMMIT;
END $$;

CREATE PROCEDURE {schema}.do_subscribe(p_durability integer, p_name text, p_topic text) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT {schema}.fit(p_durability) THEN CALL {schema}.mend(p_durability); END IF;
    INSERT INTO {schema}.subscriptions (name, topic) VALUES (p_name, p_topic) ON CONFLICT DO NOTHING;
    CALL {schema}.finish(p_durability);
END $$;

CREATE PROCEDURE {schema}.do_publish(
    p_durability integer, p_topic text, p_ids text[], p_keys text[], p_payloads bytea[], p_headers jsonb[], p_delay interval)
LANGUAGE plpgsql AS $$
DECLARE
    v_crowded boolean;
    v_stored boolean;
BEGIN
    IF NOT {schema}.fit(p_durability) THEN CALL {schema}.mend(p_durability); END IF;
    v_crowded := {schema}.lock('topic', p_topic);
    v_stored := {schema}.store(p_topic, p_ids, p_keys, p_payloads, p_headers, p_delay);
    IF v_crowded OR NOT v_stored THEN CALL {schema}.finish(p_durability); ELSE COMMIT; END IF;
END $$;

CREATE PROCEDURE {schema}.do_revive(p_durability integer, p_sub integer, p_topic text, p_ids text[]) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT {schema}.fit(p_durability) THEN CALL {schema}.mend(p_durability); END IF;
    PERFORM {schema}.lock('topic', p_topic);
    PERFORM {schema}.restore(p_sub, p_ids);
    CALL {schema}.finish(p_durability);
END $$;

CREATE PROCEDURE {schema}.do_take(p_durability integer, p_sub integer, p_token bigint, p_count integer, p_lease interval, INOUT wait double precision)
LANGUAGE plpgsql AS $$
DECLARE
    v_crowded boolean;
BEGIN
    IF NOT {schema}.fit(p_durability) THEN CALL {schema}.mend(p_durability); END IF;
    v_crowded := {schema}.lock('subscription', p_sub::text);
    wait := {schema}.take(p_sub, p_token, p_count, p_lease);
    IF wait IS NOT NULL THEN -- nobody is told of anything that it wrote
        SET LOCAL synchronous_commit = off;
        COMMIT;
    ELSIF v_crowded OR pg_current_xact_id_if_assigned() IS NULL THEN
        CALL {schema}.finish(p_durability);
    ELSE
        COMMIT;
    END IF;
END $$;

CREATE PROCEDURE {schema}.do_recall(p_durability integer, p_sub integer, p_token bigint) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT {schema}.fit(p_durability) THEN CALL {schema}.mend(p_durability); END IF;
    PERFORM {schema}.lock('subscription', p_sub::text);
    PERFORM {schema}.untake(p_token);
END $$;

-- stood is null if all did.
CREATE PROCEDURE {schema}.do_settle(
    p_durability integer, p_sub integer, p_verb text, p_seqs bigint[], p_tokens bigint[], p_delays interval[], p_failures integer[],
    INOUT stood integer[])
LANGUAGE plpgsql AS $$
DECLARE
    v_crowded boolean;
BEGIN
    IF NOT {schema}.fit(p_durability) THEN CALL {schema}.mend(p_durability); END IF;
    v_crowded := {schema}.lock('subscription', p_sub::text);
    stood := {schema}.settle(p_sub, p_verb, p_seqs, p_tokens, p_delays, p_failures);
    IF v_crowded OR stood = '{}' THEN CALL {schema}.finish(p_durability); ELSE COMMIT; END IF;
    stood := CASE WHEN cardinality(stood) < cardinality(p_seqs) THEN stood END;
END $$;
