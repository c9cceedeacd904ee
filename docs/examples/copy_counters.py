"""Copies counters, with their values and expiry times, from a live Redis into snowflaked.

    python3 copy_counters.py redis://localhost:6379/0 'order:*'

It only reads from Redis. Run it again once the writers have stopped, to pick up their last
increments. It never lowers a counter, because that would hand numbers out twice.
Each matching key that it does not copy is named on standard error, with the reason.
"""

import argparse
import contextlib
import os
import re
import sys
from typing import NamedTuple

import redis

# snowflaked's limits on one transaction and on one name.
BATCH_NAMES = 100
MAX_NAME_BYTES = 512
TIMEOUT_SECONDS = 30


class Counter(NamedTuple):
    value: int
    expires_ms: int | None


Reasons = dict[bytes, str]


def is_integer(value: bytes) -> bool:
    return bool(re.fullmatch(rb"0|-?[1-9][0-9]{0,18}", value)) and -(2**63) <= int(value) < 2**63


def read(source: redis.Redis, names: list[bytes]) -> tuple[dict[bytes, Counter], Reasons]:
    """Returns the counters among the keys, and what is wrong with the others."""
    pipeline = source.pipeline(transaction=False)
    for name in names:
        pipeline.type(name)
        pipeline.get(name)
        pipeline.pttl(name)
    # PEXPIRETIME needs Redis 7. The time is read last, so that an expiry can only come out late.
    pipeline.time()
    *replies, now = pipeline.execute(raise_on_error=False)
    if isinstance(now, Exception):
        raise now
    now_ms = now[0] * 1000 + now[1] // 1000

    counters, skipped = {}, {}
    for name, kind, value, left_ms in zip(names, replies[0::3], replies[1::3], replies[2::3], strict=True):
        if isinstance(kind, bytes) and kind not in (b"string", b"none"):
            skipped[name] = f"a {kind.decode()}, not a counter"
        elif errors := [reply for reply in (value, left_ms) if isinstance(reply, Exception)]:
            skipped[name] = f"Redis said: {errors[0]}"
        elif value is None or left_ms == -2:
            skipped[name] = "gone from Redis"
        elif not is_integer(value):
            skipped[name] = "not a 64-bit integer in plain decimal"
        elif len(name) > MAX_NAME_BYTES:
            skipped[name] = f"a name of over {MAX_NAME_BYTES} bytes"
        else:
            counters[name] = Counter(int(value), now_ms + left_ms if left_ms >= 0 else None)
    return counters, skipped


def write(target: redis.Redis, counters: dict[bytes, Counter]) -> Reasons:
    """Sets the counters in one transaction, and returns those that it left as they were."""
    while counters:
        with target.pipeline() as transaction, contextlib.suppress(redis.WatchError):
            transaction.watch(*counters)
            present_values = target.mget(list(counters))
            transaction.multi()
            skipped = {}
            for (name, counter), present in zip(counters.items(), present_values, strict=True):
                if present is not None and int(present) > counter.value:
                    skipped[name] = f"higher in snowflaked: {int(present)} against {counter.value}"
                else:
                    transaction.set(name, counter.value, pxat=counter.expires_ms)
            transaction.execute()
            return skipped
    return {}


def warn_of_other_nodes(source: redis.Redis) -> None:
    with contextlib.suppress(redis.ResponseError):  # INFO may be denied
        if source.info("cluster").get("cluster_enabled"):
            print("this is one node of a Redis Cluster; copy from each other primary too", file=sys.stderr)


def copy(source: redis.Redis, target: redis.Redis, pattern: str) -> None:
    warn_of_other_nodes(source)
    names = sorted(set(source.scan_iter(match=pattern, count=1000)))  # a scan may repeat a name
    skipped_count = 0
    for start in range(0, len(names), BATCH_NAMES):
        try:
            counters, skipped = read(source, names[start : start + BATCH_NAMES])
            skipped |= write(target, counters)
        except redis.RedisError:
            report(dict.fromkeys(names[start:], "the copy stopped"))
            raise
        report(skipped)
        skipped_count += len(skipped)
    print(f"{len(names) - skipped_count} copied, {skipped_count} skipped")


def report(skipped: Reasons) -> None:
    for name, reason in sorted(skipped.items()):
        print(f"skipped {repr(name).removeprefix('b')}: {reason}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", help="the Redis to read")
    parser.add_argument("pattern", help="a Redis glob for the counters' names")
    arguments = parser.parse_args()
    socket_path = os.environ.get("SNOWFLAKED_SOCKET", "/run/snowflaked/ids.sock")
    try:
        source = redis.Redis.from_url(arguments.url, socket_timeout=TIMEOUT_SECONDS)
        target = redis.Redis.from_url(os.environ.get("IDS_URL", f"unix://{socket_path}"), socket_timeout=TIMEOUT_SECONDS)
        copy(source, target, arguments.pattern)
    except (redis.RedisError, ValueError) as error:
        sys.exit(f"the copy is incomplete, and safe to run again: {error}")


if __name__ == "__main__":
    main()
