"""pip builds from the sources."""

import contextlib
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import ROOT, wait_until
from installation import Installation, call, check_demo, check_torch_example, provided

pytestmark = pytest.mark.xdist_group("source")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it is now, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    listing = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "--all"], ["commit", "--message", "Sources"]:
        call(*git, *arguments, GIT_CONFIG_GLOBAL="/dev/null")
    return folder


def processes_naming(folder):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] if bytes(folder) in path.read_bytes() else []
    return found


def test_pip_installs_from_git_and_leaves_nothing_behind(repository, tmp_path_factory, work):
    installed = Installation(tmp_path_factory.mktemp("venv"), provided("PARASHARD_TORCH_PYTHON"))
    scratch = tmp_path_factory.mktemp("scratch")
    toolchain = provided("PARASHARD_ENV")
    before = {*toolchain.glob("pip-build.*"), *toolchain.glob("share/bazel/*")}

    installed.pip("install", f"git+file://{repository}", TMPDIR=str(scratch))

    assert {*toolchain.glob("pip-build.*"), *toolchain.glob("share/bazel/*")} <= before
    assert list(scratch.iterdir()) == []
    wait_until(lambda: not processes_naming(scratch))
    check_demo(installed, work)
    check_torch_example(installed, work)


def test_a_source_distribution_gives_its_metadata_without_a_build(repository, tmp_path):
    installed = Installation(tmp_path / "venv", provided("PARASHARD_OLDEST_ENV") / "bin/python")
    script = f"import backend; print(backend.build_sdist({str(tmp_path)!r}))"
    name = call(installed.python, "-Bc", script, cwd=repository / "tools/wheel").stdout.strip()
    with tarfile.open(tmp_path / name) as archive:
        members = {member.partition("/")[2] for member in archive.getnames()}
    assert members == {"PKG-INFO", *call("git", "ls-files", cwd=repository).stdout.splitlines()}

    # No build can succeed with this folder.
    variables = {"PARASHARD_DEV_HOME": str(tmp_path / "a home")}
    install = ["install", "--no-build-isolation", tmp_path / name]
    report = installed.pip(*install, "--dry-run", "--quiet", "--report", "-", **variables)
    (metadata,) = (entry["metadata"] for entry in json.loads(report.stdout)["install"])
    assert name == f"{metadata['name']}-{metadata['version']}.tar.gz"
    assert metadata["provides_extra"] == ["onnx", "parquet", "torch"]
    assert "a path without spaces" in installed.pip(*install, status=1, **variables).stderr
