"""Worker 0 splits the sum of two memory-mapped arrays over all workers, and gathers the parts.

Run this in two shells, or on two machines with the first one's address:

    parashard launch --run_mode rpc --master 127.0.0.1:6170 --nnodes 2 --nproc_per_node 2 \
        examples/rpc_split_sum.py
"""

import tempfile
from pathlib import Path

import numpy as np

from parashard import distributed as dist
from parashard.distributed import rpc


def add_everywhere(folder: Path) -> None:
    a, b, total = (
        np.memmap(folder / name, np.float32, "w+", shape=(1001, 100)) for name in ("a", "b", "sum")
    )
    a[:], b[:] = np.random.default_rng(0).random((2, *a.shape))
    workers = rpc.get_all_worker_infos()
    bounds = np.linspace(0, len(a), len(workers) + 1, dtype=int)
    parts = [slice(bounds[i], bounds[i + 1]) for i in range(len(workers))]
    futures = [
        rpc.rpc_async(worker.name, np.add, args=(a[part], b[part]))
        for worker, part in zip(workers, parts, strict=True)
    ]
    for part, future in zip(parts, futures, strict=True):
        total[part] = future.wait()
    np.testing.assert_array_equal(total, a + b)
    print(f"{len(workers)} workers added {len(a)} rows")


def main() -> None:
    rpc.init_rpc(f"worker{dist.get_rank()}")
    if dist.get_rank() == 0:
        with tempfile.TemporaryDirectory() as folder:
            add_everywhere(Path(folder))
    rpc.shutdown()  # The others serve in here.


if __name__ == "__main__":
    main()
