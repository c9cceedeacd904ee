"""The choice among a client's own daemon and its fallbacks."""

from time import monotonic

from ._daemon import Reply, Sender, Words
from ._errors import LOGIN_CODES, Error, Refusal, Unreachable, may_pass

MIN_PAUSE = 1.0


class Fallbacks:
    """Tries each daemon at most once for a request, and leaves those that failed lately for last."""

    def __init__(self, own: Sender, fallbacks: dict[str, Sender]) -> None:
        self._daemons = {"": own, **fallbacks}
        # By daemon and command, so that a counter's wait for etcd does not send IDs elsewhere.
        self._paused_until: dict[tuple[str, str | int], float] = {}

    def send(self, words: Words, exact: bool) -> Reply:
        failures: dict[str, Error] = {}
        now = monotonic()
        for name in sorted(self._daemons, key=lambda name: self._paused_until.get((name, words[0]), now) > now):
            began = monotonic()
            try:
                return self._daemons[name].send(words, exact)
            except Error as error:
                # UNCERTAIN and FROZEN end the request, since a write may have counted.
                # A fallback that refuses the login is passed over, so that it is no worse than none.
                if not may_pass(error) and not (name and isinstance(error, Refusal) and error.code in LOGIN_CODES):
                    raise
                failures[name] = error
            # A daemon that hangs is tried less often.
            self._paused_until[name, words[0]] = monotonic() + MIN_PAUSE + 4 * (monotonic() - began)
        own = failures.pop("")
        others = "".join(f"; fallback {name}: {error}" for name, error in failures.items())
        raise (Refusal(own.code, own.message + others) if isinstance(own, Refusal) else Unreachable(f"{own}{others}")) from own

    def close(self) -> None:
        for daemon in self._daemons.values():
            daemon.close()
