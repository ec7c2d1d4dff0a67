"""Servers that get SIGTERM."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import parashard as ps
from harness import wait_until
from shells import ENDLESS, MEMBERS, Shells

COUNTING = {"optimizer": ps.optim.SGD(lr=1), "initializer": ps.init.Zeros()}


@pytest.fixture(autouse=True)
def same_secret(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])


def test_a_busy_server_exits_cleanly_and_its_clients_go_on_with_the_next(work):
    address = f"127.0.0.1:{work.reserve_port()}"
    flags = ["serve", "--listen", address, "--dir", "state"]
    keys, ones = np.arange(5000), np.ones((5000, 16), np.float32)
    server = work.start(*flags)
    with ps.connect([address]) as client, ThreadPoolExecutor() as pool:
        table = client.sparse_table("t", dim=16, **COUNTING)
        pushes, is_over = [], False

        def push():
            while not is_over:
                pushes.append(table.push(keys, -ones))

        pusher = pool.submit(push)
        for _ in range(3):
            wait_until(lambda goal=len(pushes) + 5: len(pushes) > goal)  # noqa: B008
            server.process.terminate()
            server.succeed()
            assert "not answered" not in server.stderr
            server = work.start(*flags)
        is_over = True
        pusher.result()
        assert (table.pull(keys) == len(pushes)).all()


def test_the_clients_of_a_server_with_no_log_are_told_that_it_is_gone(work):
    server, address = work.serve()
    with ps.connect([address]) as client:
        table = client.sparse_table("t", dim=1)
        server.process.terminate()
        server.succeed()
        with pytest.raises(ps.Error, match=r"server 0 .* was stopped, and has no log"):
            table.pull([1])


def test_clients_say_so_if_it_comes_back_with_another_secret(work):
    address = f"127.0.0.1:{work.reserve_port()}"
    flags = ["serve", "--listen", address, "--dir", "state"]
    server = work.start(*flags)
    script = f"import parashard as ps; t = ps.connect([{address!r}]).sparse_table('t', dim=1)\n"
    client = work.python("-c", script + "print('connected')\nwhile True: t.pull([1])")
    client.await_output("connected")
    server.process.terminate()
    server.succeed()
    work.start(*flags, PARASHARD_SECRET="another")
    client.await_log("holds another secret")


@pytest.mark.parametrize("victim", MEMBERS[:2])
def test_a_job_waits_for_a_server_with_a_log_and_ends_as_if_undisturbed(work, victim):
    shells = Shells(work)
    settings = ["train.mode=sync", "train.epochs=150"]
    runs = {member: shells.start(member, *settings, "server.dir=state") for member in MEMBERS}
    runs["trainer 0"].await_log("epoch 2/")
    runs[victim].process.terminate()
    runs[victim].succeed()
    assert "Its job waits for it" in runs[victim].stderr
    runs[victim] = shells.start(victim, *settings, "server.dir=state")
    outputs = {member: run.succeed() for member, run in runs.items()}
    calm = work.train(*settings, "checkpoint.dir=calm")
    assert json.loads(outputs["trainer 0"])["test"] == calm["test"]


def test_a_job_ends_with_a_server_that_has_no_log(work):
    shells = Shells(work)
    runs = {member: shells.start(member, ENDLESS) for member in MEMBERS}
    runs["trainer 0"].await_log("epoch 2/")
    runs["server 1"].process.terminate()
    for run in runs.values():
        assert "server 1: stopped by signal 15" in run.fail()


def test_a_scripts_server_drains_too(work):
    port = str(work.reserve_port())
    script = "from parashard.distributed import fleet\n"
    script += "fleet.init(); fleet.init_server(dir='state'); fleet.run_server()"
    role = {"TRAINING_ROLE": "PSERVER", "POD_IP": "localhost", "PADDLE_PORT": port}
    job = {"PADDLE_PSERVERS_IP_PORT_LIST": f"localhost:{port}", "PADDLE_TRAINERS_NUM": "1"}
    server = work.python("-c", script, **role, **job)
    server.await_log("listening on")
    server.process.terminate()
    server.succeed()
    assert "Its job waits for it" in server.stderr
