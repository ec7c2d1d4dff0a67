"""A job that leaves its columns open gets the model of one that states them."""

import json
import os
import random

import pytest

import parashard as ps

SYNC = "train.mode=sync"
APART = ["data.column.user.namespace=user", "data.column.item.namespace=item"]
SLOTS = 'data.slots=[{name="y"}, {name="user"}, {name="item"}]'


def numbered_rows(count, seed):
    """Users and items are both numbered from 0, and a number means the opposite in each."""
    draw = random.Random(seed)
    for _ in range(count):
        user, item = draw.randrange(30), draw.randrange(30)
        yield int(draw.random() < 0.5 + 0.22 * (user % 2 * 2 - item % 2 * 2)), user, item


def write_slot_job(work, format, line):
    for name, seed in ("train", 0), ("test", 1):
        work.write(f"{name}.txt", "".join(line.format(*row) for row in numbered_rows(3000, seed)))
    data = f'train = "train.txt", test = "test.txt", format = "{format}", label = "y"'
    work.write("job.toml", f"data = {{{data}}}\nmodel.type = 'lr'")


def write_price_job(work, decimal="."):
    draw = random.Random(0)
    for name in "train", "test":
        prices = [draw.uniform(1, 100) for _ in range(3000)]
        rows = [f"{draw.random() * 100 > p:d};u{draw.randrange(9)};{p:.2f}\n" for p in prices]
        work.write(f"{name}.csv", "y;user;price\n" + "".join(rows).replace(".", decimal))
    work.write("job.toml", 'data = {train = "train.csv", test = "test.csv", label = "y"}')


@pytest.mark.parametrize(
    ("format", "line", "settings"),
    [
        ("slot", "y:{} user:{} item:{}\n", []),
        ("multislot", "1 {} 1 {} 1 {}\n", [SLOTS]),
        ("multislot", "1 {} 1 {} 1 {}\n", [SLOTS, "data.pipe_command=cat -", "data.window=1"]),
    ],
)
def test_slots_that_each_number_their_ids_get_their_own_rows(work, format, line, settings):
    write_slot_job(work, format, line)
    job = [SYNC, *settings]
    assert work.train(*job)["test"]["auc"] > 0.8
    resumed = work.train(*job, "train.epochs=2", resume=True)
    stated = work.train(*job, *APART, "train.epochs=2", "checkpoint.dir=stated")
    assert resumed["test"] == stated["test"]
    flags = [f"--set={setting}" for setting in settings]
    scores = work.predict(*flags, "test.txt")
    assert scores == work.predict(*flags, "--checkpoint", "stated", "test.txt")
    _, user, item = next(numbered_rows(1, 1))
    predictor = ps.Predictor(work.folder / "model")
    assert predictor.predict([{"user": user, "item": item}]) == pytest.approx(scores[:1], abs=1e-6)


def test_an_empty_namespace_keeps_ids_as_keys(work):
    write_slot_job(work, "slot", "y:{} user:{} item:{}\n")
    work.train('data.column.user.namespace=""', 'data.column.item.namespace=""')
    shows = sum((user == 7) + (item == 7) for _, user, item in numbered_rows(3000, 0))
    assert work.row("model", 7, "embeddings")["shows"] == shows


def test_a_history_goes_on_sharing_the_rows_of_items(work):
    write_slot_job(work, "slot", "y:{0} history:{1} history:{1} item:{2}\n")
    work.train()
    shows = sum(2 * (seen == 7) + (item == 7) for _, seen, item in numbered_rows(3000, 0))
    assert work.row("model", 7, "embeddings")["shows"] == shows


@pytest.mark.parametrize("decimal", [".", ","])
def test_amounts_are_also_dense_unless_they_are_listed_as_ids(work, decimal):
    write_price_job(work, decimal)
    stated = work.train(SYNC, "data.dense=price", "checkpoint.dir=stated")["test"]["auc"]
    run = work.start_training(SYNC)
    assert json.loads(run.succeed())["test"]["auc"] == pytest.approx(stated, abs=0.005)
    assert 'as dense values: "price"' in run.stderr
    resumed = work.train(SYNC, "train.epochs=2", resume=True)
    assert resumed["test"] == work.train(SYNC, "train.epochs=2", "checkpoint.dir=calm")["test"]
    as_ids = work.train("data.sparse=['user', 'price']", "checkpoint.dir=ids")
    assert as_ids["test"]["auc"] < stated - 0.2


@pytest.mark.parametrize("trainers", [1, 3])
def test_a_short_first_file_does_not_hide_amounts(work, trainers):
    write_price_job(work)
    work.write("short.csv", "y;user;price\n1;u1;2\n0;u2;90\n")
    result = work.train("data.train=['short.csv', 'train.csv']", trainers=trainers)
    assert result["test"]["auc"] > 0.8


def test_codes_that_look_like_fractions_stay_ids(work):
    write_price_job(work)
    draw = random.Random(0)
    codes = [draw.randrange(100) for _ in range(6000)]
    rows = [f"{code % 2},{200 + code // 3}.{code % 3 + 1:02}\n" for code in codes]
    work.write("train.csv", "y,code\n" + "".join(rows[:5000]) + "1,V45.81\n")
    work.write("test.csv", "y,code\n1,V45.81\n" + "".join(rows[5000:]))
    assert work.train()["test"]["auc"] > 0.99
    given = [{"code": code} for code in ("V45.81", rows[5000][2:-1])]
    scores = ps.Predictor(work.folder / "model").predict(given)
    assert scores == pytest.approx(work.predict("test.csv")[:2], abs=1e-6)


def test_data_that_cannot_be_read_again_must_state_its_columns(work):
    write_price_job(work)
    os.mkfifo(work.folder / "fifo")
    work.run("sh", "-c", "exec cat train.csv > fifo")
    error = work.start_training("data.train=fifo", trainers=1).fail()
    assert "can be read only once" in error
    assert '"price"' in error
