"""The job of examples/daily_loop.py, and ways to look at what it leaves."""

import csv
import io
import json
import runpy

from harness import ROOT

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
