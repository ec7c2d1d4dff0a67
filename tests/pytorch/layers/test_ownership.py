"""A model owns its rows: new models, state dicts, copies and loads."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import parashard as ps
from models import (
    IDS,
    assert_close,
    batch_of,
    needs_torch,
    on_table,
    plain_twin,
    rows_of,
    step,
    weights_of,
)
from parashard.torch import _row_state
from processes import fails, start


def with_adam(model, mode="sync"):
    return ps.torch.DistributedOptimizer(torch.optim.Adam(model.parameters(), 0.01), model, mode)


def trained(client, steps=3, **options):
    model = on_table(client, **options)
    optimizer = with_adam(model)
    for seed in range(steps):
        step(model, batch_of(seed, 4), optimizer)
    return model, optimizer


def saved_and_loaded(value, **options):
    stream = io.BytesIO()
    torch.save(value, stream)
    return torch.load(io.BytesIO(stream.getvalue()), **options)


def test_a_second_model_is_refused_the_rows_of_the_first_until_it_resets_them(client):
    first, _ = trained(client)
    expected, second = weights_of(first), on_table(client)
    optimizer = with_adam(second)
    with fails(RuntimeError, "'features' are another model's", "reset_parameters", "resume=True"):
        step(second, batch_of(0), optimizer)
    assert_close(weights_of(first), expected, 0)
    second.embedding.reset_parameters()
    assert len(second.embedding.table) == 0
    for seed in range(3):
        step(second, batch_of(seed, 4), optimizer)
    assert_close(weights_of(second), expected, 0)
    with fails(RuntimeError, "another model has reset"):
        first(batch_of(0))


def train_once(endpoint, mode, how):
    client = ps.connect([endpoint])
    table = client.sparse_table("t", 1, ps.optim.SGD(1), ps.init.Zeros(), resume=how == "resume")
    if how == "assign":
        table.assign([1], [[10]])
        return
    layer = ps.torch.Embedding(client.table("t") if how == "attach" else table)
    layer.bias = nn.Parameter(torch.zeros(1))
    optimizer = ps.torch.DistributedOptimizer(torch.optim.SGD(layer.parameters(), 1), layer, mode)
    step(lambda ids: -layer(ids).sum() - layer.bias, [1], optimizer)
    print(table.pull(1).item())


def test_a_new_process_goes_on_from_trained_rows_only_on_purpose(work):
    server, endpoint = work.serve("--dir", "state", "--durability", "log")
    start(work, train_once, endpoint, "sync", "assign").succeed()
    assert start(work, train_once, endpoint, "async", "").succeed() == "11.0\n"
    server.process.terminate()
    server.wait()
    _, endpoint = work.serve("--dir", "state", "--durability", "log")
    assert "another model's" in start(work, train_once, endpoint, "sync", "").fail()
    assert start(work, train_once, endpoint, "sync", "resume").succeed() == "12.0\n"
    assert "another model's" in start(work, train_once, endpoint, "async", "").fail()
    assert start(work, train_once, endpoint, "async", "attach").succeed() == "13.0\n"


def test_attaching_by_name_is_on_purpose(client):
    model, _ = trained(client)
    before, layer = rows_of(model), ps.torch.Embedding(client.table("features"))
    step(lambda ids: layer(ids).sum(), [1], ps.torch.DistributedOptimizer(None, layer))
    assert (rows_of(model) != before).any(1).nonzero().tolist() == [[1]]


def test_freezing_another_model_on_the_same_table_does_not_silently_freeze_this_one(client):
    model, optimizer = trained(client)
    scorer = on_table(client).requires_grad_(False)
    with fails(RuntimeError, "two models share it"):
        step(model, batch_of(0), optimizer)
    model.embedding.requires_grad_()
    before = rows_of(model)
    step(model, batch_of(0), optimizer)
    assert not torch.equal(rows_of(model), before)
    assert not scorer.embedding([1]).requires_grad


def test_state_dicts_bring_back_a_model_and_its_training(client):
    model, optimizer = trained(client)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)
    step(model, batch_of(9, 4), optimizer)
    schedule.step()
    state = saved_and_loaded([model.state_dict(), optimizer.state_dict()], weights_only=True)
    rows = len(model.embedding.table)
    assert len(state[0]["embedding.ids"]) == rows < IDS

    def go_on(model, optimizer):
        for seed in range(3, 9):
            step(model, batch_of(seed), optimizer)
        return weights_of(model)

    expected = go_on(model, optimizer)
    with ps.local(3) as other:
        fresh = on_table(other, seed=1)
        for one, steps in (model, optimizer), (fresh, with_adam(fresh)):
            one.load_state_dict(state[0])
            steps.load_state_dict(copy.deepcopy(state[1]))
            assert len(one.embedding.table) == rows
            assert_close(go_on(one, steps), expected, 0)


def test_a_state_dict_that_does_not_fit_changes_no_row(client):
    model, optimizer = trained(client)
    before, state = rows_of(model), model.state_dict()
    for change, words in [
        ({"embedding.weight": torch.zeros(2, 5)}, "must have the shape"),
        ({"embedding.ids": state["embedding.ids"] / 1}, "must be integers"),
        ({"embedding.weight": state["embedding.weight"] * np.nan}, "must be finite"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            model.load_state_dict(state | change)
    with pytest.raises(RuntimeError, match=r"Missing key.*embedding\.weight"):
        model.load_state_dict({k: v for k, v in state.items() if k.startswith("network")})
    with fails(ValueError, "another dim or optimizer"):
        with_adam(on_table(client, name="b", rule=ps.optim.SGD())).load_state_dict(
            optimizer.state_dict()
        )
    assert_close(rows_of(model), before, 0)


def test_a_layer_takes_the_state_of_pytorchs_and_a_new_weight(client):
    model, _ = trained(client)
    twin, _ = plain_twin(on_table(client, name="other", seed=1))
    model.load_state_dict(twin.state_dict())
    assert_close(weights_of(model), weights_of(twin), 0)
    model.embedding.weight = nn.Parameter(torch.ones(2, 5), requires_grad=False)
    assert len(model.embedding.table) == 2
    assert not model.embedding([1]).requires_grad
    assert model.embedding([1]).tolist() == [[1] * 5]


def test_clones_of_all_parameters_can_be_assigned_back(client):
    model, optimizer = trained(client)
    expected, clones = weights_of(model), [one.data.clone() for one in model.parameters()]
    step(model, batch_of(5), optimizer)
    for parameter, clone in zip(model.parameters(), clones, strict=True):
        parameter.data = clone
    assert_close(weights_of(model), expected, 0)


def test_many_rows_in_both_tiers_are_listed_replaced_and_reset(tmp_path):
    ids = np.arange(-60_000, 60_000) * 7919
    rows = np.repeat(ids[:, None], 40, axis=1).astype(np.float32)
    options = {"memory": "16MiB", "dir": tmp_path, "durability": "log"}
    with ps.local(**options) as client:
        layer = ps.torch.Embedding(client.sparse_table("t", 40))
        other = ps.torch.Embedding(client.sparse_table("other", 40))
        for part in np.split(np.arange(len(ids)), 12):
            layer.table.assign(ids[part], rows[part])
            other.table.assign(ids[part], rows[part])
        state = layer.state_dict()
        assert sorted(state["ids"].tolist()) == ids.tolist()
        assert_close(state["weight"][:, 0], state["ids"].float(), 0)
        layer.load_state_dict(state | {"ids": ids[:5], "weight": torch.tensor(rows[:5])})
        other.reset_parameters()
    with ps.local(**options) as client:
        for name, kept in ("t", 5), ("other", 0):
            assert len(client.table(name)) == kept
            assert client.table(name).pull(ids, "zeros").any(1).sum() == kept


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_stays_as_it_was_and_can_train_by_itself(client, duplicate):
    model, optimizer = trained(client)
    model.second = ps.torch.EmbeddingBag(model.embedding.table).requires_grad_(False)
    model.third = ps.torch.Embedding(client.sparse_table("third", 2))
    best, expected = duplicate(model), weights_of(model)
    assert best.second.weight is best.embedding.weight
    assert not best.second([[1]]).requires_grad
    step(model, batch_of(5), optimizer)
    assert_close(weights_of(best), expected, 0)
    step(best, batch_of(5), with_adam(best))
    assert_close(rows_of(best), rows_of(model), 0)


def test_a_copy_can_be_made_in_inference_mode(client):
    model, _ = trained(client)
    with torch.inference_mode():
        assert_close(copy.deepcopy(model).to("cpu")(batch_of(0)), model(batch_of(0)), 0)


def test_a_table_over_the_limit_names_what_to_use_instead(client, tmp_path, monkeypatch):
    model, optimizer = trained(client)
    monkeypatch.setattr(_row_state, "MOST_BYTES", 100)
    for action in model.state_dict, optimizer.state_dict, lambda: copy.deepcopy(model):
        with fails(RuntimeError, "SparseTable('features'", "ps.torch.save"):
            action()
    ps.torch.save(tmp_path, model, optimizer)
    ps.torch.load(tmp_path, model, optimizer)


def test_loading_a_teacher_leaves_the_student_training(client, tmp_path):
    with ps.local() as other:
        source, _ = trained(other, seed=1)
        ps.torch.save(tmp_path, source)
        expected = source.eval()(batch_of(0))
    student, optimizer = trained(client)
    before = weights_of(student)
    teacher = on_table(client, name="teacher")
    ps.torch.load(tmp_path, teacher)
    assert_close(teacher.eval()(batch_of(0)).detach(), expected.detach(), 0)
    assert_close(weights_of(student), before, 0)
    step(student, batch_of(0), optimizer)
    # A teacher on the student's own table is noticed.
    ps.torch.load(tmp_path, on_table(client))
    with fails(RuntimeError, "another model's"):
        step(student, batch_of(0), optimizer)


def test_a_load_beside_other_tables_is_as_exact_as_one_of_all(client, tmp_path):
    client.sparse_table("other", 1).assign([1], [[1]])
    model, optimizer = trained(client)
    ps.torch.save(tmp_path, model, optimizer)
    client.table("other").assign([1], [[2]])
    results = []
    for _ in range(2):
        for seed in range(3, 6):
            step(model, batch_of(seed), optimizer)
        results.append(weights_of(model))
        delta = ps.torch.save(tmp_path, model, optimizer, delta=True)
        ps.torch.load(tmp_path / "version-000001", model, optimizer)
    assert_close(*results, 0)
    assert client.table("other").pull(1) == 2
    ps.torch.load(delta, model, optimizer)
    assert_close(weights_of(model), results[0], 0)
    part = max(
        (tmp_path / "version-000001").iterdir(),
        key=lambda file: file.stat().st_size * ("manifest" not in file.name),
    )
    part.write_bytes(part.read_bytes()[:-9] + b"overwrite")
    with fails(OSError, part.name):
        ps.torch.load(tmp_path / "version-000001", model, optimizer)
    assert_close(weights_of(model), results[0], 0)


@pytest.mark.parametrize("is_named", [False, True])
def test_fine_tuning_keeps_the_optimizer_that_was_asked_for(client, tmp_path, is_named):
    source, optimizer = trained(client)
    ps.torch.save(tmp_path, source, optimizer)
    twin, _ = plain_twin(source)
    with ps.local() as other:
        model = on_table(other, rule=ps.optim.Adagrad(0.02), seed=1)
        optimizer = ps.torch.DistributedOptimizer(
            torch.optim.Adagrad(model.parameters(), 0.02), model
        )
        with fails(ValueError, "weights_only=True"):
            ps.torch.load(tmp_path, model, optimizer)
        ps.torch.load(tmp_path, model, optimizer if is_named else None, weights_only=is_named)
        step(model, batch_of(0), optimizer)
        step(twin, batch_of(0), torch.optim.Adagrad(twin.parameters(), 0.02))
        assert_close(weights_of(model), weights_of(twin))


@needs_torch("2.4")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_checkpoint_of_a_wrapped_model_loads_into_the_bare_one_and_back(client, tmp_path):
    model, optimizer = trained(client)
    wrapped = nn.DataParallel(torch.compile(model, backend="eager"))
    for index, (saved, loaded) in enumerate([(wrapped, model), (model, wrapped)]):
        ps.torch.save(tmp_path / str(index), saved, optimizer)
        expected = weights_of(model)
        step(model, batch_of(0), optimizer)
        ps.torch.load(tmp_path / str(index), loaded, optimizer)
        assert_close(weights_of(model), expected, 0)


def test_default_initial_values_follow_the_seed_and_come_back_with_a_state_dict():
    layers = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        layers.append(ps.torch.Embedding(ps.local().sparse_table("t", 4)))
    assert torch.equal(layers[0]([5]), layers[1]([5]))
    assert not torch.equal(layers[0]([5]), layers[2]([5]))
    layers[2].load_state_dict(layers[0].state_dict())
    assert torch.equal(layers[0]([5]), layers[2]([5]))
