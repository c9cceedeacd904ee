"""copy_counters.py, from a real Redis."""

import os
import subprocess
import sys
import time

import redis

from support import EXAMPLES, DaemonTest, await_server


class CopyTest(DaemonTest):
    def setUp(self) -> None:
        super().setUp()
        self.url = f"unix://{self.directory}/redis.sock"
        command = ["redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", ""]
        server = self.enterContext(subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL))
        self.addCleanup(server.kill)
        self.source = self.enterContext(redis.Redis.from_url(self.url))
        await_server(self.source, "PING")

    def copy(self) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, str(EXAMPLES / "copy_counters.py"), self.url, "n:*"]
        environment = {**os.environ, "SNOWFLAKED_SOCKET": self.daemon.socket}
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)

    def test_values_and_expiries_arrive_and_a_second_run_only_raises(self) -> None:
        target, expiry = self.daemon.client, int(time.time() + 86400) * 1000 + 123
        self.source.mset({"n:plain": 41, "n:largest": 2**63 - 1, "n:negative": -7, "other": 1})
        self.source.set("n:daily", 9, pxat=expiry)
        self.assertEqual(self.copy().stdout, "4 copied, 0 skipped\n")
        self.assertEqual(target.mget("n:plain", "n:largest", "n:negative", "other"), [b"41", b"%d" % (2**63 - 1), b"-7", None])
        self.assertEqual(target.ttl("n:plain"), -1)
        _, [(_, value, copied_expiry)] = target.execute_command("COUNTERS", 0, "MATCH", "n:daily")
        self.assertEqual(value, b"9")
        self.assertIn(copied_expiry - expiry, range(-1, 5000))

        self.source.incr("n:plain")
        target.incr("n:daily")
        self.assertEqual(self.copy().stderr, "skipped 'n:daily': higher in snowflaked: 10 against 9\n")
        self.assertEqual(target.mget("n:plain", "n:daily"), [b"42", b"10"])

    def test_every_key_left_behind_is_named(self) -> None:
        long_name = "n:" + "x" * 511
        self.source.mset({"n:fine": 1, "n:text": "hello", "n:padded": "007", "n:huge": 2**63, "n:two\nlines": 1.5, long_name: 1})
        self.source.lpush("n:list", 1)
        self.source.hset("n:hash", "field", "1")
        done = self.copy()
        self.assertEqual(done.stdout, "1 copied, 7 skipped\n")
        named = [line.split("'")[1] for line in done.stderr.splitlines()]
        self.assertEqual(named, ["n:hash", "n:huge", "n:list", "n:padded", "n:text", r"n:two\nlines", long_name])

    def test_a_copy_that_stops_fails_and_names_the_rest(self) -> None:
        self.source.mset({f"n:{number}": number for number in range(250)})
        self.daemon.stop()
        done = self.copy()
        self.assertEqual((done.returncode, done.stderr.count("the copy stopped")), (1, 250))

    def test_thousands_of_keys_take_few_round_trips(self) -> None:
        counters = {f"n:{number}": number for number in range(3000)}
        self.source.mset(counters)
        self.assertEqual(self.copy().stdout, "3000 copied, 0 skipped\n")
        self.assertLess(self.source.info("stats")["total_reads_processed"], 300)
        pipeline = self.daemon.client.pipeline(transaction=False)
        for name in counters:
            pipeline.get(name)
        self.assertEqual([int(value) for value in pipeline.execute()], list(counters.values()))
