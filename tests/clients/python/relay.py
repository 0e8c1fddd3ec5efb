"""Lends redis-py's cluster client to the Java tests, so that all libraries share one cluster.

A line of input is a key to get, or a key and a value to set. Its answer is a line that starts with
`+` and the result, or with `-` and an error.
"""

import sys

from redis import RedisCluster
from redis.exceptions import RedisClusterException, RedisError

from support import PATIENCE

cluster = RedisCluster(
    "127.0.0.1",
    int(sys.argv[1]),
    decode_responses=True,
    socket_timeout=PATIENCE,
    socket_connect_timeout=PATIENCE,
)
for line in sys.stdin:
    key, *value = line.split()
    try:
        print(f"+{cluster.set(key, *value) if value else cluster.get(key)}")
    except (RedisError, RedisClusterException) as error:
        print(f"-{error!r}")
