"""Checks parashard on this machine's GPU, in under 10 minutes, and prints a table.

It needs a driver and PyTorch with CUDA, installs nothing and uses no network.
"""

import argparse
import importlib.util
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
SECONDS = 580
TOLERANCE = 2e-4
MIN_AUC = 0.75
MIN_SPEED_UPS = {"PyTorch": 2, "FBGEMM": 1}
MIN_SHARES_OF_COPY_RATE = {16: 0.4, 128: 0.7}
JOB = "parashard-demo/job.toml"
SAMPLE = "sample.csv"
# The rows of one list run in turn, as they use the same files.
SHARING_THE_GPU = [
    ["two_ranks"],
    ["demo", "models", "sanitizer"],
    ["layers"],
    ["setup", "one_rank"],
    ["steps"],
]
NEEDING_THE_GPU_ALONE = ["memory", "benchmark"]
CORES_PER_ROW = 3


class FailedError(Exception):
    pass


class SkippedError(Exception):
    pass


def unpack(site: Path) -> None:
    (wheel,) = HERE.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    (site / "parashard/_bin/parashard").chmod(0o755)
    # Where the library looks for the cuBLAS and NCCL that came with PyTorch.
    if (nvidia := importlib.util.find_spec("nvidia")) and nvidia.submodule_search_locations:
        (site / "nvidia").symlink_to(next(iter(nvidia.submodule_search_locations)))


def agreement(results: dict[str, NDArray[np.float64]]) -> str:
    """Compares each result with the one before it."""
    names, differences = list(results), []
    for before, name in itertools.pairwise(names):
        difference = np.abs(results[name] - results[before]).max()
        differences.append(f"{name} and {before} differ by {difference:.1g}")
        if not difference <= TOLERANCE:
            raise FailedError(differences[-1])
    return ", ".join(differences)


def missed_targets(steps: list[dict[str, Any]]) -> Iterator[str]:
    """Takes the benchmark's figures."""
    for step in steps:
        name = f"dim {step['dim']}, {step['case']}"
        if step["share_of_copy_rate"] < (minimum := MIN_SHARES_OF_COPY_RATE[step["dim"]]):
            yield f"{name} is under {minimum:.0%} of the copy rate"
        for peer, figures in step["peers"].items():
            if figures["speed_up"] < MIN_SPEED_UPS[peer]:
                yield f"{name} is under {MIN_SPEED_UPS[peer]} times the speed of {peer}"


