"""Clients and servers in processes of their own."""

import multiprocessing
import os
import signal
import sys
import threading

import numpy as np
import pytest

import parashard as ps
from harness import freeze, wait_until
from processes import IMPATIENT, fails, interrupt, press_ctrl_c, run_job, start, start_job


def sums(client):
    return client.sparse_table("sums", 1, ps.optim.SGD(lr=1), ps.init.Zeros())


def add_one(table):
    table.push_async([1], [[-1]])


def add_in_children(method):
    table = sums(ps.connect())
    add_one(table)
    context = multiprocessing.get_context(method)
    children = [context.Process(target=add_one, args=(table,)) for _ in range(2)]
    children.append(context.Process(target=connect_and_add))
    for child in children:
        child.start()
    for child in children:
        child.join()
        assert child.exitcode == 0
    add_one(table)
    assert len(table) == 1
    assert table.pull(1)[0] == 5


def connect_and_add():
    add_one(sums(ps.connect()))


def test_forked_children_reach_a_local_server(work):
    start(work, add_in_children, "fork").succeed()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_trainers_children_use_its_tables_and_leave_its_job_alone(work, method):
    run_job(work, add_in_children, method, trainers=1)


def exit_in_full_flow(endpoint):
    table = sums(ps.connect([endpoint]))

    def pull_for_ever():
        while True:
            table.pull(np.arange(1000))

    threading.excepthook = lambda _: None
    threading.Thread(target=pull_for_ever, daemon=True).start()
    for _ in range(200):
        add_one(table)


def print_total(endpoint):
    print(sums(ps.connect([endpoint])).pull(1)[0])


def test_exit_waits_for_pushes_and_not_for_threads(work):
    _, endpoint = work.serve()
    start(work, exit_in_full_flow, endpoint).succeed()
    assert start(work, print_total, endpoint).succeed() == "200.0\n"


EXIT_WITH_FAILED_PUSHES = """
import atexit, os, sys

@atexit.register
def after_the_package_has_left():
    try:
        len(tables[-1])
    except RuntimeError as error:
        print(error, push.done())
    os._exit(0)

import numpy as np
import parashard as ps

clients = [*(ps.connect([endpoint]) for endpoint in sys.argv[1:]), ps.local()]
tables = [client.sparse_table("wide", 1024) for client in clients]
for endpoint in sys.argv[1:]:
    with ps.connect([endpoint]) as other:
        other.load(other.save("model"))  # It ends the other client's session.
for table in tables:
    push = table.push_async(np.arange(5000), np.ones((5000, 1024), np.float32))
"""


def test_exit_closes_every_client_and_tells_of_each_failed_push(work):
    endpoints = [work.serve()[1] for _ in range(2)]
    run = work.python("-c", EXIT_WITH_FAILED_PUSHES, *endpoints)
    assert run.succeed() == "the client has been closed True\n"
    assert run.stderr.count("loading a checkpoint") == 2


def test_a_client_that_is_dropped_waits_for_its_pushes(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])
    server, endpoint = work.serve()
    table = sums(ps.connect([endpoint]))
    freeze(server.process.pid)
    push = table.push_async([1], [[-1]])
    threading.Timer(1.5, server.process.send_signal, [signal.SIGCONT]).start()
    del table
    push.wait()
    assert start(work, print_total, endpoint).succeed() == "1.0\n"


def test_several_ranks_with_no_servers_are_told_so(work):
    work.write("script.py", "import parashard; parashard.connect()")
    assert "one of 2 ranks, but no servers" in work.launch("--nproc_per_node=2", "script.py").fail()


def connect_in_vain(endpoint):
    for kind in (TimeoutError, ConnectionError):
        with fails(kind, endpoint, "did not arrive within 0.5 s (the client's timeout)"):
            ps.connect([endpoint], timeout=0.5)
    print("blocking")
    ps.connect([endpoint])


def test_connecting_to_no_one_times_out_or_can_be_interrupted(work):
    interrupt(start(work, connect_in_vain, f"127.0.0.1:{work.reserve_port()}"))


