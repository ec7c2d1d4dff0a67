"""The data and the models of the training benchmarks. As a program, writes the data to a folder."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

KEYS = 10_000_000
COLUMNS = 13
SLOTS = 26
DIM = 16
BATCH = 512
SAMPLES = {"train": 1000 * BATCH, "test": 100 * BATCH}
# Enough for every trainer of the largest cluster to get whole files.
PARTS = 16
# The ReLU layers of each model. All have the terms of a factorization machine.
HIDDEN = {"deep": [400, 400, 400], "wide": [64, 32], "fm": []}

# All systems train with these. But for the first, they are parashard's defaults for this data.
SPARSE_RATE = 0.05
FIRST_ACCUMULATOR = 3.0
DENSE_RATE = 0.003
FIRST_RANGE = 0.01


class Clicks(NamedTuple):
    labels: NDArray[np.float32]
    columns: NDArray[np.float32]
    ids: NDArray[np.int64]

    @staticmethod
    def read(folder: Path, name: str) -> "Clicks":
        return Clicks(**np.load(folder / f"{name}.npz"))


def text_files(folder: Path, name: str) -> list[str]:
    """The same samples in the multislot format."""
    return [str(folder / f"{name}-{part:02}.txt") for part in range(PARTS)]


def report(samples_per_second: float, test: Clicks, scores: NDArray[np.float32]) -> None:
    ranks = np.empty(len(scores))
    ranks[np.argsort(scores)] = np.arange(len(scores))
    positives = int(test.labels.sum())
    wins = ranks[test.labels == 1].sum() - positives * (positives - 1) / 2
    print("figures:", samples_per_second, wins / (positives * (len(scores) - positives)))


def generate(count: int, seed: int) -> Clicks:
    """Each key and column has a hidden effect on the odds of a click."""
    world, draw = np.random.default_rng(0), np.random.default_rng(seed)
    key_of_rank = world.permutation(KEYS)
    key_effects = world.normal(0, 0.3, KEYS)
    column_effects = world.normal(0, 0.1, COLUMNS)
    zipf = np.cumsum(np.arange(1, KEYS + 1) ** -1.1)
    ids = key_of_rank[np.searchsorted(zipf, draw.random((count, SLOTS)) * zipf[-1])]
    columns = draw.normal(size=(count, COLUMNS)).round(3)
    logits = key_effects[ids].sum(1) + columns @ column_effects
    labels = draw.logistic(size=count) < logits - logits.mean() - 1
    # PaddlePaddle drops the id 0.
    return Clicks(labels.astype(np.float32), columns.astype(np.float32), ids + 1)


def write(folder: Path) -> None:
    line = f"1 %d {COLUMNS}" + " %.3f" * COLUMNS + " 1 %d" * SLOTS
    for seed, (name, count) in enumerate(SAMPLES.items(), 1):
        clicks = generate(count, seed)
        np.savez(folder / f"{name}.npz", **clicks._asdict())
        parts = np.array_split(np.column_stack(clicks), PARTS)
        for path, part in zip(text_files(folder, name), parts, strict=True):
            np.savetxt(path, part, line)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
    print("figures:")
