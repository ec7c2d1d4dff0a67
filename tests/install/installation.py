"""Virtual environments outside the checkout, and what must work in each."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT

# A build may have to compile everything.
BUILD_PATIENCE = 3600

# Keeps tests in one pytest process, so that the wheel is made once.
SHARES_WHEEL = pytest.mark.xdist_group("wheel")

# Mounts an empty folder over the first two arguments, for the command that follows them.
_HIDE = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
_HIDE += ['mount -t tmpfs none "$1"; mount -t tmpfs none "$2"; shift 2; exec "$@"', "hide"]


def provided(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; `./dev test` sets it")
    return Path(os.environ[variable])


def call(*command, status=0, cwd=None, **variables):
    """Runs a step of an installation, with no package index."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    environment |= {"PIP_NO_INDEX": "1", "PIP_NO_CACHE_DIR": "1", "PIP_FIND_LINKS": ""}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=BUILD_PATIENCE,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


@functools.cache
def hiding():
    """What to put before a command to hide the build from it. Empty if the system forbids that."""
    command = [*_HIDE, provided("PARASHARD_ENV"), ROOT]
    if not shutil.which("unshare"):
        return []
    return command if subprocess.run([*command, "true"], cwd="/").returncode == 0 else []


class Installation:
    """A new virtual environment. It sees the packages of `python`, so it downloads none."""

    def __init__(self, folder, python):
        self.folder = folder
        self.python = folder / "bin/python"
        call(python, "-m", "venv", "--system-site-packages", folder)

    def pip(self, *arguments, **options):
        return call(self.python, "-m", "pip", *arguments, **options)

    def run(self, work, *command, **variables):
        """Starts a command as a user would who has this environment and nothing of the build."""
        work.environment.pop("PYTHONPATH", None)
        work.environment["PATH"] = f"{self.folder}/bin:/usr/bin:/bin"
        return work.run(*hiding(), *command, **variables)

    def is_in_package(self, path):
        return Path(path).resolve().is_relative_to(self.package)

    @functools.cached_property
    def package(self):
        (path,) = self.folder.glob("lib/python3.*/site-packages/parashard")
        return path.resolve()


def check_demo(installed, work):
    output = installed.run(work, "parashard", "demo").succeed()
    assert float(re.search(r"AUC ([\d.]+)", output)[1]) > 0.75
    assert work.versions("parashard-demo/model")


def check_torch_example(installed, work):
    script = shutil.copy(ROOT / "examples/deepfm.py", work.folder)
    cluster = ["--server_num", 2, "--trainer_num", 2]
    output = installed.run(work, "parashard", "launch", *cluster, script).succeed()
    assert float(output.split()[-1]) > 0.74
