-- ARGV: subscription, token. Ends that token's turns as if they had never begun.
local stream, token = root .. 'sub:' .. ARGV[1], ARGV[2]
local due, turns = stream .. ':due', stream .. ':turns'
unfold(stream, token)
for _, entry in ipairs(redis.call('ZRANGEBYSCORE', due, after(1), '+inf')) do
  local holder, attempts, failures = string.match(redis.call('HGET', turns, entry) or '', '^(%w+) (%d+) (%d+)$')
  if holder == token then
    redis.call('HSET', turns, entry, '0 ' .. (attempts - 1) .. ' ' .. failures)
    redis.call('ZADD', due, after(0), entry)
  end
end
return 0
