"""PyTorch models under fleet."""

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


def set_up(mode):
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = mode != "sync"
    strategy.a_sync_configs = {"k_steps": 5 if mode == "geo" else 0, "max_merge_var_num": 4}
    fleet.init(strategy=strategy)
    dataset = dist.QueueDataset()
    dataset.init(10, use_var=[dist.Slot(name, [-1, 1], "int64") for name in ("y", "ids")])
    dataset.set_filelist(fleet.util.get_file_shard(["long", "short"]))
    dataset.set_date("20211111")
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


@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_a_job_with_uneven_files_learns_and_another_goes_on_from_it(work, mode):
    write_data(work)
    run_job(work, train_and_save, mode)
    row = work.row("model", 4, "ids")
    assert (row["shows"], row["clicks"], row["last_seen"]) == (280, 280, "20211111")
    run_job(work, go_on_from_the_model, mode, False, servers=1, server=serve_the_model)
    start(work, go_on_from_the_model, mode, True).succeed()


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
    other = Regression()
    assert (
        fleet.train_from_dataset(other, dataset, torch.optim.SGD(other.parameters(), 0.1)).samples
        == 700
    )


def test_local_mode_with_a_loop_of_ones_own(work):
    write_data(work)
    start(work, step_by_hand).succeed()
