"""Several trainers, each in a process of its own."""

import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import parashard as ps
from models import assert_close, batch_of, on_table, plain_twin, step, weights_of
from parashard import distributed as dist
from parashard.distributed import fleet
from processes import IMPATIENT, fails, run_job, start_job, start_ranks, strike_self


def with_adam(model, mode="sync"):
    return ps.torch.DistributedOptimizer(
        torch.optim.Adam(model.parameters(), 0.01), model, mode, k_steps=4
    )


def match_one_process(epochs, endpoints=None):
    """Each epoch lists each trainer's number of batches."""
    rank, client = dist.get_rank(), ps.connect(endpoints)
    twin, sparse = plain_twin(on_table(client))
    dense = torch.optim.Adam(twin.network.parameters(), 0.01)
    model = on_table(client, seed=rank)
    optimizer = with_adam(model)
    for counts in epochs:
        with optimizer.join():
            for index in range(counts[rank]):
                ps.torch.prefetch({model.embedding: batch_of(10 * (index + 1) + rank)[0]})
                step(model, batch_of(10 * index + rank), optimizer)
        for index in range(max(counts)):
            seeds = [10 * index + other for other, count in enumerate(counts) if index < count]
            step(
                lambda seeds: sum(twin(batch_of(seed)) for seed in seeds) / dist.get_world_size(),
                seeds,
                dense,
                sparse,
            )
        assert_close(weights_of(model), weights_of(twin), 1e-4)
        ps.torch.save("model", model, optimizer, extra=counts)
    expected = weights_of(model)
    step(model, batch_of(rank), optimizer)
    assert ps.torch.load("model", model, optimizer) == epochs[-1]
    assert_close(weights_of(model), expected, 0)
    step(model, batch_of(rank), optimizer)


def test_sync_deepfm_on_two_trainers_and_two_servers_matches_one_process(work):
    run_job(work, match_one_process, [[100, 100]])


def test_trainers_with_uneven_data_finish_under_join(work):
    run_job(work, match_one_process, [[0, 12, 1], [5, 2, 9]], trainers=3)


def test_plain_ranks_train_on_servers_that_they_list(work):
    _, endpoint = work.serve()
    for run in start_ranks(work, 2, match_one_process, [[3, 5]], [endpoint]):
        run.succeed()


def run_out_early(then):
    fleet.init()
    model = on_table(ps.connect())
    optimizer = with_adam(model)
    for seed in range(2 + 3 * fleet.worker_index()):
        step(model, batch_of(seed), optimizer)
    if then == "save":
        ps.torch.save("model", model, optimizer)
    elif then == "stop":
        fleet.stop_worker()
        signal.pause()
    elif then != "exit":
        strike_self(then)


@pytest.mark.parametrize("then", ["exit", "save", "stop", "SIGKILL"])
def test_without_join_uneven_data_is_an_error(work, then):
    _, trainers = start_job(work, run_out_early, then, servers=1, **IMPATIENT)
    message = trainers[1].fail()
    assert "rank 0" in message or "trainer 0" in message
    assert "optimizer.join()" in message or then == "SIGKILL"


def skip_a_bad_step():
    rank = dist.get_rank()
    model = on_table(ps.connect())
    model.used_by_one, model.unused = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.ones(1))
    optimizer = ps.torch.DistributedOptimizer(
        torch.optim.SGD(model.parameters(), 1, weight_decay=0.5), model
    )
    before = weights_of(model)
    with fails(ValueError, ["trainer 1 has failed", "is NaN"][rank]):
        step(lambda batch: model(batch) * [1, np.nan][rank], batch_of(0), optimizer)
    assert_close(weights_of(model), before, 0)
    step(lambda batch: model(batch) + (model.used_by_one if rank else 0), batch_of(0), optimizer)
    assert (model.used_by_one.item(), model.unused.item()) == (-0.5, 1)


def test_all_leave_out_a_step_that_fails_on_one_and_unused_parameters_stay(work):
    run_job(work, skip_a_bad_step, servers=1)


