"""Tasks that get an engine's variables from the test. tests/cluster has the real engines."""

import json
import os
import re
import signal
import socket
import uuid

import pytest

from click_data import write_pair_job
from shells import ENDLESS, IMPATIENT


def tasks(count):
    """The variables that mpirun gives each."""
    job = {"PMIX_NAMESPACE": uuid.uuid4().hex}
    job |= dict.fromkeys(["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"], str(count))
    ranks = ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"]
    return [job | dict.fromkeys(ranks, str(rank)) for rank in range(count)]


def train(work, *settings, count=2, servers=1, **variables):
    write_pair_job(work)
    variables = {"PADDLE_MASTER": f"127.0.0.1:{work.reserve_port()}"} | variables
    return [
        work.start_training(*settings, servers=servers, trainers=count, **task | variables)
        for task in tasks(count)
    ]


def test_tasks_share_the_servers_and_print_one_result(work):
    outputs = [run.succeed() for run in train(work, "train.mode=sync", count=3, servers=2)]
    local = work.train("train.mode=sync", "checkpoint.dir=local", trainers=3)
    assert json.loads(outputs[0])["test"] == local["test"]
    assert outputs[1:] == ["", ""]


def test_servers_and_gpus_are_spread_over_the_tasks(work):
    runs = train(work, ENDLESS, "train.use_ps_gpu=true", "train.device=cpu", count=4, servers=2)
    runs[0].await_log("epoch 2/")
    members = [one for one in work.processes().values() if "TRAINING_ROLE" in one]
    places = {
        (one["OMPI_COMM_WORLD_RANK"], one["TRAINING_ROLE"], one.get("FLAGS_selected_gpus"))
        for one in members
    }
    assert places == {(task, "TRAINER", task) for task in "0123"} | {
        (task, "PSERVER", None) for task in "02"
    }


@pytest.mark.parametrize(
    ("victim", "blow", "restarted"),
    [
        ("trainer 1", signal.SIGKILL, "the job"),
        ("trainer 1", signal.SIGSTOP, "the job"),
        ("server 1", signal.SIGKILL, "it"),
    ],
)
def test_a_lost_process_is_restarted_whichever_task_has_it(work, victim, blow, restarted):
    settings = ["train.mode=sync", "train.epochs=200", "checkpoint.every_steps=100"]
    runs = train(work, *settings, "server.dir=state", servers=2, **IMPATIENT)
    runs[0].await_log("epoch 2/")
    os.kill(work.pid_of(victim), blow)
    outputs = [run.succeed() for run in runs]
    assert f"restarting {restarted} (1 of" in runs[1].stderr
    assert ("restarting" in runs[0].stderr) == (restarted == "the job")
    assert json.loads(outputs[0])["test"] == work.train(*settings, "checkpoint.dir=local")["test"]


def test_an_error_in_one_task_ends_all_and_is_not_retried(work):
    command = "data.pipe_command=[ $PADDLE_TRAINER_ID = 0 ] || exit 7; cat"
    for run in train(work, command, "data.train=['train.csv', 'test.csv']", "data.test=[]"):
        errors = run.fail()
        assert "exited with status 7" in errors.splitlines()[-1]
        assert "restarting" not in errors


def test_data_that_one_task_lacks_ends_all(work):
    write_pair_job(work)
    master = f"127.0.0.1:{work.reserve_port()}"
    runs = [
        work.start_training(
            f"data.train=['{name}']", servers=1, trainers=2, PADDLE_MASTER=master, **task
        )
        for name, task in zip(["train.csv", "absent.csv"], tasks(2), strict=True)
    ]
    assert all("absent.csv" in run.fail() for run in runs)


def test_lone_tasks_are_plain_clients_of_the_same_server(work):
    _, address = work.serve()
    script = "import time, parashard as ps; ps.connect().sparse_table('t', dim=1).pull([1])\n"
    script += "print('pulled'); time.sleep(300)"
    for task in tasks(1) + tasks(1):
        run = work.python("-c", script, PADDLE_PSERVERS_IP_PORT_LIST=address, **task)
        run.await_output("pulled")


