import os
from pathlib import Path

import pytest


def test_pytorch_tensors_work_in_collectives_and_calls(work):
    python = os.environ.get("PARASHARD_TORCH_PYTHON")
    if not python:
        pytest.skip("PARASHARD_TORCH_PYTHON does not name a Python that has PyTorch")
    run = work.launch(
        "--nproc_per_node", 2, Path(__file__).with_name("torch_ranks.py"), python=python
    )
    assert run.succeed().endswith("done\n")
