"""What can be known of the CUDA library with no GPU."""

import re
import struct

import pytest

from harness import ROOT
from installation import call, provided

LIBRARY = ROOT / "bazel-bin/python/site/parashard/libparashard_cuda.so"

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="this was built without CUDA")


def binutil(name, *arguments):
    tool = provided("PARASHARD_ENV") / f"bin/x86_64-conda-linux-gnu-{name}"
    return call(tool, *arguments).stdout


def test_it_needs_only_glibc_and_exports_one_symbol():
    needed = re.findall(r"NEEDED +(\S+)", binutil("objdump", "-p", LIBRARY))
    assert "libc.so.6" in needed
    assert [name for name in needed if not re.match(r"ld-|lib(c|dl|m|pthread|rt)\.", name)] == []
    assert binutil("nm", "-D", "--defined-only", "-j", LIBRARY).split() == ["ParashardOpenCuda"]


def test_it_has_code_for_both_architectures_and_ptx_for_later_ones(tmp_path):
    binutil("objcopy", "-O", "binary", "--only-section=.nv_fatbin", LIBRARY, tmp_path / "code")
    code = (tmp_path / "code").read_bytes()
    magic, _, start, length = struct.unpack_from("<IHHQ", code)
    assert magic == 0xBA55ED50
    found, end = set(), start + length
    while start < end:
        kind, _, header, size, architecture = struct.unpack_from("<HHIQ12xI", code, start)
        found.add(({1: "ptx", 2: "machine"}[kind], architecture))
        start += header + size
    assert found == {("machine", 80), ("machine", 90), ("ptx", 90)}
