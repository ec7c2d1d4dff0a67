"""Gather, pool, backward and Adagrad, beside PyTorch's sparse EmbeddingBag on the same device."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import parashard as ps
import passes
from parashard.distributed import fleet

SLOTS = 26
ROUNDS = 5
BATCHES = 4
RULE: dict[str, Any] = {"lr": 0.1, "initial_accumulator_value": 0.1}


def seconds_of(step: Callable[[Tensor], object], batches: Sequence[Tensor]) -> float:
    """For one step."""
    wait: Callable[[], None] = torch.cuda.synchronize if batches[0].is_cuda else lambda: None
    wait()
    start = time.perf_counter()
    for batch in batches:
        step(batch)
    wait()
    return (time.perf_counter() - start) / len(batches)


def copy_rate(device: torch.device) -> float:
    """In bytes a second, read and written."""
    source = torch.ones(1 << (28 if device.type == "cuda" else 22), device=device)
    copy = source.clone().copy_
    return 2 * source.nbytes / min(seconds_of(copy, [source] * 4) for _ in range(ROUNDS))


def stepper(
    bag: torch.nn.Module, optimizer: torch.optim.Optimizer, gradient: Tensor
) -> Callable[[Tensor], None]:
    def step(ids: Tensor) -> None:
        optimizer.zero_grad()
        bag(ids).backward(gradient)
        optimizer.step()

    return step


def compare(device: torch.device, rows: int, samples: int, dim: int) -> None:
    table = ps.connect().sparse_table(f"dim{dim}", dim, ps.optim.Adagrad(**RULE), ps.init.Zeros())
    ours = ps.torch.EmbeddingBag(table, "sum")
    theirs = torch.nn.EmbeddingBag(rows, dim, mode="sum", sparse=True, device=device)
    torch.nn.init.zeros_(theirs.weight)
    gradient = torch.randn(samples, dim, device=device)
    our_step = stepper(ours, fleet.distributed_optimizer(None, model=ours), gradient)
    their_step = stepper(theirs, torch.optim.Adagrad(theirs.parameters(), **RULE), gradient)
    keys = range(rows)
    fleet.begin_pass(passes.dataset_of(keys[first : first + SLOTS] for first in keys[::SLOTS]))

    for name, hot_slots in ("uniform", 0), ("half one key", SLOTS // 2):
        batches = list(torch.randint(rows, (BATCHES, samples, SLOTS), device=device))
        for ids in batches:
            ids[:, :hot_slots] = 0
        rounds = [
            (seconds_of(our_step, batches), seconds_of(their_step, batches))
            for _ in range(1 + ROUNDS)
        ][1:]
        with torch.no_grad():
            if not torch.allclose(ours(batches[0]), theirs(batches[0]), 1e-2, 1e-2):
                sys.exit(f"at dim {dim}, the rows differ from PyTorch's")
        # Each id's row and gradient are read. Each distinct row and its state are read and written.
        moved = 4 * dim * (2 * batches[0].numel() + 4 * len(batches[0].unique()))
        own, peers = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(
            f"dim {dim}, {name}: {own * 1e3:.2f} ms a step, PyTorch {peers * 1e3:.2f}: "
            f"{statistics.median(b / a for a, b in rounds):.2f} times its speed, "
            f"{moved / own / copy_rate(device):.0%} of the copy rate"
        )
    fleet.end_pass()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--samples", type=int, default=65_536)
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("this PyTorch can use no GPU")
    device = passes.start(options.device)
    torch.manual_seed(0)
    torch.sparse.check_sparse_tensor_invariants.disable()
    for dim in 16, 128:
        compare(device, options.rows, options.samples, dim)


if __name__ == "__main__":
    main()
