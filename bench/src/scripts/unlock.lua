-- Drops one hold of the owner ARGV[1] on the lock KEYS[1]. The last one tells the channel ARGV[2].
local lock, owner = KEYS[1], ARGV[1]
if redis.call('HEXISTS', lock, owner) == 0 then
  return nil
end
local holds = redis.call('HINCRBY', lock, owner, -1)
if holds == 0 then
  redis.call('DEL', lock)
  redis.call('PUBLISH', ARGV[2], lock)
end
return holds
