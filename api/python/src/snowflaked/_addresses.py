"""Where the daemons listen."""

import os
import re
import stat

from ._errors import Unreachable

SYSTEM_SOCKET = "/run/snowflaked/ids.sock"


def find_socket() -> str:
    """The system's socket comes first, because a private daemon's IDs can collide with a cluster's."""
    try:
        os.stat(SYSTEM_SOCKET)
        return SYSTEM_SOCKET
    except PermissionError:
        return SYSTEM_SOCKET
    except FileNotFoundError:
        pass
    directories = [os.path.join(os.environ.get("TMPDIR") or "/tmp", f"snowflaked-{os.getuid()}")]
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        directories.insert(0, os.path.join(runtime, "snowflaked"))
    for directory in directories:
        if os.path.exists(path := os.path.join(directory, "ids.sock")):
            found = os.lstat(directory)
            if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
                raise Unreachable(f"{directory} is not a directory private to this user; remove it or name another socket")
            return path
    raise Unreachable(f"there is no socket at {SYSTEM_SOCKET} or in {directories[0]}; start snowflaked, or name its socket")


def check_socket(path: str) -> str:
    if re.fullmatch(r"(tcp|rediss?)://.*|[^/]*:[0-9]+", path.strip()):
        raise ValueError("a socket is a file's path; for TCP, start the daemon with --listen and give the client an address")
    return path


def parse_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([^]/@]+)]|([^:/@\s]+)):([0-9]{1,5})", address.strip())
    if not match or int(match[3]) > 65535:
        # The address is not quoted: written as a URL, it may hold a password.
        raise ValueError("an address must be a host and a port, such as ids.example.com:7379")
    return match[1] or match[2], int(match[3])
