"""node/compare-and-set.js."""

import signal

from support import NODE, Application, DaemonTest


class CompareAndSetTest(DaemonTest):
    def overtake(self, application: Application, request: str, how: signal.Signals) -> str:
        """The application reads 11, the daemon restarts, and somebody else takes 12 and 13."""
        self.daemon.client.set("n", 11)
        self.assertEqual(application.ask(f"{request} n"), "read 11")
        self.daemon.restart(how)
        self.daemon.client.incrby("n", 2)
        return application.ask("go on")

    def test_a_reconnecting_client_gets_a_conflict(self) -> None:
        self.assertEqual(self.overtake(self.launch(NODE), "update-unsafely", signal.SIGKILL), "conflict")
        self.assertEqual(self.daemon.client.get("n"), b"13")

    def test_the_recipe_reads_again_after_a_stop_or_a_crash(self) -> None:
        application = self.launch(NODE)
        for how in signal.SIGTERM, signal.SIGKILL:
            self.assertEqual(self.overtake(application, "update-slowly", how), "read 13")
            self.assertEqual(application.ask("go on"), "14")

    def test_contenders_get_each_value_once_and_keep_the_expiry(self) -> None:
        start = 2**60
        self.daemon.client.set("n", start, ex=3600)
        applications = [self.launch(NODE) for _ in range(3)]
        for application in applications:
            application.send(*["update n"] * 20)
        values = [int(application.read()) - start for application in applications for _ in range(20)]
        self.assertEqual(sorted(values), list(range(1, 61)))
        self.assertNotEqual(self.daemon.client.ttl("n"), -1)

    def test_a_write_that_may_have_applied_is_not_repeated(self) -> None:
        relay = self.relay(b"EXEC", b"")
        application = self.launch(NODE, SNOWFLAKED_SOCKET=relay.path)
        for applied, replacement in enumerate([b"", b"*1\r\n-UNCERTAIN why\r\n"], start=1):
            relay.replacement, relay.spoiled = replacement, False
            self.assertEqual(application.ask("update n"), "uncertain")
            self.assertEqual(self.daemon.client.get("n"), b"%d" % applied)
