"""Reads and cleans the binaries that the wheel and the release archive carry."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|dl|m|pthread|resolv|rt|util))\.so\.\d+")


def binutil(tool: str, *arguments: str | Path) -> str:
    """Runs one of the toolchain's binutils, from PATH, and gives its output."""
    return subprocess.check_output([f"x86_64-conda-linux-gnu-{tool}", *arguments], text=True)


def needed_beyond_glibc(binary: Path) -> list[str]:
    names = re.findall(r"^ +NEEDED +(\S+)$", binutil("objdump", "-p", binary), re.MULTILINE)
    return [name for name in names if not GLIBC.fullmatch(name)]


def find_libraries(
    binaries: list[Path], prefix: Path, needed: Callable[[Path], list[str]]
) -> dict[str, Path]:
    """The files, in the environment `prefix`, of all that `binaries` need, directly or not."""
    found: dict[str, Path] = {}
    unread = list(binaries)
    while unread:
        for name in needed(unread.pop()):
            if name not in found:
                found[name] = (prefix / "lib" / name).resolve(strict=True)
                unread.append(found[name])
    return dict(sorted(found.items()))


def copy_library(library: Path, copy: Path) -> Path:
    """ICU's 33 MB of data become a stub, as in ICU's own build. Only libcurl's check of cookies
    would read them, and no request has cookies."""
    if not library.name.startswith("libicudata."):
        return shutil.copyfile(library, copy)
    symbol = binutil("nm", "-D", "--defined-only", library).split()[-1]
    compiler = ["x86_64-conda-linux-gnu-gcc", "-shared", "-nostdlib", "-x", "c", "-", "-o"]
    subprocess.run(
        [*compiler, copy], input=f"const char {symbol}[64] = {{0}};", text=True, check=True
    )
    return copy


def strip(binary: Path) -> None:
    binutil("strip", "--strip-unneeded", binary)


def erase_prefix(binary: Path, prefix: Path) -> None:
    """Overwrites the environment's path, which is in assertions and in default search paths."""
    path = os.fsencode(prefix)
    # Nothing can be created under /dev/null. The length stays, and so do all offsets.
    nowhere = b"/dev/null".ljust(len(path), b"/")
    binary.write_bytes(binary.read_bytes().replace(path, nowhere))
