"""IDs, counters and sequences from a snowflaked daemon.

    ids = snowflaked.Client()
    ids.next_id()

The modules django and sqlalchemy hold the adapters, and fake holds a client for tests.
"""

from ._client import Client
from ._errors import Error, Refusal, Uncertain, Unreachable

__all__ = ["Client", "Error", "Refusal", "Uncertain", "Unreachable", "default", "next_key", "set_default"]

_default: Client | None = None


def default() -> Client:
    """Returns the client that the adapters use. Unless one was set, it has the default options."""
    global _default
    if _default is None:
        _default = Client()
    return _default


def set_default(client: Client | None) -> Client | None:
    """Replaces the client that the adapters use, and returns the previous one."""
    global _default
    previous, _default = _default, client
    return previous


def next_key() -> int:
    """Client.next_key of the default client, for a column's default."""
    return (_default or default()).next_key()
