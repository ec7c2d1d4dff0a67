"""Starts the native `parashard` command. It is outside the package so as not to import that."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _given_environment() -> dict[bytes, bytes]:
    """The environment without the LC_CTYPE that Python sets for itself in the C locale."""
    environment = dict(os.environb)
    if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
        environment.pop(b"LC_CTYPE", None)
    return environment


def main(*subcommand: str) -> NoReturn:
    """Replaces this process with the command, which will run scripts with this Python."""
    command = Path(__file__).parent / "parashard" / "_bin" / "parashard"
    environment = _given_environment() | {b"_PARASHARD_PYTHON": os.fsencode(sys.executable)}
    try:
        os.execve(command, ["parashard", *subcommand, *sys.argv[1:]], environment)
    except OSError as error:
        sys.exit(f"parashard: cannot run {command}: {error.strerror}. Install parashard again.")
