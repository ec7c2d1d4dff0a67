"""The daily loop keeps broken partitions and bad versions from its users."""

import dataclasses
import re
import shutil

import numpy as np
import pytest

from drifting_logs import FIRST_DAY, WORLDS, World, refusals
from harness import ROOT
from online_jobs import contents, metrics, version
from shells import MEMBERS, Shells
from watching import Metrics

WORLD = World(passes=6, rows=4000)
SYNC = "train.mode=sync"
ALONE = {"servers": 1, "trainers": 1}


def skipping(*moments, world=WORLD):
    return f"online.skip={[world.name(moment) for moment in moments]}"


def scores(work, *arguments, world=WORLD):
    world.write(work, "probe.csv", world.partition(1))
    return np.array(work.predict(*arguments, "probe.csv"))


def log_loss(work, world=WORLD):
    predicted = scores(work, world=world)
    return -np.log(np.where(world.partition(1)["label"], predicted, 1 - predicted)).mean()


def test_broken_partitions_leave_no_trace_and_say_why(work):
    reasons = {
        "flipped labels": "the model's AUC on it is 0.2",
        "no labels": "its label rate is 0% (usually 2",
        "80% of labels lost": "the model's calibration on it is",
        "shuffled labels": "the model's AUC on it is 0.",
        "garbage ids": 'known ids in the column "user" is 0%',
        "garbage items": 'known ids in the column "item" is 0%',
        "one item": 'one value in the column "item" is 100%',
        "no items": 'empty cells in the column "item" is 100% (usually 0%)',
        "no prices": 'empty cells in the column "price" is 100% (usually 0%)',
        "prices in cents": 'the median magnitude of the column "price"',
        "5% of prices absurd": 'the 99th percentile magnitude of the column "price"',
    }
    faults = dict(zip(range(3, 24, 2), reasons, strict=True))
    WORLD.deliver(work, 4, faults)
    run = work.start_training(SYNC)
    run.succeed()
    refused = refusals(work)
    assert list(refused) == [WORLD.name(moment) for moment in faults]
    report = (work.folder / "model/report.html").read_text()
    assert report.count("refused: ") == len(faults)
    for moment, fault in faults.items():
        reason = refused[WORLD.name(moment)]
        assert reasons[fault] in reason
        assert f"; refused, as {reason}\n" in run.stderr

    work.train(SYNC, skipping(*faults), "checkpoint.dir=clean")
    assert contents(work) == contents(work, "clean")
    # The export has the model's ranges, too.
    for folder in ["model", "clean"]:
        work.checkpoint("export", folder, f"{folder}.safetensors").succeed()
    exports = [path.read_bytes() for path in work.folder.glob("*.safetensors")]
    assert exports[0] == exports[1]


@pytest.mark.parametrize("name", [name for name in WORLDS if name != "steady"])
def test_ordinary_drift_raises_no_alarm(work, name):
    WORLDS[name].deliver(work, 2)
    work.train(SYNC, **ALONE)
    assert [line["published"] for line in metrics(work, "pass")] == [True] * 16
    assert not any("reason" in line for line in metrics(work, "day_end"))


def test_a_fault_too_small_to_tell_from_noise_does_not_shut_sound_partitions_out(work):
    world = dataclasses.replace(WORLDS["rare clicks"], seed=1)
    world.deliver(work, 2, {4: "no labels", 7: "80% of labels lost"})
    work.train(SYNC, **ALONE)
    assert list(refusals(work)) == [world.name(4)]
    assert metrics(work, "pass")[8]["calibration"] < 1 / 3.5


@pytest.mark.parametrize("label", ["seconds", "gain"])
def test_a_regression_refuses_broken_labels(work, label):
    world = dataclasses.replace(WORLD, label=label)
    faults = {3: "labels times 1,000", 5: "no labels", 7: "flipped labels", 9: "shuffled labels"}
    world.deliver(work, 2, faults)
    work.train(SYNC, **ALONE)
    assert list(refusals(work)) == [world.name(moment) for moment in faults]


