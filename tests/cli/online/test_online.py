"""Jobs that take partitions as they come."""

import contextlib
import os
import random
import re
import shutil
import signal
import time
from collections import defaultdict
from html.parser import HTMLParser

import pytest

from click_data import auc, log_loss
from harness import Workspace, wait_until
from online_jobs import (
    DAYS,
    EXAMPLE,
    ONE_DAY,
    as_rows,
    click_log,
    contents,
    deliver,
    kill_within_second_partition,
    metrics,
    version,
    write_days,
)
from shells import IMPATIENT


@pytest.fixture(scope="module")
def three_days(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("three-days"))
    deliver(work, *range(12))
    work.train()
    yield work
    work.close()


def passes(work, *keys):
    return [tuple(record.get(key) for key in keys) for record in metrics(work, "pass")]


def test_the_example_plays_three_days(work):
    run = work.python(EXAMPLE)
    output = run.succeed()
    assert run.stderr.count("; refused, as its label rate is 0%") == 1
    versions, scores = zip(
        *re.findall(r"curl: version (\d+) gives u7 a (\S+) chance", output), strict=True
    )
    assert versions == ("5", "10", "14")
    assert len(set(scores)) == 3
    assert "train: 66,000 samples" in output


def test_partitions_are_deltas_and_a_day_ends_with_a_base_that_prunes(three_days):
    lines = three_days.checkpoint("list", "model").succeed().splitlines()
    assert [line.split()[1] for line in lines] == ["base", *(["delta"] * 4 + ["base"]) * 2]
    assert lines[0].startswith("version-000005")
    assert f"after all of {DAYS[0]}" in lines[0]
    assert passes(three_days, "version", "published")[:5] == [
        (1, True),
        (2, True),
        (3, True),
        (4, True),
        (6, True),
    ]
    three_days.checkpoint("verify", "model").succeed()


def test_the_table_levels_off(three_days):
    ends = metrics(three_days, "day_end")
    # Each day shows 300 users and 550 items, of which 200 are new. The two slices that the day
    # before held out show up to 100 more.
    assert all(800 < end["rows"] <= 950 for end in ends)
    assert ends[2]["deleted_rows"] >= 190


def test_a_pass_is_scored_by_the_version_before_it(three_days):
    files = [f"logs/{DAYS[1]}/1/part-{part}.csv" for part in range(2)]
    scores = three_days.predict("--checkpoint", version(6), *files)
    rows = as_rows(click_log(5, 0)) + as_rows(click_log(5, 1))
    labels = [int(row["click"]) for row in rows]
    groups = defaultdict(list)
    for row, score, label in zip(rows, scores, labels, strict=True):
        groups[row["user"]].append((score, label))
    mixed = [group for group in groups.values() if len({label for _, label in group}) == 2]
    grouped = sum(len(group) * auc(*zip(*group, strict=True)) for group in mixed) / sum(
        map(len, mixed)
    )

    record = metrics(three_days, "pass")[5]
    assert (record["partition"], record["samples"]) == (f"{DAYS[1]}/1", 6000)
    assert record["auc"] == pytest.approx(auc(scores, labels), abs=1e-4)
    assert record["grouped_auc"] == pytest.approx(grouped, abs=1e-4)
    assert record["loss"] == pytest.approx(log_loss(scores, labels), abs=1e-5)
    assert record["calibration"] == pytest.approx(sum(scores) / sum(labels), abs=1e-5)
    assert record["auc"] > 0.7


@pytest.mark.parametrize("seed", [0, 1])
def test_killed_at_random_moments_it_publishes_the_same_versions(work, three_days, seed):
    deliver(work, *range(12))
    draw = random.Random(seed)
    for _ in range(6):
        work.start_training("train.max_restarts=0", resume=True, **IMPATIENT).await_log_or_end(
            "; published"
        )
        time.sleep(draw.random() * 0.1)
        for pid in work.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not work.processes())
    work.train(resume=True)
    assert len(metrics(work, "start")) > 2
    assert contents(work) == contents(three_days)
    keys = ("partition", "version", "published", "auc", "grouped_auc", "loss", "rows")
    assert passes(work, *keys) == passes(three_days, *keys)


def test_it_waits_for_the_done_file(work):
    deliver(work, 0, 1, 2, 3)
    done = work.folder / f"logs/{DAYS[0]}/2/_SUCCESS"
    done.unlink()
    run = work.start_training(ONE_DAY, "online.patience=0")
    run.await_log(f"waiting for {DAYS[0]}/2; it is late")
    assert work.versions() == ["version-000001", "version-000002"]
    assert f"{DAYS[0]}/1" in (work.folder / "model/report.html").read_text()
    done.touch()
    run.succeed()
    assert len(metrics(work, "pass")) == 4


