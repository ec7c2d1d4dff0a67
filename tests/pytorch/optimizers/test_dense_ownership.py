"""In async and geo mode, the dense parameters go on from the servers' only if the rows do."""

import pytest
import torch
from torch import nn

import parashard as ps
from models import step
from parashard import _connecting
from parashard import distributed as dist
from processes import fails, run_job


class Counter(nn.Module):
    """Each step adds 1 to the row and to the bias."""

    def __init__(self, table, bias):
        super().__init__()
        self.embedding = None if table is None else ps.torch.Embedding(table)
        self.bias = nn.Parameter(torch.tensor(float(bias)))

    def forward(self, ids):
        return -self.bias - (0 if self.embedding is None else self.embedding(ids).sum())


def declare(client, name="t", **options):
    return client.sparse_table(name, 1, ps.optim.SGD(1), ps.init.Zeros(), **options)


def wrap(model, mode):
    return ps.torch.DistributedOptimizer(torch.optim.SGD(model.parameters(), 1), model, mode)


def train(model, optimizer, steps=1):
    with optimizer.join():
        for _ in range(steps):
            step(model, [1], optimizer)
    return model.bias.item()


@pytest.fixture(params=["async", "geo"])
def mode(request):
    return request.param


@pytest.fixture
def rerun(client, monkeypatch):
    """Ends the last client, and gives one that knows as little as that of a new process."""
    clients = []
    # A model with no table uses this one.
    monkeypatch.setattr(_connecting, "connect", lambda: clients[-1])

    def connect():
        if clients:
            clients[-1].close()
        clients.append(ps.connect(client.endpoints))
        return clients[-1]

    yield connect
    clients[-1].close()


def run(table, bias, mode):
    model = Counter(table, bias)
    return train(model, wrap(model, mode))


def test_a_refused_model_leaves_the_earlier_one_whole_for_a_resume(rerun, mode, tmp_path):
    assert run(declare(rerun()), 10, mode) == 11
    model = Counter(declare(rerun()), 20)
    optimizer = wrap(model, mode)
    assert train(model, optimizer, steps=0) == 20
    ps.torch.save(tmp_path / "model", model, optimizer)
    with fails(RuntimeError, "another model's"):
        train(model, wrap(model, mode))
    assert model.bias.item() == 20
    assert run(declare(rerun(), resume=True), 30, mode) == 12
    assert run(rerun().table("t"), 40, mode) == 13


def test_a_model_with_no_dense_parameters_is_refused_trained_rows(rerun, mode):
    run(declare(rerun()), 10, mode)
    layer = ps.torch.Embedding(declare(rerun()))
    with fails(RuntimeError, "another model's"):
        step(lambda ids: layer(ids).sum(), [1], ps.torch.DistributedOptimizer(None, layer, mode))


@pytest.mark.parametrize("when", ["before", "after", "before, though it resumes"])
def test_resetting_the_rows_starts_the_dense_parameters_afresh(rerun, mode, when):
    run(declare(rerun()), 10, mode)
    model = Counter(declare(rerun(), resume="resumes" in when), 20)
    optimizer = wrap(model, mode) if when == "after" else None
    model.embedding.reset_parameters()
    assert train(model, optimizer or wrap(model, mode)) == 21
    assert run(declare(rerun(), resume=True), 30, mode) == 22


def test_a_resume_after_several_folds_in_one_process_gets_the_last(rerun, mode):
    client = rerun()
    for bias in 10, 20:
        model = Counter(declare(client), bias)
        model.embedding.reset_parameters()
        assert train(model, wrap(model, mode)) == bias + 1
    assert run(declare(rerun(), resume=True), 30, mode) == 22


def test_one_reset_table_beside_a_resumed_one_makes_a_new_model(rerun, mode):
    for bias in 10, 20:
        client = rerun()
        model = Counter(declare(client), bias)
        model.embedding.reset_parameters()
        model.kept = ps.torch.Embedding(declare(client, "kept", resume=True))
        model.register_forward_hook(lambda own, ids, loss: loss - own.kept(*ids).sum())
        assert train(model, wrap(model, mode)) == bias + 1


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_state_dict_counts_over_the_servers_values(rerun, mode, when):
    model = Counter(declare(rerun()), 10)
    optimizer = wrap(model, mode)
    train(model, optimizer)
    state = {name: value.clone() for name, value in model.state_dict().items()}
    train(model, optimizer, steps=5)
    model = Counter(declare(rerun()), 20)
    optimizer = wrap(model, mode) if when == "after" else None
    model.load_state_dict(state)
    assert train(model, optimizer or wrap(model, mode)) == 12


@pytest.mark.parametrize("kind", ["none", "renamed", "frozen", "pretrained", "sharded"])
def test_each_fold_starts_from_its_own_values(rerun, mode, kind):
    run(declare(rerun()), 0, mode)
    for bias in 10, 20:
        client = rerun()
        model = Counter(declare(client, f"t{bias}") if kind == "renamed" else None, bias)
        if kind == "frozen":
            model.embedding = ps.torch.Embedding(client.table("t")).requires_grad_(False)
        elif kind == "pretrained":
            model.embedding = ps.torch.Embedding.from_pretrained(torch.ones(2, 1), client=client)
        elif kind == "sharded":
            model.embedding = nn.Embedding(2, 1)
            ps.torch.shard(model, client)
        assert train(model, wrap(model, mode)) == bias + 1


def test_a_model_that_changes_no_rows_leaves_the_earlier_one_whole(rerun, mode):
    for bias, resume, expected in (10, True, 11), (20, False, 21), (30, True, 12):
        model = Counter(declare(rerun(), resume=resume), bias)
        model.embedding.requires_grad_(False)
        assert train(model, wrap(model, mode)) == expected


def reset_late_on_two_trainers():
    rank, endpoints = dist.get_rank(), ps.connect().endpoints
    for bias, steps in (10, [1, 1]), (20, [2, 3]), (30, [0, 2]):
        with ps.connect(endpoints) as client:
            model = Counter(declare(client), bias + 100 * rank)
            optimizer = wrap(model, "async")
            model.embedding.reset_parameters()
            assert train(model, optimizer, steps[rank]) == bias + sum(steps)


def test_all_trainers_start_from_the_first_ones_values_after_a_late_reset(work):
    run_job(work, reset_late_on_two_trainers, servers=1)
