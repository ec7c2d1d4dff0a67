import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from parashard import distributed as dist
from parashard.distributed import rpc
from processes import IMPATIENT, fails, interrupt, run_ranks, start, start_ranks, strike_self


def join():
    rpc.init_rpc(f"w{dist.get_rank()}")
    return dist.get_rank()


def echo(value):
    return value


def own_name():
    return rpc.get_current_worker_info().name


def init_again_and_again():
    def resources():
        return len(list(Path("/proc/self/fd").iterdir()))

    counts = []
    for turn in range(30):
        rank, size = dist.get_rank(), dist.get_world_size()
        rpc.init_rpc(f"{turn}-{rank}")
        assert (
            rpc.rpc_sync(f"{turn}-{(rank + 1) % size}", own_name) == f"{turn}-{(rank + 1) % size}"
        )
        rpc.shutdown()
        counts.append(resources())
    assert counts[-1] == counts[0]


@pytest.mark.parametrize("size", [1, 3])
def test_a_process_inits_and_shuts_down_many_times(work, size):
    run_ranks(work, size, init_again_and_again)


def describe_workers(rank, master):
    rpc.init_rpc(["boss", "helper é"][rank], rank, 2, master)
    infos = rpc.get_all_worker_infos()
    assert [(info.name, info.rank) for info in infos] == [("boss", 0), ("helper é", 1)]
    assert f"{infos[0].ip}:{infos[0].port}" == master
    assert infos[1].ip == "127.0.0.1"
    assert rpc.get_current_worker_info() == infos[rank]
    assert rpc.get_worker_info("boss") == infos[0]
    assert (dist.get_rank(), dist.get_world_size()) == (rank, 2)
    rpc.shutdown()


def test_workers_meet_by_arguments_alone(work):
    master = f"localhost:{work.reserve_port()}"
    for run in [start(work, describe_workers, rank, master) for rank in (1, 0)]:
        run.succeed()


def increment(array):
    array += 1
    return array


def send_arrays():
    if join() == 0:
        base = np.arange(300_000, dtype=np.int64).reshape(500, 600)
        frozen = base.copy()
        frozen.flags.writeable = False
        arrays = [base, base.T, base[::2, ::3], frozen, base[:0], np.array(7), base.astype(">f4")]
        arrays.append(np.arange(70 << 20, dtype=np.uint8))  # More than a frame holds.
        for array in arrays:
            before = array.copy()
            for name in ("w0", "w1"):
                result = rpc.rpc_sync(name, increment, kwargs={"array": array})
                assert result.dtype == array.dtype
                assert np.array_equal(result, before + 1)
                assert np.array_equal(array, before)
        first, second = rpc.rpc_sync("w1", echo, args=([base, base],))
        assert first is second
        future = rpc.rpc_async("w1", np.sum, args=(base,))
        base[:] = 0
        assert future.wait() == future.wait() == frozen.sum()
    rpc.shutdown()


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_arrays_of_any_layout_and_size_arrive_as_writable_copies(work, transport):
    run_ranks(work, 2, send_arrays, PARASHARD_TRANSPORT=transport)


