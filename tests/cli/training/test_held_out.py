"""A file that is in both data.train and data.test is only tested on."""

import json

import pytest

from click_data import HEADER, JOB, pair_rows
from online_jobs import DAYS, ONE_DAY, deliver, metrics


@pytest.fixture
def logs(work):
    work.write("logs/a.csv", HEADER + "".join(pair_rows(2000, 0)))
    held_out = work.write("logs/held-out.csv", HEADER + "".join(pair_rows(500, 1)))
    (work.folder / "soft.csv").symlink_to(held_out)
    (work.folder / "hard.csv").hardlink_to(held_out)
    work.write("job.toml", JOB.replace("train.csv", "logs/*.csv"))


@pytest.mark.usefixtures("logs")
@pytest.mark.parametrize(
    "path", ["logs/held-out.csv", "logs/../logs/held*", "soft.csv", "hard.csv"]
)
def test_a_test_file_is_left_out_of_training_by_any_path(work, path):
    run = work.start_training(f"data.test={path}")
    result = json.loads(run.succeed())
    assert (result["train"]["samples"], result["test"]["samples"]) == (2000, 500)
    assert run.stderr.count("logs/held-out.csv is in data.test, and so not trained on") == 1
    check = work.start("data", "check", "job.toml", "--json", f"--set=data.test={path}")
    assert json.loads(check.succeed())["train"]["rows"] == 2000


@pytest.mark.usefixtures("logs")
def test_a_remote_test_file_is_left_out_of_streamed_training(work):
    result = work.train(
        "data.train=['store://a.csv', 'store://held-out.csv']",
        "data.test=store://held-out.csv",
        'data.download_cmd=set -- "$1"; cat "logs/${1#store://}"',
        "data.window=1",
    )
    assert (result["train"]["samples"], result["test"]["samples"]) == (2000, 500)


@pytest.mark.usefixtures("logs")
def test_a_job_with_only_test_files_is_refused(work):
    complaint = work.start_training("data.test=logs").fail()
    assert "no file is left to train on: logs/a.csv and 1 other file are in data.test" in complaint


def test_the_daily_loop_leaves_test_files_out_of_its_partitions(work):
    deliver(work, 0, 1, 2, 3)
    result = work.train(ONE_DAY, "data.test=['logs/*/1', 'logs/*/2/part-0.csv']")
    assert [record["samples"] for record in metrics(work, "pass")] == [6000, 3000, 6000]
    (skip,) = metrics(work, "skip")
    assert (skip["partition"], skip["reason"]) == (f"{DAYS[0]}/1", "all its files are in data.test")
    assert result["test"]["samples"] == 9000
