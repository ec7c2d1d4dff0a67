"""Trainers that die, freeze, leave, join and dawdle while their job runs."""

import json
import os
import random
import shutil
import signal
import threading
import time

import pytest
from safetensors.numpy import load_file

from counted_samples import (
    COUNTED,
    ROWS,
    check_learnt_exactly,
    finish_epoch_and_check,
    write_counted,
)
from harness import freeze, wait_until
from online_jobs import contents, metrics, write_days
from shells import ENDLESS, IMPATIENT, MEMBERS, Shells


class Job:
    """An endless job on two servers, whose trainers the test starts and stops."""

    def __init__(self, work, *settings, trainers=3, **variables):
        self.work = work
        self.settings = [*COUNTED, *settings]
        self.shells = Shells(work, **IMPATIENT | variables)
        self.shells.variables["PADDLE_TRAINERS_NUM"] = str(trainers)
        self.size = trainers
        self.draw = random.Random(len(settings))
        self.servers = [self.shells.start(one, *self.settings, ENDLESS) for one in MEMBERS[:2]]
        self.started = []
        self.trainers = {}
        for rank in range(trainers):
            self.start(rank)
        self.await_log("loaded")
        self.await_progress()

    def start(self, rank, *settings):
        size = str(max(self.size, rank + 1))
        run = self.shells.start(
            f"trainer {rank}", *self.settings, ENDLESS, *settings, PADDLE_TRAINERS_NUM=size
        )
        self.started.append(run)
        self.trainers[rank] = run
        return run

    def count(self, text):
        assert all(run.process.poll() is None for run in self.servers), self.servers[0].stderr
        return sum(run.stderr.count(text) for run in self.started)

    def await_log(self, text, times=1):
        wait_until(lambda: self.count(text) >= times)

    def await_progress(self):
        self.await_log("samples/s", self.count("samples/s") + 1)

    def regroup(self, action, text):
        before = self.count(text)
        # A line of progress would otherwise put every fault at the start of an epoch.
        time.sleep(self.draw.uniform(0, 0.3))
        action()
        self.await_log(text, before + 1)

    def kill(self, rank):
        self.trainers.pop(rank).process.kill()

    def finish(self, rows=ROWS):
        """Stops the job, trains the rest of its epoch, and checks every sample's count."""
        self.await_progress()
        for run in self.trainers.values():
            run.process.terminate()
        logs = "".join(run.fail() for run in self.trainers.values())
        for run in self.servers:
            run.process.kill()
        finish_epoch_and_check(self.work, logs, *self.settings, rows=rows)


def test_trainers_are_killed_and_join_and_every_sample_is_learnt_once(work):
    rows = 40_000
    write_counted(work, rows=rows)
    job = Job(work)
    job.regroup(lambda: job.kill(0), "going on with 2 trainers")
    job.regroup(lambda: job.start(0), "going on with 3 trainers")
    job.regroup(lambda: job.start(7), "going on with 4 trainers")
    job.regroup(lambda: [job.kill(rank) for rank in (0, 1, 2)], "going on with 1 trainer ")
    job.regroup(lambda: job.start(1), "going on with 2 trainers")
    assert job.count("loading ") == 0
    assert len(metrics(work, "start")) == 1
    assert {line["trainers"] for line in metrics(work, "regroup")} >= {1, 2, 3, 4}
    assert {line["samples"] for line in metrics(work, "epoch")} <= {rows}
    job.finish(rows)


@pytest.mark.parametrize(
    "settings",
    [["data.window=1"], ["data.pipe_command=cat -"], ["train.shuffle=none", "server.replicas=2"]],
)
def test_any_kind_of_data_is_taken_over(work, settings):
    rows = 200_000
    write_counted(work, files=7, rows=rows)
    job = Job(work, *settings, "train.batch_size=16")
    job.regroup(lambda: job.kill(1), "going on with 2 trainers")
    job.regroup(lambda: job.start(1), "going on with 3 trainers")
    assert job.count("goes back") == 0
    job.finish(rows)


def test_a_further_trainer_joins_a_job_with_a_pipe_command_when_an_epoch_ends(work):
    write_counted(work, files=3)
    job = Job(work, "data.pipe_command=cat -", trainers=2)
    job.regroup(lambda: job.start(2), "going on with 3 trainers")
    assert job.count("goes back") == 0
    job.finish()


