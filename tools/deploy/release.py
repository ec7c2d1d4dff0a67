"""release.py ARCHIVE PREFIX LICENSE COMMAND [CUDA_LIBRARY]

Writes the release archive, with libraries from the environment PREFIX. Unlike the wheel's, they
share their process with no other copies, so they keep their names.
"""

import gzip
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from elf import copy_library, erase_prefix, find_libraries, needed_beyond_glibc, strip
from licenses import write_licenses


def _point_to_own_libraries(command: Path, prefix: Path) -> None:
    """Rewrites the command's search path in place. conda's libraries look beside themselves."""
    path, end = os.fsencode(prefix), b"/lib\0"
    own = b"$ORIGIN/../lib\0"
    content = command.read_bytes()
    if content.count(path + end) != 1 or len(path) < len(own):
        sys.exit(f"release: cannot replace {prefix}/lib as the search path of {command.name}")
    # The end stays, as the linker may have let another string share it.
    command.write_bytes(content.replace(path + end, own.ljust(len(path), b"\0") + end))


def _stage(stage: Path, prefix: Path, own_license: Path, binaries: list[Path]) -> None:
    for folder in "bin", "lib", "licenses":
        (stage / folder).mkdir()
    libraries = find_libraries(binaries, prefix, needed_beyond_glibc)
    # The command looks for the CUDA library in its own folder.
    copies = [shutil.copyfile(path, stage / "bin" / path.name) for path in binaries]
    copies += [copy_library(path, stage / "lib" / name) for name, path in libraries.items()]
    _point_to_own_libraries(copies[0], prefix)
    for copy in copies:
        strip(copy)
        erase_prefix(copy, prefix)
        copy.chmod(0o755)
    licenses = stage / "licenses"
    shutil.copyfile(own_license, licenses / "LICENSE")
    has_cuda = len(binaries) > 1
    write_licenses([*libraries.values()], prefix, licenses, has_cuda=has_cuda, has_binding=False)


def _normalized(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """The same on every machine, and readable by every user."""
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_release(archive: Path, prefix: Path, own_license: Path, *binaries: Path) -> None:
    with tempfile.TemporaryDirectory() as stage:
        _stage(Path(stage), prefix, own_license, list(binaries))
        with (
            gzip.GzipFile(archive, "wb", compresslevel=6, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w") as members,
        ):
            members.add(stage, "parashard", filter=_normalized)


if __name__ == "__main__":
    write_release(*map(Path, sys.argv[1:]))
