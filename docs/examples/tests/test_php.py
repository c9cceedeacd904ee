"""The PHP examples."""

import os
import subprocess

from support import EXAMPLES, DaemonTest


class PHPTest(DaemonTest):
    def test_a_refusal_is_an_error_and_never_a_number(self) -> None:
        relay = self.relay(b"NEXTID", b"")
        environment = {**os.environ, "SNOWFLAKED_SOCKET": relay.path}
        for example in "predis.php", "phpredis.php":
            for code in "CLOCKBEHIND", "NOPERM", "ERR":
                relay.replacement, relay.spoiled = f"-{code} why\r\n".encode(), False
                command = ["php", "-d", "display_errors=stderr", str(EXAMPLES / "php" / example)]
                done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=False)
                self.assertEqual((done.returncode, done.stdout), (255, ""), example)
                self.assertIn(f"{code} why", done.stderr)
