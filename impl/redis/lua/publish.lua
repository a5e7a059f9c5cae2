-- ARGV: topic, dedup window, delay and the number of messages; then the id, key
-- and payload of each; then for each that has headers, its number from 1, how
-- many names and values follow, and those.
local ARGV, call = ARGV, redis.call
local topic, window, delay, count = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local subs = call('SMEMBERS', root .. 'topic:' .. topic)
if #subs == 0 then
  return 0
end

local period = math.floor(now / window)
local function seen(back)
  return root .. 'seen:' .. topic .. ':' .. string.format('%.0f', period - back)
end
local ids = {}
for i = 1, count do
  ids[i] = ARGV[3 * i + 2]
end
local current = seen(0)
local begun = call('EXISTS', current) == 1
if not begun then
  forget()
end
local recent = begun and each('SMISMEMBER', current, ids) or {}
local older = call('EXISTS', seen(1)) == 1 and each('SMISMEMBER', seen(1), ids) or {}
local fresh, met = {}, {} -- the call itself may repeat an id
for i = 1, count do
  fresh[i], met[ids[i]] = not met[ids[i]] and recent[i] ~= 1 and older[i] ~= 1, true
end

local headers, at = {}, 3 * count + 5
while ARGV[at] do
  headers[tonumber(ARGV[at])], at = at, at + 2 + ARGV[at + 1]
end

-- Redis checks for room only at a script's first write, so none fails half-way for that.
for _, name in ipairs(subs) do
  local stream = root .. 'sub:' .. name
  local into = delay > 0 and stream .. ':later' or stream
  for i = 1, count do
    if fresh[i] then
      local h, key, payload, entry = headers[i], ARGV[3 * i + 3], ARGV[3 * i + 4], nil
      if h then
        entry = call('XADD', into, '*', 'key', key, 'id', ids[i], 'payload', payload, unpack(ARGV, h + 2, h + 1 + ARGV[h + 1]))
      else
        entry = call('XADD', into, '*', 'key', key, 'id', ids[i], 'payload', payload)
      end
      if delay > 0 then
        call('ZADD', stream .. ':waits', after(delay), entry)
      end
    end
  end
  if delay > 0 then
    noteSoonest(stream)
  end
end

-- The ids come last. A script that fails is not undone, and an id without its
-- message would have the next try confirmed and dropped.
if not begun then
  call('ZADD', root .. 'expiry', string.format('%.0f', (period + 2) * window), current)
end
each('SADD', current, ids)
return 0
