"""PyTorch models with use_ps_gpu, on the host back end."""

import re
import signal
import threading

import numpy as np
import pytest
import torch
from torch import nn

import parashard as ps
from harness import ROOT, wait_until
from parashard import distributed as dist
from parashard.distributed import fleet
from processes import IMPATIENT, absent_cluster, fails, run_job, start, start_job, strike_self

SLOTS = [dist.Slot("x", [-1, 1], "float32"), dist.Slot("y", [-1, 1], "float32")]
IDS = dist.Slot("ids", [-1, 1], "int64")


def set_up(**configs):
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    strategy.a_sync_configs = {"launch_barrier": False, "use_ps_gpu": 1, **configs}
    fleet.init(fleet.PaddleCloudRoleMaker(), strategy=strategy)


def load(files, slots=(*SLOTS, IDS)):
    dataset = dist.InMemoryDataset()
    dataset.init(batch_size=32, pipe_command="cat", use_var=list(slots))
    dataset.set_filelist(files)
    dataset.set_date("20211111")
    dataset.load_into_memory(is_shuffle=True)
    return dataset


def write_data(work):
    for name, count in [("0", 900), ("1", 300)]:
        work.write(name, "".join(f"1 0.6 1 {i % 20 / 20} 1 {i % 20}\n" for i in range(count)))


class SquaredError(nn.Module):
    def forward(self, batch):
        return (batch["x"] - batch["y"]).square().mean()


class Corrected(nn.Module):
    def __init__(self):
        super().__init__()
        table = ps.connect().sparse_table("ids", 1, ps.optim.Adagrad(0.2))
        self.bag = ps.torch.EmbeddingBag(table, "sum")

    def forward(self, batch):
        return (batch["x"] + self.bag(*batch["ids"]) - batch["y"]).square().mean()


def traffic():
    """The rows that were pulled, pushed, fetched and written back."""
    return ps.connect()._connection.core().traffic()["ids"]


def train_with_no_parameters():
    set_up()
    dataset = load(["data"], SLOTS)
    fleet.distributed_optimizer(None)
    fleet.init_worker()
    result = fleet.train_from_dataset(SquaredError(), dataset, stat_var_names=["x"])
    fleet.stop_worker()
    assert (result.loss, result.stats["x"]) == pytest.approx((0.01, 0.6), rel=1e-5)


def test_a_model_with_no_parameters_needs_no_one_else(work):
    work.write("data", "1 0.6 1 0.7\n")
    start(work, train_with_no_parameters, **absent_cluster(work)).succeed()


def train_with_an_embedding():
    set_up()
    model = Corrected()
    dataset = load([str(fleet.worker_index())])
    fleet.distributed_optimizer(None)
    fleet.init_worker()
    for passes in 1, 2, 3:
        result = fleet.train_from_dataset(model, dataset, stat_var_names=["x"])
        assert traffic() == (0, 0, 20, 20 * passes)
        dataset.preload_into_memory()
        fleet.barrier_worker()
        dataset.wait_preload_done()
    assert result.loss < 1e-3
    assert fleet.train_from_dataset(model.eval(), dataset).loss < 1e-3
    fleet.save_persistables("model")
    fleet.stop_worker()


def test_with_an_embedding_it_learns_and_each_row_is_fetched_once(work):
    write_data(work)
    trainers = run_job(work, train_with_an_embedding, TEST_MODE="1", CUDA_VISIBLE_DEVICES="")
    assert [run.stderr.count("use_ps_gpu runs on the processor") for run in trainers] == [1, 0]
    row = work.row("model", 4, "ids")
    assert (row["shows"], row["last_seen"]) == (3 * 60, "20211111")


