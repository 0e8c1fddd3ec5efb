-- Sells one of the stock KEYS[1] to the buyer ARGV[1], who may have ARGV[2] in the hash KEYS[2].
local stock = tonumber(redis.call('GET', KEYS[1]))
local bought = tonumber(redis.call('HGET', KEYS[2], ARGV[1])) or 0
if stock < 1 or bought >= tonumber(ARGV[2]) then
  return nil
end
redis.call('HINCRBY', KEYS[2], ARGV[1], 1)
return redis.call('DECR', KEYS[1])
