-- ARGV: subscription, token, count, lease.
-- Returns the wait in ms or -1; the entries of the turns, as the stream has
-- them; and for the first of those, their "token attempts failures" until now.
local call = redis.call
local stream, token, want = root .. 'sub:' .. ARGV[1], ARGV[2], tonumber(ARGV[3])
local due, turns, tails = stream .. ':due', stream .. ':turns', stream .. ':tails'
local cursor = call('HGET', turns, 'cursor')
if not cursor then
  return false -- the server has forgotten the subscription
end

local function overdue()
  return call('ZRANGEBYSCORE', due, '-inf', after(0), 'LIMIT', 0, want)
end
-- Finding nothing must cost no write, and so no sync.
local free = overdue()
if #free == 0 and #call('XRANGE', stream, '(' .. cursor, '+', 'COUNT', 1) == 0 then
  local soonest = call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
  return {soonest and soonest - now or -1, {}, {}}
end

-- A server that is out of memory still lets a script write after a deletion,
-- and consumers must go on then: only they can make room.
call('HDEL', turns, '')

for _, member in ipairs(free) do
  if string.byte(member) == string.byte('#') then
    unfold(stream, string.sub(member, 2))
    return {0, {}, {}}
  end
end

local deadline, taken, leases, states = after(ARGV[4] + 1), {}, {}, {}
local before = each('HMGET', turns, free)
for i, entry in ipairs(free) do
  taken[i], before[i] = call('XRANGE', stream, entry, entry)[1], before[i] or '0 0 0'
  if not taken[i] then
    return redis.error_reply('ERR entry ' .. entry .. ' of ' .. stream .. ' was deleted or trimmed before its ack')
  end
  local attempts, failures = string.match(before[i], ' (%d+) (%d+)')
  leases[2 * i - 1], leases[2 * i] = deadline, entry
  states[2 * i - 1], states[2 * i] = entry, token .. ' ' .. (attempts + 1) .. ' ' .. failures
end

-- Read on. An entry whose key is busy is chained behind that key's newest, so
-- each is read once however long it waits. The rounds bound the script's time.
local n, bundle = #taken, {}
for round = 1, 4 do
  if n == want then
    break
  end
  local count = round == 1 and want - n or math.max(want - n, 64)
  local entries, keys = call('XRANGE', stream, '(' .. cursor, '+', 'COUNT', count), {}
  for i = 1, #entries do
    keys[i] = entries[i][2][2]
  end
  local stored = call('EXISTS', tails) == 1 and each('HMGET', tails, keys) or {}
  local newest, links, ends, l, e = {}, {}, {}, 0, 0
  for i = 1, #entries do
    if n == want then
      break
    end
    local key = keys[i]
    cursor = entries[i][1]
    local ahead = newest[key] or stored[i]
    if ahead then
      links[l + 1], links[l + 2], l = ahead, cursor, l + 2
    else
      n = n + 1
      taken[n], bundle[n - #free] = entries[i], cursor
    end
    if key ~= '' then
      newest[key], ends[e + 1], ends[e + 2], e = cursor, key, cursor, e + 2
    end
  end
  each('HSET', stream .. ':next', links)
  each('HSET', tails, ends)
  if #entries < count then
    break
  end
end

if #bundle > 0 then
  call('ZADD', due, deadline, '#' .. token)
  call('HSET', turns, '#' .. token, table.concat(bundle, ' '))
end
each('ZADD', due, leases)
call('HSET', turns, 'cursor', cursor, unpack(states))
return {0, taken, before}
