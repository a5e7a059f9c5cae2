-- ARGV: subscription, then entries of its dead letters.
local stream = root .. 'sub:' .. ARGV[1]
for i = 2, #ARGV do
  local letter = redis.call('XRANGE', stream .. ':dead', ARGV[i], ARGV[i])[1]
  if letter then
    redis.call('XADD', stream, '*', unpack(letter[2]))
    redis.call('XDEL', stream .. ':dead', ARGV[i])
  end
end
return 0
