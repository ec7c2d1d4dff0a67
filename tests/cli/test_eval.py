"""`parashard eval`, against metrics that are worked out from the scores of `predict`."""

import json
import math
import random

import pytest

from click_data import HEADER, JOB, auc, log_loss, pair_rows, write_pair_job
from online_jobs import as_rows


def start_eval(work, *arguments):
    return work.start("eval", "job.toml", *arguments)


def evaluate(work, *arguments):
    return json.loads(start_eval(work, "--json", *arguments).succeed())


def expected(scores, labels):
    return {
        "samples": len(labels),
        "auc": pytest.approx(auc(scores, labels), abs=2e-3),
        "logloss": pytest.approx(log_loss(scores, labels), abs=1e-5),
        "calibration": pytest.approx(sum(scores) / sum(labels), abs=1e-5),
    }


@pytest.fixture
def trained(work):
    write_pair_job(work)
    return work.train("train.epochs=8", servers=1, trainers=1)


def test_it_gives_the_jobs_own_test_metrics(work, trained):
    labels = [int(row[0]) for row in pair_rows(1000, 1)]
    result = evaluate(work, "test.csv")
    assert result == expected(work.predict("test.csv"), labels)
    assert result == pytest.approx(trained["test"])
    text = start_eval(work, "test.csv").succeed()
    assert text.startswith(f"1,000 samples, AUC {result['auc']:.4f}, log loss ")


@pytest.mark.usefixtures("trained")
def test_segments_may_be_by_a_column_that_is_no_feature(work):
    spellings = ["7", "7.0", "", "NULL", '"a,\x1b"']
    rows = [f"{spellings[i % 5]},{row}" for i, row in enumerate(pair_rows(1000, 1))]
    work.write("sites.csv", "Site," + HEADER + "".join(rows))
    scores, labels = work.predict("sites.csv"), [int(row[0]) for row in pair_rows(1000, 1)]

    def among(*places):
        chosen = [i for i in range(1000) if i % 5 in places]
        return expected([scores[i] for i in chosen], [labels[i] for i in chosen])

    by = evaluate(work, "sites.csv", "--by", "site")["by"]
    assert by == {"7": among(0, 1), "": among(2, 3), "a,\x1b": among(4)}
    assert '  "a,\\x1b": 200 samples' in start_eval(work, "sites.csv", "--by", "site").succeed()
    users = evaluate(work, "test.csv", "--by", "user")["by"]
    assert set(users) == {f"u{user}" for user in range(40)}


@pytest.mark.parametrize("namespace", ["", "users"])
def test_segments_of_a_slot_are_named_by_its_ids(work, namespace):
    lines = [f"click:{i % 2} user:{i % 3 + 10} item:{i % 7 + 100}\n" for i in range(600)]
    work.write("log.txt", "".join(lines) + "click:1 item:100\n")
    job = '[data]\nformat = "slot"\ntrain = ["log.txt"]\nlabel = "click"\n'
    work.write("job.toml", job + f'column.user.namespace = "{namespace}"\n')
    work.train(servers=1, trainers=1)
    by = evaluate(work, "log.txt", "--by", "user")["by"]
    counts = {value: scores["samples"] for value, scores in by.items()}
    assert counts == {"10": 200, "11": 200, "12": 200, "": 1}
    assert 'Did you mean "user"?' in start_eval(work, "log.txt", "--by", "usr").fail()


def test_importance_finds_the_columns_that_matter_in_a_sorted_file(work):
    def rows(count, seed):
        draw = random.Random(seed)
        for _ in range(count):
            user, item, price = draw.randrange(2), draw.randrange(40), draw.uniform(0, 4)
            odds = math.exp(4 * user - 1 - price / 2)
            yield f"{draw.random() < odds / (1 + odds):d},u{user},i{item},{price:.2f}\n"

    work.write("job.toml", JOB)
    work.write("train.csv", HEADER + "".join(rows(30_000, 0)))
    # More than is kept, in many chunks that have only one user each.
    work.write("test.csv", HEADER + "".join(sorted(rows(250_000, 1), key=lambda row: row[3])))
    work.train(servers=1, trainers=1)
    importance = evaluate(work, "test.csv", "--importance")["importance"]
    assert list(importance) == ["user", "price", "item"]
    assert importance["user"] > 0.7
    assert 0.02 < importance["price"] < 0.06
    assert abs(importance["item"]) < 0.003


def test_regression_is_measured_in_the_labels_unit_with_the_weights(work):
    rows = [f"{1000 + 50 * (i % 4) + i % 3},u{i % 4},{i % 5}\n" for i in range(2000)]
    text = work.write("log.csv", "spent,user,w\n" + "".join(rows)).read_text()
    job = '[data]\ntrain = ["log.csv"]\nlabel = "spent"\nweight = "w"\n'
    work.write("job.toml", job + '[model]\nloss = "squared"\n')
    work.train(servers=1, trainers=1)
    pairs = zip(as_rows(text), work.predict("log.csv"), strict=True)
    squares = sum(int(row["w"]) * (int(row["spent"]) - score) ** 2 for row, score in pairs)
    rmse = pytest.approx(math.sqrt(squares / 4000), rel=1e-3)
    assert evaluate(work, "log.csv") == {"samples": 2000, "rmse": rmse}
    assert "Set model.loss" in start_eval(work, "log.csv", "--set=model.loss=logistic").fail()


@pytest.mark.usefixtures("trained")
def test_bad_input_is_named(work):
    work.write("bad.csv", HEADER + "1,u1,i1,2\n0,u1,i1,dear\n")
    assert 'bad.csv:3: column "price"' in start_eval(work, "bad.csv").fail()
    lenient = start_eval(work, "bad.csv", "--set=data.max_bad_rows=1")
    assert lenient.succeed().startswith("1 sample, AUC undefined")
    assert "skipped bad.csv:3" in lenient.stderr
    work.write("unlabelled.csv", "user,item,price\nu1,i1,2\n")
    assert 'no column "click" for data.label' in start_eval(work, "unlabelled.csv").fail()
    work.write("empty.csv", HEADER)
    assert "hold no samples" in start_eval(work, "empty.csv").fail()
    assert 'no column "usr" for --by' in start_eval(work, "test.csv", "--by", "usr").fail()
    assert "up to 1,000 values" in start_eval(work, "train.csv", "--by", "price").fail()