@pytest.mark.parametrize(
    ("moment", "fault"),
    [(0, "no labels"), *((1, f) for f in ["flipped labels", "80% of labels lost", "garbage ids"])],
)
def test_the_first_partitions_are_checked_too(work, moment, fault):
    WORLD.deliver(work, 1, {moment: fault})
    work.train(SYNC)
    assert list(refusals(work)) == [WORLD.name(moment)]
    work.train(SYNC, skipping(moment), "checkpoint.dir=clean")
    assert np.array_equal(scores(work), scores(work, "--checkpoint", "clean"))


def test_a_job_that_refuses_all_its_partitions_fails(work):
    world = World(passes=4, rows=100)
    world.deliver(work, 1, dict.fromkeys(range(4), "no labels"))
    assert "every partition up to online.last_day was refused" in work.start_training().fail()
    assert not work.versions()


def test_a_broken_first_partition_is_suspected_when_the_next_are_refused(work):
    WORLD.deliver(work, 1, {0: "flipped labels"})
    assert "has learnt from only one partition" in work.start_training().fail()
    shutil.rmtree(work.folder / "model")
    work.train(skipping(0))
    assert log_loss(work) < 0.5


def test_clicks_that_dwindle_by_a_tenth_each_pass_are_caught(work):
    world = World(passes=24, rows=4000)
    world.deliver(work, 2)
    for moment in range(24, 48):
        columns = world.partition(moment)
        columns["label"] *= np.random.default_rng(moment).random(4000) < 0.9 ** (moment - 23)
        world.write(work, f"logs/{world.name(moment)}.csv", columns)
    assert "its label rate is" in work.start_training(SYNC, **ALONE).fail()
    # The rate passes 40% of the usual one at the ninth step.
    assert int(min(refusals(work), key=lambda name: int(name[9:]))[9:]) in range(7, 12)


@pytest.mark.parametrize("change", ["80% of labels lost", "flipped labels", "prices in cents"])
def test_refusals_in_a_row_stop_the_job_and_its_advice_accepts_a_real_change(work, change):
    WORLD.deliver(work, 3, dict.fromkeys(range(5, 18), change))
    error = work.start_training(SYNC).fail()
    assert "3 partitions in a row gave no version to publish" in error
    before = contents(work)
    # The count goes on across the day's end, and across a resume.
    assert list(refusals(work)) == [WORLD.name(moment) for moment in (5, 6, 7)]
    assert f"The last was {WORLD.name(7)}" in work.start_training(SYNC, resume=True).fail()
    assert contents(work) == before

    advice = re.search(r"--resume --set (\S+)", error)[1]
    work.train(SYNC, advice, resume=True)
    assert list(refusals(work)) == [WORLD.name(5)]
    assert sum(line["published"] for line in metrics(work, "pass")) == 17


def test_checks_can_be_turned_off_for_a_column_or_altogether(work):
    WORLD.deliver(work, 1, {3: "no prices", 5: "flipped labels"})
    work.train("online.drift_ignore=Price")
    assert list(refusals(work)) == [WORLD.name(5)]
    work.train("online.drift_checks=false", "checkpoint.dir=unchecked")
    assert not refusals(work, "unchecked")
    error = work.start_training("online.drift_ignore=prize", "checkpoint.dir=other").fail()
    assert 'Did you mean "price"?' in error


