"""Several labels at once, and logs whose negatives were down-sampled."""

import json
import random
import statistics

import numpy as np
import pytest

import parashard as ps
from click_data import DEFAULT_JOB, HEADER, JOB, auc, log_loss, pair_rows, write_pair_job
from online_jobs import as_rows, metrics

BOTH = "data.label=['click', 'Buy']"


@pytest.fixture
def rows(work):
    write_pair_job(work, job=DEFAULT_JOB)
    for name, count in ("train", 4000), ("test", 500):
        lines = [f"{int(row.split(',')[2][1:]) < 8:d},{row}" for row in pair_rows(count, count)]
        work.write(f"{name}.csv", "buy," + HEADER + "".join(lines))
    return as_rows((work.folder / "test.csv").read_text())


@pytest.mark.parametrize("settings", [[], ["train.shuffle=global"], ["data.validation=0.1"]])
def test_each_label_is_learnt_scored_and_measured(work, rows, settings):
    test = work.train(BOTH, *settings)["test"]
    work.write("bare.csv", "user,item,price\n" + "".join(row[2:] for row in pair_rows(500, 500)))
    printed = work.start("predict", "job.toml", "--set", BOTH, "bare.csv").succeed()
    scores = np.array([line.split("\t") for line in printed.splitlines()], float)
    assert ps.Predictor(work.folder / "model").predict(rows) == pytest.approx(scores)
    flags = ["--set", BOTH, "--json", "--importance", "--by=item"]
    measured = json.loads(work.start("eval", "job.toml", "test.csv", *flags).succeed())
    for own, (name, least) in zip(scores.T, [("click", 0.85), ("buy", 0.99)], strict=True):
        labels = [int(row[name]) for row in rows]
        assert auc(own, labels) > least
        assert test["labels"][name]["logloss"] == pytest.approx(log_loss(own, labels), abs=1e-5)
        assert measured["labels"][name] == pytest.approx(test["labels"][name], abs=1e-4)
    assert next(iter(measured["importance"])) == "item"
    assert metrics(work, "test")[0]["buy.auc"] == test["labels"]["buy"]["auc"]


@pytest.mark.usefixtures("rows")
def test_other_labels_than_the_models_are_refused(work):
    work.train(BOTH, "train.epochs=1")
    assert "has data.label = [click, buy], but this job has one label" in (
        work.start_training(resume=True).fail()
    )
    assert "Set data.label" in work.start("eval", "job.toml", "test.csv").fail()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ([BOTH, "model.loss=squared"], "can name only one column with the squared loss"),
        ([BOTH, "data.negative_rate=0.5"], "can correct only a model of one label"),
        ([BOTH, "train.use_ps_gpu=true"], "needs a built-in model with one label"),
        (["data.label=['click', 'sale']"], 'there is no column "sale" for data.label'),
        (["data.label=['click', 'user']"], 'column "user": "u'),
        (["data.negative_rate=0"], "must be above 0 and at most 1"),
    ],
)
@pytest.mark.usefixtures("rows")
def test_wrong_labels_are_refused(work, settings, complaint):
    run = work.start_training(*settings)
    assert run.wait() != 0
    assert complaint in run.stderr


def test_scores_are_corrected_for_the_negatives_that_the_logs_dropped(work):
    draw = random.Random(0)

    def log(count, rate):
        rows = [(draw.random() < 0.02 + 0.06 * (i % 2), i % 2) for i in range(count)]
        kept = [f"{click:d},u,i{item},1\n" for click, item in rows if click or draw.random() < rate]
        return HEADER + "".join(kept)

    work.write("train.csv", log(200_000, 0.1))
    work.write("test.csv", log(40_000, 1))
    work.write("job.toml", JOB)
    result = work.train("data.negative_rate=0.1", "data.validation=0.2", "model.type=lr")
    scores = work.predict("test.csv")
    assert [statistics.mean(scores[i::2]) for i in (0, 1)] == pytest.approx([0.02, 0.08], rel=0.15)
    # The validation data is sampled as the training data is, and the test data is not.
    for data in "validation", "test":
        assert result[data]["calibration"] == pytest.approx(1, abs=0.1)
