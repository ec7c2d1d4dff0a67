"""Jobs that lose a process, or all of them, and still end as if they had not."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from click_data import HEADER, pair_rows, write_pair_job
from harness import Workspace, wait_until
from online_jobs import metrics
from shells import IMPATIENT, MEMBERS, Shells

# 42 steps an epoch, so that checkpoints fall inside epochs and on their ends.
JOB = [
    "train.mode=sync",
    "train.epochs=120",
    "train.batch_size=24",
    "admission.count=30",
    "optimizer.sparse.type=adam",
    "checkpoint.every_steps=315",
    "checkpoint.deltas=2",
]
LOGGED = [*JOB, "server.dir=state", "server.memory=16MiB"]


def outcome(work, result):
    """All that must not depend on interruptions."""
    train = result["train"]
    return result["test"], train["samples"], pytest.approx(train["loss"]), work.predict("test.csv")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("undisturbed"))
    write_pair_job(work)
    test, samples, loss, scores = outcome(work, work.train(*JOB[:-2]))
    work.close()
    return test, samples, loss.expected, scores


def kill_all(runs):
    for run in runs:
        run.process.kill()
    for run in runs:
        run.wait()


def finish(work, runs):
    outputs = [run.succeed() for run in runs]
    return outcome(work, json.loads(outputs[2]))


@pytest.mark.parametrize("durability", ["log", "fsync"])
def test_a_local_cluster_restarts_a_server_that_has_a_log(work, undisturbed, durability):
    write_pair_job(work)
    run = work.start_training(*LOGGED, f"server.durability={durability}", **IMPATIENT)
    blows = [
        ("server 0", signal.SIGKILL),
        ("server 1", signal.SIGKILL),
        ("server 0", signal.SIGSTOP),
    ]
    for epoch, (victim, blow) in zip([3, 30, 60], blows, strict=True):
        run.await_log(f"epoch {epoch}/")
        os.kill(work.pid_of(victim), blow)
    assert outcome(work, json.loads(run.succeed())) == undisturbed
    assert run.stderr.count("restarting it") == 3
    assert run.stderr.count("loaded 2,000 training samples") == 1


def test_a_sync_job_whose_log_records_are_large_outlasts_its_server(work):
    write_pair_job(work)
    rows = "".join(f"{n % 3 % 2},u{n % 701},i{n % 997},1\n" for n in range(8000))
    work.write("train.csv", HEADER + rows)
    job = ["train.mode=sync", "train.epochs=60", "train.batch_size=512"]
    job += ["model.type=fm", "model.dim=128"]
    calm = work.train(*job, "checkpoint.dir=calm", servers=1)
    run = work.start_training(*job, "server.dir=state", servers=1, **IMPATIENT)
    run.await_log("epoch 2/")
    os.kill(work.pid_of("server 0"), signal.SIGKILL)
    assert json.loads(run.succeed())["test"] == calm["test"]
    assert "restarting it" in run.stderr
    assert work.predict("test.csv") == work.predict("--checkpoint", "calm", "test.csv")


@pytest.mark.parametrize(("settings", "victim"), [(JOB, "server 1"), (LOGGED, "trainer 0")])
def test_otherwise_it_restarts_the_job(work, undisturbed, settings, victim):
    write_pair_job(work)
    run = work.start_training(*settings, **IMPATIENT)
    # Before the first checkpoint, and after some.
    for epoch, blow in [(1, signal.SIGKILL), (30, signal.SIGKILL), (60, signal.SIGSTOP)]:
        run.await_log(f"epoch {epoch}/")
        os.kill(work.pid_of(victim), blow)
    assert outcome(work, json.loads(run.succeed())) == undisturbed
    assert run.stderr.count("restarting the job") == 3
    assert run.stderr.count("resuming after") >= 2


def test_a_single_trainers_checkpoints_hold_the_dense_steps_that_it_took_itself(work):
    write_pair_job(work)
    calm = work.train(*JOB[:-2], "checkpoint.dir=calm", "train.threads=1", servers=3, trainers=1)
    run = work.start_training(*JOB, "train.threads=3", servers=1, trainers=1, **IMPATIENT)
    run.await_log("epoch 30/")
    os.kill(work.pid_of("trainer 0"), signal.SIGKILL)
    assert json.loads(run.succeed())["test"] == calm["test"]
    assert "resuming after" in run.stderr
    assert work.predict("test.csv") == work.predict("--checkpoint", "calm", "test.csv")


def test_restarts_are_bounded(work):
    write_pair_job(work)
    run = work.start_training(*LOGGED, "train.epochs=1000000", "train.max_restarts=1")
    for epoch in [2, 50]:
        run.await_log(f"epoch {epoch}/")
        os.kill(work.pid_of("server 1"), signal.SIGKILL)
    assert "killed by signal 9 (Killed), and the job has had its 1 restart" in run.fail()
    assert work.processes() == {}


def test_a_server_is_restarted_by_hand_after_more_than_the_peer_timeout(work, undisturbed):
    shells = Shells(work, PARASHARD_PEER_TIMEOUT="2")
    runs = [shells.start(member, *LOGGED) for member in MEMBERS]
    for server, epoch, notices in [(0, 10, 6), (1, 50, 3)]:
        runs[2].await_log(f"epoch {epoch}/")
        kill_all([runs[server]])
        # Each of a trainer's channels gives its third notice after the time-out.
        notice = f"waiting for server {server} (127.0.0.1:{shells.ports[server]}) to come back"
        wait_until(lambda notice=notice, notices=notices: runs[3].stderr.count(notice) >= notices)
        runs[server] = shells.start(MEMBERS[server], *LOGGED)
    assert finish(work, runs) == undisturbed


def test_a_recovery_may_last_longer_than_the_recovery_timeout(work, undisturbed):
    shells = Shells(work, PARASHARD_PEER_TIMEOUT="3", PARASHARD_RECOVERY_TIMEOUT="4")
    runs = [shells.start(member, *LOGGED) for member in MEMBERS]
    runs[2].await_log("epoch 10/")
    kill_all([runs[1]])
    # The last step of a partition's recovery blocks on this.
    metadata = next(work.folder.glob("state/server-1-of-2/*/*/partition"))
    trap = metadata.with_suffix(".partial")
    os.mkfifo(trap)
    runs[1] = shells.start("server 1", *LOGGED)
    with pytest.raises(subprocess.TimeoutExpired):
        runs[2].process.wait(6)
    assert "recovered" not in runs[1].stderr
    kill_all([runs[1]])
    trap.unlink()
    runs[1] = shells.start("server 1", *LOGGED)
    assert finish(work, runs) == undisturbed


@pytest.mark.parametrize("frozen", [2, 3])
def test_a_killed_job_resumes_though_logs_are_ahead_and_an_old_trainer_thaws(
    work, undisturbed, frozen
):
    shells = Shells(work, **IMPATIENT)
    old = [shells.start(member, *LOGGED) for member in MEMBERS]
    old[2].await_log("epoch 20/")
    zombie = old.pop(frozen)
    zombie.process.send_signal(signal.SIGSTOP)
    kill_all(old)

    runs = [shells.start(member, *LOGGED, resume=True) for member in MEMBERS]
    runs[2].await_log("resuming after")
    assert "recovered" in runs[0].stderr
    zombie.process.send_signal(signal.SIGCONT)
    assert zombie.wait() == 1
    assert finish(work, runs) == undisturbed


@pytest.mark.parametrize("victims", [[0, 1, 2, 3], [1]])
def test_a_kill_during_the_load_does_no_harm(work, undisturbed, victims):
    shells = Shells(work, **IMPATIENT)
    runs = [shells.start(member, *LOGGED) for member in MEMBERS]
    runs[2].await_log("epoch 20/")
    kill_all(runs)

    # Server 1 builds new partitions, and then blocks on the file that would commit them.
    state = work.folder / "state/server-1-of-2"
    runs = [shells.start(member, *LOGGED, resume=True) for member in MEMBERS[:2]]
    runs[1].await_log("listening on")
    trap = state / "server.partial"
    os.mkfifo(trap)
    (old,) = state.glob("partitions-*")
    runs += [shells.start(member, *LOGGED, resume=True) for member in MEMBERS[2:]]
    wait_until(lambda: sum(old not in s.parents for s in state.glob("*/*/snapshot-??????")) == 8)
    assert "loading" in runs[2].stderr
    kill_all([runs[victim] for victim in victims])
    assert old.exists()
    trap.unlink()
    for victim in victims:
        runs[victim] = shells.start(MEMBERS[victim], *LOGGED, resume=True)
    assert finish(work, runs) == undisturbed


def test_a_job_resumes_on_other_servers_and_for_more_epochs(work, undisturbed):
    write_pair_job(work)
    work.train(*LOGGED, "train.epochs=100", servers=3)
    result = json.loads(work.start_training(*LOGGED, servers=1, resume=True).succeed())
    assert outcome(work, result) == undisturbed
    # A job that has finished only scores again, also if its folder has moved.
    (work.folder / "model").rename(work.folder / "moved")
    again = work.start_training(*LOGGED, "checkpoint.dir=moved", servers=1, resume=True)
    assert json.loads(again.succeed())["test"] == result["test"]


def test_a_finished_job_keeps_its_test_results_when_it_is_resumed(work):
    write_pair_job(work)
    result = work.train()
    log = work.folder / "model/metrics.jsonl"
    finished = log.read_text()
    assert work.train("data.test=[]", resume=True)["train"] == result["train"]
    assert log.read_text().startswith(finished)
    assert f"{result['test']['auc']:.4f}" in (work.folder / "model/report.html").read_text()

    # Those of a version that is abandoned go with it.
    work.train("train.epochs=2", "checkpoint.keep=2", resume=True)
    assert len(metrics(work, "test")) == 2
    shutil.rmtree(work.folder / "model/version-000002")
    work.train("data.test=[]", resume=True)
    assert [test["auc"] for test in metrics(work, "test")] == [result["test"]["auc"]]


def test_resuming_refuses_what_has_changed_and_leaves_the_model(work):
    write_pair_job(work)
    run = work.start_training(*JOB, "checkpoint.every_steps=43", "checkpoint.keep=99")
    wait_until(work.versions)
    kill_all([run])
    wait_until(lambda: work.processes() == {})
    for version in work.versions()[1:]:
        (work.folder / "model" / version).rename(work.folder / version)

    def resume(*settings, **options):
        return work.start_training(*JOB, *settings, resume=True, **options).fail()

    assert "add --resume" in work.start_training(*JOB).fail()
    assert "the number of trainers was 2 and is now 3" in resume(trainers=3)
    assert "train.batch_size was 24 and is now 32" in resume("train.batch_size=32")
    assert "model.dim = 8, but this job has model.dim = 4" in resume("model.dim=4")
    assert "with optimizer adam(" in resume("optimizer.sparse.type=sgd")
    assert "already past train.epochs = 1" in resume("train.epochs=1")
    shutil.copy(work.folder / "test.csv", work.folder / "more.csv")
    assert "more.csv is new" in resume('data.train=["train.csv", "more.csv"]')
    data = work.folder / "train.csv"
    data.write_text(data.read_text().replace("0,u1,", "1,u1,", 1))
    assert "the files give other samples" in resume()
    assert work.versions() == ["version-000001"]


def test_resuming_spares_a_live_job_and_another_jobs_servers(work):
    write_pair_job(work)
    run = work.start_training("train.epochs=1000000", "server.dir=state")
    run.await_log("epoch 2/")
    assert "another job is training into" in work.start_training(resume=True).fail()
    assert (
        "another server is using"
        in work.start_training("server.dir=state", "checkpoint.dir=b").fail()
    )
    run.process.terminate()
    run.wait()
    other = work.start_training("server.dir=state", "checkpoint.dir=b", resume=True)
    assert "the servers already hold a model" in other.fail()
    work.train("checkpoint.dir=b")
    other = work.start_training("server.dir=state", "checkpoint.dir=b", resume=True)
    assert f"already hold a model (of {work.folder}/model" in other.fail()


def test_resuming_spares_the_servers_model_if_its_checkpoints_are_gone(work):
    write_pair_job(work)
    result = work.train("server.dir=state")
    (work.folder / "model").rename(work.folder / "aside")
    assert "put them back" in work.start_training("server.dir=state", resume=True).fail()
    (work.folder / "aside").rename(work.folder / "model")
    next(work.folder.glob("state/server-1-of-2/*/*/snapshot-*/manifest")).unlink()
    complaint = work.start_training("server.dir=state", resume=True).fail()
    assert f"remove {work.folder}/state/server-1-of-2 and add --resume" in complaint
    shutil.rmtree(work.folder / "state/server-1-of-2")
    again = work.start_training("server.dir=state", resume=True)
    assert json.loads(again.succeed())["test"] == result["test"]


def test_a_new_job_starts_from_yesterdays_model(work):
    write_pair_job(work)
    first = work.train("train.epochs=25", "server.dir=state", "checkpoint.dir=monday")
    scores = work.predict("--checkpoint=monday", "test.csv")
    # Prices on another scale must not change how the model reads them.
    work.write("train.csv", HEADER + "".join(row.replace(".", "") for row in pair_rows(300, 2)))
    today = ["checkpoint.init_from=monday/version-000001", "server.dir=state", "train.seed=1"]
    frozen = work.train(*today, "optimizer.sparse.lr=0", "optimizer.dense.lr=0", trainers=1)
    assert frozen["train"]["samples"] == 300
    assert frozen["test"] == pytest.approx(first["test"])
    assert work.predict("test.csv") == scores
    work.write("train.csv", HEADER + "".join(pair_rows(300, 2)))
    moved = work.train("checkpoint.init_from=monday", "checkpoint.dir=tuesday")
    assert 0.8 < moved["test"]["auc"] != first["test"]["auc"]
    work.write("train.csv", "click,site\n1,a\n0,b\n")
    complaint = work.start_training(*today[:1], "checkpoint.dir=c", "data.dense=[]").fail()
    assert "no column in common" in complaint


def test_a_full_server_spills_and_a_full_disk_ends_the_job_with_the_cause(work):
    rows = "".join(f"{n % 2},u{n},i{n},1\n" for n in range(30_000))
    write_pair_job(work)
    work.write("train.csv", HEADER + rows)
    big = ["model.dim=64", "server.memory=16MiB", "train.mode=sync"]
    with_no_folder = work.train(*big, "checkpoint.dir=tight", servers=1)

    limited = work.start_training(*big, "server.dir=state", servers=1, file_limit=1 << 20)
    assert re.search(r"state/server-0-of-1/\S+/log-\d+: File too large", limited.fail())
    spilled = json.loads(
        work.start_training(*big, "server.dir=state", servers=1, resume=True).succeed()
    )
    assert spilled["test"] == with_no_folder["test"]
    assert spilled["test"] == work.train(big[0], big[2], "checkpoint.dir=roomy")["test"]
