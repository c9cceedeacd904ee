"""docs/examples/run runs these on real daemons. It provides support, and has the tests with restarts and PostgreSQL."""

import ctypes
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from unittest import mock
from zoneinfo import ZoneInfo

from support import Daemon, DaemonTest, free_port

from snowflaked import Client, Refusal, Uncertain, Unreachable
from snowflaked.fake import Fake


def milliseconds(number):
    return (number >> 22) + 1288834974657


class ClientTest(DaemonTest):
    def connect(self, **options):
        client = Client(**{"socket": self.daemon.socket, "patience": 60, "timeout": 60, **options})
        self.addCleanup(client.close)
        return client


class KeyTest(ClientTest):
    def test_keys_are_unique_ascend_in_each_thread_and_are_at_most_10_ms_old(self):
        client = self.connect()

        def draw(_):
            keys = []
            for n in range(5000):
                began = time.time() * 1000
                keys.append(client.next_key())
                self.assertGreaterEqual(milliseconds(keys[-1]), began - 12)  # an ID's time is rounded down
                if n % 1000 == 0:
                    time.sleep(0.03)
            self.assertEqual(keys, sorted(keys))
            return keys

        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(len({key for keys in pool.map(draw, range(4)) for key in keys}), 20_000)

    def test_keys_come_from_a_stock_and_direct_calls_do_not(self):
        ahead, direct = self.connect(key_max_age=3600), self.connect(key_max_age=0)
        for client, stocked in (ahead, True), (direct, False):
            for _ in range(10):
                client.next_key()
            later = client.next_id()
            self.assertEqual(client.next_key() < later, stocked)

    def test_an_idle_client_draws_nothing(self):
        client = self.connect()
        for _ in range(5000):
            client.next_key()
        before = self.daemon.client.execute_command("STATUS")
        time.sleep(0.1)
        after = self.daemon.client.execute_command("STATUS")
        self.assertEqual(json.loads(before)["last_issued"], json.loads(after)["last_issued"])

    def test_no_key_comes_twice_after_a_fork(self):
        client = self.connect(key_max_age=3600)
        keys = [client.next_key() for _ in range(300)]
        # The second is what uWSGI does: it runs none of Python's hooks.
        for fork in os.fork, ctypes.PyDLL(None).fork:
            reading, writing = os.pipe()
            if (child := fork()) == 0:
                try:
                    os.write(writing, " ".join(str(draw()) for draw in [client.next_key, client.next_id] * 50).encode())
                finally:
                    os._exit(0)
            keys += [draw() for draw in [client.next_key, client.next_id] * 50]
            os.close(writing)
            with open(reading) as pipe:
                keys += map(int, pipe.read().split())
            os.waitpid(child, 0)
        self.assertEqual(len(set(keys)), 700)


class FallbackTest(ClientTest):
    """The two daemons are standalone, so a counter's value shows which one answered."""

    def setUp(self):
        super().setUp()
        self.address, users = f"127.0.0.1:{free_port()}", self.directory / "users.acl"
        self.daemon.client.set("n", 0)
        (self.directory / "other").mkdir()
        self.other = Daemon(self.directory / "other")
        self.addCleanup(self.other.stop)
        self.other.client.set("n", 100)
        users.write_text("user default on nopass ~* +@all\nuser app on >secret ~* +@all\n")
        self.other.command.append(f"--listen={self.address}")
        for daemon in self.daemon, self.other:
            daemon.command.append(f"--users-file={users}")
            daemon.restart(signal.SIGTERM)
        self.login = {"user": "app", "password": "secret"}

    def test_a_fallback_serves_until_the_daemon_is_back(self):
        client = self.connect(fallback_addresses=[f"127.0.0.1:{free_port()}", self.address], patience=0, **self.login)
        self.assertEqual(client.incr("n"), 1)
        self.daemon.stop()
        self.assertEqual(client.incr("n"), 101)
        self.other.stop()
        self.assertRaisesRegex(Unreachable, f"ids.sock.*fallback {self.address}", client.next_id)
        self.daemon.start()
        self.other.start()
        deadline = time.monotonic() + 60
        while client.incr("n", 0) != 1:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def test_only_a_write_that_was_not_applied_goes_to_a_fallback(self):
        relay = self.relay(b"INCR", b"")
        client = self.connect(socket=relay.path, fallback_addresses=[self.address], **self.login)
        for replacement, code in (b"", "UNCERTAIN"), (b"-UNCERTAIN why\r\n", "UNCERTAIN"), (b"-FROZEN why\r\n", "FROZEN"):
            relay.replacement, relay.spoiled = replacement, False
            self.assertRaisesRegex(Refusal, f"^{code} ", client.incr, "n")
        relay.replacement, relay.spoiled = b"-UNAVAILABLE why\r\n", False
        self.assertEqual(client.incr("n"), 101)

    def test_the_variables_count_only_if_the_program_names_no_daemon(self):
        missing = f"{self.directory}/none"
        with mock.patch.dict(os.environ, SNOWFLAKED_SOCKET=missing, SNOWFLAKED_FALLBACK_ADDRESSES=f" {self.address},\r"):
            self.assertEqual(self.connect(socket=None, **self.login).get("n"), 100)
            self.assertEqual(self.connect(socket=None, address=self.address, **self.login).get("n"), 100)
            self.assertRaises(Unreachable, self.connect(socket=missing, patience=0, **self.login).get, "n")