def test_a_frozen_trainer_is_left_behind_and_joins_again_when_it_thaws(work):
    write_counted(work)
    job = Job(work)
    for rank in (2, 0):
        pid = job.trainers[rank].process.pid
        job.regroup(lambda pid=pid: freeze(pid), "going on with 2 trainers")
        assert job.count("is frozen") == 0
        job.await_progress()
        job.regroup(lambda pid=pid: os.kill(pid, signal.SIGCONT), "going on with 3 trainers")
    job.finish()


@pytest.mark.parametrize("setting", ["train.aggregate=true", "train.aggregate=false"])
def test_a_trainer_that_gets_sigterm_leaves_with_nothing_lost(work, setting):
    write_counted(work)
    job = Job(work, setting, trainers=2)
    leaver = job.trainers.pop(0)
    job.regroup(leaver.process.terminate, "going on with 1 trainer ")
    assert "stopped by signal 15" in leaver.fail()
    job.regroup(lambda: job.start(0), "going on with 2 trainers")
    assert job.count("loading ") == 0
    job.finish()


@pytest.mark.parametrize(
    "settings",
    [
        ["train.aggregate=false"],
        ["data.pipe_command=shuf"],
        ["data.pipe_command=shuf", "data.window=1"],
    ],
)
def test_steps_that_cannot_be_repeated_go_back_to_the_checkpoint(work, settings):
    write_counted(work, files=3, rows=100_000)
    job = Job(work, *settings)
    job.regroup(lambda: job.kill(2), "starts from its beginning")
    job.await_progress()
    job.trainers[0].process.send_signal(signal.SIGINT)
    assert all("stopped by signal 2" in run.fail() for run in job.trainers.values())


def test_a_file_that_was_reordered_is_noticed(work):
    rows = 200_000
    write_counted(work, rows=rows)
    job = Job(work, "train.batch_size=16", trainers=2)
    lines = (work.folder / "part-0.txt").read_text().splitlines(keepends=True)
    work.write("part-0.txt", "".join(reversed(lines)))
    job.regroup(lambda: job.kill(1), "starts from its beginning")
    job.finish(rows)


def test_a_resume_in_another_order_says_so(work):
    write_counted(work, files=2)
    settings = [*COUNTED, "data.pipe_command=shuf", "checkpoint.every_steps=500"]
    work.train(*settings, "train.epochs=1")
    shutil.rmtree(work.folder / "model" / work.versions()[-1])
    resumed = work.start_training(*settings, "train.epochs=1", resume=True)
    resumed.succeed()
    assert "another order than before" in resumed.stderr


@pytest.mark.parametrize("more", [[], ["train.mode=sync"]])
def test_a_job_that_died_as_it_regrouped_can_be_run_again(work, more):
    write_counted(work)
    settings = [*COUNTED, *more, "server.dir=state"]
    shells = Shells(work, **IMPATIENT)
    runs = [shells.start(member, *settings, ENDLESS) for member in MEMBERS]
    runs[2].await_log("epoch 2/")
    runs.pop().process.kill()
    runs[2].await_log("waiting for a replacement" if more else "going on with 1 trainer")
    for run in runs:
        run.process.kill()
        run.wait()
    runs = [shells.start(member, *settings, "train.epochs=2", resume=True) for member in MEMBERS]
    check_learnt_exactly(work, json.loads([run.succeed() for run in runs][2]), 2)


def test_a_local_cluster_that_loses_its_last_trainer_fails(work):
    write_counted(work)
    run = work.start_training(*COUNTED, ENDLESS, "train.max_restarts=0", **IMPATIENT)
    run.await_log("epoch 2/")
    os.kill(work.pid_of("trainer 1"), signal.SIGKILL)
    run.await_log("goes on without it")
    os.kill(work.pid_of("trainer 0"), signal.SIGTERM)
    assert "stopped by signal 15" in run.fail()


