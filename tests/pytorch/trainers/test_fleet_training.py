"""PyTorch models under fleet."""

from pathlib import Path

import pytest
import torch
from torch import nn

import parashard as ps
from models import assert_close
from parashard import distributed as dist
from parashard.distributed import fleet
from processes import fails, run_job, start


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag = ps.torch.EmbeddingBag(
            ps.connect().sparse_table("ids", 2, ps.optim.Adagrad(0.3)), "sum"
        )
        self.head = nn.Linear(2, 1)
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, batch):
        self.batches += self.training
        return (self.head(self.bag(*batch["ids"]))[:, 0] - batch["y"][0]).square().mean()


def write_data(work):
    for name, count in [("long", 600), ("short", 100)]:
        work.write(name, "".join(f"1 {i % 5 // 4} 1 {i % 5}\n" for i in range(count)))


def data_of(files):
    dataset = dist.QueueDataset()
    dataset.init(10, use_var=[dist.Slot(name, [-1, 1], "int64") for name in ("y", "ids")])
    dataset.set_filelist(files)
    dataset.set_date("20211111")
    return dataset


def set_up(mode):
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = mode != "sync"
    strategy.a_sync_configs = {"k_steps": 5 if mode == "geo" else 0, "max_merge_var_num": 4}
    fleet.init(strategy=strategy)
    dataset = data_of(fleet.util.get_file_shard(["long", "short"]))
    model = Regression()
    return model, fleet.distributed_optimizer(torch.optim.Adam(model.parameters(), 0.02)), dataset


def train_and_save(mode):
    model, optimizer, dataset = set_up(mode)
    fleet.init_worker()
    for _ in range(2):
        result = fleet.train_from_dataset(model, dataset, stat_var_names=["y"], click_var_name="y")
    assert (result.samples, result.stats) == [(600, {"y": 120}), (100, {"y": 20})][
        fleet.worker_index()
    ]
    fleet.save_persistables("model")
    if fleet.is_first_worker():
        score = fleet.train_from_dataset(model.eval(), dataset).loss
        assert score < 0.01
        torch.save([model.state_dict(), optimizer.state_dict()["state"], score], "expected")
    fleet.stop_worker()


def serve_the_model():
    fleet.init()
    fleet.init_server("model")
    fleet.run_server()


def go_on_from_the_model(mode, loads):
    model, optimizer, dataset = set_up(mode)
    fleet.init_worker()
    if loads:
        fleet.load_model("model")
        fleet.save_persistables("again")
        fleet.load_model("again")
    dataset.set_filelist(["long"])
    score = fleet.train_from_dataset(model.eval(), dataset).loss
    assert model.batches == 120
    torch.testing.assert_close(
        [model.state_dict(), optimizer.state_dict()["state"], score], torch.load("expected")
    )
    fleet.stop_worker()


def score_with_no_optimizer(loads):
    dataset = data_of(["long"])
    fleet.init()
    model = Regression()
    fleet.init_worker()
    if loads:
        fleet.load_model("model")
    assert_close(fleet.train_from_dataset(model.eval(), dataset).loss, torch.load("expected")[2])
    assert model.batches == 120
    fleet.stop_worker()


@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_a_job_with_uneven_files_learns_and_another_goes_on_from_it(work, mode):
    write_data(work)
    run_job(work, train_and_save, mode)
    row = work.row("model", 4, "ids")
    assert (row["shows"], row["clicks"], row["last_seen"]) == (280, 280, "20211111")
    run_job(work, go_on_from_the_model, mode, False, servers=1, server=serve_the_model)
    start(work, go_on_from_the_model, mode, True).succeed()
    run_job(work, score_with_no_optimizer, False, servers=1, trainers=1, server=serve_the_model)
    start(work, score_with_no_optimizer, True).succeed()


def serve_with_a_log():
    fleet.init()
    fleet.init_server("model", dir="state", durability="log")
    fleet.run_server()


def go_on_and_note_the_weights(mode):
    model, _, dataset = set_up(mode)
    fleet.init_worker()
    if Path("weights").exists():
        assert_close(model.head.weight.detach(), torch.load("weights"))
    fleet.train_from_dataset(model, dataset)
    if mode == "sync":
        fleet.save_persistables("later")
    torch.save(model.head.weight.detach(), "weights")
    fleet.stop_worker()


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_job_that_recovers_its_tables_does_not_go_back_to_its_first_weights(work, mode):
    write_data(work)
    run_job(work, train_and_save, mode)
    for _ in range(2):
        options = {"servers": 1, "trainers": 1, "server": serve_with_a_log}
        run_job(work, go_on_and_note_the_weights, mode, **options)


def step_by_hand():
    model, optimizer, dataset = set_up("sync")
    fleet.init_worker()
    for batch in dataset:
        loss = model({name: tuple(map(torch.from_numpy, slot)) for name, slot in batch.items()})
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert_close(loss.detach(), 0, 0.01)
    with fails(ValueError, "no optimizer"):
        fleet.train_from_dataset(Regression(), dataset)
    with fails(ValueError, "one of 'y', 'ids', not 'x'"):
        fleet.train_from_dataset(model, dataset, stat_var_names=["x"])
    with fails(TypeError, "must return its loss"):
        fleet.train_from_dataset(lambda _: None, dataset)
    with fails(ValueError, "in eval mode, but has an optimizer"):
        fleet.train_from_dataset(model.eval(), dataset, optimizer)
    added = ps.torch.EmbeddingBag(ps.connect().table("ids"))
    optimizer, before = fleet.distributed_optimizer(None), len(added.table)
    added([[77]]).sum().backward()
    optimizer.step()
    assert len(added.table) == before + 1
    other = Regression()
    with fails(RuntimeError, "another model's"):
        fleet.train_from_dataset(other, dataset, torch.optim.SGD(other.parameters(), 0.1))
    other.bag.reset_parameters()
    assert (
        fleet.train_from_dataset(other, dataset, torch.optim.SGD(other.parameters(), 0.1)).samples
        == 700
    )


def test_local_mode_with_a_loop_of_ones_own(work):
    write_data(work)
    start(work, step_by_hand).succeed()


def prefetch_each_next_batch():
    fleet.init()
    model = Regression()
    optimizer = fleet.distributed_optimizer(torch.optim.SGD(model.parameters(), 0.1))
    fleet.init_worker()
    waiting = []
    model.bag.register_forward_pre_hook(
        lambda layer, _: waiting.append(len(layer._transient.prefetched))
    )
    fleet.train_from_dataset(model, data_of(["ids"]), optimizer)
    # A prefetch of the wrong ids would not be used, and the next would join it.
    assert waiting == [0, 1, 1, 1]
    fleet.stop_worker()


def test_a_datasets_next_batch_is_prefetched(work):
    work.write("ids", "".join(f"1 {i % 2} 1 {100 + i}\n" for i in range(35)))
    start(work, prefetch_each_next_batch).succeed()
