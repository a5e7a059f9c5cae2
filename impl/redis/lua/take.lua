-- ARGV: subscription, token, count, lease.
-- Returns the wait in ms or -1, then for each turn: entry, id, key, payload,
-- and its "token attempts failures" before this turn, which is empty at first.
local call = redis.call
local stream, token, want = root .. 'sub:' .. ARGV[1], ARGV[2], tonumber(ARGV[3])
local due, turns, tails = stream .. ':due', stream .. ':turns', stream .. ':tails'
local cursor = call('HGET', turns, 'cursor')
if not cursor then
  return false -- the server has forgotten the subscription
end

local deadline, first = after(ARGV[4] + 1), token .. ' 1 0'
local reply, leases, states, n = {0}, {}, {}, 0
local function lease(entry, fields, before, state)
  local r, s = 5 * n + 1, 2 * n
  reply[r + 1], reply[r + 2], reply[r + 3], reply[r + 4], reply[r + 5] = entry, fields[2], fields[4], fields[6], before
  leases[s + 1], leases[s + 2] = deadline, entry
  states[s + 1], states[s + 2] = entry, state
  n = n + 1
end

-- Finding nothing must cost no write, and so no sync.
local free = call('ZRANGEBYSCORE', due, '-inf', after(0), 'LIMIT', 0, want)
if #free == 0 and #call('XRANGE', stream, '(' .. cursor, '+', 'COUNT', 1) == 0 then
  local soonest = call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
  return {soonest and soonest - now or -1}
end

-- A server that is out of memory still lets a script write after a deletion,
-- and consumers must go on then: only they can make room.
call('HDEL', turns, 'cursor')

for i, before in ipairs(each('HMGET', turns, free)) do
  local entry, state = free[i], first
  if before then
    local attempts, failures = string.match(before, ' (%d+) (%d+)')
    state = token .. ' ' .. (attempts + 1) .. ' ' .. failures
  end
  local found = call('XRANGE', stream, entry, entry)[1]
  if not found then
    call('HSET', turns, 'cursor', cursor)
    return redis.error_reply('ERR entry ' .. entry .. ' of ' .. stream .. ' was deleted or trimmed before its ack')
  end
  lease(entry, found[2], before or '', state)
end

-- Read on. An entry whose key is busy is chained behind that key's newest, so
-- each is read once however long it waits. The rounds bound the script's time.
local more = true
for round = 1, 4 do
  if n == want or not more then
    break
  end
  local count = round == 1 and want - n or math.max(want - n, 64)
  local entries = call('XRANGE', stream, '(' .. cursor, '+', 'COUNT', count)
  more = #entries == count
  local keys = {}
  for i = 1, #entries do
    keys[i] = entries[i][2][4]
  end
  local stored, newest, links, ends = each('HMGET', tails, keys), {}, {}, {}
  for i = 1, #entries do
    if n == want then
      break
    end
    local key = keys[i]
    cursor = entries[i][1]
    local ahead = newest[key] or stored[i]
    if ahead then
      local l = #links
      links[l + 1], links[l + 2] = ahead, cursor
    else
      lease(cursor, entries[i][2], '', first)
    end
    if key ~= '' then
      local e = #ends
      newest[key], ends[e + 1], ends[e + 2] = cursor, key, cursor
    end
  end
  each('HSET', stream .. ':next', links)
  each('HSET', tails, ends)
end

each('ZADD', due, leases)
call('HSET', turns, 'cursor', cursor, unpack(states))
return reply
