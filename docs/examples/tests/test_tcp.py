"""The examples over TCP with TLS, as a user with few grants."""

import signal
import subprocess

from support import NODE, PYTHON, DaemonTest, free_port


class TCPTest(DaemonTest):
    def test_a_user_logs_in_again_after_a_crash_and_a_wrong_password_is_named(self) -> None:
        users, address = self.directory / "users.acl", f"127.0.0.1:{free_port()}"
        users.write_text("user default on nopass +nextid\nuser orders on >secret ~orders:* +nextid +incr\n")
        self.daemon.command += [f"--users-file={users}", f"--listen={address}"]
        certificate, key = self.certify("daemon")
        self.daemon.command += [f"--listen-cert={certificate}", f"--listen-key={key}"]
        login = {"TEST_ADDRESS": address, "TEST_USER": "orders", "TEST_PASSWORD": "secret", "TEST_CA": certificate}
        self.daemon.restart(signal.SIGTERM)
        applications = [self.launch(command, **login) for command in (PYTHON, NODE)]
        for expected in ["000001", "000002"], ["000003", "000004"]:
            numbers = [application.ask("number 2027-01-01T12:00:00Z") for application in applications]
            self.assertEqual(numbers, [f"20270101-{number}" for number in expected])
            self.daemon.restart(signal.SIGKILL)

        for command in PYTHON, NODE:
            stranger = self.launch(command, **{**login, "TEST_PASSWORD": "guess"})
            self.assertRegex(stranger.ask("id"), "^error: WRONGPASS .*password")
            anonymous = self.launch(command, TEST_ADDRESS=address, TEST_CA=certificate)
            self.assertRegex(anonymous.ask("id"), "^error: NOAUTH ")

        other, _ = self.certify("other")
        wary = [self.launch(command, **{**login, "TEST_CA": other}) for command in (PYTHON, NODE)]
        for application in wary:
            application.send("id")
        for application in wary:
            self.assertRegex(application.read(), "^error: .*certificate")

    def certify(self, name: str) -> tuple[str, str]:
        certificate, key = f"{self.directory}/{name}.crt", f"{self.directory}/{name}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command, "-subj", f"/CN={name}", "-out", certificate, "-keyout", key], check=True, capture_output=True)
        return certificate, key
