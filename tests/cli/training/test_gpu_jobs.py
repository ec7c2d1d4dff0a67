"""Job files with use_ps_gpu, on the host back end."""

import contextlib
import json
import os
import random
import signal

import pytest

import parashard as ps
from click_data import HEADER, pair_rows, write_pair_job
from harness import wait_until
from shells import ENDLESS, IMPATIENT, MEMBERS, Shells

GPU = ["train.use_ps_gpu=true", "train.device=cpu"]


def scores(work, name, *settings, **cluster):
    result = work.train("train.epochs=2", f"checkpoint.dir={name}", *settings, **cluster)
    return [result["train"]["loss"], *work.predict("--checkpoint", name, "test.csv")]


@pytest.mark.parametrize(
    ("trainers", "settings"),
    [
        (1, ["model.type=fm", "optimizer.sparse.type=adam"]),
        (2, ["model.type=wide_deep", "optimizer.sparse.type=adagrad", "admission.count=20"]),
        (3, ["model.type=deepfm", "admission.probability=0.1"]),
        (3, ["model.type=lr", "model.loss=squared", "optimizer.sparse.type=ftrl"]),
    ],
)
def test_passes_give_the_model_of_sync_training_on_uneven_data(work, trainers, settings):
    write_pair_job(work)
    work.write("parts/long.csv", HEADER + "".join(pair_rows(1000, 2)))
    work.write("parts/short.csv", HEADER + "".join(pair_rows(150, 3)))
    # With a pipe command, files are not shared, so a third trainer gets none.
    job = [*settings, "data.train=parts", "data.pipe_command=cat -", "train.batch_size=48"]
    sync = scores(work, "sync", *job, "train.mode=sync", trainers=trainers)
    assert scores(work, "gpu", *job, *GPU, trainers=trainers) == pytest.approx(sync, abs=1e-4)
    assert max(sync[1:]) - min(sync[1:]) > 0.01


def test_a_pass_that_does_not_fit_is_split_and_gives_the_same_model(work):
    write_pair_job(work)
    whole = scores(work, "whole", *GPU, "train.batch_size=8")
    run = work.start_training(*GPU, "train.batch_size=8", "train.epochs=2", "train.gpu_memory=8KiB")
    run.succeed()
    assert run.stderr.count("parts, as its rows do not fit in 8") == 1
    assert work.predict("test.csv") == whole[1:]


def test_with_no_gpu_auto_says_so_once_and_cuda_fails(work):
    write_pair_job(work)
    run = work.start_training("train.use_ps_gpu=true", "train.epochs=3", CUDA_VISIBLE_DEVICES="")
    run.succeed()
    assert run.stderr.count("use_ps_gpu runs on the processor: ") == 1
    run = work.start_training(*GPU, "train.device=cuda", "checkpoint.dir=", CUDA_VISIBLE_DEVICES="")
    assert "use_ps_gpu cannot use a GPU: " in run.fail()
    assert "restarting" not in run.stderr


@pytest.mark.parametrize(("selected", "ordinals"), [("", "01"), ("7,5", "21"), ("2,1", "21")])
def test_a_local_cluster_hands_out_the_visible_gpus(work, selected, ordinals):
    write_pair_job(work)
    variables = {"CUDA_VISIBLE_DEVICES": "4,5,7", "FLAGS_selected_gpus": selected}
    work.start_training(*GPU, ENDLESS, **variables).await_log("epoch 2/")
    trainers = [one for one in work.processes().values() if one.get("TRAINING_ROLE") == "TRAINER"]
    found = {one["PADDLE_TRAINER_ID"]: one["FLAGS_selected_gpus"] for one in trainers}
    assert found["0"] + found["1"] == ordinals


def test_a_job_that_diverges_says_so(work):
    write_pair_job(work)
    wild = ["optimizer.dense.type=sgd", "optimizer.dense.lr=1e12"]
    assert "diverged" in work.start_training(*GPU, *wild).fail()


def test_a_job_with_a_log_and_deltas_outlasts_lost_processes(work):
    write_pair_job(work)
    job = [*GPU, "train.epochs=60", "train.batch_size=24", "admission.count=30"]
    expected = scores(work, "calm", *job)
    state = ["server.dir=state", "server.memory=16MiB"]
    run = work.start_training(
        *job, *state, "checkpoint.every_steps=100", "checkpoint.deltas=2", **IMPATIENT
    )
    for epoch, victim in [(5, "server 1"), (22, "trainer 1"), (40, "trainer 0")]:
        run.await_log(f"epoch {epoch}/")
        os.kill(work.pid_of(victim), signal.SIGKILL)
    assert json.loads(run.succeed())["train"]["loss"] == pytest.approx(expected[0])
    assert work.predict("test.csv") == expected[1:]
    assert run.stderr.count("restarting the job") == 2


def written_back(client):
    return client._connection.core().traffic()["embeddings"][3]


@pytest.mark.parametrize("victim", [2, 3])
def test_a_trainer_killed_in_the_write_back_makes_the_job_go_back(work, monkeypatch, victim):
    shells = Shells(work, **IMPATIENT)
    # So many wide rows that their write-back takes a while.
    draw, rows = random.Random(0), 60_000
    lines = (f"{draw.randrange(2)},u{row},i{row},1\n" for row in range(rows))
    work.write("train.csv", HEADER + "".join(lines))
    job = [*GPU, "model.type=fm", "model.dim=127", "optimizer.sparse.type=adam", "train.epochs=3"]
    job += ["train.batch_size=30000", "checkpoint.every_steps=1", "checkpoint.keep=1"]
    job += ["data.buckets=false"]
    work.train(*job, "checkpoint.dir=calm", "checkpoint.every_steps=0")

    job.append("server.dir=state")
    runs = [shells.start(member, *job) for member in MEMBERS]
    wait_until(work.versions)
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])
    endpoints = [f"127.0.0.1:{port}" for port in shells.ports]
    with contextlib.closing(ps.connect(endpoints)) as client:
        wait_until(lambda: 0 < written_back(client) % (2 * rows) < rows)
        runs[victim].process.kill()
    for run in runs:
        assert run.wait() != 0

    servers = [work.serve("--dir", f"state/server-{i}-of-2", **IMPATIENT) for i in range(2)]
    with ps.connect([address for _, address in servers]) as client:
        table = client.table("embeddings")
        # A restarted server first gives the trainer its time to come back.
        with pytest.raises(ps.Error, match="incomplete: while a pass was writing back"):
            wait_until(lambda: table.pull(list(range(100))) is None)
    for server, _ in servers:
        server.process.terminate()
        server.wait()

    runs = [shells.start(member, *job, resume=True) for member in MEMBERS]
    for run in runs:
        run.succeed()
    assert "resuming after" in runs[2].stderr
    assert work.predict("train.csv") == work.predict("--checkpoint", "calm", "train.csv")


def test_a_job_goes_on_from_a_model_of_another_seed(work):
    write_pair_job(work)
    work.train("admission.probability=0.01")
    job = ["checkpoint.init_from=model", "train.seed=1", "admission.probability=0.1"]
    sync = scores(work, "sync", *job, "train.mode=sync")
    assert scores(work, "gpu", *job, *GPU) == pytest.approx(sync, abs=1e-4)