def test_a_local_cluster_goes_on_without_a_replacement_that_is_refused(work):
    write_counted(work)
    run = work.start_training(*COUNTED, ENDLESS, trainers=3, **IMPATIENT)
    run.await_log("epoch 2/")
    work.write("part-9.txt", "1 1:1\n")
    os.kill(work.pid_of("trainer 1"), signal.SIGKILL)
    run.await_log("going on with 2 trainers")
    run.await_log("settings or files differ")
    assert "restarting the job" not in run.stderr


def test_trainers_that_are_killed_together_cost_one_restart(work):
    write_counted(work)
    run = work.start_training(*COUNTED, "train.epochs=10", "train.max_restarts=1", **IMPATIENT)
    run.await_log("epoch 2/")
    for pid in [work.pid_of("trainer 0"), work.pid_of("trainer 1")]:
        os.kill(pid, signal.SIGKILL)
    check_learnt_exactly(work, json.loads(run.succeed()), 10)


def test_a_slow_trainer_takes_less(work):
    write_counted(work, rows=100_000)
    heavy = ["model.hidden=[512, 512]", "train.batch_size=1000", "train.threads=1"]
    job = Job(work, *heavy, trainers=2, PARASHARD_PEER_TIMEOUT="30")
    done = threading.Event()

    def throttle(pid):
        while not done.wait(0.005):
            os.kill(pid, signal.SIGSTOP)
            time.sleep(0.1)
            os.kill(pid, signal.SIGCONT)

    throttler = threading.Thread(target=throttle, args=[job.trainers[1].process.pid])
    throttler.start()
    try:
        job.await_log("dividing the work by the trainers' speeds")
        job.await_log("going on with 2 trainers")
        job.await_progress()
    finally:
        done.set()
        throttler.join()
    job.finish(100_000)


def test_a_newcomer_that_does_not_fit_is_refused_and_the_job_goes_on(work):
    write_counted(work)
    job = Job(work, trainers=2)
    first = dict(job.trainers)
    assert "settings or files differ" in job.start(2, "train.seed=5").fail()
    assert "has already joined" in job.start(1).fail()
    job.trainers = first
    assert job.count("going on with") == 0
    job.finish()


def test_a_local_cluster_starts_a_killed_trainer_again_but_not_the_job(work):
    write_counted(work)
    settings = [*COUNTED, "train.max_restarts=1"]
    run = work.start_training(*settings, ENDLESS, trainers=3, **IMPATIENT)
    run.await_log("epoch 2/")
    os.kill(work.pid_of("trainer 0"), signal.SIGKILL)
    run.await_log("going on with 3 trainers")
    os.kill(work.pid_of("trainer 1"), signal.SIGKILL)
    run.await_log("going on with 2 trainers")
    os.kill(work.pid_of("trainer 2"), signal.SIGTERM)
    run.await_log("going on with 1 trainer ")
    run.process.terminate()
    log = run.fail()
    assert "restarting it (1 of 1)" in log
    assert "restarting the job" not in log
    finish_epoch_and_check(work, log, *settings)


@pytest.mark.parametrize("seed", range(2))
def test_a_job_ends_by_itself_whenever_a_trainer_is_killed(work, seed):
    draw = random.Random(seed)
    write_counted(work)
    settings = [*COUNTED, "train.epochs=12", "checkpoint.every_steps=300", "data.test=test.txt"]
    work.write("test.txt", "1 1:1\n0 2:1\n")
    run = work.start_training(*settings, trainers=3, **IMPATIENT)
    run.await_log(f"epoch {draw.randint(1, 4)}/")
    os.kill(work.pid_of(f"trainer {seed}"), signal.SIGKILL)
    check_learnt_exactly(work, json.loads(run.succeed()), 12)
    assert "going on with" in run.stderr
    assert not list(work.folder.glob("model/*.partial"))


SYNC = ["train.mode=sync", "train.epochs=150", "checkpoint.every_steps=100"]