@pytest.mark.parametrize(
    "settings",
    [
        [SYNC],
        [SYNC, "data.window=1", "train.shuffle=global"],
        ["train.use_ps_gpu=true", "train.device=cpu"],
    ],
)
def test_after_a_refused_version_the_job_goes_on_as_if_it_had_never_trained_it(work, settings):
    world = dataclasses.replace(WORLD, padding=600 if "data.window=1" in settings else 0)
    world.deliver(work, 1)
    settings = [*settings, "online.drift_checks=false", "online.min_auc=0.68"]
    large = dataclasses.replace(world, rows=20_000)
    world.write(work, f"logs/{world.name(0)}.csv", large.partition(0))
    columns = large.partition(3)
    columns["price"][:100] = 1e6
    columns["label"] = np.random.default_rng(0).permutation(columns["label"])
    world.write(work, f"logs/{world.name(3)}.csv", columns)
    work.train(*settings)
    (reason,) = refusals(work).values()
    assert "is under online.min_auc, 0.68" in reason
    work.train(*settings, skipping(3), "checkpoint.dir=clean")
    assert contents(work) == contents(work, "clean")
    world.write(work, "dear.csv", world.partition(1) | {"price": np.full(4000, 1e6)})
    assert work.predict("dear.csv") == work.predict("--checkpoint", "clean", "dear.csv")


@pytest.mark.parametrize("mode", ["geo", "async"])
def test_a_version_that_is_worse_than_the_last_is_refused(work, mode):
    WORLD.deliver(work, 1)
    # Sound figures, but in an order that leaves the model predicting clicks for all.
    columns = dataclasses.replace(WORLD, rows=40_000).partition(4)
    order = np.argsort(columns["label"], kind="stable")
    WORLD.write(work, f"logs/{WORLD.name(4)}.csv", {k: v[order] for k, v in columns.items()})
    work.train(f"train.mode={mode}", "train.shuffle=none", "checkpoint.keep=9", **ALONE)
    assert list(refusals(work)) == [WORLD.name(4)]
    assert "the held-out loss rose" in refusals(work)[WORLD.name(4)]
    # The next pass was scored by the last good version, and went on from it.
    last = metrics(work, "pass")[-1]
    predicted = work.predict("--checkpoint", version(4), f"logs/{WORLD.name(5)}.csv")
    clicks = WORLD.partition(5)["label"].sum()
    assert last["calibration"] == pytest.approx(sum(predicted) / clicks, abs=1e-5)
    assert last["holdout_loss"] < 0.5


def test_the_published_version_has_the_held_out_scores_and_learns_those_samples_later(work):
    world = World(passes=3, rows=12_000)
    world.deliver(work, 1)
    # An id for each sample shows which of them a version has learnt.
    for moment in range(3):
        ids = np.char.add(f"r{moment}-", np.arange(12_000).astype(str))
        world.write(work, f"logs/{world.name(moment)}.csv", world.partition(moment) | {"row": ids})
    work.train(SYNC, "model.type=lr")
    labels = world.partition(1)["label"]
    world.write(work, "unknown.csv", world.partition(1) | {"row": np.full(12_000, "none")})

    def held_out_by(number):
        own, unknown = (
            np.array(work.predict("--checkpoint", version(number), file))
            for file in [f"logs/{world.name(1)}.csv", "unknown.csv"]
        )
        return own, own == unknown

    predicted, is_held_out = held_out_by(2)
    record = metrics(work, "pass")[1]
    assert 1000 < record["holdout_samples"] == is_held_out.sum() < 1400
    losses = -np.log(np.where(labels, predicted, 1 - predicted))
    assert record["holdout_loss"] == pytest.approx(losses[is_held_out].mean(), abs=1e-5)
    assert not held_out_by(3)[1].any()


def test_a_young_model_is_unpublished_until_it_meets_the_limits(work):
    world = World(passes=12, rows=1500, users=3000)
    world.deliver(work, 1)
    work.train(SYNC, "online.max_loss=0.53", "model.type=lr", **ALONE)
    lines = metrics(work, "pass")
    young = [line["published"] for line in lines].index(True)
    assert young > 0
    assert [line["version"] for line in lines[:young]] == list(range(1, young + 1))
    assert all(line["published"] == (line["holdout_loss"] <= 0.53) for line in lines)


def test_a_limit_that_is_out_of_reach_stops_the_job(work):
    World(users=20).deliver(work, 3)
    error = work.start_training(SYNC, "online.min_auc=0.99", **ALONE).fail()
    assert "relax online.min_auc" in error
    assert "is published" in work.start("predict", "job.toml", "logs/*/0.csv").fail()