def outlast_a_frozen_server(endpoint, pid, call):
    table = sums(ps.connect([endpoint]))
    freeze(pid)
    # This needs the GIL while the call waits.
    threading.Timer(0.2, print, ["blocking"]).start()
    try:
        {
            "push": lambda: table.push([1], [[-1]]),
            "assign": lambda: table.assign([1], [[1]]),
            "pull": lambda: table.pull(1),
        }[call]()
    except KeyboardInterrupt:
        os.kill(pid, signal.SIGCONT)
        table.push([2], [[-1]])
        print(table.pull([1, 2]).sum())


@pytest.mark.parametrize(("call", "total"), [("push", 2), ("assign", 2), ("pull", 1)])
def test_a_client_goes_on_after_ctrl_c(work, call, total):
    server, endpoint = work.serve()
    run = start(work, outlast_a_frozen_server, endpoint, server.process.pid, call)
    press_ctrl_c(run)
    assert run.succeed() == f"blocking\n{total}.0\n"


def lose_the_server(endpoint, pid):
    table = sums(ps.connect([endpoint], timeout=2))
    os.kill(pid, signal.SIGKILL)
    with fails(ConnectionError, f"server 0 ({endpoint})", "silent for 2 s"):
        table.pull(1)


def test_a_dead_server_is_named(work):
    server, endpoint = work.serve()
    start(work, lose_the_server, endpoint, server.process.pid).succeed()


def save_and_load(endpoint):
    client, other = ps.connect([endpoint]), ps.connect([endpoint])
    add_one(sums(client))
    with fails(OSError, "outside the folders", "--allow-dir"):
        client.save("elsewhere")
    client.load(client.save("allowed/model"))
    with fails(RuntimeError):
        sums(other)
    assert sums(ps.connect([endpoint])).pull(1)[0] == 1


def test_a_server_saves_only_where_it_may_and_a_load_ends_other_clients(work):
    _, endpoint = work.serve("--allow-dir", "allowed")
    start(work, save_and_load, endpoint).succeed()


def fail_or_go_on():
    table = sums(ps.connect())
    if os.environ["PADDLE_TRAINER_ID"] == "1":
        # A trainer that starts after the job's end would only wait for its servers.
        wait_until(lambda: len(table) > 0)
        raise KeyError("a bug")
    table.push([1], [[1]])
    while True:
        table.pull(1)


def test_one_trainers_exception_ends_the_job(work):
    servers, trainers = start_job(work, fail_or_go_on, **IMPATIENT)
    for run in (*servers, trainers[0]):
        assert "trainer 1: it has ended with an exception" in run.fail()


# Trainer 1 exits last, as the first exit handler to be registered runs last.
FAILS_AND_LINGERS = """
import atexit, os, time
is_faulty = os.environ["TRAINING_ROLE"] == "TRAINER" and os.environ["PADDLE_TRAINER_ID"] == "1"
if is_faulty:
    atexit.register(time.sleep, 1)
import parashard as ps
table = ps.connect().sparse_table("sums", 1, ps.optim.SGD(lr=1))
if is_faulty:
    while len(table) == 0:
        time.sleep(0.01)
    raise KeyError("a bug")
table.push([1], [[1]])
while True:
    table.pull(1)
"""


def test_the_launcher_names_the_trainer_that_raised_though_others_exit_before_it(work):
    work.write("script.py", FAILS_AND_LINGERS)
    errors = work.launch("--server_num=1", "--trainer_num=2", "script.py").fail()
    assert "KeyError: 'a bug'" in errors
    assert errors.splitlines()[-1].startswith("parashard: trainer 1 (pid ")
    logs = sorted(path.name for path in (work.folder / "log").iterdir())
    assert logs == ["serverlog.0", "workerlog.0", "workerlog.1"]


def make_a_mistake_at_a_prompt():
    typed = f"import {__name__}; {__name__}.connect_and_add(); 1 / 0"
    os.execv(sys.executable, [sys.executable, "-i", "-c", typed])


def test_an_exception_that_a_prompt_outlives_does_not_fail_the_job(work):
    (trainer,) = run_job(work, make_a_mistake_at_a_prompt, servers=1, trainers=1)
    assert "ZeroDivisionError" in trainer.stderr


def import_all():
    from parashard.distributed import fleet

    assert fleet.is_worker
    assert "torch" not in sys.modules
    sys.modules["torch"] = None
    with pytest.raises(ModuleNotFoundError, match="pip install torch"):
        _ = ps.torch


def test_pytorch_is_optional(work):
    start(work, import_all).succeed()
