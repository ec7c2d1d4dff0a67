"""The parts of the `load` and `follow` benchmarks that need a process of their own."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import parashard as ps
from parashard import distributed as dist


def mebibytes(field: str, process: int | str = "self") -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def pyarrow_seconds(path: str) -> list[float]:
    """With the types given, and after a warm-up, which is its best."""
    import pyarrow as pa
    from pyarrow import csv

    types = {str(i): pa.float32() if i < 14 else pa.binary() for i in range(40)}
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        csv.read_csv(
            path,
            csv.ReadOptions(use_threads=False, column_names=list(types)),
            csv.ParseOptions(delimiter="\t", quote_char=False),
            csv.ConvertOptions(column_types=types),
        )
        seconds.append(time.perf_counter() - start)
    return [min(seconds)]


def dataset_of(path: str) -> dist.InMemoryDataset:
    dataset = dist.InMemoryDataset()
    slots = [dist.Slot(str(i), [-1, 1], "float32" if i < 14 else "int64") for i in range(40)]
    dataset.init(use_var=slots)
    dataset.set_filelist([path])
    return dataset


def load_cost(path: str) -> list[float]:
    dataset = dataset_of(path)
    before, start = mebibytes("VmRSS"), time.perf_counter()
    dataset.load_into_memory()
    return [time.perf_counter() - start, mebibytes("VmHWM") - before]


def peaks_of_cycles(path: str) -> list[float]:
    dataset = dataset_of(path)
    sizes = []
    for _ in range(20):
        dataset.load_into_memory(is_shuffle=True)
        sizes.append(mebibytes("VmRSS"))
        dataset.release_memory()
    return [max(sizes[:10]), max(sizes[10:])]


def peaks_of_a_follower(folder: str) -> list[float]:
    """A million rows, of which each version changes a twentieth. Every 25th is a base."""
    rows, dim = 1_000_000, 16
    draw = np.random.default_rng(0)
    command = [
        sys.executable,
        "-m",
        "parashard",
        "serve",
        "--listen=127.0.0.1:0",
        "--follow",
        folder,
    ]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=quiet, text=True) as follower:
        try:
            assert follower.stdout is not None
            address = follower.stdout.readline().split()[-1]
            with ps.local() as source, ps.connect([address]) as client:
                table = source.sparse_table("items", dim)
                table.assign(np.arange(rows), np.zeros((rows, dim), np.float32))
                sizes = []
                for number in range(100):
                    keys = draw.integers(rows, size=rows // 20)
                    table.push(keys, np.ones((len(keys), dim), np.float32))
                    source.save(folder, delta=number % 25 > 0)
                    served = client.sparse_table("items", dim)
                    while not np.array_equal(served.pull(keys), table.pull(keys)):
                        time.sleep(0.02)
                    sizes.append(mebibytes("VmRSS", follower.pid))
        finally:
            follower.terminate()
    return [max(sizes[:50]), max(sizes[50:])]


MEASURES: dict[str, Callable[[str], list[float]]] = {
    "pyarrow": pyarrow_seconds,
    "load": load_cost,
    "cycles": peaks_of_cycles,
    "follow": peaks_of_a_follower,
}

if __name__ == "__main__":
    print("figures:", *MEASURES[sys.argv[1]](sys.argv[2]))
