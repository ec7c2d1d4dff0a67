"""By default, neither the number of trainers nor the split among files makes the model worse."""

import shutil

import numpy as np
import pytest

from click_data import HEADER, JOB
from harness import ROOT

UNSAVED = 'checkpoint.dir=""'


def click_rows(count, seed):
    world, draw = np.random.default_rng(5), np.random.default_rng(seed)
    of_user, of_item = world.normal(size=200), world.normal(size=50)
    users, items = draw.integers(200, size=count), draw.integers(50, size=count)
    prices = draw.uniform(1, 40, count)
    clicks = draw.logistic(size=count) < of_user[users] + of_item[items] - prices / 40
    rows = zip(clicks.tolist(), users, items, prices, strict=True)
    return [f"{click:d},u{user},i{item},{price:.1f}\n" for click, user, item, price in rows]


def write_job(work, count):
    rows = click_rows(count, 1)
    work.write("train.csv", HEADER + "".join(rows))
    work.write("test.csv", HEADER + "".join(click_rows(5000, 2)))
    work.write("job.toml", JOB)
    return rows


def quality(work, *settings, trainers):
    test = work.train(UNSAVED, *settings, servers=1, trainers=trainers)["test"]
    return test["auc"], test["logloss"]


def test_sixteen_trainers_are_as_good_as_one_past_the_warm_up(work):
    write_job(work, 100_000)
    alone = quality(work, "train.mode=sync", trainers=1)
    assert quality(work, trainers=16) == pytest.approx(alone, abs=0.004)


@pytest.mark.parametrize("mode", ["async", "sync"])
def test_sixteen_trainers_are_as_good_as_one_on_criteo(work, real_data, mode):
    files = f'train = "{real_data}/criteo.train.tsv", test = "{real_data}/criteo.test.tsv"'
    work.write("job.toml", f'data = {{{files}, format = "criteo"}}')

    # So few rows give an AUC that moves by up to 0.008 with their order alone.
    def mean_quality(mode, trainers):
        seeds = [f"train.seed={seed}" for seed in range(3)]
        runs = [quality(work, f"train.mode={mode}", seed, trainers=trainers) for seed in seeds]
        return np.mean(runs, axis=0)

    alone = mean_quality("sync", 1)
    assert alone[0] > 0.725
    assert mean_quality(mode, 16) == pytest.approx(alone, abs=0.005)


# With a pipe command, each of two trainers has one label, and one has far more samples.
@pytest.mark.parametrize("settings", [[], ["train.batch_size=128"], ["train.mode=sync"]])
@pytest.mark.parametrize("pipe", ["cat", "cat -"])
def test_files_may_be_split_by_label(work, pipe, settings):
    rows = write_job(work, 30_000)
    for label in "01":
        work.write(f"parts/{label}.csv", HEADER + "".join(r for r in rows if r[0] == label))
    mixed = quality(work, "train.mode=sync", trainers=1)
    split = ["data.train=parts", f"data.pipe_command={pipe}", *settings]
    assert quality(work, *split, trainers=2) == pytest.approx(mixed, abs=0.01)


def test_any_number_of_trainers_takes_the_samples_in_about_the_same_order(work):
    write_job(work, 20_000)

    def scores(name, *settings, trainers):
        work.train("model.type=lr", f"checkpoint.dir={name}", *settings, trainers=trainers)
        return np.array(work.predict("--checkpoint", name, "test.csv"))

    alone = scores("one", trainers=1)
    other_order = np.abs(scores("other", "train.seed=1", trainers=1) - alone).mean()
    assert np.abs(scores("three", trainers=3) - alone).mean() < other_order / 2


@pytest.mark.parametrize("settings", [[], ["train.use_ps_gpu=true", "train.device=cpu"]])
def test_a_trainer_with_fewer_samples_than_steps_uses_each_once(work, settings):
    work.write("parts/long.txt", "".join(f"{i % 2} {i}:1\n" for i in range(10, 1000)))
    work.write("parts/short.txt", "1 1:1\n0 2:1\n1 3:1\n")
    work.write("job.toml", 'data = {train = "parts", format = "libsvm", pipe_command = "cat -"}')
    assert work.train(*settings)["train"]["samples"] == 993
    shows = [work.row("model", key, "embeddings")["shows"] for key in [1, 2, 3, 10, 999]]
    assert shows == [1] * 5


def test_a_few_hundred_samples_make_enough_steps_to_learn_from(work):
    prices = np.random.default_rng(0).uniform(1, 100, 500).tolist()
    rows = HEADER + "".join(f"{price > 40:d},u,i,{price:.1f}\n" for price in prices)
    for name in ["train.csv", "test.csv"]:
        work.write(name, rows)
    work.write("job.toml", JOB)
    two_steps = quality(work, "train.batch_size=256", trainers=1)[1]
    assert quality(work, trainers=1)[1] < two_steps - 0.1


def test_an_epoch_begun_in_format_1_ends_as_it_would_have(work):
    shutil.copytree(ROOT / "tests/stored/format-1/unfinished-job", work.folder, dirs_exist_ok=True)
    assert work.train("optimizer.sparse.lr=0.05", resume=True)["train"]["samples"] == 700
    stored = np.loadtxt(work.folder / "scores.txt")
    assert work.predict("rows.csv") == pytest.approx(stored, abs=1e-6)


def taste_rows(count, seed):
    """Clicks go by how a user's taste fits an item, and a few of each make most of the rows."""
    world, draw = np.random.default_rng(5), np.random.default_rng(seed)
    tastes, styles = world.normal(size=(600, 3)), world.normal(size=(200, 3))
    users, items = ((draw.random(count) ** 3 * size).astype(int) for size in (600, 200))
    clicks = draw.logistic(size=count) < (tastes[users] * styles[items]).sum(axis=1) - 1.5
    rows = zip(clicks.tolist(), users, items, strict=True)
    return [f"{click:d},u{user},i{item},1\n" for click, user, item in rows]


@pytest.mark.parametrize("trainers", [1, 4])
def test_a_factorization_machine_finds_the_pairs_in_one_epoch(work, trainers):
    work.write("train.csv", HEADER + "".join(taste_rows(200_000, 1)))
    work.write("test.csv", HEADER + "".join(taste_rows(20_000, 2)))
    work.write("job.toml", JOB)
    assert quality(work, "model.type=fm", trainers=trainers)[0] > 0.78
