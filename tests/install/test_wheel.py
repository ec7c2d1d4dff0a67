"""One wheel, on several versions of Python and PyTorch."""

import re
import shutil
import signal
import zipfile
from pathlib import Path

import pytest

from harness import ROOT
from installation import (
    SHARES_WHEEL,
    Installation,
    call,
    check_demo,
    check_torch_example,
    hiding,
    provided,
)
from object_store import Store

pytestmark = SHARES_WHEEL

PYTHONS = {
    "3.10-torch2.1": lambda: provided("PARASHARD_OLDEST_ENV") / "bin/python",
    "3.11": lambda: provided("PARASHARD_PYTHON311_ENV") / "bin/python",
    "3.12-torch2.13": lambda: provided("PARASHARD_TORCH_PYTHON"),
    "3.14": lambda: provided("PARASHARD_WHEEL_ENV") / "bin/python",
}
SYSTEM_LIBRARY = re.compile(r"(ld|lib(c|dl|gcc_s|m|pthread|resolv|rt))[-.].*")
# Of symbols, by the manylinux_2_28 policy.
NEWEST_VERSIONS = {"GLIBC": (2, 28), "GCC": (7, 0, 0)}


@pytest.fixture(scope="module")
def install(wheel, tmp_path_factory):
    made = {}

    def on(name):
        if name not in made:
            made[name] = Installation(tmp_path_factory.mktemp("a venv"), PYTHONS[name]())
            made[name].pip("install", wheel)
        return made[name]

    yield on
    for installed in made.values():
        shutil.rmtree(installed.folder)


def test_the_wheel_asks_no_more_of_a_system_than_its_tag_says(install, wheel):
    assert wheel.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    package = install("3.11").package
    objdump = provided("PARASHARD_ENV") / "bin/x86_64-conda-linux-gnu-objdump"
    headers = call(objdump, "-p", package / "_bin/parashard", *package.rglob("*.so*")).stdout
    bundled = {path.name for path in (package / "_lib").iterdir()}
    for library in set(re.findall(r"NEEDED +(\S+)", headers)) - bundled:
        assert SYSTEM_LIBRARY.fullmatch(library)
    versions = {
        version
        for library, lines in re.findall(r"required from (\S+):\n((?: +0x.*\n)+)", headers)
        for version in re.findall(r"(\S+)\n", lines)
        if library not in bundled
    }
    assert "GLIBC_2.2.5" in versions
    for version in versions:
        family, number = version.split("_")
        assert tuple(map(int, number.split("."))) <= NEWEST_VERSIONS[family], version
    search_paths = set(re.findall(r"R(?:UN)?PATH +(\S+)", headers))
    assert search_paths == {"$ORIGIN/.", "$ORIGIN/_lib", "$ORIGIN/../_lib"}


def test_the_wheel_has_the_cuda_library_for_the_oldest_driver(install, wheel, work):
    script = "from parashard import _core; _core.DeviceGroups(_core.World(''), 0)"
    errors = install("3.11").run(work, "python", "-c", script, CUDA_VISIBLE_DEVICES="").fail()
    assert "NVIDIA driver" in errors
    assert (
        b"built with CUDA 12.1 " in (install("3.11").package / "libparashard_cuda.so").read_bytes()
    )
    (licenses,) = zipfile.Path(wheel).glob("*.dist-info/licenses/")
    assert (licenses / "CUDA").exists()


def test_nothing_in_the_wheel_names_the_toolchain(wheel):
    toolchain = provided("PARASHARD_ENV").name.encode()
    with zipfile.ZipFile(wheel) as archive:
        assert [name for name in archive.namelist() if toolchain in archive.read(name)] == []


def test_each_bundled_package_has_its_licence(wheel):
    (folder,) = zipfile.Path(wheel).glob("*.dist-info/licenses/")
    packages = re.findall(r"^(\S+) \d", (folder / "BUNDLED").read_text(), re.MULTILINE)
    assert {"libabseil", "libstdcxx", "nanobind", "rocksdb", "zeromq"} <= set(packages)
    for package in packages:
        assert list((folder / package).iterdir()), package
    assert "Mozilla Public License" in (folder / "zeromq/LICENSE").read_text()


def test_the_build_is_out_of_reach(install, work):
    if not hiding():
        pytest.skip("this system allows no private mount namespace")
    for folder in ROOT, provided("PARASHARD_ENV"):
        assert install("3.11").run(work, "ls", folder).succeed() == ""


def test_the_bundled_libraries_reach_object_storage_over_tls(install, work):
    store = Store(work, is_secure=True)
    script = "import ssl, parashard as ps; c = ps.local();"
    script += "c.sparse_table('t', 2).assign([7], [[1, 2]]); c.save('s3://models/m')"
    variables = store.variables | {"AWS_CA_BUNDLE": store.certificate}
    install("3.11").run(work, "python", "-c", script, **variables).succeed()
    command = ["parashard", "checkpoint", "verify", "s3://models/m"]
    assert install("3.11").run(work, *command, **variables).succeed() == "version-000001  ok\n"
    assert "certificate" in install("3.11").run(work, *command, **store.variables).fail()
    store.close()


