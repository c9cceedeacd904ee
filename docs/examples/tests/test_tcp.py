"""The examples over TCP, as a user with few grants."""

import signal

from support import NODE, PYTHON, DaemonTest, free_port


class TCPTest(DaemonTest):
    def test_a_user_logs_in_again_after_a_crash_and_a_wrong_password_is_named(self) -> None:
        users, address = self.directory / "users.acl", f"127.0.0.1:{free_port()}"
        users.write_text("user default on nopass +nextid\nuser orders on >secret ~orders:* +nextid +incr\n")
        self.daemon.command += [f"--users-file={users}", f"--listen={address}"]
        self.daemon.restart(signal.SIGTERM)
        applications = [self.launch(command, IDS_URL=f"redis://orders:secret@{address}") for command in (PYTHON, NODE)]
        for expected in ["000001", "000002"], ["000003", "000004"]:
            numbers = [application.ask("number 2027-01-01T12:00:00Z") for application in applications]
            self.assertEqual(numbers, [f"20270101-{number}" for number in expected])
            self.daemon.restart(signal.SIGKILL)

        for command in PYTHON, NODE:
            stranger = self.launch(command, IDS_URL=f"redis://orders:guess@{address}")
            self.assertRegex(stranger.ask("id"), "^error: .*password")