class StubbornError(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def raise_stubborn():
    raise StubbornError(1, 2)


def divide(a, b):
    return a / b


def make_lock():
    return threading.Lock()


def recurse():
    return rpc.rpc_sync("w1", recurse)


def meet_failures():
    with fails(RuntimeError, "init_rpc"):
        rpc.rpc_sync("w0", echo)
    if join() == 0:
        with pytest.raises(ZeroDivisionError) as raised:
            rpc.rpc_async("w1", divide, args=(1, 0)).wait()
        assert 'worker "w1"' in str(raised.value.__cause__)
        assert "return a / b" in str(raised.value.__cause__)
        with fails(RuntimeError, "StubbornError: 1 and 2"):
            rpc.rpc_sync("w1", raise_stubborn)
        with fails(RuntimeError, "SystemExit: 3"):
            rpc.rpc_sync("w1", sys.exit, args=(3,))
        with fails(TypeError, "the result of make_lock cannot be pickled"):
            rpc.rpc_sync("w1", make_lock)
        with fails(TypeError, "cannot be pickled", "lambda"):
            rpc.rpc_sync("w1", lambda: 1)
        with fails(TypeError, "args must be a tuple"):
            rpc.rpc_sync("w1", echo, args=np.ones(1))
        with fails(ValueError, 'no worker is named "w7"', '"w0" and "w1"'):
            rpc.rpc_async("w7", echo)
        with fails(TimeoutError, 'worker "w1"', "did not answer within 0.2 s"):
            rpc.rpc_sync("w1", time.sleep, args=(1000,), timeout=0.2)
        with fails(RuntimeError, "cannot shut down"):
            rpc.rpc_sync("w1", rpc.shutdown)
        with fails(RuntimeError, "nested more than 256 deep"):
            rpc.rpc_sync("w1", recurse)
        with fails(RuntimeError, "already"):
            rpc.init_rpc("again")
        assert rpc.rpc_sync("w1", divide, args=(6, 3)) == 2
    rpc.shutdown()


def test_each_failure_is_raised_in_the_caller_and_the_workers_go_on(work):
    run_ranks(work, 2, meet_failures)


def call_the_victim(blow):
    if join() == 0:
        with fails(ConnectionError, 'worker "w1"', "silent for 3 s"):
            rpc.rpc_sync("w1", strike_self, args=(blow,))
        with fails(ConnectionError, 'worker "w1"'):
            rpc.rpc_sync("w1", echo, args=(1,))
    with fails(ConnectionError, 'worker "w1"'):
        rpc.shutdown()


@pytest.mark.parametrize("blow", ["SIGKILL", "SIGSTOP"])
def test_a_killed_or_frozen_peer_is_named(work, blow):
    caller, _, bystander = start_ranks(work, 3, call_the_victim, blow, **IMPATIENT)
    caller.succeed()
    bystander.succeed()


def exit_without_shutdown():
    if join() == 0:
        with fails(ConnectionError, 'worker "w1" has exited without shutting down'):
            rpc.shutdown()


def test_a_worker_that_just_exits_is_named_at_once(work):
    run_ranks(work, 2, exit_without_shutdown, PARASHARD_PEER_TIMEOUT="1000")


CROWD = threading.Barrier(100)
VISITS = []


def wait_for_the_crowd():
    return CROWD.wait()


def ask_back(value):
    return rpc.rpc_sync("w0", echo, args=(value,))


def relay(hops):
    VISITS.append(hops)
    time.sleep(0.05)
    if hops:
        rpc.rpc_async(f"w{hops % 2}", relay, args=(hops - 1,))


def depend_on_each_other():
    rank = join()
    if rank == 0:
        crowd = [rpc.rpc_async("w1", wait_for_the_crowd) for _ in range(100)]
        assert sorted(future.wait() for future in crowd) == list(range(100))
        nested = [rpc.rpc_async("w0", ask_back, args=(i,)) for i in range(2000)]
        assert [future.wait() for future in nested] == list(range(2000))
        rpc.rpc_async("w1", relay, args=(10,))
    rpc.shutdown()
    assert [[9, 7, 5, 3, 1], [10, 8, 6, 4, 2, 0]][rank] == VISITS


def test_handlers_may_wait_and_call_and_shutdown_waits_for_them(work):
    run_ranks(work, 2, depend_on_each_other)


def join_wrongly(names, sizes, *pieces):
    rank = dist.get_rank()
    with fails(Exception, *pieces):
        rpc.init_rpc(names[rank], world_size=sizes[rank])


def test_workers_that_disagree_all_get_an_error(work):
    run_ranks(work, 2, join_wrongly, "aa", [2, 2], 'both named "a"')
    run_ranks(work, 2, join_wrongly, "ab", [2, 3], 'worker "b" expects 3 workers')


@pytest.mark.parametrize(("present", "absent"), [([0, 2], "rank 1"), ([1], "rank 0")])
def test_a_worker_that_never_arrives_is_named(work, present, absent):
    arguments = ("abc", [3] * 3, absent, "did not arrive within 3 s")
    run_ranks(work, 3, join_wrongly, *arguments, only=present, PARASHARD_RECOVERY_TIMEOUT="3")


def refuse_bad_settings():
    with fails(ValueError, "PADDLE_MASTER_ENDPOINT"):
        rpc.init_rpc("a", 0, 2)
    with fails(ValueError, "rank must be from 0 to 1, not 2"):
        rpc.init_rpc("a", 2, 2, "127.0.0.1:1")
    with fails(ValueError, "master_endpoint", "HOST:PORT"):
        rpc.init_rpc("a", 0, 2, "nowhere")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with fails(ConnectionError, address, "in use"):
            rpc.init_rpc("a", 0, 2, address)


def test_bad_settings_are_named(work):
    start(work, refuse_bad_settings).succeed()


def greet_the_master(master):
    rpc.init_rpc("a", 0, 1, master)
    host, port = master.split(":")
    with socket.create_connection((host, int(port))) as raw, raw.makefile("rb") as stream:
        raw.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x01")  # The start of ZeroMQ's greeting.
        print(stream.read(32)[12:].rstrip(b"\0").decode())
    rpc.shutdown()


def test_rpc_is_encrypted_even_in_trusted_mode(work):
    run = start(
        work, greet_the_master, f"127.0.0.1:{work.reserve_port()}", PARASHARD_SECURITY="trusted"
    )
    assert run.succeed() == "CURVE\n"


def work_alone(future):
    with fails(RuntimeError, "forked"):
        future.wait()
    rpc.init_rpc("child", 0, 1, "127.0.0.1:0")
    assert rpc.rpc_sync("child", os.getpid) == os.getpid()


def fork():
    join()
    future = rpc.rpc_async("w0", time.sleep, args=(0.1,))
    child = multiprocessing.get_context("fork").Process(target=work_alone, args=(future,))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert rpc.rpc_sync("w0", os.getpid) == os.getpid()
    rpc.shutdown()


def test_a_forked_child_leaves_its_parents_worker_alone(work):
    run_ranks(work, 1, fork)


def outlive_a_child():
    join()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(abs, (-1,)) == 1
        rpc.shutdown()
        join()
    rpc.shutdown()


def test_a_forked_child_does_not_keep_its_parents_port(work):
    run_ranks(work, 1, outlive_a_child)


def call_late():
    threading.main_thread().join()
    print(rpc.rpc_sync("w0", abs, args=(-5,)))


def leave_a_thread_running():
    join()
    threading.Thread(target=call_late).start()


def fork_and_leave_a_thread_running():
    multiprocessing.get_context("fork").Process(target=leave_a_thread_running).start()


def test_a_child_of_multiprocessing_stays_for_its_threads(work):
    assert run_ranks(work, 1, fork_and_leave_a_thread_running)[0].stdout == "5\n"


def keep_largest(array):
    VISITS.append(int(array.max()))


def change_arguments_after_a_timeout():
    if join() == 0:
        for timeout in (0.001, 0.02, 0.05, 0.1):
            array = np.zeros(40 << 20, np.uint8)
            with contextlib.suppress(TimeoutError):
                rpc.rpc_sync("w1", keep_largest, args=(array,), timeout=timeout)
            array[:] = 1
        rpc.rpc_sync("w1", keep_largest, args=(np.zeros(1),))
    rpc.shutdown()
    assert set(VISITS) == [set(), {0}][dist.get_rank()]


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_a_call_that_timed_out_never_runs_with_later_values(work, transport):
    run_ranks(work, 2, change_arguments_after_a_timeout, PARASHARD_TRANSPORT=transport)


def fan_out():
    futures = [rpc.rpc_async("w0", time.sleep, args=(0.002,)) for _ in range(2000)]
    return [future.wait() for future in futures]


def count_down(hops):
    VISITS.append(hops)
    if hops:
        rpc.rpc_async("w0", count_down, args=(hops - 1,))


def call_much_from_handlers():
    join()
    assert rpc.rpc_sync("w0", fan_out) == [None] * 2000
    assert len(list(Path("/proc/self/task").iterdir())) < 500
    rpc.rpc_async("w0", count_down, args=(999,))
    rpc.shutdown()
    assert len(VISITS) == 1000


def test_handlers_can_fan_out_and_relay_on_few_threads(work):
    run_ranks(work, 1, call_much_from_handlers)


def spin():
    while True:
        time.sleep(0.001)


def exit_while_busy():
    join()
    rpc.rpc_async("w0", spin)
    threading.Thread(target=rpc.rpc_async("w0", spin).wait, daemon=True).start()
    rpc.rpc_sync("w0", echo, args=(1,))


def test_a_process_exits_cleanly_while_its_threads_are_busy(work):
    run_ranks(work, 1, exit_while_busy)


def block_in(call):
    if call != "init_rpc" and join() == 1:
        signal.pause()
    print("blocking")
    {
        "init_rpc": join,
        "rpc_sync": lambda: rpc.rpc_sync("w1", time.sleep, args=(1000,)),
        "wait": lambda: rpc.rpc_async("w0", time.sleep, args=(1000,)).wait(),
        "shutdown": rpc.shutdown,
    }[call]()


@pytest.mark.parametrize("call", ["init_rpc", "rpc_sync", "wait", "shutdown"])
def test_ctrl_c_interrupts(work, call):
    interrupt(start_ranks(work, 2, block_in, call, only=[0] if call == "init_rpc" else None)[0])
