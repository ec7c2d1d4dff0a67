"""The release archive and the Dockerfile of tools/deploy."""

import os
import re
import tarfile
from pathlib import Path

from deployment import auc_in
from harness import PARASHARD, ROOT
from release_image import ARCHIVE


def test_the_archive_holds_the_command_its_libraries_and_their_licences():
    with tarfile.open(ARCHIVE) as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    assert {name.split("/")[1] for name in files} == {"bin", "lib", "licenses"}
    assert files["parashard/licenses/LICENSE"] == (ROOT / "LICENSE").read_bytes()
    listed = re.findall(r"^(\S+) \S+ \(", files["parashard/licenses/BUNDLED"].decode(), re.M)
    assert {"zeromq", "rocksdb", "libstdcxx", "cli11"} <= set(listed)
    assert all(any(f"/licenses/{package}/" in name for name in files) for package in listed)
    has_cuda = Path(f"{PARASHARD}.runfiles/parashard/gpu/cuda/libparashard_cuda.so").exists()
    assert ("parashard/bin/libparashard_cuda.so" in files) == has_cuda
    assert ("parashard/licenses/CUDA" in files) == has_cuda
    for path in os.environ["PARASHARD_ENV"], str(ROOT):
        assert [name for name, content in files.items() if path.encode() in content] == []


def test_the_image_runs_the_demo_without_root_on_glibc_2_28_alone(demo):
    folder, output = demo
    assert auc_in(output) > 0.75
    assert (folder / "model").stat().st_uid != 0


def test_the_archive_finds_its_cuda_library(image, demo, work):
    settings = ["train.use_ps_gpu=true", "train.device=cuda", "checkpoint.dir=''"]
    command = ["parashard", "train", "parashard-demo/job.toml", *(f"--set={s}" for s in settings)]
    errors = work.run(*image.confine(command, [(demo[0].parent, "/tmp", True)])).fail()
    has_cuda = any(image.root.glob("opt/parashard/bin/*.so"))
    assert ("NVIDIA driver" if has_cuda else "built without CUDA") in errors
