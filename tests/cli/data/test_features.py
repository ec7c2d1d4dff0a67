"""Buckets, crosses, parts of a time, sequences, and columns that come and go."""

import json
import math
import random
import shutil

import pytest
from safetensors import safe_open

import parashard as ps
from click_data import HEADER, pair_rows, write_pair_job
from harness import ROOT
from online_jobs import as_rows, metrics

LR = ["model.type=lr", "train.mode=sync", "data.validation=0", "train.epochs=8"]
# Training with these changes no weight that a score would show.
STILL = ["optimizer.sparse.lr=1e-12", "optimizer.dense.lr=1e-12", "train.epochs=1"]


def write_job(work, header, make_row, data="", rows=4000):
    draw = random.Random(0)
    for name, count in ("train", rows), ("test", 1000):
        work.write(f"{name}.csv", "\n".join([header, *(make_row(draw) for _ in range(count))]))
    work.write("job.toml", f'[data]\ntrain = "train.csv"\ntest = "test.csv"\nlabel = "y"\n{data}\n')


def card(work, folder="model"):
    work.checkpoint("export", folder, "model.safetensors").succeed()
    with safe_open(work.folder / "model.safetensors", "numpy") as file:
        return json.loads(file.metadata()["model"])


def score(work, header, *rows):
    work.write("rows.csv", "\n".join([header, *rows]))
    scores = work.predict("rows.csv")
    given = as_rows((work.folder / "rows.csv").read_text())
    assert ps.Predictor(work.folder / "model").predict(given) == pytest.approx(scores)
    return scores


def wave(draw):
    x = draw.uniform(0, 4)
    return f"{math.floor(x) % 2},{x:.4f},a"


@pytest.mark.parametrize(
    "column", ["", "column.X = {buckets = 32}", "column.x.buckets = [1, 2, 3]"]
)
def test_buckets_let_a_linear_model_learn_a_wave(work, column):
    write_job(work, "y,x,other", wave, f'dense = ["x"]\n{column}')
    assert work.train(*LR)["test"]["auc"] > 0.98
    assert score(work, "x,other", "1.5,a", "2.5,a") == pytest.approx([1, 0], abs=0.2)


@pytest.mark.parametrize("setting", ["data.buckets=false", "data.column.x.buckets=0"])
def test_buckets_can_be_turned_off(work, setting):
    write_job(work, "y,x,other", wave, 'dense = ["x"]')
    assert work.train(*LR, setting)["test"]["auc"] < 0.8


def test_edges_are_quantiles_whatever_the_trainers(work):
    numbers = iter(range(10**6))
    write_job(
        work, "y,x", lambda draw: f"{draw.randrange(2)},{max(next(numbers), 1999)}", "dense='x'"
    )
    for trainers in 1, 3:
        job = ["train.epochs=1", "data.column.x.buckets=4", f"checkpoint.dir=m{trainers}"]
        work.train(*job, trainers=trainers)
        assert card(work, f"m{trainers}")["buckets"][0]["edges"] == [2000, 3000]


def test_a_frequent_value_and_an_absent_one_are_told_from_their_neighbours(work):
    def row(draw):
        return draw.choice(["1,500,a", "1,,a", f"0,{draw.uniform(0, 1000):.2f},a"])

    write_job(work, "y,x,other", row, 'dense = ["x"]')
    work.train(*LR)
    frequent, absent, neighbour = score(work, "x,other", "500,a", ",a", "501,a")
    assert min(frequent, absent) > neighbour + 0.25


def test_a_cross_lets_a_linear_model_learn_pairs(work):
    write_pair_job(work, 8000)
    assert work.train(*LR, "checkpoint.dir=plain")["test"]["auc"] < 0.6
    assert (
        work.train(*LR, "data.crosses=[['User', 'item'], ['item', 'price']]")["test"]["auc"] > 0.85
    )


