-- ARGV: subscription, verb, the turns' tokens and their entries, each as a list
-- with spaces, and then a value for each turn: its message's key (remove, bury)
-- or "delay attempts failures" (return, renew). One token stands for all.
-- For bury there follows the id that each must be given, or "" if it has its own.
-- Returns the indexes, from 0, of the turns whose tokens no longer stand.
local ARGV, call = ARGV, redis.call
local stream, verb = root .. 'sub:' .. ARGV[1], ARGV[2]
local due, turns = stream .. ':due', stream .. ':turns'

-- A consumer that keeps up acks all that has been read, and nothing waits behind it.
local whole = verb == 'remove' and call('HGET', turns, '#' .. ARGV[3]) == ARGV[4]
if whole and call('ZCARD', due) == 1 and call('EXISTS', stream .. ':next') == 0 then
  local last = string.match(string.sub(ARGV[4], -48), '%S+$')
  call('HDEL', turns, '#' .. ARGV[3])
  call('DEL', due, stream .. ':tails')
  call('XTRIM', stream, 'MINID', last)
  call('XDEL', stream, last)
  return {}
end

local function words(text)
  local list, n = {}, 0
  for word in string.gmatch(text, '%S+') do
    n = n + 1
    list[n] = word
  end
  return list
end
local named, stale, entries, tokens, extras, ids = words(ARGV[4]), {}, {}, {}, {}, {}
-- The fields of turns and members of due that end here.
local ended = entries

if whole then
  entries, extras, ended = named, {unpack(ARGV, 5)}, {'#' .. ARGV[3]}
else
  local given = words(ARGV[3])
  for i, token in ipairs(given) do
    if token ~= given[i - 1] then
      unfold(stream, token)
    end
  end
  for i, state in ipairs(each('HMGET', turns, named)) do
    local token, n = given[i] or given[1], #entries + 1
    if state and string.find(state, token, 1, true) == 1 then
      entries[n], tokens[n], extras[n], ids[n] = named[i], token, ARGV[4 + i], ARGV[4 + #named + i]
    else
      stale[#stale + 1] = i - 1
    end
  end
end
-- Deletions come first: see take.lua.
each('HDEL', turns, ended)

local times = {}
if verb == 'return' or verb == 'renew' then
  local states = {}
  for i, entry in ipairs(entries) do
    local delay, counts = string.match(extras[i], '(%d+)(.*)')
    times[2 * i - 1], times[2 * i] = after(delay), entry
    states[2 * i - 1], states[2 * i] = entry, (verb == 'renew' and tokens[i] or '0') .. counts
  end
  each('HSET', turns, states)
  each('ZADD', due, times)
  return stale
end

-- entry.go describes the two fields that this may add.
local function bury(fields, id)
  local n = #fields
  if id ~= '' then
    fields[n + 1], fields[n + 2] = 'ackward-id', id
  end
  if n > 7000 then -- Lua's stack holds 8,000 values
    local packed = {}
    for i, text in ipairs(fields) do
      packed[i] = struct.pack('>I4', #text) .. text
    end
    fields = {'key', keyOf(fields), 'ackward-packed', table.concat(packed)}
  end
  call('XADD', stream .. ':dead', '*', unpack(fields))
end
if verb == 'bury' then
  for i, entry in ipairs(entries) do
    local found = call('XRANGE', stream, entry, entry)[1]
    if found then -- or another client has deleted it
      bury(found[2], ids[i])
    end
  end
end
local links, idle = {}, extras
if call('EXISTS', stream .. ':next') == 1 then
  local at = after(0)
  idle = {}
  for i, waiting in ipairs(each('HMGET', stream .. ':next', entries)) do
    if waiting then
      local l = #links + 1
      links[l], times[2 * l - 1], times[2 * l] = entries[i], at, waiting
    else
      idle[#idle + 1] = extras[i]
    end
  end
end
each('XDEL', stream, entries)
each('ZREM', due, ended)
each('HDEL', stream .. ':next', links)
each('HDEL', stream .. ':tails', idle)
each('ZADD', due, times)
return stale
