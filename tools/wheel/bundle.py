"""Gives binaries private copies of the libraries that they need.

`auditwheel repair` would leave out libstdc++, which old systems have too old, and it renames only
files. A library that PyTorch loads globally would then still answer some of our calls, and two
copies of libstdc++ would share their static data. So the copies' symbols are renamed as well.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from elf import (
    GLIBC,
    binutil,
    copy_library,
    erase_prefix,
    find_libraries,
    needed_beyond_glibc,
    strip,
)

# glibc unwinds an exiting thread with the system's copy, so we must use the same.
_LIBGCC = "libgcc_s.so.1"
_NEWEST_SYSTEM_LIBGCC = 7


def _patchelf(*arguments: str | Path) -> None:
    subprocess.run(["patchelf", *arguments], check=True)


def _symbols(binary: Path, which: str) -> list[str]:
    """Dynamic symbols as NAME or NAME@VERSION, without those that only stand for a version."""
    rows = map(str.split, binutil("nm", "-D", which, binary).splitlines())
    return [row[-1] for row in rows if row[-2] != "A"]


def _defined(libraries: Iterable[Path]) -> set[str]:
    return {s.partition("@")[0] for path in libraries for s in _symbols(path, "--defined-only")}


def _outgrows_system_libgcc(binary: Path) -> bool:
    versions = re.findall(r"@GCC_(\d+)", " ".join(_symbols(binary, "--undefined-only")))
    return any(int(version) > _NEWEST_SYSTEM_LIBGCC for version in versions)


def _to_bundle(binary: Path) -> list[str]:
    names = needed_beyond_glibc(binary)
    # The private libgcc_s keeps its symbols' names and is searched after the system's, so it
    # only fills in the arithmetic that an old one lacks.
    return [name for name in names if name != _LIBGCC or _outgrows_system_libgcc(binary)]


def _private_name(library: str) -> str:
    return library.replace(".so", "-parashard.so", 1)


def _symbol_map(libraries: dict[str, Path], prefix: Path) -> str:
    system = (prefix / "x86_64-conda-linux-gnu/sysroot/lib64").iterdir()
    kept = _defined(path for path in system if GLIBC.fullmatch(path.name))
    renamed = _defined(path for name, path in libraries.items() if name != _LIBGCC) - kept
    # Demanglers read past a suffix of this form.
    return "".join(f"{symbol} {symbol}.parashard\n" for symbol in sorted(renamed))


def _relink(binary: Path, folder: Path, prefix: Path, symbol_map: str) -> None:
    is_library = binary.parent == folder
    # Stripping comes first, as it can damage what patchelf has written.
    strip(binary)
    _patchelf("--rename-dynamic-symbols", symbol_map, binary)
    edits = ["--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"]
    edits += ["--set-soname", binary.name] if is_library else []
    for name in _to_bundle(binary):
        edits += ["--replace-needed", name, _private_name(name)]
    _patchelf(*edits, binary)
    erase_prefix(binary, prefix)


def bundle(binaries: list[Path], prefix: Path, folder: Path) -> list[Path]:
    """Copies the libraries that `binaries` need from the environment `prefix` into `folder`, and
    makes the binaries use those. Returns the originals."""
    libraries = find_libraries(binaries, prefix, _to_bundle)
    folder.mkdir()
    copies = [copy_library(path, folder / _private_name(n)) for n, path in libraries.items()]
    with tempfile.NamedTemporaryFile("w") as symbol_map, ThreadPoolExecutor(4) as pool:
        symbol_map.write(_symbol_map(libraries, prefix))
        symbol_map.flush()
        list(pool.map(lambda b: _relink(b, folder, prefix, symbol_map.name), binaries + copies))
    return list(libraries.values())
