"""PaddlePaddle's way to run one script as each server and trainer of a job."""

from parashard._admission import CountFilterEntry, ProbabilityEntry
from parashard.distributed.fleet import base, metrics, util
from parashard.distributed.fleet._data_generator import MultiSlotDataGenerator
from parashard.distributed.fleet._gpu import begin_pass, end_pass
from parashard.distributed.fleet._persistables import load_model, save_persistables, shrink
from parashard.distributed.fleet._roles import (
    barrier_worker,
    init,
    init_server,
    init_worker,
    is_first_worker,
    is_server,
    is_worker,
    run_server,
    server_endpoints,
    server_index,
    server_num,
    stop_worker,
    worker_endpoints,
    worker_index,
    worker_num,
)
from parashard.distributed.fleet._strategy import DistributedStrategy
from parashard.distributed.fleet._training import (
    TrainResult,
    distributed_optimizer,
    train_from_dataset,
)
from parashard.distributed.fleet.base.role_maker import PaddleCloudRoleMaker

__all__ = [
    "CountFilterEntry",
    "DistributedStrategy",
    "MultiSlotDataGenerator",
    "PaddleCloudRoleMaker",
    "ProbabilityEntry",
    "TrainResult",
    "barrier_worker",
    "base",
    "begin_pass",
    "distributed_optimizer",
    "end_pass",
    "init",
    "init_server",
    "init_worker",
    "is_first_worker",
    "is_server",
    "is_worker",
    "load_model",
    "metrics",
    "run_server",
    "save_persistables",
    "server_endpoints",
    "server_index",
    "server_num",
    "shrink",
    "stop_worker",
    "train_from_dataset",
    "util",
    "worker_endpoints",
    "worker_index",
    "worker_num",
]
