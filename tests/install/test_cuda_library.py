"""What can be known of the CUDA library with no GPU."""

import os
import re
import struct

import pytest

from harness import ROOT
from installation import SHARES_WHEEL, call, provided

pytestmark = SHARES_WHEEL

BUILT = ROOT / "bazel-bin/gpu/cuda"
NAME = "libparashard_cuda.so"


@pytest.fixture(scope="module", params=["this machine's", "the wheel's"])
def library(request):
    if request.param == "the wheel's":
        request.getfixturevalue("wheel")
        return BUILT / "cuda12" / NAME
    if not (ROOT / "bazel-bin/python/site/parashard" / NAME).exists():
        pytest.skip("this machine has no CUDA toolkit")
    return BUILT / NAME


def binutil(name, *arguments):
    tool = provided("PARASHARD_ENV") / f"bin/x86_64-conda-linux-gnu-{name}"
    return call(tool, *arguments).stdout


def test_it_needs_only_glibc_and_exports_one_symbol(library):
    needed = re.findall(r"NEEDED +(\S+)", binutil("objdump", "-p", library))
    assert "libc.so.6" in needed
    assert [name for name in needed if not re.match(r"ld-|lib(c|dl|m|pthread|rt)\.", name)] == []
    assert binutil("nm", "-D", "--defined-only", "-j", library).split() == ["ParashardOpenCuda"]


def test_it_has_code_for_both_architectures_and_ptx_for_later_ones(library, tmp_path):
    binutil("objcopy", "-O", "binary", "--only-section=.nv_fatbin", library, tmp_path / "code")
    code = (tmp_path / "code").read_bytes()
    magic, _, start, length = struct.unpack_from("<IHHQ", code)
    assert magic == 0xBA55ED50
    found, end = set(), start + length
    while start < end:
        kind, _, header, size, architecture = struct.unpack_from("<HHIQ12xI", code, start)
        found.add(({1: "ptx", 2: "machine"}[kind], architecture))
        start += header + size
    assert found == {("machine", 80), ("machine", 90), ("ptx", 90)}


def test_no_kernel_spills_registers(library):
    report = library.with_name("kernels.ptxas.txt").read_text()
    entry = r"entry function '(\S+)' for '(\w+)'\n.*\n.* (\d+) bytes spill stores"
    kernels = re.findall(entry, report)
    assert len(kernels) == report.count("entry function")
    # CUDA 12.1's sort has this kernel for older cards, and does not launch it on ours.
    own = [kernel for kernel in kernels if "DeviceRadixSortDownsweepKernel" not in kernel[0]]
    assert {architecture for _, architecture, _ in own} == {"sm_80", "sm_90"}
    spills = [
        f"{binutil('c++filt', name).strip()} spills {size} bytes on {architecture}"
        for name, architecture, size in own
        if int(size) > 0
    ]
    assert not spills, "\n".join(spills)


def test_this_machines_toolkit_is_the_one_that_is_asked_for():
    if not (major := os.environ.get("PARASHARD_TEST_CUDA")):
        pytest.skip("PARASHARD_TEST_CUDA is not set; .ci/run sets it")
    library = ROOT / "bazel-bin/python/site/parashard" / NAME
    assert f"built with CUDA {major}.".encode() in library.read_bytes()
