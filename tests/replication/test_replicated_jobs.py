"""Training jobs on servers that have replicas."""

import json
import os
import signal

import pytest

from click_data import write_pair_job
from counted_samples import COUNTED, finish_epoch_and_check, write_counted
from harness import freeze, wait_until
from replicated import Cluster, thaw
from shells import ENDLESS

SYNC = "train.mode=sync"
GPU = ["train.use_ps_gpu=true", "train.device=cpu"]


def tables_of(work, folder, version):
    """The rows and their optimizer state, in a form that does not depend on the servers."""
    file = work.folder / f"{folder}-{version}.safetensors"
    work.checkpoint("export", f"{folder}/{version}", file, "--optimizer-state").succeed()
    return file.read_bytes()


@pytest.mark.parametrize("settings", [[SYNC], [*GPU, "server.dir=state"]], ids=["sync", "gpu"])
def test_a_local_cluster_loses_server_0_and_does_not_restart(work, settings):
    write_pair_job(work)
    job = [*settings, "train.epochs=30", "train.batch_size=24", "train.max_restarts=0"]
    run = work.start_training(*job, "server.replicas=2")
    run.await_log("epoch 3/")
    os.kill(work.pid_of("server 0"), signal.SIGKILL)
    result = json.loads(run.succeed())
    assert "others take over" in run.stderr
    calm = work.train(*job, "checkpoint.dir=calm", 'server.dir=""')
    assert result["test"] == calm["test"]
    assert work.predict("test.csv") == work.predict("--checkpoint", "calm", "test.csv")


def test_failovers_and_resharding_leave_a_sync_job_the_same_bits(work, etcd):
    write_pair_job(work)
    job = [
        SYNC,
        ENDLESS,
        "train.batch_size=100",
        "optimizer.sparse.type=adam",
        "admission.count=30",
    ]
    job += ["checkpoint.every_steps=500", "checkpoint.keep=1000", "train.max_restarts=0"]
    cluster = Cluster(work, 2, etcd=etcd)
    run = work.start(
        "train",
        "job.toml",
        "--trainer_num=2",
        *[f"--set={one}" for one in job],
        PARASHARD_COORDINATOR=cluster.url,
    )
    run.await_log("epoch 2/")
    cluster.at(etcd.coordinator()).kill(loses_folder=True)
    next(one for one in cluster.servers if not one.run).start()
    cluster.settle()
    cluster.add()
    cluster.add()
    cluster.settle()
    cluster[2].kill(loses_folder=True)
    cluster[2].start()
    cluster.settle()
    cluster.start_draining(cluster[0]).succeed()
    cluster[0].kill(loses_folder=True)
    saved = len(work.versions())
    wait_until(lambda: len(work.versions()) > saved + 1 or run.process.poll())
    assert run.process.poll() is None, run.stderr
    run.process.kill()

    last = work.versions()[-1]
    calm = work.start_training(*job, "checkpoint.dir=calm", servers=1)
    wait_until(lambda: last in work.versions("calm"))
    calm.process.kill()
    assert tables_of(work, "model", last) == tables_of(work, "calm", last)


def test_a_job_outlasts_etcd_and_then_the_machine_of_its_coordinator_and_trainer_0(work, etcd):
    write_counted(work)
    cluster = Cluster(work, 3, etcd=etcd)
    role = {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINERS_NUM": "2"}
    role["PARASHARD_COORDINATOR"] = cluster.url
    command = ["train", "job.toml", *[f"--set={one}" for one in [*COUNTED, ENDLESS]]]
    first, second = (work.start(*command, **role, PADDLE_TRAINER_ID=rank) for rank in "01")
    first.await_log("epoch 2/")
    leader = cluster.at(etcd.coordinator())
    for index in range(3):
        etcd.kill(index)
    leader.run.await_log("etcd")
    epochs = first.stderr.count("samples/s")
    wait_until(lambda: first.stderr.count("samples/s") > epochs + 1)

    leader.kill(loses_folder=True)
    first.process.kill()
    for index in range(3):
        etcd.start(index)
    second.await_log("going on with 1 trainer")
    second.await_log("samples/s")
    second.process.terminate()
    finish_epoch_and_check(work, second.fail(), *COUNTED)


def test_servers_wait_for_the_save_of_trainers_that_know_only_the_coordinator(work):
    write_pair_job(work)
    cluster = Cluster(work, 2)
    role = {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINERS_NUM": "2"}
    role["PARASHARD_COORDINATOR"] = cluster.url
    command = ["train", "job.toml", f"--set={SYNC}", f"--set={ENDLESS}"]
    first, slow = (work.start(*command, **role, PADDLE_TRAINER_ID=rank) for rank in "01")
    first.await_log("epoch 2/")
    freeze(slow.process.pid)
    first.process.terminate()
    first.await_log("saves before it stops")
    for server in cluster.servers:
        server.run.process.terminate()
    for server in cluster.servers:
        server.run.await_log("waiting for the trainers to save")
    thaw(slow)
    assert "To go on, add --resume" in first.fail()
    for server in cluster.servers:
        server.run.succeed()
    assert work.versions() == ["version-000001"]
