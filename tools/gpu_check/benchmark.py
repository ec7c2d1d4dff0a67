"""Gather, pool, backward and Adagrad, beside PyTorch's sparse EmbeddingBag and FBGEMM's bags."""

import argparse
import functools
import gc
import json
import math
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity

import passes
from contenders import Contender, Fbgemm, Parashard, PyTorch, fbgemm_version, seconds_of
from parashard import distributed as dist
from parashard.distributed import fleet
from workloads import BATCHES, CASES, SLOTS, Case, Workload, dataset_of_keys

ROUNDS = 5
# How often a round goes through the batches, by device. PyTorch goes through them once: its steps
# are long, and each waits for the device.
EPOCHS = {"cuda": 16, "cpu": 2}
# Of a pooled value. A step moves a weight by up to 0.1.
TOLERANCE = 1e-3

Figures = dict[str, Any]


def copy_rate(device: torch.device) -> float:
    """In bytes a second, read and written."""
    source = torch.ones(1 << (28 if device.type == "cuda" else 22), device=device)
    copy = functools.partial(source.clone().copy_, source)
    return 2 * source.nbytes / min(seconds_of(device, copy, 4) for _ in range(ROUNDS))


class Comparison:
    """The contenders on the batches of one case. The first is ours."""

    def __init__(self, workload: Workload, case: Case, contenders: Sequence[Contender]) -> None:
        batches = workload.batches(case)
        self._workload = workload
        self._case = case
        self._moved_bytes = workload.moved_bytes(batches[0])
        self._inputs = {one: [one.inputs(batch) for batch in batches] for one in contenders}
        self._ours, *self._peers = contenders
        # These take the same steps from start to end.
        self._in_step = [one for one in contenders if not isinstance(one, PyTorch)]
        self._differences: dict[Contender, Tensor] = {}

    def warm_up(self) -> None:
        """All comparisons on the same tables must do this before any runs."""
        for contender, inputs in self._inputs.items():
            if isinstance(contender, Fbgemm):
                contender.choose_kernel(inputs[0])
            contender.train(inputs)
        for peer in self._peers:
            self._differences[peer] = self._difference_from(peer)

    @torch.no_grad()
    def _difference_from(self, peer: Contender) -> Tensor:
        """The largest, over all bags of all batches. It is NaN if any value is."""
        largest = []
        for own, theirs in zip(self._inputs[self._ours], self._inputs[peer], strict=True):
            difference = torch.cat(self._ours.forward(own), 1) - torch.cat(peer.forward(theirs), 1)
            largest.append(difference.abs().max())
        return torch.stack(largest).max()

    def _time_round(self, contender: Contender) -> float:
        """Returns the seconds of a step."""
        device = self._workload.device
        epochs = EPOCHS[device.type] if contender in self._in_step else 1
        epoch = functools.partial(contender.train, self._inputs[contender])
        return seconds_of(device, epoch, epochs) / BATCHES

    def run(self, copy_rate: float) -> Figures:
        rounds = [{one: self._time_round(one) for one in self._inputs} for _ in range(ROUNDS)]
        for peer in self._in_step[1:]:
            self._differences[peer] = self._differences[peer].maximum(self._difference_from(peer))

        def timing(contender: Contender) -> Figures:
            times = [seconds[contender] for seconds in rounds]
            median = statistics.median(times)
            share = self._moved_bytes / median / copy_rate
            return {"seconds": median, "rounds": times, "share_of_copy_rate": share}

        def comparison(peer: Contender) -> Figures:
            speed_up = statistics.median(seconds[peer] / seconds[self._ours] for seconds in rounds)
            difference = self._differences[peer].item()
            agrees = difference <= TOLERANCE
            return timing(peer) | {"speed_up": speed_up, "difference": difference, "agrees": agrees}

        return {
            "dim": self._workload.dim,
            "case": self._case.name,
            "moved_bytes": self._moved_bytes,
            **timing(self._ours),
            "peers": {peer.name: comparison(peer) for peer in self._peers},
        }

    def profile(self) -> None:
        is_cuda = self._workload.device.type == "cuda"
        activity = ProfilerActivity.CUDA if is_cuda else ProfilerActivity.CPU
        for contender in self._in_step:
            epoch = functools.partial(contender.train, self._inputs[contender])
            with torch.profiler.profile(activities=[activity]) as profiler:
                seconds_of(self._workload.device, epoch)
            table = profiler.key_averages().table(
                sort_by="self_device_time_total" if is_cuda else "self_cpu_time_total",
                row_limit=20,
                max_name_column_width=90,
            )
            title = f"dim {self._workload.dim}, {self._case.name}: {BATCHES} steps"
            print(f"{title} of {contender.name}\n{table}", flush=True)