def test_serve_binds_where_it_is_told_and_not_where_it_is_known(work):
    port = str(work.reserve_port())
    run = work.start(
        "serve", POD_IP="known.invalid", PADDLE_PORT=port, PARASHARD_LISTEN="127.0.0.1"
    )
    run.await_output(f"listening on 127.0.0.1:{port}")


def test_a_task_refuses_another_number_of_trainers(work):
    write_pair_job(work)
    errors = work.start_training(trainers=3, **tasks(2)[0]).fail(2)
    assert "Open MPI has started 2 tasks" in errors
    assert (
        work.train(trainers=3, PARASHARD_ENGINE="none", **tasks(2)[0])["train"]["samples"] == 2000
    )


def test_the_demo_ignores_the_engine(work):
    run = work.start("demo", PADDLE_PSERVERS_IP_PORT_LIST="127.0.0.1:1", **tasks(3)[1])
    run.await_log("epoch 1/")
    assert "on 2 servers and 2 trainers" in run.stderr


def test_a_taken_rendezvous_port_is_reported_with_the_remedy(work):
    task = tasks(2)
    waiting = work.start("launch", "true", **task[1], **IMPATIENT)
    waiting.await_log("127.0.0.1:")
    port = int(re.search(r"127\.0\.0\.1:(\d+)", waiting.stderr)[1])
    with socket.create_server(("127.0.0.1", port)):
        errors = work.start("launch", "true", **task[0]).fail()
    assert f"cannot listen on 127.0.0.1:{port}" in errors
    assert "Set PADDLE_MASTER" in errors


SHOW = 'echo "$PADDLE_JOB_ID $PARASHARD_METRICS $FLAGS_selected_gpus"'


def test_launchers_on_one_host_share_out_ranks_ports_and_devices(work):
    common = ["--master", f"127.0.0.1:{work.reserve_port()}", "--devices=4,5,6", "sh", "-c", SHOW]
    shares = [["--server_num=1", "--trainer_num=2"], ["--server_num=1", "--trainer_num=1"]]
    variables = tasks(2)
    # The launchers would fail if they tried to serve there themselves.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        runs = [
            work.start("launch", *share, *common, PARASHARD_METRICS=f"127.0.0.1:{port}", **task)
            for share, task in zip(shares, variables, strict=True)
        ]
        for run in runs:
            run.succeed()
    logs = ["serverlog.0", "workerlog.0", "workerlog.1", "serverlog.1", "workerlog.2"]
    assert [work.log(log) for log in logs] == [
        f"mpi-{variables[0]['PMIX_NAMESPACE']} 127.0.0.1:{port + index} {device}\n"
        for index, device in enumerate(["", 4, 5, "", 6])
    ]


@pytest.mark.parametrize(("port", "shown"), [(9000, [9002, 9003]), (0, [0, 0])])
def test_a_launcher_that_is_a_job_of_its_own_keeps_clear_of_its_neighbours(work, port, shown):
    variables = tasks(2)[1] | {"PARASHARD_METRICS": f"127.0.0.1:{port}"}
    work.start(
        "launch", "--nnodes=1", "--nproc_per_node=2", "sh", "-c", SHOW, **variables
    ).succeed()
    logs = [work.log(f"workerlog.{rank}") for rank in (0, 1)]
    assert logs == [f"default 127.0.0.1:{one} \n" for one in shown]


@pytest.mark.parametrize("metrics", ["127.0.0.1:65535", "no-port"])
def test_a_launcher_refuses_metrics_ports_that_cannot_be(work, metrics):
    run = work.start("launch", "--nproc_per_node=2", "true", PARASHARD_METRICS=metrics)
    assert "PARASHARD_METRICS" in run.fail(2)
