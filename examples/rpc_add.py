"""Each worker adds two arrays on itself and on its neighbour, waiting and not.

parashard launch --run_mode rpc --nproc_per_node 2 examples/rpc_add.py
"""

import numpy as np

from parashard import distributed as dist
from parashard.distributed import rpc


def main() -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    rpc.init_rpc(f"worker{rank}")
    a, b = np.random.default_rng(rank).random((2, 10, 100))
    for name in (f"worker{rank}", f"worker{(rank + 1) % size}"):
        np.testing.assert_array_equal(rpc.rpc_sync(name, np.add, args=(a, b)), a + b)
        future = rpc.rpc_async(name, np.add, args=(a, b))
        np.testing.assert_array_equal(future.wait(), a + b)
        print(f"worker{rank} added on {name}")
    rpc.shutdown()


if __name__ == "__main__":
    main()
