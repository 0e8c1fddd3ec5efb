-- Takes the reentrant lock KEYS[1] for the owner ARGV[1], for ARGV[2] milliseconds.
local lock, owner = KEYS[1], ARGV[1]
if redis.call('EXISTS', lock) == 1 and redis.call('HEXISTS', lock, owner) == 0 then
  return nil
end
local holds = redis.call('HINCRBY', lock, owner, 1)
redis.call('PEXPIRE', lock, ARGV[2])
return holds