def describe_step(step: Figures) -> str:
    peers = "".join(
        f"; {name} {peer['seconds'] * 1e3:.2f} ms, {peer['speed_up']:.2f} times ours"
        for name, peer in step["peers"].items()
    )
    return (
        f"dim {step['dim']}, {step['case']}: {step['seconds'] * 1e3:.2f} ms a step, "
        f"{step['share_of_copy_rate']:.0%} of the copy rate{peers}"
    )


def describe_pass(figures: Figures) -> str:
    calls = "; ".join(
        f"{call} {figures[call]['seconds']:.2f} s, {figures[call]['rows_per_second']:,.0f} rows/s"
        for call in ("begin_pass", "end_pass")
    )
    tables = "1 table" if figures["tables"] == 1 else f"{figures['tables']} tables"
    return f"dim {figures['dim']}, a pass of {tables}: {calls}"


def open_device(device: torch.device) -> None:
    """The first pass of a process does that, and so must not be one that is timed."""
    ours = Parashard(Workload(device, rows=SLOTS, samples=1, dim=1, tables=1), gradients=[])
    fleet.begin_pass(dataset_of_keys(SLOTS), slots=ours.slots)
    fleet.end_pass()


def measure_pass(
    workload: Workload,
    cases: Sequence[Case],
    dataset: dist.InMemoryDataset,
    report: Figures,
    profiles: bool,
) -> None:
    """Runs the cases in one pass, and adds their figures and the pass's to `report`."""
    gradients = workload.gradients()
    ours = Parashard(workload, gradients)
    begin = seconds_of(workload.device, lambda: fleet.begin_pass(dataset, slots=ours.slots))

    contenders = [ours, PyTorch(workload, gradients)]
    if report["fbgemm"] is not None:
        contenders.append(Fbgemm(workload, gradients))
    comparisons = [Comparison(workload, case, contenders) for case in cases]
    for comparison in comparisons:
        comparison.warm_up()
    for comparison in comparisons:
        report["steps"].append(comparison.run(report["copy_rate"]))
        print(describe_step(report["steps"][-1]), flush=True)
    if profiles:
        for comparison in comparisons:
            comparison.profile()

    end = seconds_of(workload.device, fleet.end_pass)
    figures: Figures = {"dim": workload.dim, "tables": workload.tables}
    for call, seconds in ("begin_pass", begin), ("end_pass", end):
        figures[call] = {"seconds": seconds, "rows_per_second": workload.rows / seconds}
    report["passes"].append(figures)
    print(describe_pass(figures), flush=True)


def parse_options() -> argparse.Namespace:
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of all tables together")
    parser.add_argument("--samples", type=int, default=65_536, help="of a step")
    parser.add_argument("--dims", type=int, nargs="+", default=[16, 128])
    parser.add_argument("--cases", choices=names, nargs="+", default=names)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all figures there")
    parser.add_argument(
        "--profile", action="store_true", help="list the kernels by time; may slow later cases"
    )
    options = parser.parse_args()
    if min(options.rows, options.samples, *options.dims) < 1:
        parser.error("--rows, --samples and --dims must be at least 1")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("this PyTorch can use no GPU")
    return options


def main() -> None:
    options = parse_options()
    device = passes.start(options.device)
    torch.manual_seed(0)
    torch.sparse.check_sparse_tensor_invariants.disable()
    open_device(device)
    rows = math.ceil(options.rows / SLOTS) * SLOTS
    dataset = dataset_of_keys(rows)
    report: Figures = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "torch": torch.__version__,
        "fbgemm": fbgemm_version(device),
        "rows": rows,
        "samples": options.samples,
        "copy_rate": copy_rate(device),
        "steps": [],
        "passes": [],
    }
    chosen = [case for case in CASES if case.name in options.cases]
    # A second pass on a dim's tables would not start from the zeros that the peers have.
    for dim in dict.fromkeys(options.dims):
        for tables in sorted({case.tables for case in chosen}):
            # PyTorch would keep the memory of earlier peers from the pass.
            gc.collect()
            torch.cuda.empty_cache()
            workload = Workload(device, rows, options.samples, dim, tables)
            cases = [case for case in chosen if case.tables == tables]
            measure_pass(workload, cases, dataset, report, options.profile)
            # A run that is cut short leaves what it has measured.
            if options.json:
                options.json.write_text(json.dumps(report, indent=1) + "\n")

    if errors := [
        f"dim {step['dim']}, {step['case']}: {name}'s rows differ by {peer['difference']:g}"
        for step in report["steps"]
        for name, peer in step["peers"].items()
        if not peer["agrees"]
    ]:
        sys.exit("\n".join(errors))


if __name__ == "__main__":
    main()
