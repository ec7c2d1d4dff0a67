"""fleet without PyTorch."""

import math

import numpy as np
import pytest

import parashard as ps
from parashard import distributed as dist
from parashard.distributed import fleet
from processes import absent_cluster, fails, run_job, start, start_job


def sums():
    return ps.connect().sparse_table("sums", 1, ps.optim.SGD(lr=1), ps.init.Zeros())


def serve(dirname=None):
    fleet.init(fleet.base.role_maker.PaddleCloudRoleMaker())
    assert (fleet.is_server(), fleet.is_worker(), fleet.is_first_worker()) == (True, False, False)
    table = sums()
    with fails(RuntimeError, "is a server", "run_server"):
        table.pull(1)
    fleet.init_server(dirname, memory="64MiB", dir=f"state-{dirname}")
    fleet.run_server()
    print("server", fleet.server_index(), "of", fleet.server_num())


def work_together():
    fleet.init()
    rank = fleet.worker_index()
    assert (fleet.worker_num(), fleet.is_first_worker()) == (3, rank == 0)
    assert fleet.util.get_file_shard(list("abcde")) == [["a", "b"], ["c", "d"], ["e"]][rank]
    fleet.init_worker()
    table = sums()
    table.push_async([1, 10 + rank], [[-1], [-1]], clicks=[1, 0])
    fleet.barrier_worker()
    assert table.pull(1)[0] == 3
    fleet.save_persistables("model")
    assert fleet.shrink() == 3
    table.push_async([1], [[-1]])
    assert fleet.save_persistables("model", mode=1).endswith("version-000002")
    with fails(FileNotFoundError, "nowhere"):
        fleet.load_model("nowhere")
    fleet.load_model("model/version-000001")
    assert (table.pull(1)[0], len(table)) == (3, 4)

    metrics = fleet.metrics
    assert metrics.sum([rank, 1]).tolist() == [3, 3]
    assert (metrics.max(rank), metrics.min(np.array([-rank]))[0]) == (2, -2)
    assert metrics.auc([0, rank == 0, rank == 1], [1, rank == 2, 0]) == 7.5 / 8
    assert (metrics.mae(rank, 2), metrics.rmse(8, 2), metrics.acc(1, 4)) == (0.5, 2, 0.25)
    fleet.stop_worker()
    with fails(RuntimeError, "has left"):
        fleet.barrier_worker()


def serve_the_model():
    serve("model")


def print_the_model():
    fleet.init()
    fleet.init_worker()
    print(sums().pull(1)[0], len(sums()))


def test_a_job_saves_loads_shrinks_and_sums_and_the_next_starts_from_it(work):
    servers, trainers = start_job(work, work_together, trainers=3, server=serve)
    for run in trainers:
        run.succeed()
    assert [run.succeed() for run in servers] == ["server 0 of 2\n", "server 1 of 2\n"]
    (trainer,) = run_job(work, print_the_model, servers=3, trainers=1, server=serve_the_model)
    assert trainer.stdout == "6.0 1\n"


def test_a_server_names_a_missing_checkpoint_to_start_from(work):
    (server,), _ = start_job(work, print_the_model, servers=1, trainers=1, server=serve_the_model)
    assert f"cannot load {work.folder}/model" in server.fail()


def disagree():
    fleet.init()
    fleet.barrier_worker() if fleet.is_first_worker() else fleet.metrics.sum(1)


def test_trainers_that_wait_in_different_calls_are_told(work):
    for run in start_job(work, disagree)[1]:
        assert "to pass a barrier" in run.fail().replace("for them", "for the others")


def score_with_no_parameters(use_ps_gpu):
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    strategy.a_sync_configs = {"launch_barrier": False, "use_ps_gpu": use_ps_gpu}
    fleet.init(strategy=strategy)
    dataset = dist.InMemoryDataset()
    dataset.init(
        32, pipe_command="cat", use_var=[dist.Slot(name, [-1, 1], "float32") for name in "xy"]
    )
    dataset.set_filelist(["data"])
    dataset.set_date("20211111")
    dataset.load_into_memory(is_shuffle=True)
    fleet.init_worker()
    result = fleet.train_from_dataset(
        lambda batch: (batch["x"] - batch["y"]) ** 2, dataset, stat_var_names=["x"]
    )
    assert (result.loss, result.samples, result.stats["x"]) == pytest.approx(
        (0.01, 1, 0.6), rel=1e-5
    )
    dataset.set_filelist([])
    dataset.load_into_memory()
    assert math.isnan(fleet.train_from_dataset(print, dataset).loss)
    fleet.stop_worker()


@pytest.mark.parametrize("use_ps_gpu", [0, 1])
@pytest.mark.parametrize("has_role", [False, True])
def test_a_model_with_no_parameters_needs_no_server(work, has_role, use_ps_gpu):
    work.write("data", "1 0.6 1 0.7\n")
    role = absent_cluster(work) if has_role else {}
    start(work, score_with_no_parameters, use_ps_gpu, **role).succeed()


def init_as_paddle_scripts_do():
    for role_maker in (None, fleet.PaddleCloudRoleMaker()):
        with fails(ValueError, "is_collective must be False", "init_parallel_env"):
            fleet.init(role_maker, is_collective=True)
    with fails(ValueError, "is_collective must be False"):
        fleet.PaddleCloudRoleMaker(is_collective=True)
    with fails(RuntimeError, "has not called fleet.init"):
        fleet.worker_num()
    fleet.init(fleet.PaddleCloudRoleMaker(is_collective=False), is_collective=False)
    assert fleet.worker_endpoints() == []
    assert fleet.server_endpoints() == ps.connect().endpoints


def test_is_collective_may_only_be_false(work):
    start(work, init_as_paddle_scripts_do).succeed()


def test_paddles_executor_is_named_as_the_fault():
    with fails(TypeError, "takes no executor"):
        fleet.save_persistables(None, "model")


def test_the_strategy_checks_its_settings():
    strategy = fleet.DistributedStrategy()
    with pytest.warns(UserWarning, match="do nothing.*thread_pool_size"):
        strategy.a_sync_configs = {"k_steps": 4, "thread_pool_size": 2}
    assert (strategy.a_sync_configs["k_steps"], strategy.a_sync_configs["send_queue_size"]) == (
        4,
        16,
    )
    with fails(ValueError, "'k_steps'", "not 'ksteps'"):
        strategy.a_sync_configs = {"ksteps": 4}
    with fails(ValueError, "'cuda'", "not 'gpu'"):
        strategy.a_sync_configs = {"use_ps_gpu": 1, "device": "gpu"}
    with pytest.raises(AttributeError, match=r"no 'sparse_table_configs'.*of sparse_table"):
        strategy.sparse_table_configs = {}
    own = type("Own", (fleet.DistributedStrategy,), {})()
    own.name = "mine"
    assert (own.name, own.a_sync) == ("mine", False)
