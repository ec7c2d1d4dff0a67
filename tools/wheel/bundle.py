"""Gives binaries private copies of the libraries that they need.

`auditwheel repair` would leave out libstdc++, which old systems have too old, and it renames only
files. A library that PyTorch loads globally would then still answer some of our calls, and two
copies of libstdc++ would share their static data. So the copies' symbols are renamed as well.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_BINUTILS = "x86_64-conda-linux-gnu-"
_GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|dl|m|pthread|resolv|rt|util))\.so\.\d+")
# glibc unwinds an exiting thread with the system's copy, so we must use the same.
_LIBGCC = "libgcc_s.so.1"
_NEWEST_SYSTEM_LIBGCC = 7


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def _needed(binary: Path) -> list[str]:
    return _output("patchelf", "--print-needed", binary).split()


def _symbols(binary: Path, which: str) -> list[str]:
    """Dynamic symbols as NAME or NAME@VERSION, without those that only stand for a version."""
    rows = map(str.split, _output(_BINUTILS + "nm", "-D", which, binary).splitlines())
    return [row[-1] for row in rows if row[-2] != "A"]


def _defined(libraries: Iterable[Path]) -> set[str]:
    return {s.partition("@")[0] for path in libraries for s in _symbols(path, "--defined-only")}


def _outgrows_system_libgcc(binary: Path) -> bool:
    versions = re.findall(r"@GCC_(\d+)", " ".join(_symbols(binary, "--undefined-only")))
    return any(int(version) > _NEWEST_SYSTEM_LIBGCC for version in versions)


def _to_bundle(binary: Path) -> list[str]:
    names = [name for name in _needed(binary) if not _GLIBC.fullmatch(name)]
    # The private libgcc_s keeps its symbols' names and is searched after the system's, so it
    # only fills in the arithmetic that an old one lacks.
    return [name for name in names if name != _LIBGCC or _outgrows_system_libgcc(binary)]


def _private_name(library: str) -> str:
    return library.replace(".so", "-parashard.so", 1)


def _find_libraries(binaries: list[Path], prefix: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    unread = list(binaries)
    while unread:
        for name in _to_bundle(unread.pop()):
            if name not in found:
                found[name] = (prefix / "lib" / name).resolve(strict=True)
                unread.append(found[name])
    return dict(sorted(found.items()))


def _symbol_map(libraries: dict[str, Path], prefix: Path) -> str:
    system = (prefix / "x86_64-conda-linux-gnu/sysroot/lib64").iterdir()
    kept = _defined(path for path in system if _GLIBC.fullmatch(path.name))
    renamed = _defined(path for name, path in libraries.items() if name != _LIBGCC) - kept
    # Demanglers read past a suffix of this form.
    return "".join(f"{symbol} {symbol}.parashard\n" for symbol in sorted(renamed))


def _erase(binary: Path, prefix: Path) -> None:
    """Overwrites the environment's path, which is in assertions and in default search paths."""
    path = os.fsencode(prefix)
    # Nothing can be created under /dev/null. The length stays, and so do all offsets.
    nowhere = b"/dev/null".ljust(len(path), b"/")
    binary.write_bytes(binary.read_bytes().replace(path, nowhere))


def _relink(binary: Path, folder: Path, prefix: Path, symbol_map: str) -> None:
    is_library = binary.parent == folder
    # Stripping comes first, as it can damage what patchelf has written.
    _output(_BINUTILS + "strip", "--strip-unneeded", binary)
    _output("patchelf", "--rename-dynamic-symbols", symbol_map, binary)
    edits = ["--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"]
    edits += ["--set-soname", binary.name] if is_library else []
    for name in _to_bundle(binary):
        edits += ["--replace-needed", name, _private_name(name)]
    _output("patchelf", *edits, binary)
    _erase(binary, prefix)


def bundle(binaries: list[Path], prefix: Path, folder: Path) -> list[Path]:
    """Copies the libraries that `binaries` need from the environment `prefix` into `folder`, and
    makes the binaries use those. Returns the originals."""
    libraries = _find_libraries(binaries, prefix)
    folder.mkdir()
    copies = [shutil.copyfile(path, folder / _private_name(n)) for n, path in libraries.items()]
    with tempfile.NamedTemporaryFile("w") as symbol_map, ThreadPoolExecutor(4) as pool:
        symbol_map.write(_symbol_map(libraries, prefix))
        symbol_map.flush()
        list(pool.map(lambda b: _relink(b, folder, prefix, symbol_map.name), binaries + copies))
    return list(libraries.values())
