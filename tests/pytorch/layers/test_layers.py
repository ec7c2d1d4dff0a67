"""The layers and the rules, against PyTorch's own."""

import numpy as np
import pytest
import torch
from torch import nn

import parashard as ps
from models import assert_close
from processes import fails

IDS = 12


def make_table(client, rule=None, name="items"):
    return client.sparse_table(name, 3, rule or ps.optim.SGD(0.5), ps.init.Normal(0, 1))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"lr": 1e-3}),
        ("SGD", {"lr": 0.1, "weight_decay": 0.1}),
        ("Adagrad", {}),
        ("Adagrad", {"lr": 0.1, "initial_accumulator_value": 2, "eps": 0.1}),
        ("Adam", {}),
        ("Adam", {"lr": 0.02, "betas": (0.5, 0.9), "eps": 0.01, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("AdamW", {"lr": 0.02, "weight_decay": 0.3}),
    ],
)
def test_a_rule_matches_pytorchs_over_many_steps_with_repeated_keys(client, name, settings):
    torch.manual_seed(0)
    table = make_table(client, getattr(ps.optim, name)(**settings))
    layer = ps.torch.Embedding(table)
    plain = nn.Embedding.from_pretrained(torch.from_numpy(table.pull(np.arange(IDS))), freeze=False)
    first = plain.weight.detach().clone()
    pairs = [
        (layer, ps.torch.DistributedOptimizer(None, layer)),
        (plain, getattr(torch.optim, name)(plain.parameters(), **settings)),
    ]
    for _ in range(300):
        ids = torch.randint(IDS, (10,))
        if name.startswith("Adam") or "weight_decay" in settings:
            ids = torch.cat([ids, torch.arange(IDS)])
        targets = torch.randn(len(ids), 3)
        for module, optimizer in pairs:
            optimizer.zero_grad()
            (module(ids) - targets).square().sum().backward()
            optimizer.step()
    assert_close(table.pull(np.arange(IDS)), plain.weight.detach())
    assert (plain.weight - first).abs().max() > 0.1


FLAT = torch.tensor([3, 0, 3, 5, 0, 0, 7, 1])
SQUARE = FLAT.view(4, 2)


@pytest.mark.parametrize("padding_idx", [None, 0])
@pytest.mark.parametrize(
    ("kind", "settings", "arguments"),
    [
        ("Embedding", {}, [FLAT.view(2, 2, 2)]),
        ("Embedding", {}, [SQUARE.T.int()]),
        ("Embedding", {}, [torch.tensor(3)]),
        ("Embedding", {}, [SQUARE[:0]]),
        ("EmbeddingBag", {}, [SQUARE]),
        ("EmbeddingBag", {"mode": "sum"}, [SQUARE, None, torch.rand(4, 2)]),
        ("EmbeddingBag", {"mode": "mean"}, [FLAT, torch.tensor([0, 0, 4, 6, 8])]),
        ("EmbeddingBag", {"mode": "sum"}, [FLAT, torch.tensor([0, 3]), torch.rand(8)]),
        ("EmbeddingBag", {"include_last_offset": True}, [FLAT, torch.tensor([0, 3, 8])]),
        ("EmbeddingBag", {"mode": "max"}, [FLAT, torch.tensor([0, 0, 4, 6])]),
        ("EmbeddingBag", {}, [FLAT[:0], torch.tensor([0, 0])]),
    ],
)
def test_a_layer_matches_pytorchs(client, kind, settings, arguments, padding_idx):
    table = make_table(client)
    rows = torch.from_numpy(table.pull(np.arange(IDS)))
    plain = getattr(nn, kind).from_pretrained(
        rows.clone(), False, padding_idx=padding_idx, **settings
    )
    if padding_idx is not None:
        plain.weight.data[0] = 0
    layer = getattr(ps.torch, kind)(table, padding_idx=padding_idx, **settings)
    results = []
    for module, optimizer in [
        (layer, ps.torch.DistributedOptimizer(None, layer)),
        (plain, torch.optim.SGD(plain.parameters(), 0.5)),
    ]:
        given = arguments[:2] + [weights.clone().requires_grad_() for weights in arguments[2:]]
        output = module(*given)
        output.sin().sum().backward()
        optimizer.step()
        results.append([output.detach(), *(weights.grad for weights in given[2:])])
    torch.testing.assert_close(*results)
    assert_close(
        table.pull(np.arange(IDS), "zeros")[1:].any(1),
        torch.isin(torch.arange(1, IDS), arguments[0].flatten()).numpy(),
    )
    assert_close(table.pull(np.arange(1, IDS)), plain.weight[1:].detach())
    assert_close(table.pull(0), plain.weight[0].detach() if padding_idx is None else rows[0])


