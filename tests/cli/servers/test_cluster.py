"""Processes that start in any order, never come, die or freeze."""

import json
import os
import signal
import socket

import pytest

from click_data import write_pair_job
from harness import wait_until
from shells import ENDLESS, IMPATIENT, MEMBERS, Shells


@pytest.mark.parametrize(
    ("order", "variables"),
    [
        ([0, 1, 2, 3], {}),
        ([3, 2, 1, 0], {"PARASHARD_TRANSPORT": "tcp"}),
        ([1, 2, 0, 3], {"PARASHARD_TRANSPORT": "tcp", "PARASHARD_SECURITY": "trusted"}),
    ],
)
def test_four_shells_in_any_order_give_the_local_clusters_result(work, order, variables):
    shells = Shells(work, **IMPATIENT, **variables)
    runs = {}
    for index in order:
        runs[index] = shells.start(MEMBERS[index], "train.mode=sync")
        if len(runs) < 4:
            runs[index].await_log("listening on" if index < 2 else "waiting for")
    outputs = [runs[index].succeed() for index in range(4)]
    local = work.train("train.mode=sync", "checkpoint.dir=local")
    assert json.loads(outputs.pop(2))["test"] == local["test"]
    assert outputs == ["", "", ""]


@pytest.mark.parametrize("absent", MEMBERS)
def test_a_process_that_never_arrives_is_named(work, absent):
    shells = Shells(work, PARASHARD_RECOVERY_TIMEOUT="3", **IMPATIENT)
    for run in [shells.start(member) for member in MEMBERS if member != absent]:
        last_line = run.fail().splitlines()[-1]
        assert absent in last_line
        assert "did not arrive within 3 s" in last_line


@pytest.mark.parametrize("victim", MEMBERS)
@pytest.mark.parametrize(("blow", "mode"), [(signal.SIGKILL, "geo"), (signal.SIGSTOP, "sync")])
def test_a_killed_or_frozen_process_ends_the_job_by_name(work, victim, blow, mode):
    shells = Shells(work, **IMPATIENT)
    settings = [ENDLESS, f"train.mode={mode}", "train.max_restarts=0"]
    runs = {member: shells.start(member, *settings) for member in MEMBERS}
    runs["trainer 0"].await_log("epoch 2/")
    runs.pop(victim).process.send_signal(blow)
    for run in runs.values():
        last_line = run.fail().splitlines()[-1]
        assert victim in last_line
        assert "silent for 3 s" in last_line
    assert list(work.folder.glob("model/version-*")) == []


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize(
    ("victim", "variable", "value"),
    [("server 0", "TRAINING_ROLE", "PSERVER"), ("trainer 1", "PADDLE_TRAINER_ID", "1")],
)
def test_a_local_cluster_names_its_lost_process_once(work, blow, victim, variable, value):
    write_pair_job(work)
    settings = [ENDLESS, "train.mode=sync", "train.max_restarts=0"]
    run = work.start_training(*settings, servers=1, **IMPATIENT)
    run.await_log("epoch 2/")
    (pid,) = [pid for pid, env in work.processes().items() if env.get(variable) == value]
    os.kill(pid, blow)
    (error,) = [line for line in run.fail().splitlines() if line.startswith("parashard:")]
    assert victim in error
    assert work.processes() == {}


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("phase", ["loading", "training"])
def test_stopping_the_command_leaves_no_process_behind(work, blow, phase):
    write_pair_job(work)
    if phase == "loading":
        run = work.start_training("data.pipe_command=trap '' INT TERM; sleep 1000 & touch up; wait")
        wait_until((work.folder / "up").exists)
    else:
        run = work.start_training(ENDLESS)
        run.await_log("epoch 2/")
    assert len(work.processes()) >= 5
    run.process.send_signal(blow)
    assert run.wait() == (-blow if blow == signal.SIGKILL else 1)
    wait_until(lambda: work.processes() == {})


def test_a_slow_loader_is_waited_for_beyond_the_peer_timeout(work):
    write_pair_job(work)
    slow = "data.pipe_command=until [ -e go ]; do sleep 0.05; done; cat"
    run = work.start_training(slow, PARASHARD_PEER_TIMEOUT="2")
    # The third notice comes after twice the time-out.
    wait_until(lambda: run.stderr.count("waiting for trainer 0 to load the training data") >= 3)
    work.write("go", "")
    assert json.loads(run.succeed())["train"]["samples"] == 2000


def test_a_busy_port_is_reported_with_its_address(work):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        shells = Shells(work, ports=[port])
        for run in [shells.start("server 0"), work.start("serve", "--listen", f"127.0.0.1:{port}")]:
            assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in run.fail()


def test_a_stranger_is_refused_and_the_job_goes_on(work):
    shells = Shells(work)
    runs = [shells.start(member) for member in MEMBERS[:3]]
    assert "another secret" in shells.start("trainer 1", PARASHARD_SECRET="guess").fail()
    assert "PARASHARD_SECURITY" in shells.start("trainer 1", PARASHARD_SECURITY="trusted").fail()
    assert 'job id "other"' in shells.start("trainer 1", PADDLE_JOB_ID="other").fail()
    runs.append(shells.start("trainer 1"))
    assert [run.wait() for run in runs] == [0, 0, 0, 0]


def test_trainers_with_different_jobs_are_told_the_difference(work):
    shells = Shells(work)
    runs = [shells.start(member) for member in MEMBERS[:3]]
    runs.append(shells.start("trainer 1", "train.epochs=2"))
    for run in runs:
        assert "trainer 1 has train.epochs = 2" in run.fail()


def test_a_job_trains_on_standing_servers_which_then_refuse_another(work):
    servers = [work.start("serve", "--listen", "127.0.0.1:0") for _ in range(2)]
    lines = [wait_until(lambda server=server: server.stdout) for server in servers]
    shells = Shells(
        work, ports=[int(line.removeprefix("listening on 127.0.0.1:")) for line in lines]
    )

    first = [shells.start(member) for member in MEMBERS[2:]]
    assert [run.wait() for run in first] == [0, 0]
    assert len(work.predict("test.csv")) == 1000
    assert "servers already hold a model" in shells.start("trainer 0", "checkpoint.dir=new").fail()
    for server in servers:
        server.process.terminate()
        assert server.wait() == 0


def test_a_server_that_may_not_save_stops_the_job_before_it_trains(work):
    port = work.reserve_port()
    server = work.start(
        "serve", "--allow-dir", "elsewhere", POD_IP="127.0.0.1", PADDLE_PORT=str(port)
    )
    assert wait_until(lambda: server.stdout) == f"listening on 127.0.0.1:{port}\n"
    assert "--allow-dir" in Shells(work, ports=[port]).start("trainer 0").fail()
    assert not (work.folder / "model").exists()
