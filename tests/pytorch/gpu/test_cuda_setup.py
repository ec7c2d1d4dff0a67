"""The check of a machine's CUDA, on the host back end."""

from harness import ROOT


def test_the_check_passes_on_the_processor(work):
    output = work.python(ROOT / "tools/gpu_check/cuda_setup.py", "--device", "cpu").succeed()
    assert output.endswith("--devices and two bound Slurm tasks are right on cpu\n")
