"""Checks every collective operation against the values that it should give.

parashard launch --nproc_per_node 2 --devices 0,1 nccl_ranks.py --device cuda [--kill]
"""

import argparse
import faulthandler
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from parashard import distributed as dist

# Puts a copy of a tensor of the host where the operations are to find it.
ToDevice = Callable[[Tensor], Tensor]

TYPES = ["float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8"]
CYCLES_PER_SECOND = 2_000_000_000  # Of a GPU, roughly.


def expect(what: str, actual: Tensor, expected: Tensor, tolerance: float = 0) -> None:
    is_alike = actual.shape == expected.shape and actual.dtype == expected.dtype
    if not is_alike or not torch.allclose(actual.cpu().double(), expected.double(), tolerance, 0):
        sys.exit(f"{what} gives {actual.cpu()}, not {expected}")


def expect_error(kind: type[Exception], words: str, call: Callable[[], object]) -> None:
    try:
        call()
    except kind as error:
        if words not in str(error):
            sys.exit(f"an error does not say {words!r}: {error}")
    else:
        sys.exit(f"there was no error that says {words!r}")


@dataclass(frozen=True)
class Values:
    """Ones and twos, whose sums and products every type holds exactly."""

    dtype: torch.dtype
    shape: tuple[int, ...]

    def of(self, rank: int, to: int = 0) -> Tensor:
        seed = torch.Generator().manual_seed(1000 * rank + to)
        return torch.randint(1, 3, self.shape, generator=seed).to(self.dtype)

    def combined(self, size: int, op: dist.ReduceOp, to: int = 0) -> Tensor:
        parts = torch.stack([self.of(rank, to) for rank in range(size)]).double()
        fold = {"SUM": "sum", "MAX": "amax", "MIN": "amin", "PROD": "prod", "AVG": "mean"}[op.name]
        result: Tensor = getattr(parts, fold)(0)
        return (result if self.dtype.is_floating_point else result.long()).to(self.dtype)


def check_collectives(
    group: dist.Group, to_device: ToDevice, values: Values, op: dist.ReduceOp, sync_op: bool
) -> None:
    size, me = group.nranks, group.rank
    root = int(op) % size
    own = [to_device(values.of(me)) for _ in range(5)]
    parts = [to_device(values.of(me, to)) for to in range(size)]
    gathered: list[Tensor] = []
    exchanged: list[Tensor] = []
    tasks = [
        dist.broadcast(own[0], group.ranks[root], group, sync_op),
        dist.reduce(own[1], group.ranks[root], op, group, sync_op),
        dist.all_reduce(own[2], op, group, sync_op),
        dist.scatter(own[3], parts, group.ranks[root], group, sync_op),
        dist.reduce_scatter(own[4], parts, op, group, sync_op),
        dist.all_gather(gathered, parts[0], group, sync_op),
        dist.alltoall(
            in_tensor_list=parts, out_tensor_list=exchanged, group=group, sync_op=sync_op
        ),
    ]
    for task in tasks:
        task.wait()

    case = f"of {values.dtype}{list(values.shape)} with {op.name}"
    rounds = op == dist.ReduceOp.AVG and values.dtype.is_floating_point
    tolerance = size * torch.finfo(values.dtype).eps if rounds else 0
    total = values.combined(size, op)
    expect(f"broadcast {case}", own[0], values.of(root))
    expect(f"reduce {case}", own[1], total if me == root else values.of(me), tolerance)
    expect(f"all_reduce {case}", own[2], total, tolerance)
    expect(f"scatter {case}", own[3], values.of(root, me))
    expect(f"reduce_scatter {case}", own[4], values.combined(size, op, me), tolerance)
    for rank in range(size):
        expect(f"all_gather {case}", gathered[rank], values.of(rank))
        expect(f"alltoall {case}", exchanged[rank], values.of(rank, me))


