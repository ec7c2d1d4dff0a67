"""The PEP 517 back end, with which pip builds the wheel that `./dev wheel` does."""

import contextlib
import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from metadata import ROOT, STEM, core_metadata, write_dist_info


class UnsupportedOperation(Exception):
    """PEP 517's name for a source distribution that cannot be made."""


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    return write_dist_info(Path(metadata_directory)).name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    # pip isolates a build with these, which would hide pip itself when `./dev` needs a solver.
    isolating = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {name: value for name, value in os.environ.items() if name not in isolating}
    environment["_PARASHARD_DEV_PYTHON"] = sys.executable
    command = ["bash", str(ROOT / "dev"), "wheel-for-pip", wheel_directory]
    # Not subprocess.run: at Ctrl-C, that would kill the script before it has cleaned up.
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as build:
        output, _ = build.communicate()
    if build.returncode != 0:
        sys.exit("parashard: the build failed; the reason is above.")
    return Path(os.fsdecode(output).strip()).name


def _tracked_files() -> list[str]:
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        if listing := subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT):
            return os.fsdecode(listing).removesuffix("\0").split("\0")
    raise UnsupportedOperation("a source distribution is made with git, from a checkout")


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    files = _tracked_files()
    metadata = core_metadata().encode()
    path = Path(sdist_directory, f"{STEM}.tar.gz")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for file in files:
            archive.add(ROOT / file, f"{STEM}/{file}", filter=_without_owner)
        member = archive.gettarinfo(ROOT / "pyproject.toml", f"{STEM}/PKG-INFO")
        member.size = len(metadata)
        archive.addfile(_without_owner(member), io.BytesIO(metadata))
    return path.name
