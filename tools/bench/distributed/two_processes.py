"""One round of the `rpc` or `allreduce` benchmark, in each of two launched processes.

usage: two_processes.py BENCHMARK SYSTEM. Rank 0 prints the mean seconds of each measurement.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed
import torch.distributed.rpc

import parashard.distributed

RANK = int(os.environ["PADDLE_TRAINER_ID"])
TORCH_ADDRESS = "tcp://" + os.environ["PADDLE_MASTER"]

# TensorPipe's transports and channels. Which is fastest depends on the size and the machine.
TORCH_RPC_SETTINGS: dict[str, dict[str, list[str]]] = {
    "torch": {},
    "torch-uv": {"_transports": ["uv"], "_channels": ["cma", "basic"]},
}


def seconds_each(repeats: int, action: Callable[[], object]) -> float:
    for _ in range(repeats // 5):
        action()
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats


def add(a: int, b: int) -> int:
    return a + b


def echo(value: Any) -> Any:
    return value


def measure_rpc(system: str) -> list[float]:
    rpc: Any
    if system == "parashard":
        rpc = parashard.distributed.rpc
        rpc.init_rpc(f"worker{RANK}")
    else:
        rpc = torch.distributed.rpc
        options = rpc.TensorPipeRpcBackendOptions(
            init_method=TORCH_ADDRESS, **TORCH_RPC_SETTINGS[system]
        )
        rpc.init_rpc(f"worker{RANK}", rank=RANK, world_size=2, rpc_backend_options=options)
    times = []
    if RANK == 0:
        tensor = torch.rand(2_000_000)
        times.append(seconds_each(3000, lambda: rpc.rpc_sync("worker1", add, args=(1, 2))))
        times.append(seconds_each(100, lambda: rpc.rpc_sync("worker1", echo, args=(tensor,))))
        if not torch.equal(rpc.rpc_sync("worker1", echo, args=(tensor,)), tensor):
            raise SystemExit("the echo differs")
    rpc.shutdown()
    return times


def measure_allreduce(system: str) -> list[float]:
    dist: Any
    if system == "parashard":
        dist = parashard.distributed
        dist.init_parallel_env()
    else:
        dist = torch.distributed
        dist.init_process_group("gloo", init_method=TORCH_ADDRESS, rank=RANK, world_size=2)

    def measure(size: int, repeats: int) -> float:
        tensor = torch.zeros(size // 4)
        seconds = seconds_each(repeats, lambda: dist.all_reduce(tensor))
        dist.all_reduce(tensor.fill_(RANK + 1))
        if not (tensor == 3).all():
            raise SystemExit("the sum is wrong")
        return seconds

    times = [measure(4 << 10, 1000), measure(1 << 20, 400), measure(64 << 20, 15)]
    dist.barrier()
    if system != "parashard":
        dist.destroy_process_group()
    return times


if __name__ == "__main__":
    # Two processes share the cores, and PyTorch's own launcher does the same.
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["TP_SOCKET_IFNAME"] = "lo"
    figures = {"rpc": measure_rpc, "allreduce": measure_allreduce}[sys.argv[1]](sys.argv[2])
    if RANK == 0:
        print("figures:", *figures)
