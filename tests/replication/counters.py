"""Client processes that count keys in a table, and check every row that they read.

Each client adds to a column of its own. All share a file with the counts that have been
acknowledged, so a client also notices a row that lacks another's change.
"""

import sys
import time
from pathlib import Path

import numpy as np

import parashard as ps
from harness import wait_until

KEYS_PER_STEP = 256


def open_table(client, dim):
    """A gradient of -1 adds 1."""
    return client.sparse_table("counts", dim, ps.optim.SGD(lr=1), ps.init.Zeros())


class Counters:
    """Starts a client on each of `hosts`, or two on loopback, and waits for their first steps."""

    def __init__(self, work, endpoints, hosts=None, keys=20_000, dim=8, pause=0.005):
        self._work = work
        self._endpoints = endpoints
        self._hosts = hosts or [work, work]
        work.folder.joinpath("stop").unlink(missing_ok=True)
        create = np.lib.format.open_memmap
        self.counts = create(work.folder / "counts.npy", "w+", np.int32, (keys, len(self._hosts)))
        self._steps = create(work.folder / "steps.npy", "w+", np.int64, (len(self._hosts),))
        self.runs = [
            host.python(__file__, column, dim, pause, *endpoints)
            for column, host in enumerate(self._hosts)
        ]
        self.await_steps()

    @property
    def steps(self):
        return self._steps.copy()

    def await_steps(self, count=5):
        """Waits until each client has taken so many more steps. A step reaches all partitions."""
        goal = self.steps + count

        def have_arrived():
            for run in self.runs:
                assert run.process.poll() is None, run.stderr
            return (self.steps >= goal).all()

        wait_until(have_arrived)

    def finish(self):
        """Stops the clients. Each then compares every row with its acknowledged count."""
        self.await_steps()
        self._work.write("stop", "")
        for run in self.runs:
            assert run.succeed() == f"{self.counts.shape[0]} totals are exact\n"

    def check(self, client):
        """After `finish`: the same check of another client's table."""
        rows = client.table("counts").pull(np.arange(len(self.counts)))
        assert (rows[:, : self.counts.shape[1]] == self.counts).all()


def count(column, dim, pause, endpoints):
    counts, steps = (np.load(name, mmap_mode="r+") for name in ("counts.npy", "steps.npy"))
    draw = np.random.default_rng(column)
    gradients = np.zeros((KEYS_PER_STEP, dim), np.float32)
    gradients[:, column] = -1
    with ps.connect(endpoints) as client:
        table = open_table(client, dim)
        while not Path("stop").exists():
            keys = draw.integers(len(counts), size=KEYS_PER_STEP)
            acknowledged = counts[keys]
            rows = table.pull(keys)[:, : len(steps)]
            assert (rows >= acknowledged).all(), "a row lacks an acknowledged push"
            assert (rows == acknowledged)[:, column].all(), "a push was applied twice"
            table.push(keys, gradients)
            np.add.at(counts[:, column], keys, 1)
            steps[column] += 1
            time.sleep(pause)
        totals = table.pull(np.arange(len(counts)))[:, column]
        print((totals == counts[:, column]).sum(), "totals are exact")


if __name__ == "__main__":
    count(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
