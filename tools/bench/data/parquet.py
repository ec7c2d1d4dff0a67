"""Loading Parquet beside pyarrow's own reader, and the memory of streaming it."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parashard import distributed

ROWS = 1_000_000
ROUNDS = 5
DENSE = [f"i{column}" for column in range(13)]
SPARSE = [f"c{column}" for column in range(26)]


def make_table(ids_are_texts: bool) -> Any:
    """Like Criteo's log: counts, Zipf ids from few to many, and one cell in eight empty."""
    draw = np.random.default_rng(0)

    def with_gaps(values: Any) -> Any:
        return pa.array(values, mask=draw.random(ROWS) < 1 / 8)

    columns = {"label": pa.array(draw.integers(2, size=ROWS))}
    columns |= {name: with_gaps(draw.geometric(0.01, ROWS)) for name in DENSE}
    for name, count in zip(SPARSE, np.geomspace(10, 10**6, len(SPARSE)).astype(int), strict=True):
        ids = draw.integers(1 << 32, size=count)
        values = pa.array([f"{one:08x}" for one in ids.tolist()] if ids_are_texts else ids)
        columns[name] = values.take(with_gaps((draw.zipf(1.1, ROWS) - 1) % count))
    return pa.table(columns)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    kept = work()
    taken = time.perf_counter() - start
    del kept
    return taken


def load(path: Path, threads: int) -> object:
    slots = [distributed.Slot(name, [-1, 1], "float32") for name in ["label", *DENSE]]
    slots += [distributed.Slot(name, [-1, 1], "int64") for name in SPARSE]
    dataset = distributed.InMemoryDataset()
    dataset.init(thread_num=threads, use_var=slots)
    dataset.set_filelist([path])
    dataset.load_into_memory()
    return dataset


def compare_loading(name: str, path: Path, threads: int) -> None:
    pa.set_cpu_count(threads)
    rounds = [
        (
            seconds(lambda: load(path, threads)),
            seconds(lambda: pq.ParquetFile(path).read(use_threads=threads > 1)),
        )
        for _ in range(ROUNDS)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(own / other for own, other in rounds)
    print(f"{name} ids, threads {threads}: {ours:.2f} s, pyarrow {theirs:.2f} s, ratio {ratio:.2f}")


def peak_mib_of_streaming(folder: Path, name: str) -> float:
    """Of the largest process of a job that learns only from the columns with few ids."""
    job = folder / "job.toml"
    job.write_text(f"""
        data = {{train = "{name}", label = "label", window = "16MiB", sparse = {SPARSE[:13]}}}
        model.type = "lr"
        checkpoint.dir = ""
        """)
    # A process begins with its parent's peak, so a small one starts the job.
    program = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
        "capture_output=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", program, sys.executable, "-m", "parashard", "train", str(job)]
    return int(subprocess.check_output(command)) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kind in "number", "text":
            table = make_table(kind == "text")
            pq.write_table(table, folder / "once.parquet")
            for threads in sorted({1, len(os.sched_getaffinity(0))}):
                compare_loading(kind, folder / "once.parquet", threads)
        with pq.ParquetWriter(folder / "tenfold.parquet", table.schema) as writer:
            for _ in range(10):
                writer.write_table(table)
        once, tenfold = (peak_mib_of_streaming(folder, f"{n}.parquet") for n in ["once", "tenfold"])
        print(f"streaming ten times the rows: {tenfold:.0f} MiB against {once:.0f}, ", end="")
        print(f"ratio {tenfold / once:.2f}")


if __name__ == "__main__":
    main()
