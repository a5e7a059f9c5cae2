-- ARGV: subscription, then entries of its dead letters.
local stream = root .. 'sub:' .. ARGV[1]
for i = 2, #ARGV do
  move(stream .. ':dead', ARGV[i], stream)
end
return 0
