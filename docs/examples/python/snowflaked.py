"""A connection with a timeout, and the retry loop. Copy this file into your application."""

import os
import time

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

PATIENCE_SECONDS = 5
RETRIED_CODES = {"CLOCKBEHIND", "CLOCKAHEAD", "NOSLOT", "STORAGE", "UNAVAILABLE", "UNCERTAIN"}

socket_path = os.environ.get("SNOWFLAKED_SOCKET", "/run/snowflaked/ids.sock")

# Safe for threads and across fork. It connects on first use.
client = redis.Redis.from_url(
    os.environ.get("IDS_URL", f"unix://{socket_path}"),
    socket_timeout=PATIENCE_SECONDS,
    socket_connect_timeout=PATIENCE_SECONDS,
    retry=Retry(NoBackoff(), 0),  # or redis-py would resend an increment whose reply was lost
)


def may_pass(error: redis.RedisError) -> bool:
    if isinstance(error, redis.AuthenticationError):  # a kind of ConnectionError
        return False
    return isinstance(error, redis.ConnectionError) or str(error).partition(" ")[0] in RETRIED_CODES


def draw(*command: str) -> int:
    """Returns a unique number from NEXTID, NEXTSEQ or INCR, and rides out a restart.

    A retry may skip a number, so send an INCR that must count exactly through `client`.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return int(client.execute_command(*command))
        except redis.RedisError as error:
            if not may_pass(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def next_id() -> int:
    return draw("NEXTID")