def test_spellings_of_one_time_have_the_same_parts(work):
    def row(draw):
        seconds = 1772323200 + draw.randrange(10**7)
        return f"{seconds // 3600 % 24 == 13 or (seconds // 86400 + 3) % 7 == 6:d},{seconds}"

    write_job(work, "y,ts", row, 'column.ts = {time = ["hour", "weekday"]}')
    assert work.train(*LR)["test"]["auc"] > 0.99
    spellings = ["2026-03-02T13:30:00", "2026-03-02 13:30", "2026-03-02T22:30:00.25+09:00"]
    spellings += ["2026-03-02 13:30:00 UTC", "2026-03-02T13:30Z", "20260302T133000"]
    spellings += [
        "2026/03/02 13:30",
        "1772458200",
        "1772458200.5",
        "1772458200000",
        "1772458200000000000",
    ]
    one, *same = score(work, "ts", *spellings)
    assert same == [one] * len(same)
    sunday, basic, monday = score(work, "ts", "2026-03-01", "20260301", "2026-03-02")
    assert min(one, sunday) > 0.3 > 0.1 > monday
    assert basic == sunday
    for text in (
        "03/02/2026",
        "2026-02-30",
        "infinite-future",
        "20260302133000",
        "202603021330",
        "14102100",
        "46083.5",
    ):
        work.write("rows.csv", f"ts\n{text}\n")
        complaint = f'rows.csv:2: column "ts": "{text}" is neither a time'
        assert complaint in work.start("predict", "job.toml", "rows.csv").fail()


def test_a_sequence_is_cut_to_its_last_ids(work):
    def row(draw):
        ids = draw.choices("abcd", k=4)
        return f"{ids[-1] == 'a':d},{'|'.join(ids)}"

    write_job(work, "y,seen", row, 'column.seen = {separator = "|", last = 2}')
    work.train(*LR)
    long, short, other = score(work, "seen", "a|a|b|c", "b|c", "a|c")
    assert long == short < other


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("data.column.user.buckets=4", 'needs a column of data.dense, and "user" is none'),
        ("data.column.prize.buckets=0", 'Did you mean "price"?'),
        ("data.column.price.buckets=[2, 1]", "each larger than the one before"),
        ("data.column.price.buckets=5000", "must be a whole number from 0 to 1024"),
        ("data.crosses=['user', 'item']", "must hold lists of 2 to 4 different columns"),
        ("data.crosses=[['user', 'itme']]", '"itme" is neither. Did you mean "item"?'),
        ("data.column.user.time=['hours']", "must list some of minute, hour"),
        ("data.column.user.last=0", "must be a whole number from 1"),
    ],
)
def test_wrong_features_are_refused_by_the_job_and_the_check(work, setting, complaint):
    write_pair_job(work, 100)
    for run in (
        work.start_training(setting),
        work.start("data", "check", "job.toml", "--set", setting),
    ):
        assert run.wait() != 0
        assert complaint in run.stderr
    assert work.versions() == []


def test_a_stored_model_with_derived_features_scores_as_it_did(work):
    shutil.copytree(ROOT / "tests/stored/format-2/features", work.folder, dirs_exist_ok=True)
    expected = (work.folder / "scores.txt").read_text().split()
    printed = work.start("predict", "job.toml", "rows.csv").succeed().split()
    assert list(map(float, printed)) == pytest.approx(list(map(float, expected)), abs=1e-6)


def test_a_resume_refuses_other_features(work):
    write_pair_job(work, 100)
    work.train()
    refusal = work.start_training("data.crosses=[['user', 'item']]", resume=True).fail()
    assert "the job has other buckets or crosses than its model" in refusal


def with_extras(rows, seed):
    """Adds a column that gives the label away, and two that say nothing."""
    draw = random.Random(seed)
    lines = [f"h{row[0]},a{draw.randrange(5)},{draw.random():.3f},{row}" for row in rows]
    return "hint,alpha,noise," + HEADER + "".join(lines)


WITHOUT = ["data.ignore=['hint', 'alpha', 'noise']"]
WITH = ["data.dense=['noise', 'price']", "data.crosses=[['alpha', 'item']]"]


@pytest.mark.parametrize("model", ["lr", "fm", "wide_deep", "deepfm"])
def test_added_columns_change_no_score_until_they_are_trained(work, model):
    write_pair_job(work)
    work.write("train.csv", with_extras(pair_rows(3000, 0), 0))
    work.write("test.csv", with_extras(pair_rows(200, 1), 1))
    job = [f"model.type={model}", "data.validation=0"]
    work.train(*job, *WITHOUT, "train.epochs=4")
    before = work.predict("test.csv")
    job += ["checkpoint.init_from=model", *WITH]
    # New ids then get no rows, which would start at random.
    run = work.start_training(*job, *STILL, "admission.count=60000", "checkpoint.dir=still")
    run.succeed()
    assert 'the model adds "alpha", "alpha*item", "hint", "noise"' in run.stderr
    after = work.predict("--checkpoint=still", *(f"--set={one}" for one in WITH), "test.csv")
    assert after == pytest.approx(before, abs=1e-5)
    assert work.train(*job, "train.epochs=2", "checkpoint.dir=next")["test"]["auc"] > 0.99


