-- The start of every script. KEYS[1] is the root of the prefix, under which are:
--
--   format                the version of this layout
--   subscriptions         hash: subscription -> its topic
--   topic:T               set: the subscriptions of topic T
--   seen:T:N              set: ids published to T in the Nth dedup window
--   expiry                sorted set: those sets, by when they are no longer needed
--   sub:S                 stream: the unsettled messages of subscription S
--   sub:S:tails           hash: message key -> its newest entry read so far
--   sub:S:next            hash: entry -> the entry of its key that waits for it
--   sub:S:due             sorted set: each key's oldest entry, by when it is free
--   sub:S:turns           hash: entry -> "token attempts failures", and "cursor"
--                         -> the last entry read; the token is 0 between turns
--                         "soonest" -> the first time in waits, if there is one
--                         In those two, "#token" stands for all the entries of
--                         a first turn until anything but their ack happens
--   sub:S:later           stream: delayed messages, which a take moves to sub:S
--   sub:S:waits           sorted set: the entries of later, by when they are due
--   sub:S:dead            stream: dead letters
--
-- The root itself is never a key, and no key has a time to live.
local root = KEYS[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function after(ms)
  return string.format('%.0f', now + ms)
end

-- Calls a command with a list of arguments, unless the list is empty.
local function each(command, key, list)
  if #list == 0 then
    return {}
  end
  return redis.call(command, key, unpack(list))
end

-- Returns the first field called key, which other producers may put anywhere.
local function keyOf(fields)
  for i = 1, #fields, 2 do
    if fields[i] == 'key' then
      return fields[i + 1]
    end
  end
  return ''
end

-- Moves an entry to the end of another stream, if it is still there.
local function move(from, entry, to)
  local found = redis.call('XRANGE', from, entry, entry)[1]
  if found then
    redis.call('XADD', to, '*', unpack(found[2]))
    redis.call('XDEL', from, entry)
  end
end

-- Deletes the sets of ids whose time is up. Even a full server allows that.
local function forget()
  for _, set in ipairs(redis.call('ZRANGEBYSCORE', root .. 'expiry', '-inf', after(0))) do
    redis.call('UNLINK', set)
    redis.call('ZREM', root .. 'expiry', set)
  end
end

-- Keeps "soonest" beside the cursor, where a take reads it at no cost.
local function noteSoonest(stream)
  local soonest = redis.call('ZRANGE', stream .. ':waits', 0, 0, 'WITHSCORES')[2]
  if soonest then
    redis.call('HSET', stream .. ':turns', 'soonest', soonest)
  else
    redis.call('HDEL', stream .. ':turns', 'soonest')
  end
  return soonest
end

-- Gives each entry of a "#token" a turn of its own.
local function unfold(stream, token)
  local due, turns, bundle = stream .. ':due', stream .. ':turns', '#' .. token
  local entries = redis.call('HGET', turns, bundle)
  if not entries then
    return
  end
  local at, state, times, states, n = redis.call('ZSCORE', due, bundle), token .. ' 1 0', {}, {}, 0
  for entry in string.gmatch(entries, '%S+') do
    times[n + 1], times[n + 2], states[n + 1], states[n + 2], n = at, entry, entry, state, n + 2
  end
  redis.call('HDEL', turns, bundle)
  redis.call('ZREM', due, bundle)
  each('ZADD', due, times)
  each('HSET', turns, states)
end
