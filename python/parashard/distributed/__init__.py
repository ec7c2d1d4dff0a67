"""Datasets, fleet, RPC, services and collectives, with the names of PaddlePaddle and DGL."""

import importlib as _importlib
import types as _types
import typing as _typing

from parashard._admission import CountFilterEntry, ProbabilityEntry
from parashard._collectives._groups import init_parallel_env, new_group
from parashard._collectives._operations import (
    all_gather,
    all_reduce,
    alltoall,
    barrier,
    broadcast,
    recv,
    reduce,
    reduce_scatter,
    scatter,
    send,
    wait,
)
from parashard._collectives._tasks import Task
from parashard.distributed import rpc
from parashard.distributed._client import (
    client_barrier,
    connect_to_server,
    exit_client,
    recv_response,
    remote_call,
    remote_call_to_machine,
    send_request,
    send_request_to_machine,
    shutdown_servers,
)
from parashard.distributed._collectives import ReduceOp
from parashard.distributed._datasets import InMemoryDataset, QueueDataset
from parashard.distributed._groups import Group
from parashard.distributed._rank import get_rank, get_world_size
from parashard.distributed._server import ServerState
from parashard.distributed._services import Request, Response, read_ip_config, register_service
from parashard.distributed._serving import start_server
from parashard.distributed._slots import Slot

if _typing.TYPE_CHECKING:
    from parashard.distributed import fleet as fleet

__all__ = [
    "CountFilterEntry",
    "Group",
    "InMemoryDataset",
    "ProbabilityEntry",
    "QueueDataset",
    "ReduceOp",
    "Request",
    "Response",
    "ServerState",
    "Slot",
    "Task",
    "all_gather",
    "all_reduce",
    "alltoall",
    "barrier",
    "broadcast",
    "client_barrier",
    "connect_to_server",
    "exit_client",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "new_group",
    "read_ip_config",
    "recv",
    "recv_response",
    "reduce",
    "reduce_scatter",
    "register_service",
    "remote_call",
    "remote_call_to_machine",
    "rpc",
    "scatter",
    "send",
    "send_request",
    "send_request_to_machine",
    "shutdown_servers",
    "start_server",
    "wait",
]


# A script that imports fleet runs its own servers, so this must not import it for the script.
def __getattr__(name: str) -> _types.ModuleType:
    if name == "fleet":
        return _importlib.import_module("parashard.distributed.fleet")
    raise AttributeError(f"module 'parashard.distributed' has no attribute {name!r}")
