"""Jobs that get SIGTERM, or run for long, save without being asked."""

import json
import os
import re
import signal

import pytest

from click_data import HEADER, pair_rows, write_pair_job
from harness import wait_until
from online_jobs import contents, kill_within_second_partition, metrics, write_days
from shells import ENDLESS, MEMBERS, Shells
from watching import Metrics

SYNC = "train.mode=sync"
GPU = ["train.use_ps_gpu=true", "train.device=cpu"]
SAVED = "To go on, add --resume"


def epochs_begun(log):
    """By the line that a stopped job ends with."""
    return int(log.split("saved version-")[-1].split()[2].replace(",", "")) + 1


def check_resumes_with_nothing_lost(work, log, *settings):
    assert SAVED in log
    reached = [line["epoch"] for line in metrics(work, "epoch")]
    assert epochs_begun(log) == max(reached) + 1
    settings = [SYNC, f"train.epochs={epochs_begun(log) + 1}", *settings]
    resumed = work.train(*settings, resume=True)
    calm = work.train(*settings, "checkpoint.dir=calm", 'server.dir=""')
    assert (resumed["test"], resumed["train"]["samples"]) == (
        calm["test"],
        calm["train"]["samples"],
    )


@pytest.mark.parametrize("victim", ["launcher", "trainer 1", "all"])
def test_a_local_cluster_saves_and_resumes_as_if_undisturbed(work, victim):
    write_pair_job(work)
    run = work.start_training(SYNC, ENDLESS, "train.batch_size=2")
    run.await_log("epoch 2/")
    victims = {"launcher": [run.process.pid], "all": list(work.processes())}
    for pid in victims.get(victim) or [work.pid_of(victim)]:
        os.kill(pid, signal.SIGTERM)
    assert "stopped by signal 15" in run.fail()
    assert work.processes() == {}
    check_resumes_with_nothing_lost(work, run.stderr, "train.batch_size=2")


@pytest.mark.parametrize("settings", [[], ["server.dir=state"]])
def test_servers_that_get_the_signal_first_wait_for_the_save(work, settings):
    shells = Shells(work)
    runs = [shells.start(member, SYNC, ENDLESS, *settings) for member in MEMBERS]
    runs[2].await_log("epoch 2/")
    for run in runs:
        run.process.terminate()
    for run in runs:
        run.wait()
    check_resumes_with_nothing_lost(work, runs[2].stderr, *settings)


def test_serve_waits_for_a_slow_save(work):
    (server, address), (other, other_address) = work.serve(), work.serve()
    shells = Shells(work, [int(one.split(":")[1]) for one in (address, other_address)])
    runs = [shells.start(member, SYNC, ENDLESS) for member in MEMBERS[2:]]
    runs[0].await_log("epoch 2/")
    runs[1].process.send_signal(signal.SIGSTOP)
    runs[0].process.terminate()
    runs[0].await_log("saves before it stops")
    for run in (server, other):
        run.process.terminate()
    other.await_log("waiting for the trainers to save")
    runs[1].process.send_signal(signal.SIGCONT)
    for run in (server, other):
        run.succeed()
    check_resumes_with_nothing_lost(work, runs[0].fail())


@pytest.mark.parametrize("setting", ["train.mode=async", "train.aggregate=false", "train.mode=geo"])
def test_no_sample_is_learnt_twice_or_left_out(work, setting):
    write_pair_job(work)
    work.write("train.txt", "".join(f"{i % 2} 7:1\n" for i in range(5000)))
    settings = [setting, "data.format=libsvm", "data.train=train.txt", "data.test=[]"]
    run = work.start_training(*settings, ENDLESS, "train.batch_size=1")
    run.await_log("epoch 2/")
    run.process.terminate()
    epochs = epochs_begun(run.fail())
    work.train(*settings, f"train.epochs={epochs}", "train.batch_size=1", resume=True)
    assert work.row("model", 7, "embeddings")["shows"] == 5000 * epochs


def test_a_trainer_that_waits_for_its_next_window_saves_too(work):
    write_pair_job(work)
    work.write("train.csv", HEADER + "".join(pair_rows(300_000, 0)))
    stalling = "data.pipe_command=cat; [ -e go ] || sleep 1000"
    settings = [stalling, "data.window=1", "data.test=[]", "train.batch_size=100000"]
    run = work.start_training(*settings, "checkpoint.every_steps=1", trainers=1)
    wait_until(work.versions)
    run.process.terminate()
    assert SAVED in run.fail()
    work.write("go", "")
    assert work.train(*settings, trainers=1, resume=True)["train"]["samples"] == 300_000


def start_in_own_shells(work, *settings, steps=1):
    """Gives the trainers, once both have taken so many steps."""
    shells = Shells(work, [work.reserve_port()])
    shells.start("server 0", *settings)
    runs = [shells.start(one, *settings, PARASHARD_METRICS="127.0.0.1:0") for one in MEMBERS[2:]]
    for watched in map(Metrics, runs):
        wait_until(lambda watched=watched: watched.read().get("trainer_steps_total", 0) >= steps)
    return runs