def check_layouts(group: dist.Group, to_device: ToDevice) -> None:
    size, me = group.nranks, group.rank
    values = Values(torch.float32, (6, 8))
    tensor, expected = to_device(values.of(me)), values.of(me)
    expected[:, ::2] = values.combined(size, dist.ReduceOp.SUM)[:, ::2]
    dist.all_reduce(tensor[:, ::2], group=group, sync_op=False)
    dist.wait(tensor, group, use_calc_stream=False)
    expect("all_reduce of a strided tensor", tensor, expected)

    parts = [to_device(values.of(me, to)) for to in range(size)]
    dist.alltoall(in_tensor_list=parts, out_tensor_list=parts[::-1], group=group)
    for rank in range(size):
        expect("alltoall in place", parts[-1 - rank], values.of(rank, me))

    def uneven(rank: int, to: int) -> Tensor:
        return Values(torch.int64, ((2 * rank + to) % 3 * 50, 2)).of(rank, to)

    parts = [to_device(uneven(me, to)) for to in range(size)]
    results = [to_device(0 * uneven(rank, me)) for rank in range(size)]
    dist.alltoall(in_tensor_list=parts, out_tensor_list=results, group=group)
    for rank in range(size):
        expect("an uneven alltoall", results[rank], uneven(rank, me))


def check_one_array(group: dist.Group, to_device: ToDevice) -> None:
    """Lists that are the rows of one tensor, which NCCL takes as they are, and also in place."""
    size, me = group.nranks, group.rank
    values = Values(torch.float32, (1001,))
    sums = torch.stack([values.combined(size, dist.ReduceOp.SUM, to) for to in range(size)])
    for entry in None, me, (me + 1) % size:
        whole = to_device(torch.stack([values.of(me, to) for to in range(size)]))
        rows = list(whole)
        own = to_device(values.of(me)) if entry is None else rows[entry]
        dist.reduce_scatter(own, rows, group=group)
        expect(f"reduce_scatter of one array into entry {entry}", own, sums[me])
        dist.all_gather(rows, own, group)
        expect(f"all_gather into one array from entry {entry}", whole, sums)


def check_nccl_calls(world: dist.Group, to_device: ToDevice, log: Path) -> None:
    """NCCL logs each collective that it is given."""
    tensor = to_device(torch.ones(5))
    parts = [to_device(torch.ones(2, 5))[0] for _ in world.ranks]
    dist.all_reduce(tensor)
    start = log.stat().st_size
    dist.all_gather(parts, tensor)
    dist.reduce_scatter(tensor, parts)
    calls = re.findall(r"(\w+): opCount \w+ sendbuff", log.read_bytes()[start:].decode())
    if calls != ["AllGather", "ReduceScatter"]:
        sys.exit(f"for all_gather and reduce_scatter, NCCL has logged {calls}")


def check_group(group: dist.Group, to_device: ToDevice) -> None:
    for name in TYPES:
        for op in dist.ReduceOp:
            values = Values(getattr(torch, name), (7, 9))
            check_collectives(group, to_device, values, op, sync_op=op % 2 == 0)
    for shape in (), (0, 3), (1_000_003,):
        check_collectives(group, to_device, Values(torch.float32, shape), dist.ReduceOp.SUM, False)
    check_collectives(group, to_device, Values(torch.float32, (131_073,)), dist.ReduceOp.AVG, True)
    check_layouts(group, to_device)
    check_one_array(group, to_device)


def check_sends(world: dist.Group, to_device: ToDevice) -> None:
    size, me = world.nranks, world.rank
    values = Values(torch.float32, (300_001,))
    before, after = (me - 1) % size, (me + 1) % size
    tensor = to_device(values.of(me))
    # First from one rank to the next in turn, and then all at once.
    if me > 0:
        dist.recv(tensor, before)
    dist.send(tensor, after)
    if me == 0:
        dist.recv(tensor, before)
    expect("recv", tensor, values.of(0))
    dist.recv(tensor, before, sync_op=False)
    dist.send(to_device(values.of(me, 1)), after)
    dist.wait(tensor)
    expect("recv beside a send", tensor, values.of(before, 1))


