class Error(Exception):
    """The base of this package's errors."""


class Unreachable(Error):
    """No daemon answered."""


class Refusal(Error):
    """The daemon's answer when it will not do what was asked. The message gives the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"{self.code} {self.message}"


class Uncertain(Refusal):
    """A counter write may have been applied."""


def refusal(code: str, message: str) -> Refusal:
    return (Uncertain if code == "UNCERTAIN" else Refusal)(code, message)


# Nothing was applied, and the same request may succeed later.
PASSING_CODES = frozenset({"CLOCKBEHIND", "CLOCKAHEAD", "NOSLOT", "STORAGE", "UNAVAILABLE"})
LOGIN_CODES = frozenset({"NOAUTH", "WRONGPASS", "NOPERM"})
CODES = PASSING_CODES | LOGIN_CODES | {"UNCERTAIN", "FROZEN", "EXHAUSTED", "ERR"}


def may_pass(error: Error) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, Refusal) and error.code in PASSING_CODES)
