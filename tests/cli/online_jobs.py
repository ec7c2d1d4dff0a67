"""The job of examples/daily_loop.py, a smaller one, and ways to look at what they leave."""

import csv
import io
import json
import os
import runpy
import signal

from click_data import HEADER, pair_rows, write_pair_job
from harness import ROOT, wait_until

EXAMPLE = ROOT / "examples/daily_loop.py"
_example = runpy.run_path(str(EXAMPLE))
DAYS, PASSES, click_log = _example["DAYS"], _example["PASSES"], _example["click_log"]
ONE_DAY = f"online.last_day={DAYS[0]}"


def deliver(work, *moments):
    work.write("job.toml", _example["JOB"])
    for moment in moments:
        _example["deliver"](work.folder, moment)


def metrics(work, event, folder="model"):
    lines = (work.folder / folder / "metrics.jsonl").read_text().splitlines()
    return [record for record in map(json.loads, lines) if record["event"] == event]


def as_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def version(number):
    return f"model/version-{number:06}"


def contents(work, folder="model"):
    """The bytes of every version's tables."""
    parts = (work.folder / folder).glob("version-*/table-*")
    return {f"{part.parent.name}/{part.name}": part.read_bytes() for part in parts}


def write_days(work, *sizes):
    write_pair_job(work)
    for day, size in enumerate(sizes, 20260301):
        work.write(f"day-{day}.csv", HEADER + "".join(pair_rows(size, day)))
    online = ["online.done_file=day-{day}.csv", "data.train=day-{day}.csv"]
    days = ["online.first_day=20260301", f"online.last_day={20260300 + len(sizes)}"]
    return [*online, *days, "train.mode=sync", "train.batch_size=2", "train.max_restarts=0"]


def kill_within_second_partition(work, *settings):
    work.train(*settings, "online.last_day=20260301")
    run = work.start_training(*settings, "checkpoint.every_seconds=1e-6", resume=True)
    wait_until(lambda: work.versions("model/in-progress/20260302-0"))
    os.kill(work.pid_of("trainer 0"), signal.SIGKILL)
    run.fail()
    assert len(work.versions()) == 2
