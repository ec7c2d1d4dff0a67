"""Training, saving and loading in one process."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import parashard as ps
from harness import ROOT
from models import IDS, assert_close, batch_of, on_table, plain_twin, step, weights_of
from processes import fails

modes = pytest.mark.parametrize("mode", ["sync", "async", "geo"])


def with_adam(model, mode="sync"):
    return ps.torch.DistributedOptimizer(
        torch.optim.Adam(model.parameters(), 0.01), model, mode, k_steps=3
    )


@modes
def test_one_trainer_matches_plain_pytorch_as_the_learning_rates_change(client, mode):
    model = on_table(client)
    twin, sparse = plain_twin(model)
    optimizer, dense = with_adam(model, mode), torch.optim.Adam(twin.network.parameters(), 0.01)
    schedulers = [
        torch.optim.lr_scheduler.StepLR(one, 7, 0.5) for one in (optimizer, dense, sparse)
    ]
    for seed in range(30):
        step(model, batch_of(seed), optimizer)
        step(twin, batch_of(seed), dense, sparse)
        for scheduler in schedulers:
            scheduler.step()
        if mode == "async":  # Its next pull need not see its push otherwise.
            len(model.embedding.table)
    assert_close(weights_of(model), weights_of(twin))


@pytest.mark.parametrize("mode", ["sync", "geo"])
def test_prefetching_changes_no_result_whenever_it_is_done(client, mode):
    model = on_table(client)
    twin, sparse = plain_twin(model)
    optimizer, dense = with_adam(model, mode), torch.optim.Adam(twin.network.parameters(), 0.01)
    for seed in range(40):
        ahead = [seed, seed + 1, seed + 3, 1000][seed % 4]
        ps.torch.prefetch({model.embedding: batch_of(ahead)[0]})
        step(model, batch_of(seed), optimizer)
        step(twin, batch_of(seed), dense, sparse)
    assert_close(weights_of(model), weights_of(twin))


@pytest.mark.parametrize("mode", ["async", "geo", "eval"])
def test_several_features_come_in_one_round_trip(work, monkeypatch, mode):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])
    server, endpoint = work.serve()
    with ps.connect([endpoint], timeout=10) as client:
        users, items = (
            ps.torch.Embedding(client.sparse_table(name, 2)) for name in ("users", "items")
        )
        model = nn.ModuleList([users, items]).train(mode != "eval")
        optimizer = ps.torch.DistributedOptimizer(None, model, mode.replace("eval", "sync"))
        features = [(users, [1, 2]), (items, [3]), (items, [[4, 5]])]
        for layer, ids in features:
            layer.table.assign(ids, np.stack([ids, ids], -1))
        ps.torch.prefetch(features)
        users([1, 2])
        os.kill(server.process.pid, signal.SIGSTOP)
        assert items([[4, 5]]).tolist() == [[[4, 4], [5, 5]]]
        assert items([3]).tolist() == [[3, 3]]
        os.kill(server.process.pid, signal.SIGCONT)
        optimizer.step()


@modes
def test_prefetched_rows_give_way_to_an_assignment(client, mode):
    model = on_table(client)
    optimizer = with_adam(model, mode)
    ps.torch.prefetch([(model.embedding, [1]), (model.embedding, [2])])
    model.embedding([1])
    model.embedding.table.assign([2], np.ones((1, 5)))
    assert model.embedding([2]).tolist() == [[1] * 5]
    optimizer.step()


@modes
def test_a_bad_step_changes_nothing_and_training_goes_on(client, mode):
    model = on_table(client)
    optimizer = with_adam(model, mode)
    before = weights_of(model)
    (model(batch_of(0)) * np.nan).backward()
    with fails(ValueError, 'table "features"', "is NaN"):
        optimizer.step()
    model(batch_of(0)).backward()
    with fails(ValueError, "each of the 16 samples", "not 3"):
        optimizer.step(clicks=[1, 0, 1])
    assert_close(weights_of(model), before, 0)
    step(model, batch_of(0), optimizer)
    assert (weights_of(model) - before).abs().max() > 0.005


@pytest.mark.parametrize("is_named", [False, True])
def test_a_closure_is_called_once_before_the_step(client, is_named):
    model = on_table(client)
    twin, sparse = plain_twin(model)
    optimizer, dense = with_adam(model), torch.optim.Adam(twin.network.parameters(), 0.01)
    losses = []

    def closure():
        losses.append(model(batch_of(0)))
        losses[-1].backward()
        return losses[-1]

    loss = optimizer.step(closure=closure) if is_named else optimizer.step(closure)
    assert losses == [loss]
    step(twin, batch_of(0), dense, sparse)
    assert_close(weights_of(model), weights_of(twin))
    with pytest.raises(AttributeError, match=r"no minimize.*step\(\)"):
        optimizer.minimize(loss)
    with fails(TypeError, "cannot be LBFGS"):
        ps.torch.DistributedOptimizer(torch.optim.LBFGS(model.parameters()), model)


@modes
@pytest.mark.parametrize("has_dense", [False, True])
def test_only_sync_mode_takes_a_new_group_of_parameters(client, mode, has_dense):
    model, added = on_table(client), nn.Parameter(torch.zeros(1))
    optimizer = (
        with_adam(model, mode) if has_dense else ps.torch.DistributedOptimizer(None, model, mode)
    )
    group = {"params": [added], "lr": 0.5}
    if mode == "sync":
        optimizer.add_param_group(group)
    else:
        with fails(RuntimeError, "needs a new DistributedOptimizer"):
            optimizer.add_param_group(group)
    (model(batch_of(0)) + added).backward()
    optimizer.step()
    assert_close(added.detach(), [-0.5 if mode == "sync" else 0])


@modes
def test_a_loaded_model_goes_on_as_the_saved_one_does(client, tmp_path, mode):
    # Geo's copy keeps the rows' optimizer state to itself, and plain SGD has none.
    rule = ps.optim.SGD(0.5) if mode == "geo" else None
    model = on_table(client, nn.BatchNorm1d(8), rule=rule)
    optimizer = with_adam(model, mode)

    def train(model, optimizer, seeds):
        for seed in seeds:
            step(model, batch_of(seed), optimizer)
            if mode == "async":
                len(model.embedding.table)
        # Its bias has no true gradient before a BatchNorm, so Adam follows the rounding.
        return (
            model.network[1].running_var.clone(),
            model.network[0].weight.detach().clone(),
            weights_of(model)[: IDS * 5],
        )

    train(model, optimizer, range(4))
    ps.torch.save(tmp_path, model, optimizer)
    train(model, optimizer, range(4, 8))
    ps.torch.save(tmp_path, model, optimizer, extra={"step": 8}, delta=True)
    expected = train(model, optimizer, range(8, 12))

    assert ps.torch.load(tmp_path, model, optimizer) == {"step": 8}
    torch.testing.assert_close(train(model, optimizer, range(8, 12)), expected)
    with ps.local(3) as other:
        fresh = on_table(other, nn.BatchNorm1d(8), rule=rule, seed=1)
        optimizer = with_adam(fresh, mode)
        ps.torch.load(tmp_path, fresh, optimizer)
        torch.testing.assert_close(train(fresh, optimizer, range(8, 12)), expected)


def test_what_an_earlier_release_saved_still_loads(client):
    model = on_table(client, nn.BatchNorm1d(8), seed=1)
    optimizer = with_adam(model)
    extra = ps.torch.load(ROOT / "tests/stored/format-1/torch", model, optimizer)
    assert_close(weights_of(model), extra["weights"], 0)
    assert model.network[1].num_batches_tracked == 4
    assert [state["step"] for state in optimizer.state.values()] == [4] * 6


@pytest.mark.parametrize("mode", ["async", "geo"])
def test_no_save_or_start_brings_back_older_dense_parameters(client, tmp_path, mode):
    model = on_table(client)
    first = with_adam(model, mode)
    step(model, batch_of(0), first)
    len(model.embedding.table)
    step(model, batch_of(1), second := with_adam(model))
    expected = weights_of(model)
    ps.torch.save(tmp_path, model, second)
    assert_close(weights_of(model), expected, 0)
    with ps.local() as other:
        fresh = on_table(other, seed=1)
        ps.torch.load(tmp_path, fresh)
        with_adam(fresh, mode)
        assert_close(weights_of(fresh), expected, 0)


@pytest.mark.parametrize("mode", ["async", "geo"])
def test_a_model_whose_dense_part_has_diverged_can_be_loaded(client, tmp_path, mode):
    model = on_table(client)
    optimizer = with_adam(model, mode)
    ps.torch.save(tmp_path, model, optimizer)
    expected = weights_of(model)
    model.network[0].bias.grad = torch.full((8,), np.nan)
    with fails(ValueError, "no longer finite"):
        for _ in range(3):
            optimizer.step()
    ps.torch.load(tmp_path, model, optimizer)
    assert_close(weights_of(model), expected, 0)


def test_numpys_numbers_are_saved_and_what_could_not_be_loaded_is_not(client, tmp_path):
    model = on_table(client)
    optimizer = with_adam(model)
    optimizer.param_groups[0]["lr"] = np.cos(0) / 4
    ps.torch.save(tmp_path, model, optimizer, extra={"auc": np.float32(0.5)})
    assert ps.torch.load(tmp_path, model, optimizer) == {"auc": 0.5}
    assert optimizer.param_groups[0]["lr"] == 0.25
    optimizer.state[model.network[0].bias]["seen"] = Path()
    with fails(TypeError, "the optimizer's state may hold only"):
        ps.torch.save(tmp_path, model, optimizer)


def test_accumulated_batches_each_get_their_own_clicks(work, client):
    layer = ps.torch.Embedding(client.sparse_table("ids", 1))
    optimizer = ps.torch.DistributedOptimizer(None, layer)

    def accumulate():
        for ids in [1, 2], [3, 4]:
            (layer(ids) + layer([0, 0])).sum().backward()

    accumulate()
    with fails(ValueError, "each of the 4 samples", "in 2 batches, not 2"):
        optimizer.step(clicks=[0, 1])
    accumulate()
    optimizer.step(clicks=[1, 0, 0, 1])
    client.save(work.folder / "model")
    assert [work.row("model", key, "ids")["clicks"] for key in range(5)] == [2, 1, 0, 0, 1]


@pytest.mark.parametrize("call", ["request", "take"])
@pytest.mark.parametrize("is_made", [True, False])
def test_an_interrupt_at_the_cores_edge_mixes_up_no_rows(client, call, is_made):
    layer = ps.torch.Embedding(client.sparse_table("ids", 1))
    layer.table.assign([1, 2, 3], [[1], [2], [3]])
    optimizer = ps.torch.DistributedOptimizer(None, layer, "async")
    ps.torch.prefetch({layer: [1]})
    core = optimizer._steps._core

    def interrupted(*arguments):
        if is_made:
            getattr(core, call)(*arguments)
        raise KeyboardInterrupt

    optimizer._steps._core = SimpleNamespace(**{"request": core.request, call: interrupted})
    with pytest.raises(KeyboardInterrupt):
        layer([2])
    optimizer._steps._core = core
    assert [layer([key]).item() for key in (3, 1, 2)] == [3, 1, 2]


def test_a_checkpoint_that_does_not_fit_changes_nothing(client, tmp_path):
    model = on_table(client)
    optimizer = with_adam(model)
    ps.torch.save(tmp_path / "model", model, optimizer)
    client.save(tmp_path / "tables")
    step(model, batch_of(0), optimizer)
    before = weights_of(model)
    with fails(ValueError, "which this model lacks"):
        ps.torch.load(tmp_path / "model", on_table(client, nn.BatchNorm1d(8)))
    with fails(ValueError, "lacks the table 'other'"):
        ps.torch.load(tmp_path / "tables", on_table(client, name="other"))
    with fails(ValueError, "the optimizer Adam", "not SGD"):
        ps.torch.load(
            tmp_path / "model",
            model,
            ps.torch.DistributedOptimizer(torch.optim.SGD(model.parameters(), 1), model),
        )
    with fails(ValueError, "has only tables"):
        ps.torch.load(tmp_path / "tables", model)
    with fails(TypeError, "extra may hold only"):
        ps.torch.save(tmp_path / "model", model, optimizer, extra=object())
    assert_close(weights_of(model), before, 0)
    assert len(list(tmp_path.glob("model/version-*"))) == 1
    step(model, batch_of(1), optimizer)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_data_loader_workers_read_tables_while_the_parent_trains(client, method):
    model = on_table(client)
    optimizer = with_adam(model, "async")
    fixed = client.sparse_table("fixed", 2)
    loader = torch.utils.data.DataLoader(
        range(6), 2, collate_fn=fixed.pull, num_workers=1, multiprocessing_context=method
    )
    for _ in range(2 if method == "fork" else 1):
        step(model, batch_of(0), optimizer)
        for index, rows in enumerate(loader):
            assert_close(rows, fixed.pull([2 * index, 2 * index + 1]), 0)
            step(model, batch_of(index), optimizer)


class BuiltInDeepFM(nn.Module):
    """With the dense table cut up as docs/internals/checkpoint-format.md says."""

    def __init__(self, rows, dense):
        super().__init__()
        self.rows, self.dense = (
            nn.Parameter(torch.from_numpy(rows)),
            nn.Parameter(torch.from_numpy(dense)),
        )

    def forward(self, ids, columns):
        bias, weights, vectors, first, first_bias, second, second_bias, last = self.dense.split(
            [1, 1, 4, 6 * 9, 6, 5 * 6, 5, 5]
        )
        rows = self.rows[ids]
        vectors = torch.cat([rows[..., 1:], (columns * vectors)[:, None]], 1)
        pairs = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1) / 2
        hidden = (
            torch.cat([rows[..., 1:].flatten(1), columns], 1) @ first.view(6, 9).T + first_bias
        ).relu()
        hidden = (hidden @ second.view(5, 6).T + second_bias).relu()
        return bias + columns @ weights + rows[..., 0].sum(1) + pairs + hidden @ last


def test_the_built_in_deepfm_matches_pytorch_at_its_own_gradient_scale(work, client):
    draw = np.random.default_rng(0)
    ids, prices = (
        draw.integers(10, size=(640, 2)) + np.array([0, 10]),
        draw.integers(50, size=(640, 1)),
    )
    labels = (ids.sum(1) % 2 == 0) | (prices[:, 0] > 40)
    rows = "".join(
        f"{label:d},{user},{item},{price}\n"
        for label, (user, item), (price,) in zip(labels, ids, prices, strict=True)
    )
    work.write("train.csv", "click,a,b,price\n" + rows)
    work.write(
        "job.toml",
        """
        data.train = "train.csv"
        data.label = "click"
        data.dense = ["price"]
        data.buckets = false
        data.validation = 0
        model = {dim = 4, hidden = [6, 5]}
        train = {mode = "sync", shuffle = "none", batch_size = 16}
        """,
    )
    keys = np.concatenate([ps.hash(range(10), "a"), ps.hash(range(10, 20), "b")])

    def weights_after(*settings):
        client.load(work.train(*settings)["checkpoint"])
        return client.table("embeddings").pull(keys), client.table("dense").pull()

    model = BuiltInDeepFM(
        *weights_after("optimizer.sparse.lr=0", "optimizer.dense.lr=0", "checkpoint.dir=first")
    )
    sparse = torch.optim.Adagrad([model.rows], 0.1, initial_accumulator_value=3)
    dense = torch.optim.Adam([model.dense], 0.003)
    logs = np.log1p(prices)
    columns = torch.tensor((logs - logs.mean()) / logs.std()).float()
    for batch in torch.arange(640).repeat(3).split(32):
        model.zero_grad()
        logits = model(torch.from_numpy(ids)[batch], columns[batch])
        nn.functional.binary_cross_entropy_with_logits(
            logits, torch.from_numpy(labels)[batch].float()
        ).backward()
        model.rows.grad *= len(batch)
        sparse.step()
        dense.step()
    trained = weights_after("train.epochs=3")
    assert_close(trained[0], model.rows.detach(), 1e-4)
    assert_close(trained[1], model.dense.detach(), 1e-4)
    assert model.rows.abs().max() > 0.05


def test_a_model_scores_on_followers_with_the_dense_part_of_their_version(client, work):
    def build(source):
        layer = ps.torch.EmbeddingBag(source.sparse_table("items", 4))
        return torch.nn.Sequential(layer, torch.nn.Linear(4, 1))

    ids, trained = torch.tensor([[1, 2], [3, 1]]), build(client)
    optimizer = ps.torch.DistributedOptimizer(torch.optim.SGD(trained.parameters(), 1), trained)
    trained(ids).sum().backward()
    optimizer.step()
    ps.torch.save(work.folder / "model", trained, optimizer, extra=1)
    expected = trained.eval()(ids)
    with ps.connect([work.serve("--follow", "model")[1]]) as followers, followers.snapshot():
        ps.torch.save(work.folder / "model", build(client), extra=2)
        served = build(followers).eval()
        assert ps.torch.load(work.folder / "model", served) == 1
        assert torch.equal(served(ids), expected)
