"""The connections to one daemon."""

import os
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias, TypedDict, cast

import redis
from redis.connection import AbstractConnection

from ._addresses import find_socket
from ._errors import CODES, Error, Refusal, Uncertain, Unreachable, refusal

Reply: TypeAlias = "int | bytes | list[Reply] | None"
Words: TypeAlias = tuple[str | int, ...]


class Sender(Protocol):
    def send(self, words: Words, exact: bool) -> Reply:
        """Makes one attempt. An exact write that may have been applied raises Uncertain."""

    def close(self) -> None: ...


class _Common(TypedDict):
    username: str | None
    password: str | None
    socket_timeout: float
    protocol: int


@dataclass(frozen=True)
class Settings:
    user: str | None
    password: str | None = field(repr=False)
    tls: bool
    tls_ca: str | None
    timeout: float
    connect_timeout: float

    def common(self) -> _Common:
        return {"username": self.user, "password": self.password, "socket_timeout": self.timeout, "protocol": 2}


class Daemon:
    """It uses redis-py's connections and not its client, which cannot tell whether a failed request was sent."""

    def __init__(self, where: str | tuple[str, int] | None, settings: Settings) -> None:
        """where is a socket's path, a host and a port, or None for a socket that is still to be found."""
        self._where, self._settings = where, settings
        self._idle: deque[tuple[int, AbstractConnection]] = deque()

    def send(self, words: Words, exact: bool) -> Reply:
        sent = False
        connection = self._take_idle() or self._new_connection()
        try:
            connection.send_command(*words)  # connects if it has to
            sent = True
            reply = cast(Reply, connection.read_response())
        except redis.RedisError as error:
            if sent and isinstance(error, redis.ResponseError):
                self._idle.append((os.getpid(), connection))
            else:
                connection.disconnect()
            raise self._translate(error, may_have_applied=sent and exact) from error
        self._idle.append((os.getpid(), connection))
        return reply

    def close(self) -> None:
        while connection := self._take_idle():
            connection.disconnect()

    def _take_idle(self) -> AbstractConnection | None:
        while True:
            try:
                owner, connection = self._idle.pop()
            except IndexError:
                return None
            with suppress(redis.RedisError):
                # After a fork, parent and child would read each other's replies.
                # A connection that the daemon has closed is readable, and a write on it would be uncertain.
                if owner == os.getpid() and not connection.can_read():
                    return connection
            connection.disconnect()

    def _new_connection(self) -> AbstractConnection:
        settings = self._settings
        if not isinstance(self._where, tuple):
            # Staying with the first socket found keeps a restart from switching to an unrelated daemon.
            self._where = self._where or find_socket()
            return redis.UnixDomainSocketConnection(  # type: ignore[abstract]  # redis-py declares a host that it lacks
                self._where, socket_connect_timeout=settings.timeout, **settings.common()
            )
        host, port = self._where
        if settings.tls:
            return redis.SSLConnection(
                host=host,
                port=port,
                socket_connect_timeout=settings.connect_timeout,
                ssl_ca_certs=settings.tls_ca,
                ssl_check_hostname=True,
                **settings.common(),
            )
        return redis.Connection(host, port, socket_connect_timeout=settings.connect_timeout, **settings.common())

    def _translate(self, error: redis.RedisError, may_have_applied: bool) -> Error:
        # redis-py takes the codes that it knows out of the message.
        if isinstance(error, redis.AuthenticationError):
            return Refusal("WRONGPASS" if self._settings.password else "NOAUTH", str(error))
        if isinstance(error, redis.exceptions.NoPermissionError):
            return Refusal("NOPERM", str(error))
        if isinstance(error, redis.ResponseError | redis.DataError):
            code, _, message = str(error).partition(" ")
            return refusal(code, message) if code in CODES else Refusal("ERR", str(error))
        if may_have_applied:
            return Uncertain("UNCERTAIN", f"the write was sent but not answered, so it may have been applied: {error}")
        return Unreachable(f"cannot reach snowflaked at {self._where!r}: {error}")
