"""Two ranks make a group and run its operations in turn.

parashard launch --nproc_per_node 2 examples/collectives.py
"""

import numpy as np
from numpy.typing import NDArray

from parashard import distributed as dist


def main() -> None:
    dist.init_parallel_env()
    group = dist.new_group([0, 1])
    print(group)

    tensor = np.zeros(3, np.int64)
    parts = [np.array([10, 20, 30]), np.array([40, 50, 60])]
    dist.scatter(tensor, parts, src=0, group=group)
    print("scatter", tensor)

    dist.broadcast(tensor, src=1, group=group)
    print("broadcast", tensor)

    dist.reduce(tensor, dst=0, group=group)
    print("reduce", tensor)

    dist.all_reduce(tensor, group=group, sync_op=False)
    dist.wait(tensor, group=group)
    print("all_reduce", tensor)

    gathered: list[NDArray[np.int64]] = []
    dist.all_gather(gathered, tensor + group.rank, group=group)
    print("all_gather", *gathered)

    dist.barrier(group)
    print("barrier")


if __name__ == "__main__":
    main()