def test_empty_bags_and_batches(client):
    bag = ps.torch.EmbeddingBag(make_table(client))
    optimizer = ps.torch.DistributedOptimizer(None, bag)
    for arguments, bags in [([SQUARE[:0]], 0), ([SQUARE[:, :0]], 4), ([[], []], 0)]:
        output = bag(*arguments)
        assert_close(output.detach(), torch.zeros(bags, 3))
        output.sum().backward()
        optimizer.step(clicks=torch.zeros(bags))
    assert len(bag.table) == 0


def test_layers_that_share_a_table_make_one_push_with_shows_and_clicks(work, client):
    table = make_table(client, ps.optim.Adagrad(1, initial_accumulator_value=0))
    model = nn.ModuleList(
        [ps.torch.Embedding(table), ps.torch.EmbeddingBag(client.table("items"), "sum", 9)]
    )
    optimizer = ps.torch.DistributedOptimizer(None, model)
    first = table.pull(-1)
    loss = model[0](torch.tensor([-1, 2])).sum() + model[1](np.array([-1, 9, -1, -1]), [0, 3]).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    optimizer.step(clicks=torch.tensor([1.0, 0.0]))
    assert len(table) == 2
    assert_close(table.pull(-1), first - 1)
    row = work.row(client.save(work.folder / "model"), 2**64 - 1, "items")
    assert (row["shows"], row["clicks"], row["optimizer_state"]) == (4, 3, [64] * 3)


def test_no_grad_freezing_and_zero_grad_push_nothing(client):
    layer = ps.torch.Embedding(make_table(client))
    optimizer = ps.torch.DistributedOptimizer(None, layer)
    assert not layer.eval()(FLAT).any()
    with torch.no_grad():
        assert layer.train()(FLAT).all()
    assert not layer.requires_grad_(False)(FLAT).requires_grad
    optimizer.step()
    layer.requires_grad_()(FLAT).sum().backward()
    optimizer.zero_grad()
    layer(FLAT)
    optimizer.step()
    assert len(layer.table) == 0


def test_the_caller_may_reuse_and_change_its_tensors(client):
    layer = ps.torch.Embedding(client.sparse_table("sums", 1, ps.optim.SGD(1), ps.init.Zeros()))
    optimizer = ps.torch.DistributedOptimizer(None, layer)
    ids, gradient = torch.tensor([1]), torch.ones(1, 1)
    output = layer(ids).mul_(2).div_(2)
    ids[0] = 2
    output.backward(gradient)
    layer(ids).backward(gradient)
    gradient[0] = 100
    optimizer.step()
    assert layer.table.pull([1, 2]).tolist() == [[-1], [-1]]


@pytest.mark.parametrize(
    ("kind", "mistake", "words"),
    [
        (TypeError, lambda t: ps.torch.Embedding("items"), "sparse_table"),
        (TypeError, lambda t: ps.torch.Embedding(t)(torch.ones(2)), "must be integers"),
        (ValueError, lambda t: ps.torch.EmbeddingBag(t, "min"), "'sum', 'mean', 'max'"),
        (ValueError, lambda t: ps.torch.EmbeddingBag(t)(FLAT), "1-D with offsets"),
        (ValueError, lambda t: ps.torch.EmbeddingBag(t)(FLAT, [0, 5, 2]), "never fall"),
        (
            ValueError,
            lambda t: ps.torch.EmbeddingBag(t)(FLAT, [0, 9]),
            "not exceed the number of ids, 8",
        ),
        (ValueError, lambda t: ps.torch.EmbeddingBag(t)(FLAT, [0], FLAT), 'the mode "sum"'),
        (ValueError, lambda t: ps.torch.EmbeddingBag(t, "sum")(FLAT, [0], [1]), "the shape (8,)"),
        (TypeError, lambda t: ps.torch.prefetch({t: FLAT}), "must pair layers"),
        (
            ValueError,
            lambda t: ps.torch.DistributedOptimizer(None, nn.ReLU(), "fast"),
            "'sync', 'async', 'geo'",
        ),
        (
            TypeError,
            lambda t: ps.torch.DistributedOptimizer(ps.optim.SGD(), nn.ReLU()),
            "torch.optim",
        ),
    ],
)
def test_a_mistake_says_what_was_expected(client, kind, mistake, words):
    with fails(kind, words):
        mistake(make_table(client))