def check_disagreement(world: dist.Group, to_device: ToDevice) -> None:
    tensor = to_device(torch.ones(2 if world.rank == 0 else 3))
    expect_error(ValueError, "the ranks disagree", lambda: dist.all_reduce(tensor))
    if tensor.is_cuda:
        mixed = tensor if world.rank == 0 else torch.ones(2)
        expect_error(ValueError, "on a GPU, but rank 1", lambda: dist.all_reduce(mixed))


def check_stream_order(world: dist.Group) -> None:
    for stream in torch.cuda.Stream(), torch.cuda.default_stream():
        with torch.cuda.stream(stream):
            tensor, *gathered = (torch.zeros(1000, device="cuda") for _ in range(1 + world.nranks))
            torch.cuda._sleep(CYCLES_PER_SECOND // 5)
            tensor.fill_(1)
            dist.all_gather(gathered, tensor, sync_op=False)
            dist.wait(tensor, use_calc_stream=False)
            expect(
                "all_gather after slow work", torch.stack(gathered), torch.ones(world.nranks, 1000)
            )
            torch.cuda._sleep(CYCLES_PER_SECOND // 5)
            dist.wait(tensor, use_calc_stream=True)
            if not stream.query():
                sys.exit("wait has not waited for the compute stream")


def check_death(world: dist.Group, to_device: ToDevice) -> None:
    victim = world.nranks - 1
    tensor = to_device(torch.ones(1000))
    dist.all_reduce(tensor)
    if world.rank == victim:
        if tensor.is_cuda:
            # The ranks agree, and the others then wait in NCCL for a kernel that never runs.
            torch.cuda._sleep(60 * CYCLES_PER_SECOND)
            dist.all_reduce(tensor, sync_op=False)
        time.sleep(1)
        # With no goodbye, as if killed. Another status would make the launcher stop the others.
        os._exit(0)
    for _ in range(2):
        expect_error(ConnectionError, f"rank {victim}", lambda: dist.all_reduce(tensor))
    if tensor.is_cuda:
        torch.cuda.synchronize()  # Hangs unless NCCL's kernel has been aborted.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    parser.add_argument("--kill", action="store_true", help="check the last rank's death instead")
    parser.add_argument("--one-card", action="store_true", help="tell NCCL each rank has a host")
    parser.add_argument("--seconds", type=float, default=100, help="after which it has hung")
    options = parser.parse_args()
    faulthandler.dump_traceback_later(options.seconds, exit=True)
    if options.kill:
        os.environ.setdefault("PARASHARD_PEER_TIMEOUT", "5")

    world = dist.init_parallel_env()
    if options.kill and world.nranks < 2:
        parser.error("--kill needs two ranks or more")
    if options.one_card:
        os.environ["NCCL_HOSTID"] = f"rank{world.rank}"
    if options.device == "cuda":
        selected = os.environ.get("FLAGS_selected_gpus") or "0"  # noqa: SIM112
        torch.cuda.set_device(int(selected.split(",")[0]))

    def to_device(tensor: Tensor) -> Tensor:
        return tensor.to(options.device, copy=True)

    if options.kill:
        check_death(world, to_device)
        print(f"the survivors of {world.nranks} ranks got an error on {options.device}")
        return
    if options.device == "cuda":
        # NCCL reads these at its first call.
        with tempfile.NamedTemporaryFile() as log:
            os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="COLL", NCCL_DEBUG_FILE=log.name)
            check_nccl_calls(world, to_device, Path(log.name))
    if world.nranks > 1:
        check_disagreement(world, to_device)
    check_group(world, to_device)
    if options.device == "cuda":
        check_stream_order(world)
    if world.nranks > 1:
        part = dist.new_group(world.ranks[1:])
        if part.rank >= 0:
            check_layouts(part, to_device)
        check_sends(world, to_device)
    dist.barrier()
    print(f"every operation is right for {world.nranks} ranks on {options.device}")


if __name__ == "__main__":
    main()
