import os
import threading
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from time import monotonic, sleep
from typing import cast

from ._addresses import check_socket, parse_address
from ._daemon import Daemon, Reply, Sender, Settings
from ._errors import Error, Uncertain, may_pass
from ._fallbacks import Fallbacks
from ._process import known_pid, learn_pid

MAX_BACKOFF = 0.1
# It leaves time for the next daemon when a host drops packets. TCP repeats a lost SYN after 1 s.
FALLBACK_CONNECT_TIMEOUT = 2.0
# Half a tick of the default layout, so that a draw seldom waits for the next one.
MAX_STOCK = 2048


class _Stock(threading.local):
    """IDs drawn ahead. Each thread has its own, so none waits for a lock, and a fork inherits none that is held."""

    def __init__(self) -> None:
        # The IDs, when they expire, the process that drew them, and how many it drew.
        self.state: tuple[deque[int], float, int, int] = (deque(), 0.0, 0, 0)


class Client:
    """Talks to one daemon, and to its fallbacks while that one is away. It connects on first use.

    It is safe for threads and across fork. It rides out a restart or a brief refusal, and otherwise raises an Error.

    Args:
        socket: The daemon's Unix socket. The default is $SNOWFLAKED_SOCKET, the system's, or else this user's.
        address: The host:port of a daemon that was started with --listen, in place of socket.
        fallback_addresses: Other daemons, which must be of the same cluster.
            Without socket and address, the default is $SNOWFLAKED_FALLBACK_ADDRESSES.
        user, password: The login for each connection.
        tls: Whether to encrypt TCP connections. tls_ca implies it.
        tls_ca: A file with the authority that signed the daemons' certificates.
        patience: For how many seconds to retry. 0 turns retrying off.
        timeout: For how many seconds to wait for one answer.
        key_max_age: How many seconds old an ID from next_key may be. 0 turns drawing ahead off.
    """

    def __init__(
        self,
        *,
        socket: str | os.PathLike[str] | None = None,
        address: str | None = None,
        fallback_addresses: Sequence[str] | None = None,
        user: str | None = None,
        password: str | None = None,
        tls: bool = False,
        tls_ca: str | None = None,
        patience: float = 5.0,
        timeout: float = 5.0,
        key_max_age: float = 0.010,
    ) -> None:
        if socket and address:
            raise ValueError("give a socket or an address, not both")
        if not (timeout > 0 and patience >= 0 and key_max_age >= 0):
            raise ValueError("timeout must be above 0, and patience and key_max_age cannot be negative")
        if not socket and not address:
            socket = os.environ.get("SNOWFLAKED_SOCKET")
            # A daemon that the program names may be of another cluster than the variable's.
            if fallback_addresses is None:
                fallback_addresses = os.environ.get("SNOWFLAKED_FALLBACK_ADDRESSES")
        listed = fallback_addresses if isinstance(fallback_addresses, str) else ",".join(fallback_addresses or ())
        fallbacks = listed.replace(",", " ").split()
        if (tls or tls_ca) and not address and not fallbacks:
            raise ValueError("TLS is for TCP, so it needs an address or fallback_addresses")

        connect_timeout = min(timeout, FALLBACK_CONNECT_TIMEOUT) if fallbacks else timeout
        settings = Settings(user, password, tls or bool(tls_ca), tls_ca, timeout, connect_timeout)
        self._sender: Sender = Daemon(parse_address(address) if address else check_socket(os.fspath(socket or "")), settings)
        if fallbacks:
            self._sender = Fallbacks(self._sender, {name: Daemon(parse_address(name), settings) for name in fallbacks})
        self._patience, self._key_max_age, self._stock = patience, key_max_age, _Stock()

    def close(self) -> None:
        """Closes the idle connections. A later call connects again."""
        self._sender.close()

    def next_id(self) -> int:
        """Returns an ID that was drawn after the call began."""
        return int(cast(bytes, self._call("NEXTID")))

    def next_ids(self, count: int) -> list[int]:
        """Returns up to 100,000 IDs in increasing order."""
        runs = cast(list[tuple[bytes, int, int]], self._call("NEXTRUNS", count))
        ids: list[int] = []
        for first, step, size in runs:
            ids += range(int(first), int(first) + step * size, step)
        return ids

    def next_key(self) -> int:
        """Returns an ID that was drawn up to key_max_age before the call. The adapters use it.

        Such IDs increase within a thread. Only calls draw, so an idle client draws nothing.
        """
        ids, expires, owner, drawn = self._stock.state
        if ids and monotonic() < expires and (owner == known_pid[0] or owner == os.getpid()):
            return ids.popleft()
        # Twice what was used, but one for a caller that is too slow to gain anything.
        # It shrinks by half at most, since a stock may expire during a pause between two batches.
        used = drawn - len(ids)
        wanted = 2 * used if used > 1 or monotonic() < expires else 1
        count = min(max(wanted, drawn // 2), MAX_STOCK)
        expires = monotonic() + self._key_max_age  # from before the request leaves, so the age is never understated
        ids = deque(self.next_ids(count))
        self._stock.state = (ids, expires, learn_pid(), count)
        return ids.popleft()

    def next_sequence(self, name: str) -> int:
        """Returns the next number of a sequence: unique in the cluster, with gaps."""
        return cast(int, self._call("NEXTSEQ", name))

    def next_unique(self, name: str) -> int:
        """Adds one to a counter and returns a value that no other call gets.

        Unlike incr, it repeats a write that may have been applied, which can skip a number.
        """
        return cast(int, self._call("INCR", name))

    def next_daily(self, name: str, zone: tzinfo = UTC, *, at: datetime | None = None) -> str:
        """Returns a number such as 20270102-000123, which is next_unique of the counter name:20270102.

        The day is that of the time at, or of now, in zone. Every caller of a name must give the same zone.
        """
        if not isinstance(zone, tzinfo):  # None would mean this host's zone
            raise TypeError('zone must be a tzinfo, such as ZoneInfo("Europe/Berlin")')
        if at and at.utcoffset() is None:
            raise ValueError("at needs a time zone, or its day would depend on this host's")
        day = (at or datetime.now(zone)).astimezone(zone).strftime("%Y%m%d")
        return f"{day}-{self.next_unique(f'{name}:{day}'):06}"

    def incr(self, name: str, by: int = 1) -> int:
        """Adds to a counter and returns the new value. After Uncertain it may have been applied."""
        words = ("INCR", name) if by == 1 else ("INCRBY", name, by)  # a user may be granted INCR alone
        return cast(int, self._call(*words, exact=True))

    def get(self, name: str) -> int | None:
        """Returns a counter's value, or None if it does not exist."""
        value = cast(bytes | None, self._call("GET", name))
        return None if value is None else int(value)

    def _call(self, *words: str | int, exact: bool = False) -> Reply:
        deadline, backoff = monotonic() + self._patience, 0.001
        while True:
            try:
                return self._sender.send(words, exact)
            except Error as error:
                repeatable = may_pass(error) or (isinstance(error, Uncertain) and not exact)
                if not repeatable or monotonic() >= deadline:
                    raise
            sleep(backoff)
            backoff = min(2 * backoff, MAX_BACKOFF)
