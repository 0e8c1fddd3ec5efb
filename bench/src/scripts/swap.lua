-- Stores ARGV[1] in KEYS[1], and returns what was there.
local old = redis.call('GET', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1])
return old
