-- ARGV: topic, dedup window, then the id, key and payload of each message.
local ARGV, call = ARGV, redis.call
local topic, window = ARGV[1], tonumber(ARGV[2])
local subs = call('SMEMBERS', root .. 'topic:' .. topic)
if #subs == 0 then
  return 0
end

local function seen(back)
  return root .. 'seen:' .. topic .. ':' .. string.format('%.0f', math.floor(now / window) - back)
end
local ids = {}
for i = 1, (#ARGV - 2) / 3 do
  ids[i] = ARGV[3 * i]
end
local current = seen(0)
local recent = each('SMISMEMBER', current, ids)
local older = call('EXISTS', seen(1)) == 1 and each('SMISMEMBER', seen(1), ids) or {}

-- Redis checks for room only at a script's first write, so none fails half-way.
local added = each('SADD', current, ids)
if added == 0 then
  return 0
end
if call('PTTL', current) < 0 then
  call('PEXPIRE', current, string.format('%.0f', 3 * window))
  call('UNLINK', seen(2)) -- in the background, which expiry would not do
end
if added < #ids then -- the call itself may repeat an id
  local met = {}
  for i, id in ipairs(ids) do
    recent[i], met[id] = met[id] or recent[i], 1
  end
end

for _, name in ipairs(subs) do
  local stream = root .. 'sub:' .. name
  for i = 1, #ids do
    if recent[i] == 0 and older[i] ~= 1 then
      call('XADD', stream, '*', 'key', ARGV[3 * i + 1], 'id', ids[i], 'payload', ARGV[3 * i + 2])
    end
  end
end
return 0
