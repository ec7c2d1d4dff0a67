"""What a job with no validation data does against overfitting, and dropout."""

import json
import math
import os
import random
import signal

import pytest

from click_data import DEFAULT_JOB, HEADER, noisy_rows, write_pair_job
from harness import wait_until
from online_jobs import contents, metrics

SYNC = "train.mode=sync"
UNGUARDED = "data.validation=0"


@pytest.fixture
def noisy(work):
    work.write("train.csv", HEADER + "".join(noisy_rows(4000, 0)))
    work.write("test.csv", HEADER + "".join(noisy_rows(2000, 1)))
    work.write("job.toml", DEFAULT_JOB)


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["train.mode=async"],
        ["train.use_ps_gpu=true", "train.device=cpu"],
        ["data.pipe_command=cat -"],
        ["data.window=1"],
    ],
)
@pytest.mark.usefixtures("noisy")
def test_a_job_stops_before_it_overfits(work, settings):
    job = [SYNC, "train.epochs=12", *settings]
    result = work.train(*job)
    assert result["train"]["samples"] in (4000, 8000)
    unguarded = work.train(*job, UNGUARDED, "checkpoint.dir=all")
    assert unguarded["train"]["samples"] == 48_000
    assert result["test"]["logloss"] < unguarded["test"]["logloss"] - 0.1
    assert work.train(*job, resume=True)["train"]["samples"] == result["train"]["samples"]


def test_a_trial_leaves_no_trace_in_a_job_that_does_not_overfit(work):
    write_pair_job(work, 8000, DEFAULT_JOB)
    run = work.start_training(SYNC, "train.epochs=3")
    assert json.loads(run.succeed())["train"]["samples"] == 24_000
    assert "trying the model" in run.stderr
    work.train(SYNC, "train.epochs=3", UNGUARDED, "checkpoint.dir=plain")
    assert contents(work) == contents(work, "plain")


def test_a_job_that_sets_nothing_fits_its_epochs_and_resumes_them(work):
    write_pair_job(work, 20_000, DEFAULT_JOB)
    calm = work.train(SYNC, "checkpoint.dir=calm")
    assert calm["train"]["samples"] > 20_000
    assert calm["test"]["auc"] > 0.85
    run = work.start_training(SYNC, "checkpoint.every_steps=2", "train.max_restarts=0")
    wait_until(work.versions)
    os.kill(work.pid_of("trainer 0"), signal.SIGKILL)
    run.fail()
    assert work.train(SYNC, resume=True)["test"] == calm["test"]


@pytest.mark.parametrize("setting", ["train.batch_size=64", "optimizer.dense.lr=0.01", UNGUARDED])
def test_a_job_that_is_tuned_keeps_one_epoch(work, setting):
    write_pair_job(work, job=DEFAULT_JOB)
    assert work.train(setting)["train"]["samples"] == 2000


@pytest.mark.parametrize("window", [[], ["data.window=2MiB"]])
def test_large_data_holds_out_a_few_samples_and_keeps_the_best_epoch(work, window):
    rows = noisy_rows(210_000, 0, users=200_000)
    work.write("train.csv", HEADER + "".join(rows))
    work.write("job.toml", DEFAULT_JOB)
    job = [SYNC, "data.test=[]", "train.epochs=3", "train.batch_size=1024", *window]
    result = work.train(*job)
    kept = result["validation"]
    assert (kept["epoch"], kept["samples"]) == (1, pytest.approx(10_000, rel=0.05))
    assert result["train"]["samples"] == 3 * (210_000 - kept["samples"])
    assert kept["logloss"] < metrics(work, "validation")[-1]["loss"] - 0.02
    assert work.train(*job, resume=True)["validation"] == kept


def test_the_defaults_learn_a_small_set_of_numbers(work):
    draw = random.Random(0)
    for name in "train", "test":
        points = [(draw.gauss(0, 1), draw.gauss(0, 1)) for _ in range(1500)]
        rows = [f"{0.8 < math.hypot(a, b) < 1.6:d},{a:.4f},{b:.4f}\n" for a, b in points]
        work.write(f"{name}.csv", "click,a,b\n" + "".join(rows))
    work.write("job.toml", DEFAULT_JOB)
    assert work.train("data.dense=['a', 'b']")["test"]["auc"] > 0.99


def test_dropout_is_reproducible_and_only_in_training(work):
    write_pair_job(work)
    job = [SYNC, UNGUARDED, "train.epochs=12"]
    plain = work.train(*job, "checkpoint.dir=plain")
    dropped = work.train(*job, "model.dropout=0.5")
    assert dropped["train"]["loss"] > plain["train"]["loss"]
    assert dropped["test"]["auc"] > 0.85
    assert work.predict("test.csv") == work.predict("test.csv")
    work.train(*job, "model.dropout=0.5", "checkpoint.dir=again", "train.epochs=3")
    work.train(*job, "model.dropout=0.5", "checkpoint.dir=again", resume=True)
    assert work.predict("--checkpoint=again", "test.csv") == work.predict("test.csv")


def test_ten_epochs_on_real_logs_end_near_the_best(work, real_data):
    files = f'train = "{real_data}/criteo.train.tsv"\ntest = "{real_data}/criteo.test.tsv"\n'
    work.write("job.toml", f'[data]\nformat = "criteo"\n{files}')
    assert work.train(SYNC, "train.epochs=10")["test"]["auc"] > 0.72
