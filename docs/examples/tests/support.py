"""A daemon, applications and a faulty connection between them. ../run provides $DAEMON and PostgreSQL."""

import contextlib
import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

import redis

EXAMPLES = Path(__file__).resolve().parent.parent
PYTHON = [sys.executable, str(EXAMPLES / "tests/driver.py")]
NODE = ["node", str(EXAMPLES / "node/tests/driver.js")]


def await_server(client: redis.Redis, command: str) -> None:
    deadline = time.monotonic() + 60
    while True:
        try:
            client.execute_command(command)
            return
        except redis.RedisError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Daemon:
    def __init__(self, directory: Path) -> None:
        self.socket = str(directory / "ids.sock")
        self.command = [
            os.environ["DAEMON"],
            "serve",
            "--standalone",
            f"--state-dir={directory}/state",
            f"--socket={self.socket}",
        ]
        self.client = redis.Redis(unix_socket_path=self.socket)
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        await_server(self.client, "NEXTID")

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.client.connection_pool.disconnect()
        self.process.send_signal(how)
        self.process.wait()

    def restart(self, how: signal.Signals) -> None:
        self.stop(how)
        time.sleep(0.2)  # long enough for an application to find it gone
        self.start()


class Application:
    """One of the drivers, in a process of its own."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.pipe, theirs = socket.socketpair()
        self.pipe.settimeout(120)
        self.output = self.pipe.makefile()
        with theirs:
            environment = {**os.environ, "PYTHONPATH": str(EXAMPLES / "python"), **environment}
            self.process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno(), env=environment)

    def send(self, *requests: str) -> None:
        self.pipe.sendall("".join(f"{request}\n" for request in requests).encode())

    def read(self) -> str:
        return self.output.readline().strip()

    def ask(self, request: str) -> str:
        self.send(request)
        return self.read()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.output.close()
        self.pipe.close()


class Relay(socketserver.ThreadingUnixStreamServer):
    """Passes requests to the daemon, but spoils the first reply to one that holds the trigger.

    The daemon has then applied the request. An empty replacement closes the connection.
    """

    daemon_threads = True

    def __init__(self, daemon: Daemon, trigger: bytes, replacement: bytes) -> None:
        self.path, self.upstream = daemon.socket + ".relay", daemon.socket
        self.trigger, self.replacement, self.spoiled = trigger, replacement, False
        Path(self.path).unlink(missing_ok=True)
        super().__init__(self.path, RelayedConnection)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()


class RelayedConnection(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        relay = self.server
        with socket.socket(socket.AF_UNIX) as daemon, contextlib.suppress(OSError):
            daemon.connect(relay.upstream)
            spoil = False
            while True:
                source = select.select([self.request, daemon], [], [])[0][0]
                data = source.recv(65536)
                if source is not daemon and relay.trigger in data.upper() and not relay.spoiled:
                    spoil = relay.spoiled = True
                elif source is daemon and spoil:
                    spoil, data = False, relay.replacement
                if not data:
                    return
                (self.request if source is daemon else daemon).sendall(data)


class DaemonTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.daemon = Daemon(self.directory)
        self.addCleanup(self.daemon.stop)

    def launch(self, command: list[str], **environment: str) -> Application:
        application = Application(command, {"SNOWFLAKED_SOCKET": self.daemon.socket, **environment})
        self.addCleanup(application.close)
        return application

    def relay(self, trigger: bytes, replacement: bytes) -> Relay:
        relay = self.enterContext(Relay(self.daemon, trigger, replacement))
        self.addCleanup(relay.shutdown)
        return relay
