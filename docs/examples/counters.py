"""A counter, a counter that expires, and a sequence, with redis-py."""

import os

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

snowflaked = redis.Redis(
    unix_socket_path=os.environ.get("SNOWFLAKED_SOCKET", "/run/snowflaked/ids.sock"),
    retry=Retry(NoBackoff(), 0),  # an increment whose reply was lost must not be sent again
)

print("orders", snowflaked.incr("orders"))
print("orders", snowflaked.incrby("orders", 10))

# A pipeline is a transaction, so the counter never exists without its expiry.
visits, _ = snowflaked.pipeline().incr("visits").expire("visits", 3600).execute()
print("visits", visits)

print("ticket", snowflaked.execute_command("NEXTSEQ", "tickets"))
