"""This process's role, from its start to its end."""

import os
from collections.abc import Collection, Sequence
from typing import TypeVar

from parashard import _connecting, _core
from parashard._cluster import _trainers
from parashard._common import _arguments
from parashard._errors import BadTypeError, StateError
from parashard.distributed.fleet import _gpu, _state
from parashard.distributed.fleet._strategy import DistributedStrategy
from parashard.distributed.fleet.base.role_maker import PaddleCloudRoleMaker

T = TypeVar("T")


def init(
    role_maker: PaddleCloudRoleMaker | None = None,
    strategy: DistributedStrategy | None = None,
    *,
    is_collective: bool = False,
) -> None:
    """Reads the role from the environment. With none, this is the one trainer of a local server.

    A trainer's GPU becomes PyTorch's current one. `is_collective` must be False, as for
    `PaddleCloudRoleMaker`.
    """
    default = PaddleCloudRoleMaker(is_collective)
    _arguments.instance("role_maker", role_maker or default, PaddleCloudRoleMaker)
    _state.start(
        _arguments.instance("strategy", strategy or DistributedStrategy(), DistributedStrategy)
    )
    # The job now knows this trainer to be alive, however long it takes to load its data.
    _trainers.find()
    if is_worker():
        _gpu.use_own_gpu(_state.current().strategy)


def is_server() -> bool:
    """Whether this process is a server."""
    role = _state.current().role
    return role is not None and role.is_server


def is_worker() -> bool:
    """Whether this process is a trainer."""
    return not is_server()


def is_first_worker() -> bool:
    """Whether this process is trainer 0."""
    return is_worker() and worker_index() == 0


def worker_index() -> int:
    """This trainer's rank. It is 0 in a server."""
    role = _state.current().role
    return role.rank if role and not role.is_server else 0


def worker_num() -> int:
    """The number of trainers."""
    role = _state.current().role
    return role.trainer_count if role else 1


def server_index() -> int:
    """This server's place among the servers. It is 0 in a trainer."""
    role = _state.current().role
    return role.rank if role and role.is_server else 0


def server_num() -> int:
    """The number of servers."""
    return len(server_endpoints())


def worker_endpoints() -> list[str]:
    """The trainers' addresses, if the environment gives them."""
    _state.current()
    return [
        one.strip()
        for one in os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        if one.strip()
    ]


def server_endpoints() -> list[str]:
    """The servers' addresses."""
    role = _state.current().role
    return role.servers if role else _connecting.connect().endpoints


def get_file_shard(files: Sequence[T]) -> list[T]:
    """This trainer's block of `files`. The first blocks are one longer if they cannot be even."""
    if isinstance(files, str | bytes) or not isinstance(files, Sequence):
        raise BadTypeError(f"files must be a list, not {type(files).__name__}")
    size, longer = divmod(len(files), worker_num())
    rank = worker_index()
    first = rank * size + min(rank, longer)
    return list(files[first : first + size + (rank < longer)])


def init_server(
    dirname: _arguments.Path | None = None,
    *,
    memory: str | int | None = None,
    dir: _arguments.Path | None = None,
    durability: str | None = None,
    replicas: int = 1,
    allow_dirs: Collection[_arguments.Path] = (),
) -> None:
    """Sets up this server, which starts from the checkpoint in `dirname` if that is given.

    `memory` is its budget, such as "8GiB", and `dir` the job's folder for spills and logs.
    `replicas` is how many servers hold each row, and must be the same on all. Trainers may save and
    load under the current folder, `dirname` and `allow_dirs`.
    """
    if not is_server():
        raise StateError("only servers call fleet.init_server(), and this process is a trainer")
    checkpoint = b"" if dirname is None else _arguments.path("dirname", dirname)
    allowed = [
        os.fsdecode(path)
        for path in (b".", checkpoint, *_arguments.paths("allow_dirs", allow_dirs))
        if path
    ]
    _state.current().server = (
        _connecting.server_options(memory, dir, durability, allowed, replicas),
        checkpoint,
    )


def run_server() -> None:
    """Serves until every trainer has stopped, and raises if the job fails."""
    fleet = _state.current()
    if fleet.role is None or fleet.server is None:
        raise StateError("fleet.run_server() must follow fleet.init_server(), in a server")
    _core.serve_role(fleet.role, *fleet.server)


def init_worker() -> None:
    """Waits for the servers, and gives all trainers the dense parameters of trainer 0."""
    fleet = _state.current()
    client = fleet.client("init_worker")
    if fleet.strategy._resolve()[1]["launch_barrier"]:
        client._connection.core()
    fleet.is_working = True
    if not _trainers.is_test_mode():
        fleet.start_optimizer()


def barrier_worker() -> None:
    """Waits until all trainers have come, with all their pushes applied."""
    _state.current().client("barrier_worker")._connection.flush()
    _connecting.job_trainers().gather("pass a barrier")


def stop_worker() -> None:
    """Flushes this trainer's pushes, and leaves the job. The servers end once all trainers have."""
    fleet = _state.current()
    fleet.is_working = False
    if is_server():
        return
    _gpu.leave(fleet)
    if client := _connecting.shared():
        if fleet.role is None:
            client._connection.flush()
        else:
            client.close()
    _trainers.leave()