def make_mistakes():
    set_up(device="cpu")
    model, dataset = Corrected(), load(["0"])
    optimizer = fleet.distributed_optimizer(None)
    table = model.bag.table
    with fails(RuntimeError, "no pass is under way"):
        fleet.end_pass()
    with fails(TypeError, "needs an InMemoryDataset"):
        fleet.begin_pass(dist.QueueDataset())
    with fails(ValueError, "'ids'", "not 'x'"):
        fleet.begin_pass(dataset, slots={"ids": ["x"]})
    before = table.pull([1, 2])

    fleet.begin_pass(dataset)
    with fails(RuntimeError, "a pass is under way"):
        fleet.begin_pass(dataset)
    with fails(ValueError, 'table "ids": the id 20 is not among the keys of this pass'):
        model.bag([[1, 20]])
    with fails(ValueError, "offsets must start at 0"):
        model.bag([1, 2], [0, 3])
    with fails(RuntimeError, "cannot save while a pass has the rows"):
        fleet.save_persistables("model")
    with fails(ps.Error, "pass"):
        table.push([1], [[1]])
    (model.bag([[2]]) * torch.inf).sum().backward()
    with fails(ValueError, "key 2"):
        optimizer.step()
    assert model.bag(torch.zeros(0, 3, dtype=torch.int64)).shape == (0, 1)
    model.bag([[1]]).sum().backward()
    optimizer.step()
    assert np.array_equal(table.pull([1, 2]), before)
    fleet.end_pass()
    assert (table.pull([1, 2]) - before).ravel() == pytest.approx([-0.2, 0])
    assert len(table) == 1

    def crash(batch):
        model.bag([[3]]).sum().backward()
        optimizer.step()
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        fleet.train_from_dataset(crash, dataset, optimizer)
    assert len(table) == 1
    fleet.train_from_dataset(model, dataset)
    assert len(table) == 20


def test_mistakes_are_named_and_lose_nothing(work):
    write_data(work)
    start(work, make_mistakes).succeed()


def insist_on_a_gpu():
    set_up(device="cuda")
    with fails(RuntimeError, "use_ps_gpu cannot use a GPU: "):
        fleet.train_from_dataset(Corrected(), load(["0"]))


def test_cuda_is_an_error_with_no_gpu(work):
    write_data(work)
    start(work, insist_on_a_gpu, CUDA_VISIBLE_DEVICES="").succeed()


def take_uneven_steps():
    set_up(device="cpu")
    model, dataset = Corrected(), load(["0"])
    optimizer = fleet.distributed_optimizer(None)
    fleet.init_worker()
    fleet.begin_pass(dataset)
    with fails(ValueError, "trainer 1 ends the pass while trainer 0 takes a step", "join()"):
        if fleet.is_first_worker():
            model.bag([[1]]).sum().backward()
            optimizer.step()
        fleet.end_pass()


def test_uneven_steps_with_no_join_are_an_error(work):
    write_data(work)
    run_job(work, take_uneven_steps)


def die_in_the_second_pass(victim):
    set_up(device="cpu")
    model, dataset = Corrected(), load([str(fleet.worker_index())])
    fleet.init_worker()
    fleet.train_from_dataset(model, dataset)
    np.save(f"rows{fleet.worker_index()}", model.bag.table.pull(range(20)))
    fleet.begin_pass(dataset)
    fleet.train_from_dataset(model, dataset)
    if fleet.worker_index() == victim:
        strike_self("SIGKILL")
    fleet.train_from_dataset(model, dataset)
    fleet.end_pass()


def look_at_the_rows(address):
    table = ps.connect([address]).table("ids")
    assert np.array_equal(table.pull(range(20)), np.load("rows0.npy"))

    def is_free():
        try:
            table.push([1], [[0]])
        except ps.Error:
            return False
        return True

    wait_until(is_free)


def serve_with_a_log():
    fleet.init()
    fleet.init_server(dir="state")
    fleet.run_server()


@pytest.mark.parametrize("victim", [0, 1])
def test_a_trainer_killed_in_mid_pass_leaves_the_servers_as_at_its_start(work, victim):
    write_data(work)
    (server,), trainers = start_job(
        work, die_in_the_second_pass, victim, servers=1, server=serve_with_a_log, **IMPATIENT
    )
    assert trainers[victim].wait() == -signal.SIGKILL
    assert re.search(f"(rank|trainer) {victim} ", trainers[1 - victim].fail())
    server.wait()
    _, address = work.serve("--dir", "state/server-0-of-1", **IMPATIENT)
    start(work, look_at_the_rows, address).succeed()


@pytest.mark.parametrize("trainers", [1, 3])
def test_every_layer_and_rule_learns_as_in_sync_training_on_uneven_data(work, trainers):
    for way in "servers", "cpu":
        script = ROOT / "tools/gpu_check/train_layers.py"
        work.launch("--server_num", 2, "--trainer_num", trainers, script, way, way).succeed()
    in_passes, in_sync = np.loadtxt(work.folder / "cpu"), np.loadtxt(work.folder / "servers")
    np.testing.assert_allclose(in_passes, in_sync, rtol=0, atol=1e-5)


