"""Fills the GPU's memory, and checks that passes get smaller and lose nothing.

No other process may take or free memory on the card meanwhile.
"""

import itertools
import sys
from typing import Any

import numpy as np
import torch

import parashard as ps
import passes
from parashard.distributed import fleet
from slot_model import SlotModel, random_dataset

MIB = 1 << 20
SLOTS = 2
KEYS = 400_000
STEPS = 200
# The rows of a whole pass take about 530 MiB.
DIM = 128


def leave_free(size: int) -> torch.Tensor:
    """Returns a tensor that takes the rest of the card."""
    # A pass of other tables lets go of the rows that the last has left.
    SlotModel(1, 1, torch.device("cuda"))
    fleet.begin_pass(passes.dataset_of([[0]]))
    fleet.end_pass()
    torch.cuda.empty_cache()
    return torch.empty(torch.cuda.mem_get_info()[0] - size, dtype=torch.uint8, device="cuda")


def hungry_model(size: int) -> SlotModel:
    """From the middle of its first pass on, each step needs that many bytes for a moment."""
    model = SlotModel(SLOTS, DIM, torch.device("cuda"))
    calls = itertools.count()

    def take(*_: Any) -> None:
        if next(calls) >= STEPS // 2:
            torch.empty(size, dtype=torch.uint8, device="cuda")

    model.head.register_forward_pre_hook(take)
    return model


def fetched_rows(model: SlotModel) -> int:
    return ps.connect()._connection.core().traffic()[model.tables[0].name][2]


def main() -> None:
    passes.start("cuda")
    dataset = random_dataset(SLOTS, 1024 * STEPS, 1024, KEYS)
    model = hungry_model(0)
    fleet.train_from_dataset(model, dataset)
    expected, of_one_part = model.learned(KEYS), fetched_rows(model)

    for cause, free, taken in ("the model", 900 * MIB, 500 * MIB), ("the rows", 400 * MIB, 0):
        ballast = leave_free(free)
        model = hungry_model(taken)
        fleet.train_from_dataset(model, dataset)
        del ballast
        if fetched_rows(model) <= of_one_part:
            sys.exit(f"the pass was not split, though there was no room for {cause}")
        if not np.array_equal(model.learned(KEYS), expected):
            sys.exit(f"with no room for {cause}, the result is not that of ample memory")

    model = hungry_model(1 << 45)
    try:
        fleet.train_from_dataset(model, dataset)
    except torch.cuda.OutOfMemoryError:
        batches = itertools.islice(dataset, STEPS // 2)
        seen = np.unique(np.concatenate([batch["slot0"][0] for batch in batches]))
        if len(model.tables[0]) != len(seen):
            sys.exit(f"{len(model.tables[0])} of the {len(seen)} rows that were learned are saved")
    else:
        sys.exit("a step that can never fit was taken")
    print("passes that do not fit give the same bits, and one that never can is written back")


if __name__ == "__main__":
    main()
