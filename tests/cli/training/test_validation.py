"""Validation after each epoch, early stopping, and keeping the best model."""

import json
import math
import os
import shutil
import signal

import pytest
from safetensors.numpy import load_file

from click_data import HEADER, JOB, log_loss, noisy_rows
from counted_samples import COUNTED, ROWS, write_counted
from online_jobs import metrics
from shells import IMPATIENT

SYNC = ["train.mode=sync", "train.epochs=12", "data.validation=valid.csv"]


@pytest.fixture
def labels(work):
    """Writes a job that overfits, and gives the labels of valid.csv."""
    for seed, (name, count) in enumerate({"train": 4000, "valid": 1500, "test": 500}.items()):
        work.write(f"{name}.csv", HEADER + "".join(noisy_rows(count, seed)))
    work.write("job.toml", JOB + "buckets = false\n")
    return [int(row[0]) for row in noisy_rows(1500, 1)]


def losses(work):
    return [line["loss"] for line in metrics(work, "validation")]


def check_keeps_the_best(work, result, labels):
    best = min(losses(work))
    assert losses(work)[-1] > best + 0.02, "the job did not overfit"
    kept = result["validation"]
    assert (kept["samples"], kept["logloss"]) == (len(labels), pytest.approx(best))
    assert {"epoch": kept["epoch"], "loss": best}.items() <= next(
        line for line in metrics(work, "validation") if line["loss"] == best
    ).items()
    assert log_loss(work.predict("valid.csv"), labels) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["train.mode=async"],
        ["train.mode=geo", "optimizer.sparse.lr=0.5"],
        ["train.use_ps_gpu=true", "train.device=cpu"],
        ["data.window=1"],
        ["checkpoint.keep=1", "checkpoint.every_steps=7"],
        ["checkpoint.keep=1", "checkpoint.every_steps=7", "checkpoint.deltas=3"],
        ["server.replicas=2"],
    ],
)
def test_the_best_epochs_model_is_kept(work, labels, settings):
    result = work.train(*SYNC, *settings)
    assert (result["train"]["samples"], len(losses(work))) == (48_000, 12)
    check_keeps_the_best(work, result, labels)
    assert "Loss by epoch" in (work.folder / "model/report.html").read_text()


@pytest.mark.usefixtures("labels")
def test_the_kept_model_is_that_of_a_job_with_fewer_epochs(work):
    result = work.train(*SYNC)
    epochs = f"train.epochs={result['validation']['epoch']}"
    short = work.train("train.mode=sync", epochs, "checkpoint.dir=short")
    assert result["test"] == short["test"]
    assert work.predict("test.csv") == work.predict("--checkpoint", "short", "test.csv")


def test_patience_stops_the_job_and_a_resume_leaves_it_stopped(work, labels):
    result = work.train(*SYNC, "train.patience=3")
    epochs = result["validation"]["epoch"] + 3
    assert (result["train"]["samples"], len(losses(work))) == (4000 * epochs, epochs)
    check_keeps_the_best(work, result, labels)
    versions = work.versions()
    assert work.train(*SYNC, "train.patience=3", resume=True) == result
    assert work.versions() == versions
    longer = work.train(*SYNC, "train.patience=5", "checkpoint.keep=1", resume=True)
    assert longer["train"]["samples"] == 4000 * (epochs + 2)
    assert longer["validation"] == result["validation"]


@pytest.mark.usefixtures("labels")
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_an_interrupted_job_keeps_what_an_undisturbed_one_keeps(work, how):
    job = [*SYNC, "train.batch_size=4", "train.epochs=6", "train.max_restarts=0"]
    job += ["checkpoint.keep=1", "checkpoint.every_steps=300"]
    calm = work.train(*job, "checkpoint.dir=calm")
    run = work.start_training(*job)
    run.await_log("was better")
    os.kill(work.pid_of("trainer 0"), how)
    run.fail()
    assert work.train(*job, resume=True)["validation"] == calm["validation"]
    assert losses(work) == [line["loss"] for line in metrics(work, "validation", "calm")]
    assert work.predict("test.csv") == work.predict("--checkpoint", "calm", "test.csv")


def test_trainers_that_take_over_still_go_back_to_the_best(work, labels):
    job = [*SYNC, "train.mode=async", "train.batch_size=4", "train.epochs=8"]
    run = work.start_training(*job, trainers=3, **IMPATIENT)
    run.await_log("was better")
    os.kill(work.pid_of("trainer 0"), signal.SIGKILL)
    result = json.loads(run.succeed())
    assert "going on with" in run.stderr
    check_keeps_the_best(work, result, labels)


@pytest.mark.usefixtures("labels")
def test_a_job_that_saves_nothing_reports_its_last_model(work):
    run = work.start_training(*SYNC, "checkpoint.dir=")
    assert json.loads(run.succeed())["validation"]["epoch"] == 12
    assert "cannot go back to the best epoch, as the job saves no model" in run.stderr


SLOW = [*SYNC, "train.batch_size=4", "train.epochs=6"]


def interrupt(work):
    """Gives the best loss so far."""
    run = work.start_training(*SLOW)
    run.await_log("was better")
    run.process.terminate()
    run.fail()
    return min(losses(work))


