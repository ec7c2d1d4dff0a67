"""Collectives on CUDA tensors, as far as they can be followed with no GPU."""

import runpy
import shutil
import types
import weakref

import pytest
import torch

from harness import ROOT, wait_until
from parashard import distributed as dist
from processes import fails, run_ranks

CHECK = ROOT / "tools/gpu_check/nccl_ranks.py"


@pytest.mark.parametrize("size", [1, 3])
def test_the_check_passes_on_the_processor(work, size):
    output = work.launch("--nproc_per_node", size, CHECK, "--device", "cpu").succeed()
    assert output == f"every operation is right for {size} ranks on cpu\n"


def test_the_check_sees_survivors_get_an_error(work):
    output = work.launch("--nproc_per_node", 2, CHECK, "--device", "cpu", "--kill").succeed()
    assert output == "the survivors of 2 ranks got an error on cpu\n"


def test_the_check_fails_on_a_wrong_result(work):
    script = work.write(
        "broken.py",
        "import runpy\n"
        "from parashard import distributed as dist\n"
        "dist.all_reduce = lambda *_, **__: dist.Task()\n"
        f"runpy.run_path({str(CHECK)!r})['check_group'](dist.init_parallel_env(), lambda t: t + 0)",
    )
    assert "all_reduce of torch.float16" in work.launch("--nproc_per_node", 2, script).fail()


class OnGpu(torch.Tensor):
    """Passes for a CUDA tensor. The fake library's GPUs have the host's memory."""

    is_cuda = True

    def get_device(self):
        return 0


class OnOtherGpu(OnGpu):
    def get_device(self):
        return 1


def place(tensor):
    return tensor.clone().as_subclass(OnGpu)


def join():
    """Gives a group of this rank alone, and a list that grows when the stream is waited for."""
    waits = []
    stream = types.SimpleNamespace(cuda_stream=7, synchronize=lambda: waits.append(True))
    torch.cuda.current_stream = lambda _: stream
    world = dist.init_parallel_env()
    return [dist.new_group([rank]) for rank in world.ranks][world.rank], waits


@pytest.fixture
def site(work):
    """The path of a copy of the package, with no CUDA library."""
    folder = work.folder / "site"
    leave_out = shutil.ignore_patterns("_bin", "libparashard_cuda.so")
    shutil.copytree(ROOT / "bazel-bin/python/site", folder, ignore=leave_out)
    (folder / "parashard").chmod(0o755)
    work.environment["PYTHONPATH"] = f"{folder}:{work.environment['PYTHONPATH']}"
    return folder


@pytest.fixture
def fake_cuda(site):
    fake = ROOT / "bazel-bin/tests/support/gpu/libfake_cuda.so"
    shutil.copyfile(fake, site / "parashard/libparashard_cuda.so")


def use_a_gpu():
    alone, waits = join()
    runpy.run_path(str(CHECK))["check_group"](alone, place)

    tensor = place(torch.ones(3))
    waits.clear()
    dist.wait(tensor, use_calc_stream=False)
    dist.wait(torch.ones(3), use_calc_stream=True)
    assert waits == []
    dist.wait(tensor, use_calc_stream=True)
    assert waits == [True]

    storage = weakref.ref(tensor.untyped_storage())
    dist.all_reduce(tensor, group=alone, sync_op=False).wait()
    del tensor
    wait_until(lambda: dist.barrier(alone) or storage() is None)


@pytest.mark.usefixtures("fake_cuda")
def test_every_operation_takes_cuda_tensors_and_lets_go_of_them(work):
    run_ranks(work, 1, use_a_gpu)


def make_mistakes():
    alone, _ = join()
    is_odd = dist.init_parallel_env().rank == 1
    tensor = place(torch.ones(2))
    with fails(ValueError, "rank 0 calls all_reduce of float32[2] with SUM on a GPU, but rank 1"):
        dist.all_reduce(torch.ones(2) if is_odd else tensor)
    with fails(ValueError, "one place, not in GPU 0 and host memory"):
        dist.all_gather([tensor, torch.ones(2) if is_odd else place(tensor)], tensor)
    with fails(ValueError, "read-only"):
        dist.all_reduce(tensor.expand(3, 2) if is_odd else tensor)
    with fails(TypeError, "not bool"):
        dist.all_reduce(tensor > 0)
    dist.all_reduce(tensor, group=alone)
    with fails(ValueError, "a tensor is on GPU 1, but this process uses GPU 0"):
        dist.all_reduce(tensor.as_subclass(OnOtherGpu) if is_odd else tensor)
    ones = torch.ones(2)
    dist.all_reduce(ones)
    assert ones.tolist() == [2, 2]


@pytest.mark.usefixtures("fake_cuda")
def test_a_mistake_with_cuda_tensors_reaches_all_ranks(work):
    run_ranks(work, 2, make_mistakes)


def wait_for_the_right_tensors():
    join()
    matrix = place(torch.zeros(4, 2))
    if dist.init_parallel_env().rank == 1:
        dist.barrier()
        with fails(ValueError, "disagree"):
            dist.send(torch.ones(4), 0)
        return
    task = dist.recv(matrix[:, 0], 1, sync_op=False)
    dist.wait(matrix[:, 1])
    assert not task.is_completed()
    dist.barrier()
    with fails(ValueError, "recv of float32[4] on a GPU"):
        dist.wait(matrix[2])


@pytest.mark.usefixtures("fake_cuda")
def test_wait_waits_only_for_tasks_that_share_the_tensors_memory(work):
    run_ranks(work, 2, wait_for_the_right_tensors)


def lack_the_library():
    join()
    is_odd = dist.init_parallel_env().rank == 1
    with fails(RuntimeError if is_odd else ValueError, "built without CUDA"):
        dist.all_reduce(place(torch.ones(2)) if is_odd else torch.ones(2))
    dist.barrier()


@pytest.mark.usefixtures("site")
def test_a_missing_library_is_an_error_on_all_ranks(work):
    run_ranks(work, 2, lack_the_library)
