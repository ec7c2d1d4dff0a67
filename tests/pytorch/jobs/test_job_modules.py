"""PyTorch modules as the model of a job."""

import random

import numpy as np
import pytest
import torch

import parashard as ps
from click_data import HEADER, log_loss, pair_rows, write_pair_job
from online_jobs import as_rows, contents, kill_within_second_partition, metrics, write_days

OWN = """
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, features, layers=2):
        super().__init__()
        print("this is no score")
        width = features.width
        self.crosses = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        self.deep = nn.Sequential(
            nn.LazyLinear(16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 4)
        )
        self.output = nn.Linear(width + 4, features.labels)
        self.register_buffer("mask", torch.tensor([-torch.inf]))

    def forward(self, batch):
        first = crossed = batch.flat
        for cross in self.crosses:
            crossed = first * cross(crossed) + crossed
        return self.output(torch.cat([crossed, self.deep(first)], 1)) + batch.linear
"""
TORCH = ["model.type=torch", "model.module=own.py:Model"]
ALONE = {"servers": 1, "trainers": 1}


def flags(settings):
    return [f"--set={one}" for one in settings]


@pytest.fixture
def labels(work):
    write_pair_job(work, 4000)
    work.write("own.py", OWN)
    return [int(row[0]) for row in pair_rows(1000, 1)]


def test_a_users_module_trains_validates_and_scores(work, labels):
    result = work.train(*TORCH, "data.validation=0.1", "train.epochs=6", "model.args.layers=1")
    assert result["test"]["auc"] > 0.85
    scores = work.predict(*flags(TORCH), "test.csv")
    assert log_loss(scores, labels) == pytest.approx(result["test"]["logloss"], abs=1e-5)
    rows = as_rows((work.folder / "test.csv").read_text())
    predictor = ps.Predictor(work.folder / "model", module=f"{work.folder}/own.py:Model")
    assert predictor.predict(rows) == pytest.approx(scores, abs=1e-6)
    with pytest.raises(ValueError, match=r"is of the PyTorch module own\.py:Model"):
        ps.Predictor(work.folder / "model")
    # The last row of the buffers counts the batches that were normalized.
    assert work.row("model", 0, "buffers")["weights"][32] >= 30


def test_the_daily_loop_resumes_to_the_same_bytes(work):
    work.write("own.py", OWN)
    job = [*write_days(work, 600, 2000), *TORCH, "train.batch_size=4", "online.drift_checks=false"]
    work.train(*job, "checkpoint.dir=calm")
    kill_within_second_partition(work, *job)
    run = work.start_training(*job, resume=True)
    run.succeed()
    assert "resuming after" in run.stderr
    assert len(work.versions()) == 4
    assert contents(work) == contents(work, "calm")


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("DCNv2", "{}"),
        ("DCNv2", "{rank = 4}"),
        ("DLRM", "{}"),
        ("TwoTower", "{user = ['user'], item = ['item', 'price']}"),
    ],
)
def test_the_shipped_models_learn_pairs(work, labels, name, args):
    job = ["model.type=torch", f"model.module=parashard.torch.models:{name}", f"model.args={args}"]
    assert work.train(*job, "train.epochs=8", "data.validation=0", **ALONE)["test"]["auc"] > 0.85


def test_din_finds_the_target_in_a_history(work):
    draw = random.Random(0)
    for name, count in ("train", 12000), ("test", 1000):
        lines = ["click,item,history"]
        for _ in range(count):
            item, history = draw.randrange(12), draw.sample(range(12), draw.randrange(8))
            lines.append(f"{item in history[-4:]:d},{item},{'|'.join(map(str, history))}")
        work.write(f"{name}.csv", "\n".join(lines))
    work.write(
        "job.toml",
        """
        data = {train = "train.csv", test = "test.csv", label = "click", validation = 0}
        train.epochs = 8
        model.type = "torch"
        model.module = "parashard.torch.models:DIN"
        model.args = {history = "history", target = "item"}
        """,
    )
    history = "data.column.history={separator = '|', namespace = 'item', last = 4}"
    assert work.train(history, **ALONE)["test"]["auc"] > 0.98


