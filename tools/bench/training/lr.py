"""Logistic regression, from text to a saved model. Arguments: FOLDER ACTION PARASHARD.

The action `write` writes the rows in both systems' formats. `parashard` and `vowpalwabbit` train
for one epoch, and return the rows a second from the command's start to its exit, and the
progressive log loss.
"""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROWS = 2_000_000
SLOTS = 26
IDS = 400_000


def write(folder: Path) -> None:
    """Each id of each column has a hidden effect on the odds of a click."""
    draw = np.random.default_rng(0)
    zipf = np.cumsum(np.arange(1, IDS + 1) ** -1.1)
    effects = draw.normal(0, 0.3, (SLOTS, IDS))
    effects -= (effects @ np.diff(zipf, prepend=0) / zipf[-1])[:, None]
    id_of_rank = draw.permutation(IDS)
    names = [chr(ord("a") + slot) for slot in range(SLOTS)]
    csv_line = "%d" + ",%d" * SLOTS + "\n"
    # Vowpal Wabbit reads one namespace faster than one for each column.
    vw_line = "%d |" + "".join(f" {name}%d" for name in names) + "\n"
    rows_at_once = 100_000
    with (folder / "train.csv").open("w") as csv, (folder / "train.vw").open("w") as vw:
        csv.write(",".join(["click", *names]) + "\n")
        for _ in range(ROWS // rows_at_once):
            ranks = np.searchsorted(zipf, draw.random((rows_at_once, SLOTS)) * zipf[-1])
            clicks = draw.logistic(size=rows_at_once) < effects[np.arange(SLOTS), ranks].sum(1)
            for click, ids in zip(clicks.tolist(), id_of_rank[ranks].tolist(), strict=True):
                csv.write(csv_line % (click, *ids))
                vw.write(vw_line % (2 * click - 1, *ids))
    (folder / "job.toml").write_text("""
        [data]
        train = ["train.csv"]
        label = "click"
        [model]
        type = "lr"
        """)


def run(folder: Path, *command: str) -> tuple[float, "subprocess.CompletedProcess[str]"]:
    """Returns the rows a second of a command that saves its model in the folder `model`."""
    model = folder / "model"
    shutil.rmtree(model, ignore_errors=True)
    model.mkdir()
    start = time.perf_counter()
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if ended.returncode != 0 or not any(model.iterdir()):
        sys.exit(f"{command[0]} has saved no model: {ended.stderr}")
    return ROWS / seconds, ended


def in_parashard(folder: Path, program: str) -> tuple[float, float]:
    rate, ended = run(folder, program, "train", "job.toml", "--json")
    return rate, json.loads(ended.stdout)["train"]["loss"]


def in_vowpal_wabbit(folder: Path) -> tuple[float, float]:
    flags = "-d train.vw --loss_function logistic -b 24 -f model/model.vw"
    rate, ended = run(folder, sys.executable, "-m", "vowpalwabbit", *flags.split())
    report = ended.stdout + ended.stderr
    loss = re.search(r"^average loss = (\S+)", report, re.MULTILINE)
    if loss is None or f"number of examples = {ROWS}" not in report:
        sys.exit(f"Vowpal Wabbit has not trained on all rows: {report}")
    return rate, float(loss[1])


if __name__ == "__main__":
    folder, action, program = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    if action == "write":
        write(folder)
        print("figures:")
    elif action == "parashard":
        print("figures:", *in_parashard(folder, program))
    else:
        print("figures:", *in_vowpal_wabbit(folder))
