"""Models that were written for nn.Embedding, after ps.torch.shard."""

import copy
import csv
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn

import parashard as ps
from models import IDS, assert_close, batch_of, step
from processes import fails, run_job


class Towers(nn.Module):
    """With tied weights, a frozen one, and a regularizer that holds the weights from the start."""

    def __init__(self):
        super().__init__()
        self.users = nn.Embedding(IDS, 4, padding_idx=3)
        nn.init.normal_(self.users.weight)
        self.bags = nn.ModuleDict(
            {mode: nn.EmbeddingBag(IDS, 4, mode=mode) for mode in ("sum", "max")}
        )
        self.bags["sum"].weight = self.users.weight
        self.fixed = nn.Embedding.from_pretrained(torch.randn(IDS, 4))
        self.head = nn.Linear(4, 1)
        self.regularized = list(self.parameters())

    def forward(self, batch):
        ids, labels = batch
        rows = (self.users(ids) + self.fixed(ids)).sum(1) + sum(
            bag(ids) for bag in self.bags.values()
        )
        penalty = sum(weight.square().sum() for weight in self.regularized)
        return (self.head(rows)[:, 0] - labels).square().mean() + penalty / 100


def towers(client, **options):
    torch.manual_seed(0)
    plain = Towers()
    return plain, ps.torch.shard(copy.deepcopy(plain), client, **options)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("SGD", {"lr": 0.01, "weight_decay": 0.1}),
        ("Adagrad", {"lr": 0.1, "initial_accumulator_value": 0.5}),
        ("Adam", {"lr": 0.02, "betas": (0.8, 0.9)}),
        ("AdamW", {"lr": 0.02, "weight_decay": 0.5}),
    ],
)
def test_a_sharded_model_trains_as_the_original(client, kind, settings):
    plain, ours = towers(client)
    assert isinstance(ours.users, ps.torch.Embedding)
    assert isinstance(ours.bags["max"], ps.torch.EmbeddingBag)
    assert (
        (ours.users.num_embeddings, ours.users.embedding_dim) == ours.users.weight.shape == (IDS, 4)
    )
    for model in plain, ours:
        optimizer = getattr(torch.optim, kind)(model.parameters(), **settings)
        optimizer = ps.torch.DistributedOptimizer(optimizer, model) if model is ours else optimizer
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer)
        for seed in range(10):
            step(model, batch_of(seed), optimizer)
            schedule.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    with fails(IndexError, f"the id {IDS} is out of range"):
        ours.users([IDS])


@torch.no_grad()
def test_writes_to_a_weight_reach_the_table(client):
    plain, ours = towers(client)
    for model in plain, ours:
        torch.manual_seed(1)
        weight = model.users.weight
        nn.init.xavier_uniform_(weight)
        weight.data[2].zero_()
        weight[5:7] = weight[:2] + 1
        weight.mul_(2).T[1].clamp_(max=0)
        model.fixed.weight.data = weight[:30] * 3
        model.state_dict()["bags.max.weight"].add_(1)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    with pytest.raises(ValueError, match="read-only"):
        ours.users.weight.detach().numpy()[0] = 0


def test_a_moving_average_of_a_sharded_model_is_the_originals(client):
    averages = []
    for model in towers(client):
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        if isinstance(model.users, ps.torch.Embedding):
            optimizer = ps.torch.DistributedOptimizer(optimizer, model)
        swa = torch.optim.swa_utils
        average = swa.AveragedModel(model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.5))
        for seed in range(3):
            step(model, batch_of(seed), optimizer)
            average.update_parameters(model)
        averages.append(average.state_dict())
    torch.testing.assert_close(*averages)


def test_each_sharded_model_gets_tables_of_its_own(client):
    plain, first = towers(client, optimizer=ps.optim.SGD(0.1))
    step(first, batch_of(0), ps.torch.DistributedOptimizer(None, first))
    expected = first.state_dict()
    with ps.connect(client.endpoints) as other:
        for source in client, other:
            torch.testing.assert_close(towers(source)[1].state_dict(), plain.state_dict())
    torch.testing.assert_close(first.state_dict(), expected)
    with ps.connect(client.endpoints) as other:
        torch.testing.assert_close(towers(other, resume=True)[1].state_dict(), expected)


def test_a_layer_too_large_to_make_is_sharded_without_its_weights(client):
    layer = ps.torch.shard(nn.Embedding(10**12, 4, padding_idx=0, device="meta"), client)
    optimizer = ps.torch.DistributedOptimizer(torch.optim.Adagrad(layer.parameters(), 1), layer)
    ids = torch.tensor([0, 10**11])
    before = layer.eval()(ids).detach()
    assert before.any(1).tolist() == [False, True]
    step(lambda ids: layer(ids).sum(), ids, optimizer)
    assert_close(layer(ids).detach(), before - torch.tensor([[0], [1]]))
    assert len(ps.torch.shard(nn.Embedding(9, 2), client, weights=False).table) == 0
    with fails(RuntimeError, "ps.torch.save"):
        layer.weight.norm()