@pytest.mark.parametrize("python", PYTHONS)
def test_the_package_works(install, work, python):
    script = shutil.copy(ROOT / "examples/collectives.py", work.folder)
    run = install(python).run(work, "parashard", "launch", "--nproc_per_node", 2, script)
    assert "all_gather [120 150 180] [121 151 181]\n" in run.succeed()


@pytest.mark.parametrize("python", PYTHONS)
def test_an_error_of_the_core_becomes_an_exception(install, work, python):
    script = "from parashard import distributed; distributed.init_parallel_env()"
    run = install(python).run(work, "python", "-c", script, PARASHARD_PEER_TIMEOUT="soon")
    assert "BadValueError: PARASHARD_PEER_TIMEOUT" in run.fail()


def test_the_demo_needs_only_numpy(install, work):
    installed = install("3.11")
    assert "No module named 'torch'" in installed.run(work, "python", "-c", "import torch").fail()
    assert "\nRequires: numpy\n" in installed.pip("show", "parashard").stdout
    check_demo(installed, work)


@pytest.mark.parametrize("python", ["3.10-torch2.1", "3.12-torch2.13"])
def test_pytorch_trains(install, work, python):
    check_torch_example(install(python), work)


def test_tables_and_layers_pass_their_tests_on_the_oldest_versions(install):
    files = ["tables/test_tables.py", "pytorch/layers/test_layers.py"]
    files += ["pytorch/optimizers/test_one_trainer.py"]
    files += ["tables/test_surface.py", "pytorch/test_torch_surface.py"]
    options = ["-p", "no:cacheprovider", "-o", "pythonpath=tests tests/distributed tests/pytorch"]
    # This PyTorch warns of its own code in every safe torch.load.
    options += ["-W", "ignore:TypedStorage is deprecated"]
    call(install("3.10-torch2.1").python, "-m", "pytest", *options, *files, cwd=ROOT / "tests")


def test_the_command_loads_only_its_own_libraries_and_the_systems(install, work):
    installed = install("3.11")
    server = installed.run(work, "parashard", "serve", "--listen", "127.0.0.1:0")
    server.await_output("listening on")
    process = Path(f"/proc/{server.process.pid}")
    assert (process / "exe").readlink() == installed.package / "_bin/parashard"
    loaded = set(re.findall(r"/.*\.so\b.*", (process / "maps").read_text()))
    own = set(filter(installed.is_in_package, loaded))
    assert len(own) == len(list((installed.package / "_lib").iterdir()))
    assert [path for path in loaded - own if not SYSTEM_LIBRARY.fullmatch(Path(path).name)] == []
    server.process.send_signal(signal.SIGTERM)
    server.succeed()


@pytest.mark.parametrize("is_first", [True, False], ids=["first", "last"])
def test_no_symbol_is_shared_with_other_packages(install, work, is_first):
    installed = install("3.10-torch2.1")
    imports = ["import parashard._core", "import pyarrow, torch, zmq"]
    script = "\n".join(imports if is_first else reversed(imports))
    # The worst case: each library offers its symbols to all that are loaded later.
    script = f"import os, sys\nsys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)\n{script}"
    run = installed.run(work, "env", "LD_DEBUG=bindings", "python", "-c", script)
    run.succeed()

    bindings = re.findall(r"binding file (.*) \[0\] to (.*) \[0\]: \w+ symbol `(.*)'", run.stderr)
    own = set(filter(installed.is_in_package, {path for b in bindings for path in b[:2]}))
    assert any("libstdc++" in path for path in own)
    shared = [
        (user, owner, symbol)
        for user, owner, symbol in bindings
        if (user in own) != (owner in own)
        and not SYSTEM_LIBRARY.fullmatch(Path(owner).name)
        and owner != "python"
        and symbol != "PyInit__core"
    ]
    assert shared[:5] == []


def test_all_versions_agree(install, wheel, work):
    installed = install("3.14")
    version = wheel.name.split("-")[1]
    script = "import parashard; print(parashard.__version__)"
    assert installed.run(work, "python", "-c", script).succeed() == f"{version}\n"
    for command in ["parashard"], ["python", "-m", "parashard"]:
        assert installed.run(work, *command, "--version").succeed() == f"parashard {version}\n"


def test_scripts_run_with_the_commands_own_python(install, work):
    installed = install("3.11")
    work.write("where.py", "import sys; print(sys.prefix)")
    command = ["env", "PATH=/usr/bin:/bin", installed.folder / "bin/parashard", "launch"]
    assert installed.run(work, *command, "where.py").succeed() == f"{installed.folder}\n"


def test_programs_get_the_callers_locale(install, work):
    installed = install("3.11")
    for name in [name for name in work.environment if name.startswith(("LC_", "LANG"))]:
        del work.environment[name]
    show = ["parashard", "launch", "sh", "-c", 'echo "[$LC_CTYPE]"']
    assert installed.run(work, *show).succeed() == "[]\n"
    assert installed.run(work, *show, LC_CTYPE="C.UTF-8").succeed() == "[C.UTF-8]\n"


def test_a_wrong_call_has_the_commands_exit_status(install, work):
    assert "--help" in install("3.11").run(work, "parashard", "no-such-command").fail(2)
