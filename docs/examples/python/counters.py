"""A counter that expires, with redis-py itself: the package has no expiries or transactions."""

import os

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

client = redis.Redis(
    unix_socket_path=os.environ.get("SNOWFLAKED_SOCKET", "/run/snowflaked/ids.sock"),
    socket_timeout=5,
    retry=Retry(NoBackoff(), 0),  # or redis-py would resend an increment whose reply was lost
)

# A pipeline is a transaction, so the counter never exists without its expiry.
transaction = client.pipeline()
transaction.incr("visits")
transaction.expire("visits", 3600)
visits, _ = transaction.execute()
print("visits", visits)
