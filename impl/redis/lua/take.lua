-- ARGV: subscription, token, count, lease.
-- Returns the wait in ms or -1; the entries of the turns, as the stream has
-- them; and for the first of those, their "token attempts failures" until now.
local call = redis.call
local stream, token, want = root .. 'sub:' .. ARGV[1], ARGV[2], tonumber(ARGV[3])
local due, turns, tails = stream .. ':due', stream .. ':turns', stream .. ':tails'
local cursor, soonest = unpack(call('HMGET', turns, 'cursor', 'soonest'))
if not cursor then
  return false -- the server has forgotten the subscription
end

-- A server that is out of memory still lets a script write after a deletion,
-- and consumers must go on then: only they can make room.
local function writeEvenIfFull()
  call('HDEL', turns, '')
end

if soonest and tonumber(soonest) <= now then
  writeEvenIfFull()
  local later, waits = stream .. ':later', stream .. ':waits'
  for _, entry in ipairs(call('ZRANGEBYSCORE', waits, '-inf', after(0), 'LIMIT', 0, math.max(want, 64))) do
    move(later, entry, stream)
    call('ZREM', waits, entry)
  end
  soonest = noteSoonest(stream)
end

-- Finding nothing must cost no write, and so no sync.
local free = call('ZRANGEBYSCORE', due, '-inf', after(0), 'LIMIT', 0, want)
if #free == 0 and #call('XRANGE', stream, '(' .. cursor, '+', 'COUNT', 1) == 0 then
  local first = call('ZRANGE', due, 0, 0, 'WITHSCORES')[2] or soonest
  return {first and math.max(math.min(first, soonest or first) - now, 0) or -1, {}, {}}
end
writeEvenIfFull()

for _, member in ipairs(free) do
  if string.byte(member) == string.byte('#') then
    unfold(stream, string.sub(member, 2))
    return {0, {}, {}}
  end
end

-- Another client may delete or trim entries. The next of each key takes their place.
local taken, gone = {}, {}
for i, entry in ipairs(free) do
  taken[i] = call('XRANGE', stream, entry, entry)[1]
  if not taken[i] then
    gone[#gone + 1] = entry
  end
end
if #gone > 0 then
  local last = {}
  for _, entry in ipairs(gone) do
    local waiting = call('HGET', stream .. ':next', entry)
    if waiting then
      call('HDEL', stream .. ':next', entry)
      call('ZADD', due, after(0), waiting)
    else
      last[entry] = true
    end
  end
  each('ZREM', due, gone)
  each('HDEL', turns, gone)
  local newest = next(last) and call('HGETALL', tails) or {} -- their keys went with them
  for i = 1, #newest, 2 do
    if last[newest[i + 1]] then
      call('HDEL', tails, newest[i])
    end
  end
  return {0, {}, {}}
end

local deadline, leases, states = after(ARGV[4] + 1), {}, {}
local before = each('HMGET', turns, free)
for i, entry in ipairs(free) do
  -- Stored data may have another producer's entry under its first value, as if that were a key.
  local fields = taken[i][2]
  if fields[2] ~= keyOf(fields) and call('HGET', tails, fields[2]) == entry then
    call('HDEL', tails, fields[2])
  end
  before[i] = before[i] or '0 0 0'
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
    local fields = entries[i][2]
    keys[i] = fields[1] == 'key' and fields[2] or keyOf(fields)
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