def test_a_late_partition_is_skipped_or_fails_the_job_only_after_the_patience(work):
    deliver(work, 0, 2, 3)
    os.utime(work.folder / f"logs/{DAYS[0]}/2/_SUCCESS", (0, 0))
    run = work.start_training(ONE_DAY, "online.if_late=fail")
    run.await_log(f"waiting for logs/{DAYS[0]}/1/_SUCCESS")
    run.process.terminate()
    run.wait()
    impatient = [ONE_DAY, "online.patience=1"]
    error = work.start_training(*impatient, "online.if_late=fail", resume=True).fail()
    assert f"{DAYS[0]}/1: it is late" in error
    assert work.train(*impatient, "online.if_late=skip", resume=True)["train"]["samples"] == 18_000
    assert [record["partition"] for record in metrics(work, "skip")] == [f"{DAYS[0]}/1"]


def test_a_pattern_that_matches_nothing_neither_passes_nor_wears_the_model_down(work):
    deliver(work, *range(12))
    slip = ["data.train=['logs/{day}/{pass}/prat-*']"]
    for run in [
        work.start_training(*slip, "online.if_late=skip"),
        work.start("data", "check", "job.toml", f"--set={slip[0]}"),
    ]:
        assert f'"logs/{DAYS[0]}/0/prat-*" matches no file' in run.fail()
    work.train(ONE_DAY)
    before = contents(work)
    assert f"{DAYS[1]}/0 is done, but" in work.start_training(*slip, resume=True).fail()
    work.train(*slip, "online.if_late=skip", "checkpoint.keep=1", resume=True)
    assert len(metrics(work, "skip")) == 8
    assert contents(work) == before


def test_the_check_judges_the_first_partition_that_the_job_would_take(work):
    deliver(work, 0, 1, 4)
    for part in work.folder.glob(f"logs/{DAYS[0]}/0/part-*"):
        part.write_text("")
    for run in [work.start_training(), work.start("data", "check", "job.toml")]:
        assert f"{DAYS[0]}/0: the files of data.train hold no samples" in run.fail()
    run = work.start("data", "check", "job.toml", f"--set=online.skip={DAYS[0]}")
    assert "train: 6,000 rows" in run.succeed()


def test_a_folder_can_be_the_done_file(work):
    deliver(work, 0, 1, 2, 3)
    for done in work.folder.glob("logs/*/*/_SUCCESS"):
        done.unlink()
    assert work.train(ONE_DAY, "online.done_file=logs/{day}/{pass}")["train"]["samples"] == 24_000


def test_a_done_file_in_the_home_folder_is_no_data(work):
    deliver(work, 0, 1, 2, 3)
    for done in work.folder.glob("logs/*/*/_SUCCESS"):
        done.write_text("written by\nthe nightly export\n")
    place = "~/logs/{day}/{pass}"
    settings = [f"data.train={place}/*", f"online.done_file={place}/_SUCCESS"]
    assert work.train(ONE_DAY, *settings, HOME=str(work.folder))["train"]["samples"] == 24_000


def test_a_pass_can_be_rolled_back_and_skipped(work):
    deliver(work, 0, 1, 2, 3)
    sample = f"logs/{DAYS[0]}/0/part-0.csv"
    work.train(ONE_DAY, "checkpoint.keep=2")
    assert "holds no version-000009" in work.checkpoint("rollback", "model", 9).fail()
    assert "version-000006" in work.checkpoint("rollback", "model", 2).succeed()
    assert work.predict(sample) == work.predict("--checkpoint", version(2), sample)
    skip = f"online.skip=['{DAYS[0]}/03']"
    assert work.train(ONE_DAY, skip, resume=True)["train"]["samples"] == 18_000
    work.train(ONE_DAY, skip, "checkpoint.dir=clean")
    assert work.predict(sample) == work.predict("--checkpoint", "clean", sample)


def test_pruning_spares_the_last_published_version(work):
    deliver(work, 0, 1, 2, 3)
    unmet = ["online.min_auc=0.99", f"online.accept={DAYS[0]}/3"]
    work.train(ONE_DAY, "checkpoint.keep=2")
    work.checkpoint("rollback", "model", 3).succeed()
    work.train(ONE_DAY, "checkpoint.keep=1", *unmet, resume=True)
    assert passes(work, "version", "published")[-1] == (7, False)
    assert work.versions() == [f"version-{number:06}" for number in (1, 2, 3, 6, 8)]


def test_a_folder_in_use_is_not_rolled_back(work):
    deliver(work, 0)
    work.start_training("online.min_auc=0.99").await_log("waiting for")
    assert "Stop it first" in work.checkpoint("rollback", "model", 1).fail()
    assert "no version in" in work.start("predict", "job.toml", "logs/*/0").fail()


