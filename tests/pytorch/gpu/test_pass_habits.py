"""Clipping, scaling, schedules and compiling in a pass, on the host back end."""

import contextlib
import copy

import pytest
import torch
from torch import nn

import parashard as ps
from models import IDS, assert_close, batch_of
from parashard import distributed as dist
from parashard.distributed import fleet
from processes import fails, run_job, start


class EveryLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.single = nn.Embedding.from_pretrained(torch.randn(IDS, 3), False, padding_idx=1)
        modes = ("sum", "mean", "max")
        self.bags = nn.ModuleList(nn.EmbeddingBag(IDS, 3, mode=one, padding_idx=2) for one in modes)
        self.bags[1].weight = self.bags[0].weight
        self.head = nn.Linear(3, 1)

    def forward(self, ids):
        rows, offsets = self.single(ids).sum(1), torch.tensor([0, 0, 5, 6])
        for bag in self.bags:
            weights = ids / IDS if bag.mode == "sum" else None
            rows = rows + bag(ids, per_sample_weights=weights) + bag(ids.flatten(), offsets)
        return self.head(rows).square().mean()


def set_up():
    strategy = fleet.DistributedStrategy()
    strategy.a_sync_configs = {"use_ps_gpu": True, "device": "cpu"}
    fleet.init(strategy=strategy)
    dataset = dist.InMemoryDataset()
    dataset.init(batch_size=10, use_var=[dist.Slot("ids", [-1, 1], "int64")])
    dataset.set_filelist(["ids"])
    dataset.load_into_memory()
    torch.manual_seed(0)
    plain = EveryLayer()
    ours = ps.torch.shard(copy.deepcopy(plain))
    optimizer = fleet.distributed_optimizer(torch.optim.SGD(ours.parameters(), 0.1), model=ours)
    fleet.init_worker()
    return dataset, plain, ours, optimizer


@pytest.fixture(autouse=True)
def data(work):
    work.write("ids", "".join(f"1 {key}\n" for key in range(IDS)))


def train(model, optimizer, ranks, steps, **options):
    """On the batches of these ranks. Rank 0 runs out of them after four steps."""
    scaler = torch.amp.GradScaler("cpu", init_scale=64)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)
    for index in range(steps):
        model.zero_grad()
        model.train(index != 1)
        for part in range(2):
            active = [rank for rank in ranks if index < 4 or rank > 0]
            losses = [model(batch_of(100 * index + 10 * part + rank, 4)[0]) for rank in active]
            overflows = index == 2 and ranks[-1] == fleet.worker_num() - 1
            scaler.scale(sum(losses) / len(ranks) * (torch.inf if overflows else 1)).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        scaler.step(optimizer, **options)
        scaler.update()
        schedule.step()


def match_pytorch(compiles):
    dataset, plain, ours, optimizer = set_up()
    rank, count = fleet.worker_index(), fleet.worker_num()
    train(plain, torch.optim.SGD(plain.parameters(), 0.1), range(count), 2 + 2 * count)
    model = torch.compile(ours, fullgraph=True, backend="aot_eager") if compiles else ours
    fleet.begin_pass(dataset)
    with optimizer.join():
        train(model, optimizer, [rank], 4 + 2 * rank, clicks=[1, 0, 0, 0] * 2)
    with fails(RuntimeError, "end_pass"):
        ours.state_dict()
    fleet.end_pass()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())

    # Shows and clicks are as without a pass.
    counts = [table["counts"] for table in optimizer.state_dict()["tables"]]
    _, _, ours, optimizer = set_up()
    with optimizer.join():
        train(ours, optimizer, [rank], 4 + 2 * rank, clicks=[1, 0, 0, 0] * 2)
    for expected, table in zip(counts, optimizer.state_dict()["tables"], strict=True):
        assert expected[:, 1].sum() > 0
        assert_close(table["counts"], expected, 0)


@pytest.mark.parametrize(("trainers", "compiles"), [(1, True), (2, False)])
def test_a_pass_obeys_a_scaler_clipping_and_a_schedule(work, trainers, compiles):
    run_job(work, match_pytorch, compiles, trainers=trainers, servers=1)


def count_launches():
    dataset, _, ours, optimizer = set_up()
    fleet.begin_pass(dataset)
    device, costs = ps.connect()._connection.open_pass.pass_device.core, []
    for context in optimizer.no_sync, contextlib.nullcontext:
        before = device.launches_and_waits()
        with context():
            ours(batch_of(0, 4)[0]).backward()
        optimizer.step()
        ours.zero_grad()
        costs.append(
            [now - then for now, then in zip(device.launches_and_waits(), before, strict=True)]
        )
    fleet.end_pass()
    assert costs[0] == costs[1]


def test_averaging_after_backward_costs_the_device_no_launch_and_no_wait(work):
    run_job(work, count_launches, servers=1)


def decay_in_and_outside_a_pass():
    dataset, results = set_up()[0], []
    for is_in_a_pass in False, True:
        rule = ps.optim.AdamW(0.1, weight_decay=2)
        layer = ps.torch.Embedding.from_pretrained(torch.ones(IDS, 3), False, optimizer=rule)
        optimizer = fleet.distributed_optimizer(None, model=layer)
        if is_in_a_pass:
            fleet.begin_pass(dataset)
        layer(torch.tensor([1])).sum().backward()
        optimizer.step()
        if is_in_a_pass:
            fleet.end_pass()
        results.append(layer.table.pull([0, 1])[:, 0].tolist())
    assert_close(results, [[1, 0.7]] * 2)


def test_adamw_decays_in_a_pass_as_on_the_servers(work):
    start(work, decay_in_and_outside_a_pass).succeed()
