import functools
import signal
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from harness import wait_until
from parashard import distributed as dist
from processes import (
    IMPATIENT,
    fails,
    interrupt,
    press_ctrl_c,
    run_ranks,
    start,
    start_ranks,
    strike_self,
)

TYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.int32, np.int64, np.uint8]
UFUNCS = {"SUM": np.add, "MAX": np.maximum, "MIN": np.minimum, "PROD": np.multiply, "AVG": np.add}


def sample(dtype, shape, *seed):
    random = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    return np.asarray(random.uniform(-3, 3, shape)).astype(dtype)


def combined(arrays, op):
    """The model: one step at a time, in rank order."""
    dtype = arrays[0].dtype
    if op.name == "AVG" and np.issubdtype(dtype, np.integer):
        total = np.asarray(sum(array.astype(object) for array in arrays))
        return np.asarray((total + (total < 0) * (len(arrays) - 1)) // len(arrays)).astype(dtype)
    wide = np.float32 if dtype.itemsize == 2 else dtype
    result = functools.reduce(UFUNCS[op.name], [array.astype(wide) for array in arrays])
    return np.asarray(result / len(arrays) if op.name == "AVG" else result).astype(dtype)


def same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def check_every_operation(group, dtype, shape, op, sync_op):
    size, me = group.nranks, group.rank
    root = (len(shape) + int(op)) % size
    of = functools.cache(lambda rank, to=0: sample(dtype, shape, rank, to))
    everyones = [of(rank) for rank in range(size)]
    my_list = [of(me, to) for to in range(size)]
    for_me = [of(rank, me) for rank in range(size)]
    options = {"group": group, "sync_op": sync_op}
    tensors = [of(me).copy() for _ in range(6)]
    gathered, exchanged = [], []
    tasks = [
        dist.broadcast(tensors[0], group.ranks[root], **options),
        dist.reduce(tensors[1], group.ranks[root], op, **options),
        dist.all_reduce(tensors[2], op, **options),
        dist.scatter(tensors[3], my_list if me == root else None, group.ranks[root], **options),
        dist.reduce_scatter(tensors[4], my_list, op, **options),
        dist.all_gather(gathered, of(me), **options),
        dist.alltoall(in_tensor_list=my_list, out_tensor_list=exchanged, **options),
    ]
    if size > 1:
        tasks.append(dist.send(of(me), group.ranks[(me + 1) % size], group, sync_op=False))
        tasks.append(dist.recv(tensors[5], group.ranks[me - 1], **options))
    for task in tasks:
        task.wait()
        assert task.is_completed()
    total = combined(everyones, op)
    expected = [
        of(root),
        total if me == root else of(me),
        total,
        of(root, me),
        combined(for_me, op),
    ]
    expected += [of((me - 1) % size), *everyones, *for_me]
    for actual, wanted in zip(tensors + gathered + exchanged, expected, strict=True):
        same(actual, wanted)
    dist.barrier(group)


def agree_with_the_model():
    world = dist.init_parallel_env()
    size = world.nranks
    subsets = [range(size - 1, -1, -2), range(size // 2, size), range((size + 2) // 2)]
    groups = [world, *map(dist.new_group, subsets)]
    for group, ranks in zip(groups[1:], subsets, strict=True):
        assert group.ranks == sorted(ranks)
        assert group.rank == (group.ranks.index(world.rank) if world.rank in ranks else -1)
    for group in groups:
        if group.rank < 0:
            untouched, empty = np.ones(3), []
            assert dist.all_reduce(untouched, group=group, sync_op=False).is_completed()
            dist.all_gather(empty, untouched, group)
            assert (list(untouched), empty) == ([1, 1, 1], [])
            continue
        for i, dtype in enumerate(TYPES):
            for op in dist.ReduceOp:
                shape = [(), (0, 3), (1,), (7, 11), (1031,)][(i + op) % 5]
                check_every_operation(group, dtype, shape, op, sync_op=i % 2 == 0)
        for dtype, op in [(np.float32, "SUM"), (ml_dtypes.bfloat16, "AVG"), (np.int64, "MAX")]:
            check_every_operation(group, dtype, (401, 1003), dist.ReduceOp[op], op == "SUM")


@pytest.mark.parametrize(("size", "transport"), [*((n, "auto") for n in range(1, 6)), (3, "tcp")])
def test_every_operation_agrees_with_a_simple_model(work, size, transport):
    run_ranks(work, size, agree_with_the_model, PARASHARD_TRANSPORT=transport)


def use_awkward_tensors():
    rank = dist.init_parallel_env().rank
    matrix = np.full((4, 3), rank + 1.0)
    dist.all_reduce(matrix[:, 1], sync_op=False)
    dist.all_reduce(matrix[:, 1], sync_op=False)
    dist.wait(matrix)
    assert matrix.tolist() == [[rank + 1, 6, rank + 1]] * 4

    for length in (3, 500_000):
        pieces = [np.full(length, 10 * rank + to) for to in range(2)]
        dist.alltoall(in_tensor_list=pieces, out_tensor_list=pieces)
        assert [set(piece) for piece in pieces] == [{rank}, {10 + rank}]

    uneven = [np.zeros(300_000 * sender + rank, np.int32) for sender in range(2)]
    sent = [np.full(300_000 * rank + to, rank + 1, np.int32) for to in range(2)]
    dist.alltoall(in_tensor_list=sent, out_tensor_list=uneven)
    assert [piece.sum() for piece in uneven] == [rank, 2 * (300_000 + rank)]

    extremes = np.array([60_000, np.nan if rank else 1, np.inf], np.float16)
    dist.all_reduce(extremes, dist.ReduceOp.AVG)
    dist.all_reduce(extremes, dist.ReduceOp.MIN)
    np.testing.assert_array_equal(extremes, np.array([60_000, np.nan, np.inf], np.float16))

    column = matrix[:, 1]
    if rank == 0:
        sends = [dist.send(column, 1, sync_op=False) for _ in range(2)]
    dist.barrier()
    for i in range(2):
        dist.recv(matrix[:, 0], 0) if rank else sends[i].wait()
    assert set(matrix[:, 0]) == {6 if rank else 1}

    last = np.full(500_000, rank)
    if rank == 0:
        dist.send(np.broadcast_to(7, last.shape), 1, sync_op=False)  # And exits.
    else:
        dist.recv(last, 0)
        assert set(last) == {7}


def test_strided_aliased_and_uneven_tensors(work):
    run_ranks(work, 2, use_awkward_tensors)


def disagree():
    rank = dist.init_parallel_env().rank
    odd = rank == 2
    tensor = np.ones(3, np.float32)
    with fails(ValueError, "rank 0 calls all_reduce of float32[3]", "rank 2 calls broadcast"):
        dist.broadcast(tensor, 0) if odd else dist.all_reduce(tensor)
    with fails(ValueError, "float32[3]", "float32[1000000]"):
        dist.broadcast(np.ones(1_000_000, np.float32) if odd else tensor, 0)
    with fails(ValueError, "float32[3]", "int32[3]"):
        dist.reduce(tensor.astype(np.int32) if odd else tensor, 1)
    with fails(ValueError, "with SUM", "with MAX"):
        dist.all_reduce(tensor, dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM)
    with fails(ValueError, "from rank 0", "from rank 2"):
        dist.broadcast(tensor, 2 if odd else 0)
    with fails(ValueError, "[0, 1]", "[1, 2]"):
        dist.new_group([1, 2] if odd else [0, 1])
    with fails(ValueError, "rank 0 sends float32[3] to rank 2, which expects float32[2]"):
        dist.alltoall(in_tensor_list=[tensor[: 2 if odd else 3]] * 3, out_tensor_list=[])
    with fails(TypeError if odd else ValueError, "not int16"):
        dist.all_reduce(tensor.astype(np.int16) if odd else tensor)
    with fails(ValueError, "a list of 3 tensors", "not of 2"):
        dist.scatter(tensor, [tensor, tensor], src=2)
    with fails(ValueError, "share their memory"):
        dist.all_gather([np.zeros(3, np.float32)] * 3, tensor)
    with fails(ValueError, "read-only"):
        dist.all_reduce(np.broadcast_to(1.0, 3))
    with fails(ValueError, "rank 3 is not in the group"):
        dist.broadcast(tensor, 3)
    with fails(ValueError, "no rank 3"):
        dist.new_group([0, 3])
    with fails(TypeError if odd else ValueError, "must be an integer"):
        dist.new_group([0, 1.0 if odd else 1])
    if not odd:
        with fails(ValueError, "send of float32[3]", "recv of float32[2]"):
            dist.recv(tensor[:2], 0) if rank else dist.send(tensor, 1)
    dist.all_reduce(tensor, group=dist.new_group())
    assert list(tensor) == [3, 3, 3]


def test_ranks_that_disagree_all_get_an_error_and_can_go_on(work):
    run_ranks(work, 3, disagree)


def wait_for_each_other(way):
    rank = dist.init_parallel_env().rank
    groups = [dist.new_group([i, (i + 1) % 3]) for i in range(3)]
    tensor = np.ones(1)
    with fails(RuntimeError, "wait for each other in different operations"):
        if way == "groups":
            dist.barrier(groups[rank])
        elif way == "sends":
            dist.send(tensor, (rank + 1) % 3)
        else:
            dist.recv(tensor, 1) if rank == 0 else dist.all_reduce(tensor)


@pytest.mark.parametrize("way", ["groups", "sends", "mixed"])
def test_ranks_that_wait_for_each_other_get_an_error(work, way):
    run_ranks(work, 3, wait_for_each_other, way, **IMPATIENT)


def be_late():
    if dist.init_parallel_env().rank == 2:
        wait_until(Path("go").exists)
    dist.barrier()


def test_a_slow_rank_is_named_and_waited_for(work):
    runs = start_ranks(work, 3, be_late, PARASHARD_PEER_TIMEOUT="2")
    # The fourth notice comes after more than twice the time-out.
    wait_until(lambda: runs[1].stderr.count("waiting for rank 2 in barrier") >= 4)
    work.write("go", "")
    for run in runs:
        run.succeed()


def lose_rank_zero(blow, words):
    rank = dist.init_parallel_env().rank
    rest = dist.new_group([1, 2, 3])
    Path(f"ready.{rank}").touch()
    if rank == 0:
        # Or the others might still need it for the group that it has already made.
        wait_until(lambda: len(list(Path().glob("ready.*"))) == 4)
        return blow and strike_self(blow)
    tensor = np.ones(1_000_000)
    with fails(ConnectionError, "rank 0", words):
        dist.all_reduce(tensor)
    dist.all_reduce(tensor, group=rest)
    assert set(tensor) == {3}
    return None


@pytest.mark.parametrize(
    ("blow", "words"),
    [("SIGKILL", "silent for 3 s"), ("SIGSTOP", "silent for 3 s"), ("", "has exited")],
)
def test_a_lost_rank_is_named_and_groups_without_it_go_on(work, blow, words):
    for run in start_ranks(work, 4, lose_rank_zero, blow, words, **IMPATIENT)[1:]:
        run.succeed()


def block_in(call):
    if call != "init" and dist.init_parallel_env().rank == 1:
        signal.pause()
    print("blocking")
    {
        "init": dist.init_parallel_env,
        "new_group": dist.new_group,
        "all_reduce": lambda: dist.all_reduce(np.ones(1)),
        "wait": lambda: dist.send(np.ones(1), 1, sync_op=False).wait(),
    }[call]()


@pytest.mark.parametrize("call", ["init", "new_group", "all_reduce", "wait"])
def test_ctrl_c_interrupts(work, call):
    interrupt(start_ranks(work, 2, block_in, call, only=[0] if call == "init" else None)[0])


def go_on_after_ctrl_c():
    tensor = np.ones((4, 2))[:, 0]
    if dist.init_parallel_env().rank == 1:
        wait_until(Path("go").exists)
        dist.all_reduce(tensor)
        return
    try:
        print("blocking")
        dist.all_reduce(tensor)
    except KeyboardInterrupt:
        Path("go").touch()
    dist.wait(tensor)
    assert set(tensor) == {2}


def test_an_interrupted_operation_can_still_be_waited_for(work):
    runs = start_ranks(work, 2, go_on_after_ctrl_c)
    press_ctrl_c(runs[0])
    for run in runs:
        run.succeed()


def exit_with_a_task(other):
    if dist.init_parallel_env().rank == 0:
        dist.all_reduce(np.ones(1), sync_op=False)
    else:
        {"disagrees": dist.barrier, "is busy": signal.pause}[other]()


@pytest.mark.parametrize(("other", "words"), [("disagrees", "disagree"), ("is busy", "within 3 s")])
def test_a_task_that_fails_or_is_late_at_exit_fails_its_process(work, other, words):
    assert words in start_ranks(work, 2, exit_with_a_task, other, **IMPATIENT)[0].fail()


def show_place_and_join():
    print(dist.get_rank(), dist.get_world_size())
    dist.init_parallel_env()


def test_the_environment_gives_the_place_and_its_mistakes_are_named(work):
    assert start(work, show_place_and_join).succeed() == "0 1\n"
    place = {"PADDLE_TRAINER_ID": "2", "PADDLE_TRAINERS_NUM": "3"}
    run = start(work, show_place_and_join, **place)
    assert "neither PADDLE_TRAINER_ENDPOINTS nor PADDLE_MASTER" in run.fail()
    assert run.stdout == "2 3\n"
    run = start(work, show_place_and_join, PADDLE_TRAINER_ENDPOINTS="127.0.0.1:1", **place)
    assert "PADDLE_TRAINER_ENDPOINTS names 1 endpoint" in run.fail()
    place["PADDLE_MASTER"] = f"127.0.0.1:{work.reserve_port()}"
    for run in [
        start(work, show_place_and_join, **place | {"PADDLE_TRAINER_ID": r}) for r in "012"
    ]:
        run.succeed()