class Checks:
    def __init__(self, folder: Path, device: str) -> None:
        self._folder = folder
        self._device = device
        self._modes = ["servers", "cpu"] + ["cuda"] * (device == "cuda")
        self._has_one_card = device == "cuda" and torch.cuda.device_count() == 1
        # The time limits are for a GPU. The processor is slower, and may be shared.
        self._slowdown = 1 if device == "cuda" else 5
        self._deadline = time.monotonic() + SECONDS * self._slowdown
        paths = [str(folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(paths),
            "PYTHONDONTWRITEBYTECODE": "1",
            "XDG_CONFIG_HOME": str(folder),
            "NCCL_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "2",
        }
        unpack(folder / "site")

    def _run(self, *command: object, seconds: float = 60) -> str:
        """Returns its standard output."""
        seconds = min(seconds * self._slowdown, self._deadline - time.monotonic())
        if seconds < 1:
            raise FailedError("no time is left")
        words = ["timeout", "--kill-after=5", f"{seconds:.0f}", *map(str, command)]
        ran = subprocess.run(
            words, cwd=self._folder, env=self._environment, capture_output=True, text=True
        )
        if ran.returncode != 0:
            late = f"it did not end within {seconds:.0f} s\n" * (ran.returncode in (124, 137))
            raise FailedError(f"{late}{ran.stdout[-1500:]}{ran.stderr[-1500:]}".strip())
        return ran.stdout

    def _parashard(self, *arguments: object, seconds: float = 60) -> str:
        return self._run(sys.executable, "-m", "parashard", *arguments, seconds=seconds)

    def _launch(self, cluster: str, script: str, *arguments: object) -> str:
        if self._device == "cuda":
            cluster += " --devices 0" if self._has_one_card else " --devices 0,1"
        flags = ["--one-card"] * self._has_one_card
        return self._parashard(
            "launch",
            f"--log_dir={tempfile.mkdtemp(dir=self._folder)}",
            *cluster.split(),
            HERE / script,
            *arguments,
            *flags,
            seconds=75,
        )

    @staticmethod
    def _training(mode: str, *settings: str) -> list[str]:
        on = (
            ["train.mode=sync"]
            if mode == "servers"
            else ["train.use_ps_gpu=true", f"train.device={mode}"]
        )
        return ["train", JOB, "--json", *(f"--set={setting}" for setting in (*on, *settings))]

    def _short_training(self, mode: str, model: str) -> list[str]:
        return self._training(
            mode,
            f"model.type={model}",
            f"data.train={self._folder / SAMPLE}",
            "data.test=[]",
            "train.epochs=2",
            "data.validation=0",
            "optimizer.dense.eps=1e-4",
            "optimizer.sparse.eps=1e-2",
            f"checkpoint.dir={self._folder / model}-{mode}",
        )

    def demo(self) -> str:
        self._parashard("demo")
        lines = (self._folder / "parashard-demo/held-out.csv").read_text().splitlines(True)
        (self._folder / SAMPLE).write_text("".join(lines[:2000]))
        training = self._training(self._device, 'checkpoint.dir=""')
        auc = json.loads(self._parashard(*training, seconds=90))["test"]["auc"]
        if auc < MIN_AUC:
            raise FailedError(f"the AUC is {auc:.3f}")
        return f"the AUC is {auc:.3f}"

    def models(self) -> str:
        def scores(mode: str, model: str) -> list[str]:
            self._parashard(*self._short_training(mode, model))
            return self._parashard(
                "predict", JOB, "--checkpoint", f"{model}-{mode}", SAMPLE
            ).split()

        models = ["lr", "fm", "wide_deep", "deepfm"]
        results = {mode: np.array([scores(mode, m) for m in models], float) for mode in self._modes}
        shutil.rmtree(self._folder / f"deepfm-{self._device}")
        again = np.array(scores(self._device, "deepfm"), float)
        if not np.array_equal(again, results[self._device][-1]):
            raise FailedError("two runs of deepfm give other scores")
        return agreement(results)

    def layers(self) -> str:
        for mode in self._modes:
            self._run(sys.executable, HERE / "train_layers.py", mode, mode)
        return agreement({mode: np.loadtxt(self._folder / mode) for mode in self._modes})

    def setup(self) -> str:
        script = [sys.executable, HERE / "cuda_setup.py", "--device", self._device]
        return self._run(*script, seconds=120).strip()

    def steps(self) -> str:
        return self._run(sys.executable, HERE / "steps.py", self._device).strip()

    def memory(self) -> str:
        if self._device != "cuda":
            raise SkippedError("it needs a GPU")
        return self._run(sys.executable, HERE / "memory.py", seconds=120).strip()

    def benchmark(self) -> str:
        small = ["--rows", 20_000, "--samples", 512] if self._device == "cpu" else []
        figures = self._folder / "benchmark.json"
        flags = ["--device", self._device, "--json", figures, *small]
        lines = self._run(sys.executable, HERE / "benchmark.py", *flags, seconds=240).strip()
        missed = list(missed_targets(json.loads(figures.read_text())["steps"]))
        if self._device == "cuda" and missed:
            raise FailedError("\n".join([*missed, lines]))
        return lines

    def sanitizer(self) -> str:
        if self._device != "cuda":
            raise SkippedError("it needs a GPU")
        path = f"{os.environ['PATH']}:/usr/local/cuda/bin"
        if (tool := shutil.which("compute-sanitizer", path=path)) is None:
            raise SkippedError("compute-sanitizer is not installed")
        # The libraries make calls that are meant to fail, and handle them.
        flags = ["--error-exitcode=1", "--target-processes=all", "--report-api-errors=no"]
        watch = [tool, *flags, sys.executable]
        try:
            self._run(*watch, HERE / "train_layers.py", "cuda", "watched", seconds=90)
            self._run(
                *watch,
                "-m",
                "parashard",
                *self._short_training("cuda", "deepfm"),
                '--set=checkpoint.dir=""',
            )
        except FailedError as error:
            if "Device not supported" in str(error):
                raise SkippedError("compute-sanitizer does not support this device") from None
            raise
        return "memcheck finds no error"

    def _ranks(self, count: int, *flags: str) -> str:
        # A rank that hangs must print its traceback before `_launch` stops it.
        flags = ("--device", self._device, "--seconds", str(60 * self._slowdown), *flags)
        return self._launch(f"--nproc_per_node {count}", "nccl_ranks.py", *flags)

    def one_rank(self) -> str:
        return self._ranks(1).strip()

    def two_ranks(self) -> str:
        try:
            lines = self._ranks(2) + self._ranks(2, "--kill")
        except FailedError as error:
            if self._has_one_card and re.search("Duplicate GPU|invalid usage", str(error)):
                raise SkippedError("NCCL refuses two ranks on one card") from None
            raise
        modes = ["servers", self._device]
        for mode in modes:
            self._launch("--server_num 2 --trainer_num 2", "train_layers.py", mode, f"{mode}-2")
        return lines + agreement({mode: np.loadtxt(self._folder / f"{mode}-2") for mode in modes})


def report(check: Callable[[], str]) -> bool:
    """Prints its row, and returns whether it has not failed."""
    start = time.monotonic()
    try:
        status, text = "passed", check()
    except SkippedError as error:
        status, text = "skipped", str(error)
    except (FailedError, OSError) as error:
        status, text = "FAILED", str(error)
    head = f"{check.__name__.replace('_', ' '):10} {status:7} {time.monotonic() - start:4.0f} s  "
    print(head + text.replace("\n", "\n" + " " * len(head)), flush=True)
    return status != "FAILED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    device = parser.parse_args().device
    if device == "cuda" and not torch.cuda.is_available():
        parser.error(
            "this PyTorch can use no GPU. With --device cpu, the host back end is checked."
        )
    name = torch.cuda.get_device_name() if device == "cuda" else "the processor"
    print(f"{name}, PyTorch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(Path(folder), device)

        def run(names: list[str]) -> list[bool]:
            return [report(getattr(checks, name)) for name in names]

        # Most of a row's time goes into starting processes.
        with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // CORES_PER_ROW, 1)) as pool:
            results = list(itertools.chain(*pool.map(run, SHARING_THE_GPU)))
        results += run(NEEDING_THE_GPU_ALONE)
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
