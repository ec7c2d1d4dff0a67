"""With default settings, labels and values of any size give a right model."""

import json
import math
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import parashard as ps
from click_data import HEADER, JOB, log_loss
from harness import ROOT
from online_jobs import metrics

MODELS = [
    [f"model.type={model}", "train.mode=sync"] for model in ["lr", "fm", "wide_deep", "deepfm"]
]
GPU = ["train.use_ps_gpu=true", "train.device=cpu"]
WAYS = [["train.mode=async"], ["train.mode=geo"], ["data.window=1"], GPU]
RENT_JOB = """
data = {train = "train.csv", test = "test.csv", label = "rent"}
model.loss = "squared"
"""
ONLINE = [
    "data.train=day-{day}.csv",
    "online.done_file=day-{day}.csv",
    "online.first_day=20260301",
    "online.last_day=20260302",
]


def write_rents(work, low, high, names=("train.csv", "test.csv"), rows=5000):
    towns = np.random.default_rng(0).integers(2, size=rows)
    text = "".join(f"{(low, high)[town]},t{town}\n" for town in [0, 1, *towns])
    for name in names:
        work.write(name, "rent,town\n" + text)
    work.write("job.toml", RENT_JOB)


def clicks(count, seed, bias=-1.0, prices=(1, 50)):
    """Rows in which the user, the item and the price each move the chance of a click."""
    world, draw = np.random.default_rng(0), np.random.default_rng(seed + 1)
    of_user, of_item = world.normal(size=300), world.normal(size=100)
    users, items = draw.integers(300, size=count), draw.integers(100, size=count)
    price = draw.uniform(*prices, count)
    logits = bias + of_user[users] + of_item[items] - price / 25
    labels = draw.random(count) < 1 / (1 + np.exp(-logits))
    rows = zip(labels.tolist(), users, items, price, strict=True)
    return [f"{click:d},u{user},i{item},{cost:.2f}\n" for click, user, item, cost in rows]


def write_clicks(work, rows):
    work.write("train.csv", HEADER + "".join(rows))
    work.write("test.csv", HEADER + "".join(clicks(5000, 9)))
    work.write("job.toml", JOB)


def click_rate(rows):
    return np.mean([row[0] == "1" for row in rows])


def scores_of_prices(work, *prices):
    work.write("prices.csv", HEADER + "".join(f"0,u1,i1,{price}\n" for price in prices))
    return work.predict("prices.csv")


def export(work):
    path = work.folder / "out.safetensors"
    work.checkpoint("export", "model", path).succeed()
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["model"]), load_file(path)


@pytest.mark.parametrize(
    ("low", "high", "settings"),
    [
        *((2900, 3100, model) for model in MODELS),
        *((2900, 3100, way) for way in WAYS),
        (-3e-9, 1e-9, []),
        (1e25, 5e25, []),
        (1_000_000, 1_000_002, []),
    ],
)
def test_regression_learns_labels_of_any_scale(work, low, high, settings):
    write_rents(work, low, high, rows=10_000)
    result = work.train(*settings)
    scores = work.predict("test.csv")
    assert scores[:2] == pytest.approx([low, high], abs=(high - low) / 5)
    # Metrics are in the labels' unit. The first batches err by half the gap, later ones by less.
    labels = np.loadtxt(work.folder / "test.csv", delimiter=",", skiprows=1, usecols=0)
    rmse = np.sqrt(np.mean((scores - labels) ** 2))
    assert result["test"]["rmse"] == pytest.approx(rmse, abs=(high - low) / 25)
    assert 0.05 < math.sqrt(result["train"]["loss"]) / (high - low) < 0.5


def test_the_daily_loop_learns_and_reports_labels_in_their_unit(work):
    write_rents(work, 2900, 3100, ["day-20260301.csv", "day-20260302.csv", "test.csv"])
    work.train(*ONLINE, "model.type=lr")
    assert work.predict("test.csv")[:2] == pytest.approx([2900, 3100], abs=20)
    first, second = metrics(work, "pass")
    assert first["loss"] == pytest.approx(100**2, rel=0.01)
    assert second["loss"] < 50**2
    assert first["calibration"] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("settings", [*MODELS, *(["model.type=fm", *way] for way in WAYS)])