class OptionsTest(ClientTest):
    def test_options_that_cannot_work_say_why(self):
        for options, message in [
            ({"socket": "localhost:7379"}, "--listen"),
            ({"socket": "a.sock", "address": "localhost:1"}, "not both"),
            ({"address": "redis://:secret@localhost:1"}, "^(?!.*secret).*host and a port"),
            ({"fallback_addresses": ["localhost"]}, "host and a port"),
            ({"tls": True}, "needs an address"),
            ({"timeout": 0}, "timeout"),
        ]:
            self.assertRaisesRegex(ValueError, message, Client, **options)
        self.assertRaisesRegex(ValueError, "time zone", Fake().next_daily, "n", at=datetime.fromisoformat("2027-01-01"))

    @mock.patch("snowflaked._addresses.SYSTEM_SOCKET", "/nonexistent")
    def test_this_users_socket_is_found_if_its_directory_is_private(self):
        private = self.directory / "snowflaked"
        private.mkdir(0o700)
        (private / "ids.sock").symlink_to(self.daemon.socket)
        with mock.patch.dict(os.environ, SNOWFLAKED_SOCKET="", XDG_RUNTIME_DIR=str(self.directory)):
            self.assertEqual(self.connect(socket=None).incr("n"), 1)
            private.chmod(0o777)
            self.assertRaisesRegex(Unreachable, "private", self.connect(socket=None, patience=0).next_id)


class FakeTest(ClientTest):
    def test_the_fake_answers_as_the_daemon_does(self):
        genuine, fake, at = self.connect(), Fake(), datetime(2027, 1, 1, 23, 30, tzinfo=UTC)
        for expected, call in [
            (None, lambda c: c.get("n")),
            (1, lambda c: c.incr("n")),
            (2**63 - 2, lambda c: c.incr("n", 2**63 - 3)),
            (2**63 - 1, lambda c: c.next_unique("n")),
            ("ERR", lambda c: c.incr("n")),
            ("ERR", lambda c: c.incr("n", -0.5)),
            (2**63 - 1, lambda c: c.get("n")),
            (1, lambda c: c.next_sequence("n")),
            ("20270101-000001", lambda c: c.next_daily("n", at=at)),
            ("20270102-000001", lambda c: c.next_daily("n", ZoneInfo("Asia/Tokyo"), at=at)),
            (1, lambda c: c.get("n:20270102")),
            ("ERR", lambda c: c.incr("é" * 257)),
            ("ERR", lambda c: c.next_unique(None)),
            ("ERR", lambda c: c.next_ids(0)),
            (5000, lambda c: len(set(c.next_ids(5000)))),
            (True, lambda c: abs(milliseconds(c.next_key()) / 1000 - time.time()) < 600),
        ]:
            for client in genuine, fake:
                try:
                    outcome = call(client)
                except Refusal as refusal:
                    outcome = refusal.code
                self.assertEqual(outcome, expected, client)

    def test_the_fake_refuses_when_told_to_and_applies_only_an_uncertain_write(self):
        fake = Fake()
        fake.refuse("FROZEN")
        self.assertRaisesRegex(Refusal, "^FROZEN", fake.incr, "n")
        fake.refuse("UNCERTAIN")
        self.assertRaises(Uncertain, fake.incr, "n")
        fake.resume()
        self.assertEqual(fake.get("n"), 1)
