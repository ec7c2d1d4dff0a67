"""Measures one scenario of the failover benchmark: failover.py PARASHARD FOLDER SCENARIO ROWS."""

import concurrent.futures
import contextlib
import functools
import os
import secrets
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

import parashard as ps
from processes import Cluster

DIM = 16
KEYS_PER_STEP = 16_384
ROUNDS = 3
COST_ROUNDS = 5
COST_STEPS = 600
# A round repeats the steps, so that one of pushes includes a snapshot of each replica.
COST_REPEATS = 3


@contextlib.contextmanager
def filled(
    rows: int, servers: int, replicas: int, *flags: str
) -> Iterator[tuple[Cluster, ps.SparseTable]]:
    with Cluster(sys.argv[1], sys.argv[2], servers, [f"--replicas={replicas}", *flags]) as cluster:
        cluster.start()
        with ps.connect(cluster.url) as client:
            table = client.sparse_table("bench", DIM)
            gradients = np.ones((KEYS_PER_STEP, DIM), np.float32)
            for first in range(0, rows, KEYS_PER_STEP):
                keys = np.arange(first, min(rows, first + KEYS_PER_STEP))
                table.push(keys, gradients[: len(keys)])
            cluster.await_idle()
            yield cluster, table
            if len(table) != rows:
                raise RuntimeError("the table has lost rows")


def longest_request(table: ps.SparseTable, rows: int, work: Callable[[], None]) -> float:
    """Pulls and pushes 1,024 keys, which reach every partition, each millisecond during `work`."""
    is_over = threading.Event()

    def train() -> float:
        draw, longest = np.random.default_rng(0), 0.0
        gradients = np.ones((1024, DIM), np.float32)
        while not is_over.wait(0.001):
            keys = draw.integers(rows, size=1024)
            start = time.monotonic()
            table.pull(keys)
            pulled = time.monotonic()
            table.push(keys, gradients)
            longest = max(longest, pulled - start, time.monotonic() - pulled)
        return longest

    with concurrent.futures.ThreadPoolExecutor() as pool:
        result = pool.submit(train)
        try:
            work()
        finally:
            is_over.set()
        return result.result()


def measure_failover(rows: int, blow: signal.Signals, hits_coordinator: bool) -> list[float]:
    """The longest time from the signal until a push to every partition has been acknowledged."""
    keys, gradients = np.arange(1024), np.ones((1024, DIM), np.float32)
    times: list[float] = []

    def strike() -> None:
        coordinator = cluster.coordinator()
        victim = next(one for one in cluster.servers if (one == coordinator) == hits_coordinator)
        start = time.monotonic()
        cluster.servers[victim].send_signal(blow)
        os.waitid(os.P_PID, cluster.servers[victim].pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        table.push(keys, gradients)
        times.append(time.monotonic() - start)
        cluster.remove_server(victim)

    with filled(rows, servers=3, replicas=2) as (cluster, table):
        for number in range(ROUNDS):
            if number > 0:
                cluster.add_server()
                cluster.settle()
            longest_request(table, rows, strike)
    print("seconds:", *(f"{one:.2f}" for one in times), file=sys.stderr)
    return [max(times)]


def measure_move(rows: int, *flags: str) -> list[float]:
    """The longest request while a third server gets its share, and while another is drained."""

    def move() -> None:
        cluster.add_server()
        cluster.settle()
        cluster.drain(next(iter(cluster.servers)))

    with filled(rows, 2, 2, *flags) as (cluster, table):
        return [longest_request(table, rows, move)]


def measure_cost(rows: int) -> list[float]:
    """The nanoseconds of all servers for a key, with two replicas and with one, and their ratio."""
    steps = np.random.default_rng(0).integers(rows, size=(COST_STEPS, KEYS_PER_STEP))
    gradients = np.ones((KEYS_PER_STEP, DIM), np.float32)

    def cost(cluster: Cluster, table: ps.SparseTable, pushes: bool) -> float:
        start = cluster.processor_time()
        for keys in [*steps] * COST_REPEATS:
            if pushes:
                table.push(keys, gradients)
            else:
                table.pull(keys)
        cluster.await_idle()
        return (cluster.processor_time() - start) / (COST_REPEATS * steps.size) * 1e9

    figures = []
    with filled(rows, servers=2, replicas=2) as two, filled(rows, servers=2, replicas=1) as one:
        for pushes in (True, False):
            rounds = [(cost(*two, pushes), cost(*one, pushes)) for _ in range(COST_ROUNDS)]
            print("ns a key:", *(f"{a:.0f}/{b:.0f}" for a, b in rounds), file=sys.stderr)
            figures += [statistics.median(side) for side in zip(*rounds, strict=True)]
            figures.append(statistics.median(a / b for a, b in rounds))
    return figures


def main() -> None:
    os.environ["PARASHARD_SECRET"] = secrets.token_hex(16)
    scenarios: dict[str, Callable[[int], list[float]]] = {
        "move": measure_move,
        "move-spilled": lambda rows: measure_move(rows, "--memory=100MiB"),
        "cost": measure_cost,
    }
    for name, blow in (("kill", signal.SIGKILL), ("freeze", signal.SIGSTOP)):
        measure = functools.partial(measure_failover, blow=blow)
        scenarios[name] = functools.partial(measure, hits_coordinator=False)
        scenarios[f"{name}-coordinator"] = functools.partial(measure, hits_coordinator=True)
    print("figures:", *scenarios[sys.argv[3]](int(sys.argv[4])))


if __name__ == "__main__":
    main()