@pytest.mark.parametrize(("victim", "more"), [(0, []), (1, []), (1, ["train.shuffle=global"])])
def test_a_sync_job_waits_for_a_replacement_and_goes_back_to_its_checkpoint(work, victim, more):
    shells = Shells(work, **IMPATIENT)
    runs = {member: shells.start(member, *SYNC, *more) for member in MEMBERS}
    runs["trainer 0"].await_log("epoch 30/")
    runs[f"trainer {victim}"].process.kill()
    runs["server 0"].await_log("the job has lost it")
    runs[f"trainer {victim}"] = shells.start(f"trainer {victim}", *SYNC, *more)
    outputs = {member: run.succeed() for member, run in runs.items()}
    assert "resuming after" in runs["trainer 0"].stderr
    calm = work.train(*SYNC, *more, "checkpoint.dir=calm")
    assert json.loads(outputs["trainer 0"])["test"] == calm["test"]
    assert work.predict("test.csv") == work.predict("--checkpoint", "calm", "test.csv")


def test_a_sync_job_fails_by_name_if_no_replacement_comes(work):
    shells = Shells(work, PARASHARD_RECOVERY_TIMEOUT="4", **IMPATIENT)
    runs = [shells.start(member, "train.mode=sync", ENDLESS) for member in MEMBERS]
    runs[2].await_log("epoch 2/")
    runs.pop().process.kill()
    for run in runs:
        last_line = run.fail().splitlines()[-1]
        assert "trainer 1" in last_line
        assert "no trainer has taken its place within 4 s" in last_line


def test_a_job_that_loses_all_its_trainers_fails(work):
    write_counted(work)
    job = Job(work, trainers=2)
    job.kill(0)
    job.kill(1)
    assert all("silent for 3 s" in run.fail() for run in job.servers)


def test_the_daily_loop_goes_on_from_its_newest_version(work):
    settings = [*write_days(work, 2000, 60_000), "train.mode=async", "online.drift_checks=false"]
    shells = Shells(work, **IMPATIENT)
    runs = [shells.start(member, *settings) for member in MEMBERS]
    wait_until(lambda: len(work.versions()) == 2)
    first_day = contents(work)
    runs.pop(2).process.kill()
    outputs = [run.succeed() for run in runs]
    assert json.loads(outputs[2])["train"]["samples"] == 62_000
    assert "resuming on 20260302" in runs[2].stderr
    assert contents(work).items() >= first_day.items()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_waiting_newcomer_takes_over_from_the_last_trainer(work, how):
    # The shares of a pipe command cannot be sliced, so the newcomer waits for the epoch's end.
    # The command holds that off while the file "hold" is there.
    rows = 200_000
    write_counted(work, files=7, rows=rows)
    work.write("read.sh", "while [ -e hold ]; do touch held; sleep 0.1; done; cat -\n")
    settings = ["data.pipe_command=sh read.sh", "data.window=1", "train.batch_size=64"]
    job = Job(work, *settings, "checkpoint.every_steps=200", trainers=1)
    wait_until(work.versions)
    work.write("hold", "")
    wait_until((work.folder / "held").exists)
    job.start(1).await_log("waiting for the running job to pause")
    job.trainers.pop(0).process.send_signal(how)
    (work.folder / "hold").unlink()
    job.trainers[1].await_log("resuming after")
    job.finish(rows)


def test_an_idle_daily_loop_takes_in_a_newcomer_and_keeps_its_held_out_samples(work):
    settings = [*write_days(work, 2000, 30_000), "train.mode=async", "train.batch_size=100"]
    settings += ["online.drift_checks=false", "online.shrink.decay=1", "data.buckets=false"]
    (work.folder / "day-20260302.csv").rename(work.folder / "late.csv")
    shells = Shells(work, **IMPATIENT)
    runs = [shells.start(member, *settings) for member in MEMBERS]
    runs[2].await_log("day-20260302.csv")
    runs.append(shells.start("trainer 2", *settings, PADDLE_TRAINERS_NUM="3"))
    runs[2].await_log("resuming on 20260302")
    (work.folder / "late.csv").rename(work.folder / "day-20260302.csv")
    for run in runs:
        run.succeed()
    assert "going on without" not in runs[2].stderr
    # Each sample has two ids. A tenth of the last day is still held out.
    held_out = metrics(work, "pass")[-1]["holdout_samples"]
    work.checkpoint("export", "model", "model.safetensors").succeed()
    shows = load_file(work.folder / "model.safetensors")["embeddings.shows"]
    assert shows.sum() == 2 * (32_000 - held_out)
