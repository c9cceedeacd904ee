"""Copies counters, with their values and expiry times, from a live Redis into snowflaked.

    python3 copy_counters.py redis://localhost:6379/0 'order:*'

It only reads from Redis. Run it again once the writers have stopped, to pick up their last
increments. It never lowers a counter, because that would hand numbers out twice.
"""

import argparse
import collections
import os
import re
import sys

import redis


def is_counter(value: bytes) -> bool:
    return bool(re.fullmatch(rb"0|-?[1-9][0-9]{0,18}", value)) and -(2**63) <= int(value) < 2**63


def read(source: redis.Redis, name: bytes) -> tuple[bytes | None, int | None]:
    """Returns a key's value, and its expiry in Unix milliseconds by Redis's clock."""
    # PEXPIRETIME is exact, but needs Redis 7. This works with any, to within a millisecond.
    value, left_ms, (seconds, microseconds) = source.pipeline().get(name).pttl(name).time().execute()
    return value, seconds * 1000 + microseconds // 1000 + left_ms if left_ms >= 0 else None


def copy(source: redis.Redis, target: redis.Redis, name: bytes) -> str:
    value, expires_ms = read(source, name)
    if value is None:
        return "gone"
    if not is_counter(value):
        return "not a counter"

    def set_unless_higher(transaction: redis.client.Pipeline) -> str:
        present = transaction.get(name)
        if present is not None and int(present) > int(value):
            return "higher in snowflaked"
        transaction.multi()
        transaction.set(name, value, pxat=expires_ms)
        return "copied"

    return target.transaction(set_unless_higher, name, value_from_callable=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", help="the Redis to read")
    parser.add_argument("pattern", help="a Redis glob for the counters' names")
    arguments = parser.parse_args()
    source = redis.Redis.from_url(arguments.url)
    target = redis.Redis(unix_socket_path=os.environ.get("SNOWFLAKED_SOCKET", "/run/snowflaked/ids.sock"))

    outcomes: collections.Counter[str] = collections.Counter()
    for name in source.scan_iter(match=arguments.pattern, count=1000, _type="string"):
        try:
            outcome = copy(source, target, name)
        except redis.RedisError as error:
            sys.exit(f"stopped at {name!r}: {error}")
        outcomes[outcome] += 1
        if outcome != "copied":
            print(f"skipped {name!r}: {outcome}", file=sys.stderr)
    print(f"{outcomes['copied']} copied, {outcomes.total() - outcomes['copied']} skipped")


if __name__ == "__main__":
    main()
