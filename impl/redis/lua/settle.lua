-- ARGV: subscription, verb, then three values for each turn: entry, token, and
-- the message's key (remove, bury) or "delay attempts failures" (return, renew).
-- Returns the indexes, from 0, of the turns whose tokens no longer stand.
local ARGV, call = ARGV, redis.call
local stream, verb = root .. 'sub:' .. ARGV[1], ARGV[2]
local due, turns = stream .. ':due', stream .. ':turns'

local named = {}
for i = 1, (#ARGV - 2) / 3 do
  named[i] = ARGV[3 * i]
end
local states = each('HMGET', turns, named)
local stale, entries, tokens, extras, n, find = {}, {}, {}, {}, 0, string.find
for i = 1, #named do
  local token = ARGV[3 * i + 1]
  if states[i] and find(states[i], token, 1, true) == 1 then
    n = n + 1
    entries[n], tokens[n], extras[n] = named[i], token, ARGV[3 * i + 2]
  else
    stale[#stale + 1] = i - 1
  end
end
-- Deletions come first: see take.lua.
each('HDEL', turns, entries)

local times = {}
if verb == 'return' or verb == 'renew' then
  states = {}
  for i, entry in ipairs(entries) do
    local delay, counts = string.match(extras[i], '(%d+)(.*)')
    times[2 * i - 1], times[2 * i] = after(delay), entry
    states[2 * i - 1], states[2 * i] = entry, (verb == 'renew' and tokens[i] or '0') .. counts
  end
  each('HSET', turns, states)
  each('ZADD', due, times)
  return stale
end

if verb == 'bury' then
  for _, entry in ipairs(entries) do
    call('XADD', stream .. ':dead', '*', unpack(call('XRANGE', stream, entry, entry)[1][2]))
  end
end
local waiting, links, idle, at = each('HMGET', stream .. ':next', entries), {}, {}, after(0)
for i = 1, n do
  if waiting[i] then
    local l = #links + 1
    links[l], times[2 * l - 1], times[2 * l] = entries[i], at, waiting[i]
  else
    idle[#idle + 1] = extras[i]
  end
end
each('XDEL', stream, entries)
each('ZREM', due, entries)
each('HDEL', stream .. ':next', links)
each('HDEL', stream .. ':tails', idle)
each('ZADD', due, times)
return stale
