"""Counts the false alarms and the misses of the daily loop's checks, on generated logs.

./dev python tests/cli/count_alarms.py [SEEDS [WORLD...]]
"""

import dataclasses
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from drifting_logs import FAULTS, WORLDS, World, refusals
from harness import Workspace
from online_jobs import metrics

DAYS = 5


def play(world: World) -> tuple[int, list[str], list[str], list[str]]:
    """Gives the number of sound partitions, the false alarms, and the faults put in and missed."""
    names = [name for name in FAULTS if world.label != "click" or "1,000" not in name]
    names = names[world.seed % len(names) :] + names[: world.seed % len(names)]
    faults = dict(zip(range(4, DAYS * world.passes, 3), names, strict=False))
    with tempfile.TemporaryDirectory() as folder:
        work = Workspace(Path(folder))
        world.deliver(work, DAYS, faults)
        work.train("online.max_refusals=99", servers=1, trainers=1)
        refused = refusals(work)
        undone = [line["reason"] for line in metrics(work, "day_end") if "reason" in line]
    missed = [name for moment, name in faults.items() if not refused.pop(world.name(moment), None)]
    alarms = [f"{partition}: {reason}" for partition, reason in refused.items()] + undone
    return DAYS * world.passes - len(faults), alarms, names, missed


def main(seeds: int, worlds: list[str]) -> None:
    for name in worlds:
        sound, broken, alarms, missed = 0, 0, [], Counter[str]()
        for seed in range(seeds):
            count, false, faults, misses = play(dataclasses.replace(WORLDS[name], seed=seed))
            sound, broken = sound + count, broken + len(faults)
            alarms += [f"seed {seed}, {alarm}" for alarm in false]
            missed.update(misses)
        print(f"{name}: {len(alarms)} false alarms in {sound}, {missed.total()} misses in {broken}")
        for line in [*alarms, *(f"missed {count} of {fault}" for fault, count in missed.items())]:
            print("   ", line, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5, sys.argv[2:] or list(WORLDS))