def test_a_day_end_that_would_ruin_the_model_deletes_nothing(work):
    WORLD.deliver(work, 1)
    work.train(SYNC, "online.shrink.min_score=1e9")
    (end,) = metrics(work, "day_end")
    assert (end["published"], end["deleted_rows"], end["rows"]) == (True, 0, 409)
    assert "online.shrink was undone" in end["reason"]
    assert np.array_equal(scores(work), scores(work, "--checkpoint", version(6)))


@pytest.mark.parametrize("window", [[], ["data.window=1"]])
def test_a_resume_decides_and_learns_as_an_unbroken_run(work, window):
    world = World(passes=2, rows=4000, swing=0.3, padding=600 if window else 0)
    world.deliver(work, 4, {4: "80% of labels lost", 6: "no prices"})
    work.train(SYNC, *window, "checkpoint.dir=unbroken")
    for day in range(4):
        work.train(SYNC, *window, f"online.last_day={FIRST_DAY + day}", resume=True)
    assert len(refusals(work)) == 2
    assert refusals(work) == refusals(work, "unbroken")
    assert contents(work) == contents(work, "unbroken")


@pytest.mark.parametrize("window", [[], ["data.window=1"]])
@pytest.mark.parametrize("trainers", [1, 5])
def test_held_out_samples_are_found_again_by_other_trainers(work, trainers, window):
    WORLD.deliver(work, 2)
    work.train(SYNC, *window, f"online.last_day={FIRST_DAY}", trainers=3)
    run = work.start_training(SYNC, *window, trainers=trainers, resume=True)
    run.succeed()
    assert "resuming on" in run.stderr
    assert "going on without" not in run.stderr


def test_held_out_samples_whose_files_have_changed_are_not_trained_on(work):
    WORLD.deliver(work, 1)
    work.train(SYNC)
    shutil.copytree(work.folder / "model", work.folder / "gone")
    WORLD.deliver(work, 2, {5: "flipped labels"})
    run = work.start_training(SYNC, resume=True)
    run.succeed()
    assert f"{WORLD.name(5)}: going on without its held-out samples" in run.stderr
    (work.folder / f"logs/{WORLD.name(5)}.csv").unlink()
    work.train(SYNC, "checkpoint.dir=gone", resume=True)
    assert contents(work) == contents(work, "gone")


def test_a_job_of_format_1_with_an_unpublished_version_resumes(work):
    shutil.copytree(ROOT / "tests/stored/format-1/online", work.folder, dirs_exist_ok=True)
    stored = [float(line) for line in (work.folder / "scores.txt").read_text().split()]
    assert work.checkpoint("list", "model").succeed().splitlines()[-1].endswith("unpublished")
    assert work.predict("rows.csv") == pytest.approx(stored, abs=1e-6)
    job = (work.folder / "job.toml").read_text()
    world = World(passes=3, users=20)
    world.deliver(work, 3, {6: "flipped labels"})
    work.write("job.toml", job)
    work.train(f"online.last_day={FIRST_DAY + 2}", resume=True)
    assert list(refusals(work)) == [world.name(6)]
    assert log_loss(work, world) < 0.5


def test_prometheus_tells_of_refusals(work):
    shells = Shells(work, PARASHARD_METRICS="127.0.0.1:0")
    WORLD.deliver(work, 1, {3: "flipped labels", 4: "no prices"})
    (work.folder / f"logs/{WORLD.name(5)}.csv").unlink()
    runs = {member: shells.start(member) for member in MEMBERS}
    runs["trainer 0"].await_log(f"waiting for logs/{WORLD.name(5)}")
    values = Metrics(runs["trainer 0"]).read()
    assert values["trainer_refusals_in_a_row"] == 2
    assert values['trainer_failed_checks_total{check="auc"}'] == 1
    assert values['trainer_failed_checks_total{check="empty_column"}'] == 1