def add_up():
    """The loss is linear, so each step adds 1 to every weight whenever it comes."""
    rank = dist.get_rank()
    for mode, total in [("async", 10 + 25), ("geo", (10 + 25) / 2)]:
        layer = ps.torch.Embedding(
            ps.connect().sparse_table(mode, 1, ps.optim.SGD(1), ps.init.Zeros())
        )
        layer.offset = nn.Parameter(torch.full((300,), 100.0 + rank))
        optimizer = ps.torch.DistributedOptimizer(
            torch.optim.SGD(layer.parameters(), 1), layer, mode, k_steps=4
        )
        for epoch in (1, 2):
            with optimizer.join():
                for _ in range([10, 25][rank]):
                    step(
                        lambda ids, layer=layer: -layer(ids).sum() - layer.offset.sum(),
                        [1, 2],
                        optimizer,
                    )
            assert_close(layer.offset.detach(), torch.full((300,), 100 + epoch * total))
            assert_close(layer.eval()([1, 2]).detach(), [[epoch * total]] * 2)
            layer.train()
            ps.torch.save(f"{mode}-{epoch}", layer, optimizer)
        ps.torch.load(f"{mode}-1", layer, optimizer)
        layer.load_state_dict({"offset": layer.offset.detach() + 7}, strict=False)
        with optimizer.join():
            step(
                lambda ids, layer=layer: 0 * (layer(ids).sum() + layer.offset.sum()), [1], optimizer
            )
        assert_close(layer.offset.detach(), torch.full((300,), 107 + total))


def test_async_and_geo_lose_no_step_and_end_with_one_model(work):
    run_job(work, add_up)


def auc(scores, labels):
    negatives = scores[labels == 0].sort().values
    places = [
        torch.searchsorted(negatives, scores[labels == 1], right=right) for right in (False, True)
    ]
    return (places[0] + places[1]).double().mean().item() / 2 / len(negatives)


def read_a9a(path):
    lines = [line.split() for line in Path(path).read_text().splitlines()]
    ids = [
        [int(word.split(":")[0]) for word in line[1:]] + [0] * (16 - len(line)) for line in lines
    ]
    return torch.tensor(ids), torch.tensor([float(int(line[0]) > 0) for line in lines])


def score_each_mode_on_a9a(folder):
    ids, labels = read_a9a(f"{folder}/a9a.train.libsvm")
    test_ids, test_labels = read_a9a(f"{folder}/a9a.test.libsvm")
    for seed in range(5):
        aucs = []
        for mode in ("sync", "async", "geo"):
            table = ps.connect().sparse_table(
                f"{mode}-{seed}", 1, ps.optim.Adagrad(0.1), ps.init.Uniform(seed=seed)
            )
            torch.manual_seed(seed)
            bag = ps.torch.EmbeddingBag(table, "sum", padding_idx=0)
            bag.bias = nn.Parameter(torch.zeros(1))
            optimizer = ps.torch.DistributedOptimizer(
                torch.optim.Adam(bag.parameters(), 0.003), bag, mode
            )
            order = torch.cat([torch.randperm(len(ids)) for _ in range(3)])[dist.get_rank() :: 2]
            with optimizer.join():
                for batch in order.split(256):
                    optimizer.zero_grad()
                    nn.functional.binary_cross_entropy_with_logits(
                        bag(ids[batch])[:, 0] + bag.bias, labels[batch]
                    ).backward()
                    optimizer.step()
            aucs.append(auc(bag.eval()(test_ids)[:, 0], test_labels))
        print(*aucs)


def test_async_and_geo_are_as_good_as_sync_on_a9a_over_five_seeds(work, real_data):
    output = run_job(work, score_each_mode_on_a9a, str(real_data))[0].stdout
    aucs = np.array([line.split() for line in output.splitlines()], float)
    assert aucs.shape == (5, 3)
    assert aucs.min() > 0.895
    assert np.abs(aucs - aucs[:, :1]).max() <= 0.002
