"""Checks what the steps of `train_from_dataset` ask of the device, and that they are repeatable."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import parashard as ps
import passes
from parashard.distributed import fleet
from parashard.torch._gpu._device_pass import pass_on
from slot_model import SlotModel, random_dataset

KEYS = 500
STEPS = 12
TOLERANCE = 1e-5


def train(slots: int, mode: str) -> tuple[SlotModel, Sequence[int]]:
    """Takes two passes. Returns the model, and the launches and waits of a late step."""
    device = passes.start(mode)
    model = SlotModel(slots, 12, device)
    dataset = random_dataset(slots, 256 * STEPS, 256, KEYS)
    counts = []

    def count(*_: Any) -> None:
        if (gpu := pass_on(ps.connect()._connection)) is not None:
            counts.append(
                np.array([*gpu.pass_device.core.launches_and_waits(), len(pytorchs_waits)])
            )

    model.register_forward_pre_hook(count)
    with warnings.catch_warnings(record=True) as pytorchs_waits:
        warnings.simplefilter("always")
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("warn")
        for _ in range(2):
            fleet.train_from_dataset(model, dataset, click_var_name="label")
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("default")
    return model, (counts[-1] - counts[-2]).tolist() if counts else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    mode = parser.parse_args().device
    _, of_two = train(2, mode)
    model, of_many = train(26, mode)
    if of_many != of_two or of_many[2] != 0:
        sys.exit(f"launches, waits and PyTorch's waits: {of_two} for 2 slots, {of_many} for 26")
    _, _, fetched, written = ps.connect()._connection.core().traffic()[model.tables[0].name]
    if written != 2 * fetched:
        sys.exit(f"two passes on the same keys fetch {fetched} rows, and write {written} back")
    learned = model.learned(KEYS)
    if not np.array_equal(train(26, mode)[0].learned(KEYS), learned):
        sys.exit("two runs do not end with the same bits")
    difference = np.abs(train(26, "servers")[0].learned(KEYS) - learned).max()
    if not difference <= TOLERANCE:
        sys.exit(f"the model differs from that of sync training by {difference:g}")
    print(f"{of_many[0]} launches and {of_many[1]} wait for 2 and for 26 slots; two runs are alike")


if __name__ == "__main__":
    main()
