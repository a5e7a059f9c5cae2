-- ARGV: subscription, topic's name, topic. Returns the subscription's topic.
local name, topicName, topic = unpack(ARGV)
local format = redis.call('GET', root .. 'format')
if format and format ~= '1' then
  return redis.error_reply('ERR the prefix holds format ' .. format .. ', and this version reads only 1')
end
local have = redis.call('HGET', root .. 'subscriptions', name)
if have then
  return have
end
redis.call('SET', root .. 'format', '1')
redis.call('HSET', root .. 'subscriptions', name, topic)
redis.call('SADD', root .. 'topic:' .. topicName, name)
redis.call('HSET', root .. 'sub:' .. name .. ':turns', 'cursor', '0-0')
return topic
