"""The ways to get a client, and to be a server."""

import functools
import os
import sys
from collections.abc import Collection, Sequence

from parashard import _core
from parashard._client import Client
from parashard._cluster import _process_group, _trainers, _whole_tables
from parashard._cluster._connection import Connection
from parashard._common import _arguments
from parashard._errors import BadTypeError, BadValueError, about_files

_MAX_REPLICAS = 5  # StorageSettings::kMaxReplicas

_shared: Client | None = None


def connect(endpoints: Sequence[str] | str | None = None, timeout: float | None = None) -> Client:
    """Returns a client of the servers at these "HOST:PORT", which every client lists in one order.

    For a cluster whose coordinator is in etcd, give its URL instead: "etcd://HOST:PORT/JOB".

    With no list, it gives this process's one client of the servers that the environment names, or
    else of a server inside the process. The ranks of PyTorch's process group share one instead. If
    the environment makes the process itself a server, it serves until the job ends and then exits,
    unless it has imported `fleet`.

    `timeout` is how many seconds calls wait for a server to start or recover. A server that is
    silent for that long, or for PARASHARD_PEER_TIMEOUT if that is less, is taken for dead.
    """
    limit = _arguments.time_limit(timeout)
    if timeout is not None and not limit:
        raise BadValueError(f"timeout must be finite and above 0, or None, not {timeout}")
    if endpoints is None:
        return _connect_shared(limit)
    if isinstance(endpoints, str) and endpoints.startswith("etcd://"):
        endpoints = [endpoints]
    if (
        isinstance(endpoints, str)
        or not isinstance(endpoints, Sequence)
        or not all(isinstance(one, str) for one in endpoints)
    ):
        raise BadTypeError(f'endpoints must be a list such as ["HOST:PORT"], not {endpoints!r}')
    if not endpoints:
        raise BadValueError("endpoints must name at least one server")
    connection = Connection(_core.Role(list(endpoints), 0, 1).servers, limit)
    connection.core()
    return Client(connection)


def local(
    servers: int = 1,
    *,
    memory: str | int | None = None,
    dir: _arguments.Path | None = None,
    durability: str | None = None,
    replicas: int = 1,
) -> Client:
    """Starts servers inside this process, and returns their client. They end when it is closed.

    `memory` is each one's budget, such as "8GiB", and `dir` the folder for their spills and logs.
    `replicas` is how many of them hold each row.
    """
    count = _arguments.whole_number("servers", servers, 1, 1024)
    with about_files():
        options = server_options(memory, dir, durability, ["/", "s3://"], replicas)
        started = _core.LocalServers(count, options)
    connection = Connection(started.endpoints(), servers=started)
    connection.core()
    return Client(connection)


def server_options(
    memory: str | int | None = None,
    dir: _arguments.Path | None = None,
    durability: str | None = None,
    allow_dirs: Collection[_arguments.Path] = (".",),
    replicas: int = 1,
) -> _core.ServerOptions:
    return _core.server_options(
        None if memory is None else str(memory),
        b"" if dir is None else _arguments.path("dir", dir),
        None if durability is None else _arguments.instance("durability", durability, str),
        _arguments.paths("allow_dirs", allow_dirs),
        _arguments.whole_number("replicas", replicas, 1, _MAX_REPLICAS),
    )


def shared() -> Client | None:
    """The client of `connect()`, if there is one."""
    is_usable = _shared and (_shared._only_declares or not _shared._connection.refusal)
    return _shared if is_usable else None


def job_trainers() -> _trainers.Trainers:
    """The trainers of `connect()`, without making its client."""
    client = shared()
    return client._connection.trainers() if client else _trainers.find()


def _connect_shared(timeout: float) -> Client:
    global _shared
    _shared = shared() or _make_shared(timeout)
    join_process_group(_shared._connection)
    if timeout and not _shared._only_declares and not _shared._connection.is_open():
        _shared._connection.timeout = timeout
        _shared._connection.core()
    return _shared


def join_process_group(connection: Connection) -> None:
    """If `connect()` came before `init_process_group`, moves its tables to the ranks' server.

    All ranks call this. Of a table that several have, rank 0's is kept.
    """
    is_private = _shared and _shared._connection is connection and connection.hosts_servers()
    if not is_private or _process_group.size() == 1:
        return
    _process_group.share_a_server()
    role, trainers = _core.role(), _trainers.find()
    assert role is not None
    assert isinstance(trainers, _trainers.JobTrainers)
    private = connection.move_to(role.servers, trainers)
    copy = functools.partial(_whole_tables.copy_absent_tables, private, connection)
    trainers.leave_to_first("share the tables", copy)
    copy()
    private.close()
    connection.describe()


def _make_shared(timeout: float) -> Client:
    coordinator = os.environ.get("PARASHARD_COORDINATOR", "").strip()
    listed = os.environ.get("PADDLE_PSERVERS_IP_PORT_LIST") or coordinator
    if not listed and _process_group.size() > 1:
        _process_group.share_a_server()
    role = _core.role()
    if role is None:
        if listed:
            return Client(Connection(_core.Role([listed], 0, 1).servers, timeout))
        if (count := _core.place()[1]) > 1:
            raise BadValueError(
                f"this is one of {count} ranks, but no servers are named, so each would train a "
                "model of its own. Launch with --server_num and --trainer_num, set "
                "PADDLE_PSERVERS_IP_PORT_LIST, call torch.distributed.init_process_group first, "
                "or call parashard.local() for private tables. "
                "PARASHARD_ENGINE=none ignores the ranks of Slurm, torchrun and Open MPI."
            )
        return local()
    if not role.is_server:
        _process_group.tell_lightning()
        trainers = _trainers.find()
        return Client(
            Connection(
                role.servers,
                timeout,
                trainers if isinstance(trainers, _trainers.JobTrainers) else None,
            )
        )
    if "parashard.distributed.fleet" not in sys.modules:
        _core.serve_role(role, server_options(), b"")
        sys.exit(0)
    client = Client(Connection(role.servers))
    client._only_declares = True
    client._connection.refusal = (
        "this process is a server (TRAINING_ROLE is PSERVER), and cannot use tables. "
        "It should call fleet.init_server() and fleet.run_server()."
    )
    return client