@pytest.mark.usefixtures("labels")
def test_the_best_version_may_be_gone(work):
    interrupt(work)
    for name in work.versions()[:-1]:
        shutil.rmtree(work.folder / "model" / name)
    run = work.start_training(*SLOW, resume=True)
    assert json.loads(run.succeed())["validation"]["epoch"] == 6
    assert "the best epoch's version is gone" in run.stderr


@pytest.mark.parametrize("files", ["./valid.csv", "test.csv"])
@pytest.mark.usefixtures("labels")
def test_the_best_model_also_competes_on_other_validation_files(work, files):
    interrupt(work)
    epoch = metrics(work, "validation")[-1]["best_epoch"]
    scored = work.start(
        "eval", "job.toml", f"--checkpoint=model/version-{epoch:06}", files, "--json"
    )
    loss = json.loads(scored.succeed())["logloss"]
    result = work.train(*SLOW, f"data.validation={files}", "checkpoint.keep=1", resume=True)
    kept = result["validation"]
    assert (kept["epoch"], kept["logloss"]) == (epoch, pytest.approx(loss))


@pytest.mark.usefixtures("labels")
def test_validation_labels_that_change_in_place_are_noticed(work):
    work.train(*SYNC, "train.epochs=4")
    flipped = [f"{1 - int(row[0])}{row[1:]}" for row in noisy_rows(1500, 1)]
    work.write("valid.csv", HEADER + "".join(flipped))
    run = work.start_training(*SYNC, "train.epochs=5", resume=True)
    assert json.loads(run.succeed())["validation"]["logloss"] > math.log(2)
    assert "scoring the best model again" in run.stderr


@pytest.mark.usefixtures("labels")
def test_a_warm_start_competes_as_epoch_0(work):
    first = work.train(*SYNC)["validation"]
    again = work.train(*SYNC, "checkpoint.init_from=model", "checkpoint.dir=again")["validation"]
    assert again == first | {"epoch": 0}
    assert "after 12 epochs, back at epoch 0" in work.checkpoint("list", "again").succeed()


def test_a_share_is_never_trained_on_and_is_the_same_on_any_trainers(work):
    write_counted(work, files=2)
    trained = []
    for trainers, more in (1, []), (3, ["data.window=1", "train.seed=5"]):
        folder = f"model-{trainers}"
        job = [*COUNTED, *more, "data.validation=0.25", f"checkpoint.dir={folder}"]
        result = work.train(*job, trainers=trainers)
        assert result["train"]["samples"] + result["validation"]["samples"] == ROWS
        assert result["validation"]["samples"] == pytest.approx(ROWS / 4, rel=0.1)
        work.checkpoint("export", folder, f"{folder}.safetensors").succeed()
        trained.append(set(load_file(work.folder / f"{folder}.safetensors")["embeddings.keys"]))
        assert len(trained[-1]) == result["train"]["samples"]
    assert trained[0] == trained[1]
    check = work.start("data", "check", "job.toml", "--json", *(f"--set={one}" for one in job))
    assert json.loads(check.succeed())["validation"]["rows"] == result["validation"]["samples"]
    refusal = work.start_training(*job, "data.validation=0.2", resume=True).fail()
    assert "the share in data.validation was 0.25 and is now 0.2" in refusal


@pytest.mark.usefixtures("labels")
def test_a_validation_file_is_not_trained_on_and_is_checked(work):
    job = ["data.train=*.csv", "data.validation=valid.csv", "train.epochs=1"]
    run = work.start_training(*job)
    assert json.loads(run.succeed())["train"]["samples"] == 4000
    assert "valid.csv is in data.validation, and so not trained on" in run.stderr
    check = work.start("data", "check", "job.toml", "--json", *(f"--set={one}" for one in job))
    assert json.loads(check.succeed())["validation"]["rows"] == 1500


@pytest.mark.usefixtures("labels")
@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (["data.validation=10"], "data.validation must list files, or be a share under 1"),
        (["data.validation=nan"], "data.validation must list files, or be a share under 1"),
        (["data.validation=0.1", "data.pipe_command=shuf"], "need not give the same lines"),
        (["data.validation=1e-9"], "the files hold too few for a share of 1e-09"),
        (["data.validation=gone.csv"], "data.validation: "),
        (["data.validation=train.csv"], "no file is left to train on"),
        (["data.validation=bad.csv"], 'bad.csv:2: column "price"'),
        (["data.validation=/dev/null"], "can be read only once"),
    ],
)
def test_bad_validation_data_is_refused_before_any_training(work, settings, complaint):
    work.write("bad.csv", HEADER + "1,u1,i1,dear\n")
    run = work.start_training(*settings)
    assert run.wait() != 0
    assert complaint in run.stderr
    assert work.versions() == []


def test_twenty_epochs_on_real_logs_end_near_the_best_auc(work, real_data):
    work.write("job.toml", f'[data]\nformat = "criteo"\ntrain = ["{real_data}/criteo.train.tsv"]\n')
    result = work.train(f"data.validation={real_data}/criteo.test.tsv", "train.epochs=20")
    aucs = [line["auc"] for line in metrics(work, "validation")]
    assert aucs[-1] < max(aucs) - 0.02
    assert result["validation"]["auc"] > max(aucs) - 0.005
