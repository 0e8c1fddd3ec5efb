-- Gives each of two keys the other's value, and returns what the first had.
local first, second = redis.call('GET', KEYS[1]), redis.call('GET', KEYS[2])
redis.call('SET', KEYS[1], second)
redis.call('SET', KEYS[2], first)
return first