def test_rare_clicks_are_calibrated(work, settings):
    rows = clicks(40_000, 0, bias=-6.2)
    write_clicks(work, rows)
    work.train(*settings)
    assert click_rate(rows) < 0.003
    assert np.mean(work.predict("test.csv")) == pytest.approx(click_rate(rows), rel=0.25)


def test_the_bias_starts_at_the_weighted_mean(work):
    work.write("train.csv", "click,w,site\n" + "1,1,a\n0,9,a\n" * 2000)
    work.write("job.toml", 'data = {train = "train.csv", label = "click", weight = "w"}')
    work.train("model.type=lr", "optimizer.sparse.lr=0", "optimizer.dense.lr=0")
    assert work.predict("train.csv")[0] == pytest.approx(0.1, abs=1e-3)


def test_a_first_window_of_one_label_does_not_set_the_bias(work):
    work.write("train.csv", "click,site\n" + "0,a\n" * 900_000 + "1,a\n" * 100_000)
    work.write("new.csv", "site\na\n")
    work.write("job.toml", 'data = {train = "train.csv", label = "click", window = 1}')
    frozen = ["optimizer.sparse.lr=0", "optimizer.dense.lr=0", "train.batch_size=10000"]
    run = work.start_training("model.type=lr", *frozen)
    run.succeed()
    assert "loaded the first" in run.stderr
    assert work.predict("new.csv") == pytest.approx([0.1], abs=1e-4)


def write_incomes(work, form="libsvm", unit=1.0):
    """Gives the test log loss of the true chances. The labels' mean alone has 0.69."""
    draw = np.random.default_rng(0)
    ages, incomes = draw.integers(18, 80, 12_000), draw.integers(10_000, 200_000, 12_000)
    chances = 1 / (1 + np.exp(-(incomes - 100_000) / 30_000))
    labels = draw.random(12_000) < chances
    line = {
        "libsvm": "{:d} 1:{} 2:{}\n",
        "libffm": "{:d} 0:1:{} 1:2:{}\n",
        "csv": "{:d},age:{}|income:{}\n",
    }[form]
    lines = list(map(line.format, labels.tolist(), ages, incomes * unit))
    header = "y,facts\n" if form == "csv" else ""
    work.write("train.txt", header + "".join(lines[:10_000]))
    work.write("test.txt", header + "".join(lines[10_000:]))
    job = f'[data]\ntrain = "train.txt"\ntest = "test.txt"\nformat = "{form}"\n'
    columns = 'label = "y"\ncolumn.facts = {separator = "|", weight_separator = ":"}\n'
    work.write("job.toml", job + (columns if form == "csv" else ""))
    return log_loss(chances[10_000:], labels[10_000:])


@pytest.mark.parametrize(
    ("form", "unit", "settings"),
    [
        *(("libsvm", 1, model) for model in MODELS),
        *(("libsvm", 1, way) for way in WAYS),
        ("libsvm", 1e-7, []),
        ("libsvm", 1e-12, []),
        ("libsvm", -1e25, []),
        ("libffm", 1, []),
        ("csv", 1, []),
    ],
)
def test_values_of_any_size_train(work, form, unit, settings):
    best = write_incomes(work, form, unit)
    assert work.train(*settings)["test"]["logloss"] < best + 0.05


def test_small_sample_weights_train_as_weights_of_one_do(work):
    rows = clicks(8000, 0)
    scores = []
    for name, weight in [("ones", 1), ("shares", 1 / 8192)]:
        work.write("train.csv", "w," + HEADER + "".join(f"{weight},{row}" for row in rows))
        work.write("job.toml", JOB + 'weight = "w"')
        work.write("test.csv", HEADER + "".join(clicks(100, 1)))
        work.train("train.mode=sync", f"checkpoint.dir={name}")
        scores.append(work.predict("--checkpoint", name, "test.csv"))
    assert scores[1] == pytest.approx(scores[0], abs=1e-6)


def write_day(work, day, unit):
    """The id 1 holds an amount that decides the label, unless `unit` is 0."""
    draw = np.random.default_rng(day)
    amounts = draw.uniform(10, 1000, 8000)
    labels = draw.logistic(size=8000) < (amounts - 500) / 100
    rows = zip(labels.tolist(), amounts * unit, draw.integers(2, 30, 8000), strict=True)
    work.write(f"day-2026030{day}.csv", "".join(f"{y:d} 1:{x} {i}:1\n" for y, x, i in rows))
    work.write("job.toml", 'data.format = "libsvm"\nmodel.type = "lr"')


