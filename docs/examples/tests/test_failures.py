"""What the retry loops repeat, and when they give up."""

import os
import signal

from support import NODE, PYTHON, DaemonTest


class FailureTest(DaemonTest):
    def test_a_hung_or_missing_daemon_is_an_error(self) -> None:
        connected = [self.launch(PYTHON), self.launch(NODE)]
        for application in connected:
            self.assertRegex(application.ask("id"), r"^\d+$")
        self.daemon.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.daemon.process.pid, os.WUNTRACED)
        fresh = [self.launch(PYTHON), self.launch(NODE)]
        lost = [self.launch(command, SNOWFLAKED_SOCKET=f"{self.directory}/none") for command in (PYTHON, NODE)]
        for application in connected + fresh + lost:
            application.send("id")
        for application in connected + fresh + lost:
            self.assertRegex(application.read(), "^error: ")

        self.daemon.process.send_signal(signal.SIGCONT)
        before = int(self.daemon.client.execute_command("NEXTID"))
        for application in connected + fresh:
            self.assertGreater(int(application.ask("id")), before)

    def test_only_passing_failures_are_retried_and_an_exact_count_is_never_resent(self) -> None:
        relay = self.relay(b"NEXTID", b"")
        for name, command in ("python", PYTHON), ("node", NODE):
            application = self.launch(command, SNOWFLAKED_SOCKET=relay.path)
            relay.trigger = b"NEXTID"
            for replacement, expected in {
                b"": r"^\d+$",
                b"-CLOCKBEHIND why\r\n": r"^\d+$",
                b"-NOSLOT why\r\n": r"^\d+$",
                b"-FROZEN why\r\n": "^error: .*why",
                b"-EXHAUSTED why\r\n": "^error: .*why",
                b"-NOAUTH why\r\n": "^error: .*why",
                b"-NOPERM why\r\n": "^error: .*why",
            }.items():
                relay.replacement, relay.spoiled = replacement, False
                self.assertRegex(application.ask("id"), expected, (name, replacement))
                self.assertTrue(relay.spoiled)

            relay.trigger = b"INCR"
            for number, replacement in enumerate([b"", b"-UNCERTAIN why\r\n"]):
                relay.replacement, relay.spoiled = replacement, False
                self.assertRegex(application.ask(f"incr {name}{number}"), "^error: UNCERTAIN")
                self.assertEqual(application.ask(f"incr {name}{number}"), "2")
                relay.spoiled = False
                self.assertEqual(application.ask(f"unique {name}{number}"), "4")

    def test_a_write_after_a_restart_is_not_uncertain(self) -> None:
        applications = [self.launch(PYTHON), self.launch(NODE)]
        for expected in ["1", "2"], ["3", "4"]:
            self.assertEqual([application.ask("incr n") for application in applications], expected)
            self.daemon.restart(signal.SIGKILL)
