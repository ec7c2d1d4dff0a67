"""What a sample costs a whole cluster on TCP. Arguments: FOLDER SERVERS TRAINERS.

Returns microseconds of processor time and bytes on the wire. Must run in a new network namespace.
"""

import os
import sys
from pathlib import Path

import built_in
import clicks
import loopback


def spent() -> tuple[float, int]:
    times = os.times()
    return 1e6 * (times.children_user + times.children_system), loopback.bytes_carried()


def cost_of_job(epochs: int) -> list[float]:
    folder, servers, trainers = sys.argv[1:]
    before = spent()
    built_in.train(
        Path(folder),
        "wide",
        f"--server_num={servers}",
        f"--trainer_num={trainers}",
        f"--set=train.epochs={epochs}",
        "--set=train.threads=1",
    )
    return [end - start for start, end in zip(before, spent(), strict=True)]


if __name__ == "__main__":
    loopback.bring_up()
    os.environ |= {"PARASHARD_TRANSPORT": "tcp", "PARASHARD_SECURITY": "trusted"}
    # The difference leaves out starting, loading and testing.
    costs = zip(cost_of_job(1), cost_of_job(4), strict=True)
    print("figures:", *((long - short) / (3 * clicks.SAMPLES["train"]) for short, long in costs))
