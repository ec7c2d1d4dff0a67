"""Setting, tying and resetting weights, and two models on one table, against plain PyTorch."""

import copy
import gc
import weakref
from pathlib import Path

import pytest
import torch
from torch import nn

import parashard as ps
from models import IDS, assert_close, batch_of, on_table, plain_twin, rows_of, step
from parashard.torch import _row_state
from processes import fails, run_job


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(IDS, 4, padding_idx=2)
        self.bag = nn.EmbeddingBag(IDS, 4, padding_idx=3)
        self.head = nn.Linear(4, IDS, bias=False)

    def forward(self, batch):
        ids = batch[0]
        logits = self.head(self.embedding(ids[:, 0]) + self.bag(ids))
        return nn.functional.cross_entropy(logits, ids[:, 1])


def train(model, optimizer=None):
    if optimizer is None:
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        if isinstance(model.embedding, ps.torch.Embedding):
            optimizer = ps.torch.DistributedOptimizer(optimizer, model)
    for seed in range(3):
        step(model, batch_of(seed), optimizer)
    return optimizer


def swap_in_an_average(model):
    shadow = [one.data.clone() for one in model.parameters()]
    optimizer = train(model)
    backup = [one.data for one in model.parameters()]
    for parameter, rows in zip(model.parameters(), shadow, strict=True):
        parameter.data = rows
    seen = [model(batch_of(0)).detach(), backup[0].clone()]
    for parameter, rows in zip(model.parameters(), backup, strict=True):
        parameter.data = rows
    train(model, optimizer)
    return [*seen, backup[0].clone()]


def swap_the_parameter(model):
    old = model.embedding.weight
    model.embedding.weight = nn.Parameter(torch.ones(IDS, 4))
    seen = model(batch_of(0)).detach()
    model.embedding.weight = old
    train(model)
    return seen


def grow_the_vocabulary(model):
    optimizer, old = train(model), model.embedding.weight
    model.embedding.weight = nn.Parameter(torch.ones(IDS + 5, 4))
    model.embedding.weight.data[:IDS] = old.data
    return len(train(model).state) + len(optimizer.state)


def tie_to_the_head(model):
    model.embedding.weight = model.head.weight
    assert model.embedding.weight is model.head.weight
    train(model)
    return len(list(model.parameters()))


def tie_the_head(model):
    model.head.weight = model.embedding.weight
    train(model)


def reset(model):
    train(model)
    model.embedding.reset_parameters()
    model.bag.reset_parameters()
    train(model)
    return torch.rand(1)


def initialize_by_type(model):
    def initialize(layer):
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and not layer.sparse:
            layer.weight.data.normal_(std=0.02)
            layer.weight.data[layer.padding_idx].zero_()

    train(model.apply(initialize))


@pytest.mark.parametrize(
    "habit",
    [
        swap_in_an_average,
        swap_the_parameter,
        grow_the_vocabulary,
        tie_to_the_head,
        tie_the_head,
        reset,
        initialize_by_type,
    ],
)
def test_a_habit_gives_pytorchs_model(client, tmp_path, habit):
    results = []
    for is_ours in False, True:
        torch.manual_seed(0)
        model = ps.torch.shard(Language(), client) if is_ours else Language()
        results.append([habit(model), copy.deepcopy(model).state_dict()])
    torch.testing.assert_close(*results)
    ps.torch.save(tmp_path, model)
    train(model)
    ps.torch.load(tmp_path, model)
    torch.testing.assert_close(copy.deepcopy(model.state_dict()), results[0][1])


def test_a_tie_after_the_optimizer_is_refused(client):
    model = ps.torch.shard(Language(), client)
    optimizer, before = train(model), rows_of(model).clone()
    with fails(RuntimeError, "before making the optimizer"):
        model.embedding.weight = model.head.weight
    assert_close(rows_of(model).clone(), before, 0)
    train(model, optimizer)


def test_a_matrix_too_large_to_draw_is_reset_to_the_same_distribution(client, monkeypatch):
    layer = ps.torch.shard(nn.Embedding(5000, 4, padding_idx=1), client)
    monkeypatch.setattr(_row_state, "MOST_BYTES", 100)
    layer.reset_parameters()
    rows = layer(torch.arange(5000)).detach()
    assert not rows[1].any()
    assert_close(rows.std(), 1, 0.05)