def test_a_dropped_column_leaves_what_was_learnt_of_the_others(work):
    write_pair_job(work)
    work.write("train.csv", with_extras(pair_rows(4000, 0), 0))
    work.train("train.epochs=6", "data.test=[]", "data.ignore=hint", *WITH, "data.crosses=[]")
    work.write("train.csv", HEADER + "".join(pair_rows(100, 2)))
    run = work.start_training(*STILL, "checkpoint.init_from=model", "checkpoint.dir=next")
    assert json.loads(run.succeed())["test"]["auc"] > 0.85
    assert 'the model drops "alpha", "noise" and "noise.buckets"' in run.stderr


@pytest.fixture
def days(work):
    write_pair_job(work)
    for day in range(1, 6):
        work.write(f"2026030{day}.csv", with_extras(pair_rows(8000, day), day))
    online = ["online.first_day=20260301", "online.done_file={day}.csv", "data.train={day}.csv"]
    job = [*online, "data.test=[]", "train.batch_size=32"]
    work.train(*job, *WITHOUT, "online.last_day=20260302")
    return job


def test_the_daily_loop_takes_the_columns_that_its_job_file_changes(work, days):
    work.train(*days, *WITH, "online.last_day=20260304", resume=True)
    work.train(*days, *WITHOUT, "online.last_day=20260305", "online.accept=20260305", resume=True)
    passes = metrics(work, "pass")
    assert all(line["published"] for line in passes)
    # Each partition is scored before it is learnt.
    assert [line["auc"] for line in passes[2:]] == pytest.approx([0.9, 1, 0.9], abs=0.03)
    assert [slot["name"] for slot in card(work)["slots"]] == ["item", "user"]


def test_a_refused_partition_leaves_the_new_columns_to_the_next(work, days):
    work.write("20260303.csv", with_extras([f"1{row[1:]}" for row in pair_rows(3000, 3)], 3))
    work.train(*days, *WITH, "online.last_day=20260305", resume=True)
    passes = metrics(work, "pass")
    assert [line["published"] for line in passes] == [True, True, False, True, True]
    assert passes[-1]["auc"] > 0.99


def test_a_column_may_leave_the_ignored_ones_along_with_the_logs(work, days):
    work.write("20260303.csv", HEADER + "".join(pair_rows(8000, 3)))
    work.train(*days, "online.last_day=20260303", resume=True)
    assert metrics(work, "pass")[-1]["published"]
    assert len(work.predict("--set=data.ignore=user", "test.csv")) == 1000


SLOTS = "{name = 'y'}, {name = 'a'}"


@pytest.mark.parametrize(
    ("name", "line", "more", "before", "after"),
    [
        ("slot", "y:{y} a:{a}", " n:{y}.5", [], ["data.dense=n"]),
        (
            "multislot",
            "1 {y} 1 {a}",
            " 1 {y}.5",
            [f"data.slots=[{SLOTS}]"],
            [f"data.slots=[{SLOTS}, {{name = 'n', type = 'float'}}]"],
        ),
    ],
)
def test_a_daily_loop_on_slots_gains_a_dense_one(work, name, line, more, before, after):
    draw = random.Random(0)
    for day, shape in enumerate([line, line + more, line + more], 1):
        lines = [shape.format(y=draw.randrange(2), a=draw.randrange(9)) for _ in range(4000)]
        work.write(f"2026030{day}.txt", "\n".join(lines))
    work.write("job.toml", f'[data]\ntrain = "{{day}}.txt"\nformat = "{name}"\nlabel = "y"\n')
    online = ["online.first_day=20260301", "online.done_file={day}.txt"]
    work.train(*online, *before, "online.last_day=20260301")
    work.train(*online, *after, "online.last_day=20260302", resume=True)
    run = work.start_training(*online, *after, "online.last_day=20260303", resume=True)
    run.succeed()
    assert "the model adds" not in run.stderr
    assert metrics(work, "pass")[-1]["auc"] > 0.99
