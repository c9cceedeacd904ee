"""Stands in for the daemon in an application's tests.

with Fake() as ids:  # the adapters use it until the block ends
    ids.refuse("CLOCKBEHIND")
"""

import os
import threading
import time
from typing import Self

from . import set_default
from ._client import Client
from ._daemon import Reply, Words
from ._errors import CODES, Refusal, refusal

# The default layout, and the daemon's limits.
_EPOCH_MS = 1288834974657
_SLOTS, _PER_TICK = 1024, 4096
_MAX_BATCH, _MAX_NAME_BYTES = 100_000, 512


class Fake(Client):
    """A Client that keeps its numbers in memory. It does not retry or draw ahead, so a test sees a failure at once."""

    def __init__(self) -> None:
        super().__init__(socket="unused", patience=0, key_max_age=0)
        self._sender = self._memory = _Memory()

    def refuse(self, code: str) -> None:
        """Refuses every call with the code, until resume. With UNCERTAIN a write is applied all the same."""
        if code not in CODES:
            raise ValueError(f"the code must be one of {', '.join(sorted(CODES))}")
        self._memory.refusing = code

    def resume(self) -> None:
        self._memory.refusing = None

    def __enter__(self) -> Self:
        self._previous = set_default(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_default(self._previous)


class _Memory:
    # The fakes of a process share these, so that its tests can share a table.
    _lock = threading.Lock()
    _last_position = 0

    def __init__(self) -> None:
        self.refusing: str | None = None
        self._counters: dict[str, int] = {}
        self._sequences: dict[str, int] = {}

    def send(self, words: Words, exact: bool) -> Reply:
        with self._lock:
            if self.refusing is None:
                return self._apply(words)
            if self.refusing == "UNCERTAIN":
                self._apply(words)
            raise refusal(self.refusing, "the test told the fake to refuse")

    def close(self) -> None:
        pass

    def _apply(self, words: Words) -> Reply:
        if len(words) > 1 and len(str(words[1]).encode()) > _MAX_NAME_BYTES:
            raise Refusal("ERR", f"a name is limited to {_MAX_NAME_BYTES} bytes")
        match words:
            case ("NEXTID",):
                return self._next_id()
            case ("NEXTRUNS", int(count)) if 1 <= count <= _MAX_BATCH:
                return [[self._next_id(), 1, 1] for _ in range(count)]
            case ("NEXTSEQ", str(name)):
                return _add(self._sequences, name, 1)
            case ("INCR", str(name)):
                return _add(self._counters, name, 1)
            case ("INCRBY", str(name), int(by)):
                return _add(self._counters, name, by)
            case ("GET", str(name)):
                return b"%d" % self._counters[name] if name in self._counters else None
        raise Refusal("ERR", f"the arguments of {words[0]} are out of range or of the wrong type")

    @classmethod
    def _next_id(cls) -> bytes:
        cls._last_position = max(cls._last_position + 1, (time.time_ns() // 1_000_000 - _EPOCH_MS) * _PER_TICK)
        tick, sequence = divmod(cls._last_position, _PER_TICK)
        slot = os.getpid() % _SLOTS  # parallel test processes have IDs that are close together
        return b"%d" % ((tick * _SLOTS + slot) * _PER_TICK + sequence)


def _add(values: dict[str, int], name: str, by: int) -> int:
    value = values.get(name, 0) + by
    if not -(2**63) <= value < 2**63:
        raise Refusal("ERR", "increment or decrement would overflow")
    values[name] = value
    return value