def test_rows_by_id_are_swapped_back_and_their_clone_is_its_own(client):
    layer = ps.torch.Embedding(client.sparse_table("t", 1))
    layer.table.assign([7, -9], [[2], [4]])
    layer.weight.data.clone().zero_()
    backup = layer.weight.data
    layer.weight.data = torch.ones(3, 1)
    layer.weight.data = backup
    assert (len(layer.table), layer([7, -9]).tolist()) == (2, [[2], [4]])


def test_earlier_folds_can_give_their_rows_back(client):
    model = ps.torch.shard(Language(), ps.local())
    train(model)
    connection = weakref.ref(model.embedding.table._connection)
    model = ps.torch.shard(Language(), client)
    gc.collect()
    assert connection() is None
    train(model)
    model.embedding.weight = torch.empty(0, 4)
    assert len(model.embedding.table) == 0


@pytest.fixture(params=["state dict", "checkpoint"])
def keep(request, tmp_path):
    """Takes a model, and gives what loads it as it is now into another."""

    def keep(source):
        if request.param == "checkpoint":
            folder = ps.torch.save(tmp_path, source)
            return lambda model: ps.torch.load(folder, model)
        state = copy.deepcopy(source.state_dict())
        return lambda model: model.load_state_dict(state)

    return keep


def test_loading_the_best_model_does_not_silently_change_the_last(client, keep):
    last, best = on_table(client), on_table(client)
    optimizer = train(last)
    load_best, expected = keep(last), plain_twin(last)[0](batch_of(0))
    train(last, optimizer)
    load_last, expected_last = keep(last), plain_twin(last)[0](batch_of(0))
    load_best(best)
    assert_close(best(batch_of(0)), expected)
    with fails(RuntimeError, "another model has", "table of another name"):
        last(batch_of(0))
    load_last(last)
    assert_close(last(batch_of(0)), expected_last)
    with fails(RuntimeError, "another model has"):
        best(batch_of(0))


@pytest.mark.parametrize("change", ["step", "reset", "set"])
@pytest.mark.parametrize("is_the_source", [False, True])
def test_models_that_are_loaded_alike_work_until_one_changes(client, keep, change, is_the_source):
    source, teacher = on_table(client), on_table(client)
    train(source)
    student = source if is_the_source else on_table(client)
    load, expected = keep(source), plain_twin(source)[0](batch_of(0))
    load(teacher)
    if not is_the_source:
        load(student)
    for model in source, teacher, student:
        assert_close(model(batch_of(0)), expected)
    if change == "step":
        train(student)
    elif change == "reset":
        student.embedding.reset_parameters()
    else:
        student.embedding.weight = torch.ones(IDS, 5)
    train(student)
    with fails(RuntimeError, "another model has"):
        teacher(batch_of(0))


def test_the_layers_of_one_model_do_not_displace_each_other(client, keep):
    model = on_table(client)
    model.second = ps.torch.Embedding(model.embedding.table)
    keep(model)(model)
    model.embedding.reset_parameters()
    model.embedding.load_state_dict({"weight": torch.ones(IDS, 5)})
    assert model.second([1]).tolist() == [[1] * 5]
    train(model)
    assert_close(model.second([1]), model.embedding([1]), 0)


def edit_and_save_on_trainers():
    rank = ps.distributed.get_rank()
    torch.manual_seed(0)
    plain = Language()
    model = ps.torch.shard(copy.deepcopy(plain))
    optimizer = train(model)
    train(plain)
    if rank == 0:
        with fails(RuntimeError, "in place", "clone"):
            model.state_dict()["embedding.weight"] *= 2
    average = copy.deepcopy(model)
    average.state_dict()["embedding.weight"] *= 2
    plain.state_dict()["embedding.weight"] *= 2
    train(model, optimizer)
    assert Path(ps.torch.save("average", average)).name == "version-000001"
    for loaded in copy.deepcopy(model), model:
        ps.torch.load("average", loaded)
        torch.testing.assert_close(loaded.state_dict(), plain.state_dict())


def test_trainers_edit_and_save_a_copy_but_not_the_state_dict_that_they_share(work):
    run_job(work, edit_and_save_on_trainers, servers=1)