def test_the_label_of_a_skipped_row_does_not_count(work):
    deliver(work, 0, 1, 2, 3)
    work.write(f"logs/{DAYS[0]}/2/part-2.csv", "click,user,item,price\njunk,u1,i1,junk\n")
    work.train(ONE_DAY, "data.positive=1", "data.max_bad_rows=1")
    assert passes(work, "bad_rows") == [(0,), (0,), (1,), (0,)]


def test_a_new_label_stops_the_job_before_it_is_trained_on(work):
    deliver(work, 0, 1, 2, 3)
    work.write(f"logs/{DAYS[0]}/2/part-2.csv", "click,user,item,price\nmaybe,u1,i1,2\n")
    error = work.start_training(ONE_DAY, "data.positive=1").fail()
    assert f'the partition {DAYS[0]}/2 has the label "maybe"' in error
    assert len(work.versions()) == 2
    assert '"maybe"' in work.start("data", "check", "job.toml", "--set=data.positive=1").fail()
    work.train(ONE_DAY, "data.positive=1", "data.negative=['0', 'maybe']", resume=True)


@pytest.mark.parametrize(
    "setting", ["data.window=1", "train.mode=geo", "train.mode=async", "train.use_ps_gpu=true"]
)
def test_other_ways_to_train_learn_too(work, setting):
    deliver(work, 0, 1, 2, 3)
    shutil.copytree(work.folder / "logs" / DAYS[0] / "3", work.folder / "copy")
    result = work.train(
        ONE_DAY,
        setting,
        "train.device=cpu",
        "data.test=copy",
        trainers=1 if "window" in setting else 2,
    )
    assert result["train"]["samples"] == 24_000
    assert result["test"]["auc"] > 0.75
    assert result["test"]["grouped_auc"] > 0.65


def test_partitions_can_be_downloaded(work):
    deliver(work, 0, 1)
    shutil.move(work.folder / "logs" / DAYS[0], work.folder / "2026-03-01")
    place = "store://{day:%Y-%m-%d}/{pass}"
    remote = [
        f"data.train=['{place}/part-0.csv']",
        f"online.done_file={place}/_SUCCESS",
        'data.download_cmd=cat "${1#store://}"',
    ]
    assert work.train(ONE_DAY, "online.passes=['0', '1']", *remote)["train"]["samples"] == 6000


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("data.train=['logs/{day}/*']", "needs {pass}"),
        ("online.done_file=done-{pass}", "needs {day}"),
        ("online.done_file={day}/{passes}", "has a field that is none of"),
        ("online.first_day=2026-03-01", "online.first_day"),
        ("online.last_day=20260228", "is before online.first_day"),
        ("online.passes=0", "must be a number from 1 to 1440"),
        ("online.skip=['20260301/4']", "a day's partitions are 0, 1, 2 and 3"),
        ("online.skip=['monday']", "must list days or partitions"),
        ("online.accept=['20260301/4']", "online.accept has"),
        ("online.max_refusals=0", "online.max_refusals"),
        ("online.shrink.decay=2", "online.shrink.decay must be from 0 to 1"),
        ("checkpoint.dir=", "is required in an online job"),
    ],
)
def test_a_wrong_setting_is_named(work, setting, complaint):
    deliver(work)
    assert complaint in work.start_training(setting).fail(2)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_needs_no_other_file_and_names_stay_text(work):
    name = "<img src=x onerror=alert(1)>&amp;"
    work.write(
        f"logs/{DAYS[0]}/{name}/part-0.csv", click_log(0, 0).replace("item", "<script>x</script>")
    )
    work.write(f"logs/{DAYS[0]}/{name}/_SUCCESS", "")
    deliver(work)
    work.train(ONE_DAY, f"online.passes=['{name}']")
    page = Page((work.folder / "model/report.html").read_text())
    assert {"<script>x</script>, user, price.buckets", f"{DAYS[0]}/{name}"} <= set(page.texts)
    assert {"Loss", "AUC", "Samples a second", "Table size"} <= set(page.texts)
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    (record,) = metrics(work, "pass")
    assert all(
        record[f"{activity}_seconds"] > 0
        for activity in ["loading", "pulling", "computing", "pushing", "waiting"]
    )


def test_a_run_that_ends_before_an_interrupted_partition_keeps_its_save(work):
    settings = write_days(work, 2000, 16000)
    kill_within_second_partition(work, *settings)
    work.train(*settings, "online.last_day=20260301", resume=True)
    assert work.versions("model/in-progress/20260302-0")
    shutil.copytree(work.folder / "model/in-progress", work.folder / "stale")
    resumed = work.start_training(*settings, resume=True)
    resumed.succeed()
    assert "steps of 20260302" in resumed.stderr

    # A job that is killed just after a partition's version leaves that partition's save behind.
    (work.folder / "stale").rename(work.folder / "model/in-progress")
    work.train(*settings, resume=True)
    assert not (work.folder / "model/in-progress").exists()
