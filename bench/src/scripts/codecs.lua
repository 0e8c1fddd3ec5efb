-- Takes a job through MessagePack and JSON, as job queues do, and stores it in KEYS[1].
local job = { id = ARGV[1], attempts = 3, delay = 2.5, urgent = true, tags = { 'mail', 'daily' } }
local json = cjson.encode(cmsgpack.unpack(cmsgpack.pack(job)))
redis.call('SET', KEYS[1], json)
return cjson.decode(json).attempts