def test_the_daily_loop_saves_within_its_first_partition(work):
    settings = write_days(work, 40_000)
    runs = start_in_own_shells(work, *settings)
    runs[1].process.terminate()
    assert all("stopped by signal 15" in run.fail() for run in runs)
    assert SAVED in runs[0].stderr
    assert work.versions() == []
    resumed = work.start_training(*settings, resume=True)
    test = json.loads(resumed.succeed())["test"]
    assert re.search(r"resuming after [\d,]+ steps of 20260301", resumed.stderr)
    assert work.train(*settings, "checkpoint.dir=calm")["test"] == test
    assert contents(work) == contents(work, "calm")
    assert not (work.folder / "model/in-progress").exists()


@pytest.mark.parametrize("more", [[], GPU])
def test_the_daily_loop_saves_a_long_partition_by_time(work, more):
    settings = [*write_days(work, 2000, 16000), *more]
    kill_within_second_partition(work, *settings)
    resumed = work.start_training(*settings, resume=True)
    test = json.loads(resumed.succeed())["test"]
    assert "steps of 20260302" in resumed.stderr
    assert work.train(*settings, "checkpoint.dir=calm")["test"] == test
    passes = [[line["holdout_auc"] for line in metrics(work, "pass", f)] for f in ("model", "calm")]
    assert passes[0] == passes[1]


def test_a_partition_that_has_changed_is_learnt_from_its_start(work):
    settings = write_days(work, 2000, 16000)
    kill_within_second_partition(work, *settings)
    day = work.folder / "day-20260302.csv"
    day.write_text(day.read_text().replace(",u1,", ",u3,"))
    resumed = work.start_training(*settings, resume=True)
    test = json.loads(resumed.succeed())["test"]
    assert "training from its start" in resumed.stderr
    assert work.train(*settings, "checkpoint.dir=calm")["test"] == test


def test_a_pass_that_resumes_does_not_count_as_a_day_to_keep(work):
    settings = [*write_days(work, 2000, 16000), "checkpoint.keep=2"]
    kill_within_second_partition(work, *settings)
    work.train(*settings, resume=True)
    work.train(*settings, "checkpoint.dir=calm")
    assert work.versions() == work.versions("calm") == [f"version-00000{n}" for n in (2, 3, 4)]


def test_a_partition_that_is_refused_again_leaves_the_next_ones_save(work):
    # The last day must outlast the second between two safepoints, also on a fast machine.
    settings = [
        *write_days(work, 8000, 0, 120_000),
        "online.min_auc=0.7",
        "online.drift_checks=false",
    ]
    noise = [f"{row // 7 % 2}{text[1:]}" for row, text in enumerate(pair_rows(2000, 5))]
    work.write("day-20260302.csv", HEADER + "".join(noise))
    # A step has 4 samples, so the first two days take fewer than these.
    runs = start_in_own_shells(work, *settings, steps=2700)
    runs[0].process.terminate()
    assert "refused" in runs[0].fail()
    resumed = work.start_training(*settings, "checkpoint.every_seconds=1e-6", resume=True)
    resumed.succeed()
    assert "steps of 20260303" in resumed.stderr


def test_a_pass_on_gpus_ends_early_for_the_save(work):
    write_pair_job(work, train_rows=4000)
    settings = [*GPU, "train.batch_size=1"]
    run = work.start_training(*settings, "checkpoint.every_seconds=1e-6")
    wait_until(work.versions)
    run.process.terminate()
    assert re.search(r"after 0 epochs and [\d,]+ steps", run.fail())
    resumed = work.train(*settings, resume=True)
    assert work.train(*settings, "checkpoint.dir=calm")["test"] == resumed["test"]


def test_the_grace_period_is_bounded(work):
    shells = Shells(work, PARASHARD_GRACE_PERIOD="0.5")
    runs = [shells.start(member, ENDLESS) for member in MEMBERS]
    runs[2].await_log("epoch 2/")
    runs[3].process.send_signal(signal.SIGSTOP)
    runs[2].process.terminate()
    assert "the grace period of 0.5 s is over" in runs[2].fail()


def test_the_launcher_stops_a_scripts_servers_after_its_trainers(work):
    script = """
        trap '[ $TRAINING_ROLE = PSERVER ] || sleep 0.5; echo $TRAINING_ROLE >> ends; exit' TERM
        touch up.$TRAINING_ROLE; sleep 1000 & wait
    """
    run = work.start("launch", "--run_mode", "ps", "sh", "-c", script)
    wait_until(lambda: len(list(work.folder.glob("up.*"))) == 2)
    run.process.terminate()
    run.fail()
    assert (work.folder / "ends").read_text().split() == ["TRAINER", "PSERVER"]


def test_saves_by_time_leave_the_model_as_it_would_be(work):
    write_pair_job(work)
    settings = [SYNC, "train.epochs=20"]
    timed = work.start_training(*settings, "checkpoint.every_seconds=1e-6", "checkpoint.keep=99")
    result = json.loads(timed.succeed())
    assert len(work.versions()) > 1
    assert work.train(*settings, "checkpoint.dir=calm")["test"] == result["test"]
    assert len(work.versions("calm")) == 1
