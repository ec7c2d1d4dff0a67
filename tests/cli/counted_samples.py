"""A job whose model tells how often each sample has been learnt."""

import re

from safetensors.numpy import load_file

from click_data import write_pair_job

ROWS = 6000
# Each sample has a key of its own, whose shows count how often it was learnt.
COUNTED = ["data.format=libsvm", "data.train=part-*.txt", "data.test=[]", "train.batch_size=4"]


def write_counted(work, files=1, rows=ROWS):
    write_pair_job(work)
    for file in range(files):
        keys = range(file + 1, rows + 1, files)
        work.write(f"part-{file}.txt", "".join(f"{key % 2} {key}:1\n" for key in keys))


def check_learnt_exactly(work, result, epochs, rows=ROWS):
    work.checkpoint("export", "model", "model.safetensors").succeed()
    shows = load_file(work.folder / "model.safetensors")["embeddings.shows"]
    assert (len(shows), set(shows)) == (rows, {epochs})
    assert result["train"]["samples"] == rows * epochs


def finish_epoch_and_check(work, log, *settings, rows=ROWS):
    """For a job that has saved after SIGTERM, and written `log`."""
    epochs = (
        int(re.findall(r"saved version-\d+ after ([\d,]+) epoch", log)[-1].replace(",", "")) + 1
    )
    result = work.train(*settings, f"train.epochs={epochs}", resume=True)
    check_learnt_exactly(work, result, epochs, rows)