@pytest.mark.parametrize("early_rows", ["", "1 1:7 2:1\n"])
def test_an_amount_that_appears_in_a_later_partition_is_scaled(work, early_rows):
    write_day(work, 1, unit=0)
    (first,) = work.folder.glob("*20260301*")
    first.write_text(first.read_text() + early_rows)
    write_day(work, 2, unit=1)
    work.train(*ONLINE, "online.drift_checks=false")
    work.write("new.txt", "1:50 2:1\n1:950 2:1\n")
    low, high = work.predict("--set=data.train=new.txt", "new.txt")
    assert low < 0.3 < 0.6 < high


def test_a_partition_whose_amounts_have_another_unit_is_refused(work):
    write_day(work, 1, unit=1)
    write_day(work, 2, unit=1000)
    work.train(*ONLINE)
    assert "magnitude of" in metrics(work, "pass")[1]["reason"]


def test_predict_predictor_and_the_export_scale_labels_and_values_alike(work):
    write_incomes(work)
    work.train("model.type=lr", "model.loss=squared")
    rows = [{1: 30, 2: 150_000}, {2: 1e30}, {1: -5}]
    lines = (" ".join(f"{key}:{value}" for key, value in row.items()) for row in rows)
    work.write("new.txt", "\n".join(lines))
    scores = work.predict("new.txt")
    served = ps.Predictor(work.folder / "model").predict([{"features": row} for row in rows])
    assert served == pytest.approx(scores, abs=1e-6)

    card, tensors = export(work)
    weights = dict(
        zip(tensors["embeddings.keys"].tolist(), tensors["embeddings.weights"][:, 0], strict=True)
    )
    rules = {rule["key"]: rule for rule in card["amounts"]}
    for row, score in zip(rows, scores, strict=True):
        output = tensors["dense.weights"][0]
        for key, value in row.items():
            rule = rules[key]
            scaled = (np.sign(value) * np.log1p(abs(value)) - rule["center"]) * rule["factor"]
            output += weights[key] * np.clip(scaled, rule["low"], rule["high"])
        assert card["label_offset"] + card["label_scale"] * output == pytest.approx(score, abs=1e-5)


def test_scaling_does_not_depend_on_the_number_of_trainers(work):
    write_incomes(work)
    scores = []
    for trainers in [1, 3]:
        folder = f"model-{trainers}"
        steps = ["train.mode=sync", "train.shuffle=none", f"train.batch_size={96 // trainers}"]
        work.train("model.loss=squared", f"checkpoint.dir={folder}", *steps, trainers=trainers)
        scores.append(work.predict("--checkpoint", folder, "test.txt"))
    assert scores[1] == pytest.approx(scores[0], abs=1e-3)


def test_a_dense_value_outside_the_training_range_scores_as_the_nearest_inside(work):
    write_clicks(work, [*clicks(10_000, 0), "0,u0,i0,1\n", "0,u0,i0,50\n"])
    work.write("test.csv", HEADER + "1,u1,i1,2147483647\n")
    result = work.train()
    least, negative, most, absurd = scores_of_prices(work, 1, -1e9, 50, 2147483647)
    assert (negative, absurd) == pytest.approx((least, most), abs=1e-6)
    assert least > 1.5 * most
    assert result["test"]["logloss"] == pytest.approx(-math.log(most), abs=1e-5)


def test_the_training_range_grows_with_each_partition(work):
    write_clicks(work, [])
    work.write("day-20260301.csv", HEADER + "".join(clicks(5000, 0, prices=(1, 10))))
    work.write("day-20260302.csv", HEADER + "".join(clicks(5000, 1)) + "0,u0,i0,50\n")
    work.train(*ONLINE, "model.type=lr")
    first_most, most, absurd = scores_of_prices(work, 10, 50, 2147483647)
    assert first_most > most == pytest.approx(absurd, abs=1e-6)


def test_a_model_begun_in_format_1_stays_unclipped_as_it_trains_on(work):
    shutil.copytree(ROOT / "tests/stored/format-1/job", work.folder, dirs_exist_ok=True)
    work.train("train.epochs=11", resume=True)
    card, _ = export(work)
    assert (card["label_offset"], card["label_scale"]) == (0, 1)
    assert "weight_limit" not in card
    assert [sorted(column) for column in card["dense"]] == [["deviation", "mean", "name"]] * 2