def score_and_reload_inside_a_pass():
    set_up(device="cpu")
    model, dataset = Corrected(), load([str(fleet.worker_index())])
    fleet.init_worker()
    fleet.begin_pass(dataset)
    for _ in range(3):
        fleet.train_from_dataset(model, dataset)
        dataset.local_shuffle()
    assert fleet.metrics.max(fleet.train_from_dataset(model.eval(), dataset).loss) < 1e-3
    if fleet.is_first_worker():
        assert fleet.train_from_dataset(model, dataset).loss < 1e-3
    fleet.end_pass()
    assert traffic() == (0, 0, 20, 20)

    fleet.begin_pass(dataset)
    if fleet.is_first_worker():
        dataset.set_filelist(["new"])
        dataset.load_into_memory()
    fleet.train_from_dataset(model.train(), dataset)
    fleet.end_pass()
    assert len(model.bag.table) == 21


def test_a_pass_serves_several_epochs_scoring_and_new_data(work):
    write_data(work)
    work.write("new", "1 0 1 1 1 77\n")
    run_job(work, score_and_reload_inside_a_pass)


def train_in_parts():
    rows = []
    for memory in None, 500:
        set_up(device="cpu", gpu_memory=memory)
        model, dataset = Corrected(), load(["0"])
        dataset.init(batch_size=4, use_var=[*SLOTS, IDS])
        fleet.init_worker()
        fleet.load_model("start") if rows else fleet.save_persistables("start")
        before = traffic()[2]
        fleet.train_from_dataset(model, dataset)
        assert (traffic()[2] - before > 100) == bool(rows)
        rows.append(model.bag.table.pull(range(20)))
    assert np.array_equal(*rows)


def test_a_pass_that_does_not_fit_gives_the_same_rows(work):
    write_data(work)
    run_job(work, train_in_parts)


def stop_with_a_pass_under_way():
    set_up(device="cpu")
    model, dataset = Corrected(), load(["0"])
    fleet.begin_pass(dataset)
    fleet.train_from_dataset(model, dataset)
    fleet.stop_worker()
    assert len(model.bag.table) == 0


def test_a_pass_that_is_not_ended_is_dropped_with_a_notice(work):
    write_data(work)
    run = start(work, stop_with_a_pass_under_way)
    run.succeed()
    assert run.stderr.count("the tables lack its latest steps") == 1


def save_a_wide_table():
    ps.connect().sparse_table("wide", 2000, ps.optim.SGD(1), ps.init.Zeros())
    ps.connect().save("model")


def serve_the_model():
    fleet.init()
    fleet.init_server("model", dir="state")
    fleet.run_server()


def go_on_with_the_wide_table(dies):
    set_up(device="cpu")
    table = ps.connect().sparse_table("wide", 2000, ps.optim.SGD(1), ps.init.Zeros())
    bag = ps.torch.EmbeddingBag(table, "sum")
    optimizer = fleet.distributed_optimizer(None)
    fleet.init_worker()
    if not dies:
        assert (len(table), table.pull(0)[0]) == (1, 5)
        return
    table.assign([0], np.full((1, 2000), 5))
    fleet.save_persistables("model")
    fleet.begin_pass(load(["many"], [IDS]))
    bag(torch.arange(30_000)[None]).sum().backward()
    optimizer.step()
    threading.Thread(target=fleet.end_pass).start()
    wait_until(lambda: len(table) > 1)
    strike_self("SIGKILL")


def test_a_job_killed_in_the_write_back_goes_back_to_its_latest_save(work):
    work.write("many", "".join(f"1 {key}\n" for key in range(30_000)))
    start(work, save_a_wide_table).succeed()
    cluster = {"trainers": 1, "server": serve_the_model, **IMPATIENT}
    servers, (trainer,) = start_job(work, go_on_with_the_wide_table, True, **cluster)
    assert trainer.wait() == -signal.SIGKILL, trainer.stderr
    for server in servers:
        server.wait()
    (trainer,) = run_job(work, go_on_with_the_wide_table, False, **cluster)
    assert "write-back was cut short" in trainer.stderr