@pytest.mark.parametrize("kind", ["Embedding", "EmbeddingBag"])
def test_from_pretrained(client, kind):
    rows, ids = torch.randn(IDS, 4), batch_of(0)[0]
    assert not getattr(ps.torch, kind).from_pretrained(rows, client=client)(ids).requires_grad
    plain = getattr(nn, kind).from_pretrained(rows.clone(), False, padding_idx=-1)
    ours = getattr(ps.torch, kind).from_pretrained(rows, False, padding_idx=-1, client=client)
    optimizer = ps.torch.DistributedOptimizer(torch.optim.SGD(ours.parameters(), 0.1), ours)
    for layer, steps in (plain, torch.optim.SGD(plain.parameters(), 0.1)), (ours, optimizer):
        step(lambda ids, layer=layer: layer(ids).square().sum(), ids, steps)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_what_a_table_would_do_differently_is_refused_or_left_alone(client):
    model = nn.Sequential(
        nn.Embedding(5, 2, max_norm=1), nn.Embedding(5, 2), nn.Linear(2, 5), nn.Embedding(5, 2)
    )
    model[2].weight = model[1].weight
    with fails(ValueError, "max_norm", "exclude=['0']"):
        ps.torch.shard(model, client)
    ps.torch.shard(model, client, exclude=["0"])
    assert [isinstance(layer, ps.torch.Embedding) for layer in model] == [False] * 3 + [True]
    with fails(ValueError, "no RMSprop", "parashard.optim"):
        ps.torch.DistributedOptimizer(torch.optim.RMSprop(model.parameters()), model)
    with fails(ValueError, "lacks the weight"):
        ps.torch.DistributedOptimizer(torch.optim.Adam(model[2].parameters()), model)


def shard_on_each_trainer():
    rank = ps.distributed.get_rank()
    plain, _ = towers(ps.local())
    torch.manual_seed(rank)
    ours = ps.torch.shard(Towers())
    optimizer = ps.torch.DistributedOptimizer(torch.optim.Adam(ours.parameters(), 0.02), ours)
    alone = torch.optim.Adam(plain.parameters(), 0.02)
    for seed in range(3):
        step(ours, batch_of(2 * seed + rank), optimizer)
        step(lambda s: (plain(batch_of(s)) + plain(batch_of(s + 1))) / 2, 2 * seed, alone)
        for model in ours, plain:
            model.users.weight.data.mul_(0.9)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_trainers_share_the_first_ones_rows_and_make_each_change_once(work):
    run_job(work, shard_on_each_trainer)


def read_criteo(folder):
    """Gives the labels, the logarithms of the counts and the ids, with the training rows first."""
    rows = []
    for part in "train", "test":
        with (folder / f"criteo.{part}.tsv").open() as file:
            rows += csv.reader(file, delimiter="\t")
    cells = np.array(rows)
    counts = np.log1p(np.where(cells[:, 1:14] == "", "0", cells[:, 1:14]).astype(float).clip(0))
    ids = np.stack([np.unique(column, return_inverse=True)[1] for column in cells[:, 14:].T], 1)
    return cells[:, 0].astype(np.float32), (counts / counts.max(0)).astype(np.float32), ids


def test_deepctrs_deepfm_is_ported_by_two_lines(client, real_data, monkeypatch):
    # On import, the package would ask PyPI for its latest version.
    monkeypatch.setitem(
        sys.modules, "deepctr_torch.utils", types.SimpleNamespace(check_version=str)
    )
    from deepctr_torch.inputs import DenseFeat, SparseFeat
    from deepctr_torch.models import DeepFM

    labels, counts, ids = read_criteo(real_data)
    columns = [SparseFeat(f"C{i}", int(own.max()) + 1) for i, own in enumerate(ids.T)]
    columns += [DenseFeat(f"I{i}") for i in range(13)]
    inputs = [*ids.T, *counts.T]
    aucs = []
    for is_ported in False, True:
        model = DeepFM(columns, columns)
        if is_ported:
            model = ps.torch.shard(model, client)
        optimizer = torch.optim.Adam(model.parameters())
        if is_ported:
            optimizer = ps.torch.DistributedOptimizer(optimizer, model)
        model.compile(optimizer, "binary_crossentropy", metrics=["auc"])
        torch.manual_seed(0)
        history = model.fit(list(inputs), labels, epochs=3, verbose=0, validation_split=0.2)
        aucs.append(history.history["val_auc"])
    assert max(aucs[0]) > 0.68
    assert max(aucs[1]) >= max(aucs[0]) - 1e-4
    assert_close(aucs[1], aucs[0], 1e-3)


def deepfm_auc(table, folder, epochs):
    labels, counts, ids = map(torch.from_numpy, read_criteo(folder))
    ids = ids + (torch.arange(26) << 32)
    layer = ps.torch.Embedding(table)
    network = nn.Sequential(nn.Linear(26 * 8 + 13, 64), nn.ReLU(), nn.Linear(64, 1))
    model = nn.ModuleList([layer, network])
    optimizer = ps.torch.DistributedOptimizer(torch.optim.Adam(model.parameters(), 0.003), model)

    def logits(batch):
        weights, vectors = layer(ids[batch]).split([1, 8], 2)
        pairs = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1, True) / 2
        deep = network(torch.cat([vectors.flatten(1), counts[batch]], 1))
        return (weights.sum(1) + pairs + deep)[:, 0]

    loss = nn.functional.binary_cross_entropy_with_logits
    for batch in torch.arange(8000).repeat(epochs).split(128):
        step(lambda batch: loss(logits(batch), labels[batch]), batch, optimizer)
    model.eval()
    scores, clicks = logits(slice(8000, None)), labels[8000:]
    return (scores[clicks == 1, None] > scores[clicks == 0]).float().mean()


def test_a_table_with_default_settings_does_not_overfit_at_once(client, real_data):
    def auc_of(name, *rule, epochs):
        torch.manual_seed(0)
        return deepfm_auc(client.sparse_table(name, 9, *rule), real_data, epochs)

    assert auc_of("ids", epochs=2) > 0.71
    none = ps.optim.RowwiseAdagrad(0.05, initial_accumulator_value=0)
    assert auc_of("default", epochs=1) > max(0.70, auc_of("other", none, epochs=1) + 0.01)
