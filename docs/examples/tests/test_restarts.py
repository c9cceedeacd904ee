"""Applications that keep working while the daemon is stopped, and while it crashes."""

import signal
import time

import psycopg
from psycopg import sql

from support import NODE, PYTHON, Application, DaemonTest

ROUND = 50


class RestartTest(DaemonTest):
    def through_restarts(self, applications: list[Application], requests: list[str]) -> list[str]:
        """Returns the replies to requests that are sent before, during and after each restart."""
        replies = []
        for how in signal.SIGTERM, signal.SIGKILL:
            for application in applications:
                application.send(*requests)
            replies += [application.read() for application in applications]
            self.daemon.stop(how)
            for application in applications:
                application.send(*requests)
            time.sleep(0.2)  # long enough for them to find it gone
            self.daemon.start()
            replies += [application.read() for application in applications for _ in range(2 * len(requests) - 1)]
        return replies

    def check_no_row_is_lost(self, command: list[str], orm: str) -> None:
        application = self.launch(command)
        table = sql.Identifier(application.ask(f"{orm}-table"))
        before = int(self.daemon.client.execute_command("NEXTID"))
        replies = self.through_restarts([application], [f"{orm} tea"] * ROUND)
        after = int(self.daemon.client.execute_command("NEXTID"))

        with psycopg.connect() as database:
            stored = [row[0] for row in database.execute(sql.SQL("SELECT id FROM {} ORDER BY id").format(table))]
        self.assertEqual(sorted(" ".join(replies).split()), [str(key) for key in stored])
        self.assertEqual(len(stored), 4 * ROUND * 3)
        self.assertTrue(before < stored[0] and stored[-1] < after)

    def test_django(self) -> None:
        self.check_no_row_is_lost(PYTHON, "django")

    def test_sqlalchemy(self) -> None:
        self.check_no_row_is_lost(PYTHON, "sqlalchemy")

    def test_sequelize(self) -> None:
        self.check_no_row_is_lost(NODE, "sequelize")

    def test_order_numbers_are_unique_across_midnight_languages_and_zones(self) -> None:
        hosts = [self.launch(PYTHON, TZ="America/Los_Angeles"), self.launch(NODE, TZ="Asia/Tokyo")]
        last_moment, midnight = "number 2026-12-31T22:59:59.999Z", "number 2026-12-31T23:00:00Z"
        self.assertEqual([host.ask(last_moment) for host in hosts], ["20261231-000001", "20261231-000002"])
        self.assertEqual([host.ask(midnight) for host in hosts], ["20270101-000001", "20270101-000002"])

        numbers = self.through_restarts(hosts, [last_moment, midnight] * (ROUND // 2))
        self.assertEqual(len(set(numbers)), 8 * ROUND)
        for number in numbers:
            self.assertRegex(number, r"^(20261231|20270101)-000(?!00[012])\d{3}$")