def test_mmoe_learns_two_labels(work, labels):
    for name, seed in ("train", 0), ("test", 1):
        rows = [f"{int(row.split(',')[2][1:]) < 10:d},{row}" for row in pair_rows(4000, seed)]
        work.write(f"{name}.csv", "buy," + HEADER + "".join(rows))
    job = ["model.type=torch", "model.module=parashard.torch.models:MMoE", "train.epochs=20"]
    test = work.train(*job, "data.label=['click', 'buy']", "data.validation=0", **ALONE)["test"]
    assert test["labels"]["click"]["auc"] > 0.85
    assert test["labels"]["buy"]["auc"] > 0.99


@pytest.mark.parametrize("module", ["own.py:Model", "parashard.torch.models:DCNv2"])
def test_a_module_scores_as_before_with_more_columns_in_another_order(work, labels, module):
    draw = random.Random(0)
    for name, seed in ("train", 0), ("test", 1):
        rows = [f"a{draw.randrange(5)},{draw.random():.3f},{row}" for row in pair_rows(1000, seed)]
        work.write(f"{name}.csv", "alpha,noise," + HEADER + "".join(rows))
    job = ["model.type=torch", f"model.module={module}"]
    first = work.train(*job, "train.epochs=6", "data.ignore=['alpha', 'noise']", **ALONE)
    # As epoch 0, the revised model is validated before it is trained on.
    job += ["data.dense=['noise', 'price']", "data.validation=test.csv", "checkpoint.dir=next"]
    work.train(*job, "checkpoint.init_from=model", **ALONE)
    revised = metrics(work, "validation", "next")[0]
    assert (revised["epoch"], revised["loss"]) == (0, pytest.approx(first["test"]["logloss"], 1e-5))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("import torch\n", "import torhc\n", "own.py:2: ModuleNotFoundError: No module named"),
        ("class Model", "class Model Model", "own.py:6: SyntaxError"),
        ("class Model", "class Other", "own.py has no subclass of torch.nn.Module called 'Model'"),
        ("width + 4", "width + 5", "own.py:22: RuntimeError: mat1 and mat2"),
        (", features.labels)", ", 2)", "must return a tensor of the shape [samples, labels]"),
    ],
)
def test_a_broken_module_is_refused_before_anything_changes(work, labels, old, new, complaint):
    work.write("own.py", OWN.replace(old, new))
    assert complaint in work.start_training(*TORCH, **ALONE).fail()
    assert work.versions() == []


def test_a_module_that_has_changed_is_refused(work, labels):
    work.train(*TORCH, "train.epochs=1", **ALONE)
    work.write("own.py", OWN.replace("16", "12"))
    complaint = 'the module has "deep.0.weight" of the shape [12, 25] where the stored model'
    assert complaint in work.start_training(*TORCH, "train.epochs=2", resume=True, **ALONE).fail()
    assert complaint in work.start("predict", "job.toml", *flags(TORCH), "test.csv").fail()


def test_a_batch_pools_and_pads_its_ids():
    features = ps.torch.Features(("x",), ("a", "b"), dim=1, labels=1, hidden=(), dropout=0)
    rows = torch.tensor([[1.0, 10], [2, 20], [3, 30], [4, 40]])
    batch = ps.torch.Batch(
        features, torch.tensor([[7.0], [8]]), torch.tensor([[1, 2], [0, 1]]), rows
    )
    assert batch.flat.tolist() == [[10, 50, 7], [0, 40, 8]]
    assert batch.linear.tolist() == [[6], [4]]
    vectors, mask = batch.sequence("B")
    assert np.squeeze(vectors.numpy()).tolist() == [[20, 30], [40, 0]]
    assert mask.tolist() == [[True, True], [True, False]]
    with pytest.raises(LookupError, match="there is no slot 'c'"):
        batch["c"]
