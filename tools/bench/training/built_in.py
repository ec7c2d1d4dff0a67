"""Trains one of parashard's own models, as a user would. Arguments: FOLDER MODEL THREADS."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import clicks


def train(folder: Path, model: str, *flags: str) -> Any:
    """Returns what `parashard train --json` prints."""
    hidden = clicks.HIDDEN[model]
    slots = [f'{{name = "id{slot}", type = "uint64"}}' for slot in range(clicks.SLOTS)]
    job = folder / "job.toml"
    job.write_text(f"""
        [data]
        train = ["train-*.txt"]
        test = ["test-*.txt"]
        format = "multislot"
        label = "click"
        validation = 0
        slots = [{{name = "click", type = "uint64"}},
                 {{name = "columns", type = "float", width = {clicks.COLUMNS}}},
                 {", ".join(slots)}]
        [model]
        dim = {clicks.DIM}
        {f"hidden = {hidden}" if hidden else 'type = "fm"'}
        [optimizer.sparse]
        lr = {clicks.SPARSE_RATE}
        [train]
        batch_size = {clicks.BATCH}
        [checkpoint]
        dir = ""
        """)
    command = [sys.executable, "-m", "parashard", "train", str(job), "--json", *flags]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode != 0:
        sys.exit(ended.stderr)
    return json.loads(ended.stdout)


if __name__ == "__main__":
    result = train(Path(sys.argv[1]), sys.argv[2], f"--set=train.threads={sys.argv[3]}")
    print("figures:", result["train"]["samples_per_second"], result["test"]["auc"])
