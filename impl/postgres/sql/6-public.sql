-- These are for programs that speak SQL, and run in the caller's transaction.

-- Says whether the message was stored: it is not if its id is a repeat, or if
-- the topic has no subscription.
CREATE FUNCTION {schema}.publish(topic text, id text, payload bytea, key text DEFAULT '', headers jsonb DEFAULT '{}', delay interval DEFAULT '0')
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_fault text;
BEGIN
    key := coalesce(key, '');
    payload := coalesce(payload, '');
    headers := nullif(headers, '{}');
    IF jsonb_typeof(headers) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'ackward: the headers must be an object';
    END IF;
    SELECT CASE
        WHEN coalesce(topic, '') = '' OR coalesce(id, '') = '' THEN 'the topic or the id is empty'
        WHEN greatest(length(convert_to(id, 'UTF8')), length(convert_to(publish.key, 'UTF8'))) > {max name} THEN 'the id or the key has more than {max name} bytes'
        WHEN length(payload) > {max payload} THEN 'the payload has more than {max payload} bytes'
        WHEN extract(epoch FROM delay) > {max delay} THEN 'the delay is more than {max delay} seconds'
        WHEN bool_or(jsonb_typeof(value) <> 'string') THEN 'the value of a header must be a string'
        WHEN bool_or(octet_length(name) NOT BETWEEN 1 AND {max header name} OR starts_with(lower(name COLLATE "C"), '{reserved}'))
            THEN 'the name of a header must have 1 to {max header name} bytes, and not begin with {reserved}'
        WHEN count(*) > {max headers} OR sum(length(convert_to(name || (value #>> '{}'), 'UTF8'))) > {max header bytes}
            THEN 'there are more than {max headers} headers, or they have more than {max header bytes} bytes'
    END INTO v_fault FROM jsonb_each(headers) h(name, value);
    IF v_fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'ackward: ' || v_fault;
    END IF;
    PERFORM {schema}.lock('topic', topic), pg_notify('{name}', topic);
    RETURN {schema}.store(topic, ARRAY[id], ARRAY[key], ARRAY[payload], ARRAY[headers], delay);
END $$;

-- Takes the lock of a subscription, and returns its number.
CREATE FUNCTION {schema}.enter(p_name text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_sub integer := (SELECT sub FROM {schema}.subscriptions WHERE name = p_name);
BEGIN
    IF v_sub IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('ackward: there is no subscription %L', p_name);
    END IF;
    PERFORM {schema}.lock('subscription', v_sub::text);
    RETURN v_sub;
END $$;

-- Leases the messages that are ready, up to count.
CREATE FUNCTION {schema}.receive(subscription text, count integer DEFAULT 1, lease interval DEFAULT '30 seconds')
RETURNS TABLE (token bigint, seq bigint, id text, key text, payload bytea, headers jsonb, attempt integer) LANGUAGE plpgsql AS $$
DECLARE
    v_sub integer := {schema}.enter(subscription);
    v_token bigint := hashtextextended(gen_random_uuid()::text, 0);
BEGIN
    IF (count BETWEEN 1 AND {max batch} AND lease > '0') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'ackward: the count must be 1 to {max batch}, and the lease above zero';
    END IF;
    WHILE {schema}.take(v_sub, v_token, count, lease) = 0 LOOP
    END LOOP;
    RETURN QUERY SELECT v_token, t.seq, t.id, t.key, t.payload, coalesce(t.headers, '{}'), t.attempts FROM {schema}.taken(v_token) t;
END $$;

-- Removes a message, and says whether it did: it does not if the message has
-- been received again since.
CREATE FUNCTION {schema}.ack(subscription text, token bigint, seq bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_sub integer := {schema}.enter(subscription);
BEGIN
    RETURN {schema}.settle(v_sub, 'remove', ARRAY[seq], ARRAY[token], NULL, NULL) <> '{}';
END $$;
