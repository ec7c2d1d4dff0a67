"""Ranks that PyTorch or Lightning has started. They become the trainers of a job.

Nothing here imports PyTorch. A rank becomes a trainer by setting the variables of a launcher.
"""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from parashard import _core
from parashard._errors import BadValueError, Error

# The port and the process of the server that rank 0 has started. The process ends with the job.
_server: tuple[_core.HeldPort, subprocess.Popen[bytes]] | None = None


def _distributed() -> Any:
    module: Any = sys.modules.get("torch.distributed")
    is_up = module is not None and module.is_available() and module.is_initialized()
    return module if is_up and os.environ.get("PARASHARD_ENGINE") != "none" else None


def place() -> tuple[int, int] | None:
    """This process's rank in PyTorch's default process group, and the size of that."""
    return (module.get_rank(), module.get_world_size()) if (module := _distributed()) else None


def size() -> int:
    """It is 1 if there is no process group."""
    return (place() or (0, 1))[1]


def take_place() -> None:
    """Makes this process's rank that of the process group, unless it already has a rank."""
    if size() > 1 and not _core.has_place():
        os.environ["PADDLE_TRAINER_ID"] = str(_distributed().get_rank())
        os.environ["PADDLE_TRAINERS_NUM"] = str(size())


def share_a_server() -> None:
    """Rank 0 starts a server, and each rank that calls this becomes one of its trainers."""
    store, key = _distributed().distributed_c10d._get_default_store(), "parashard/server"
    if _distributed().get_rank() == 0:
        store.set(key, f"{_start_server()} {socket.gethostname()}")
    endpoint, _, host = store.get(key).decode().partition(" ")
    if host != socket.gethostname():
        raise BadValueError(
            f"rank 0 is on {host}, and ranks on several hosts need servers of their own. Start "
            "them with `parashard serve`, and list them in PADDLE_PSERVERS_IP_PORT_LIST."
        )
    take_place()
    os.environ.update(TRAINING_ROLE="TRAINER", PADDLE_PSERVERS_IP_PORT_LIST=endpoint)


def _start_server() -> str:
    global _server
    port = _core.HeldPort("127.0.0.1:1")
    importable = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    variables = os.environ | {
        "TRAINING_ROLE": "PSERVER",
        "PADDLE_PSERVERS_IP_PORT_LIST": port.endpoint,
        "PADDLE_TRAINERS_NUM": str(size()),
        "POD_IP": "127.0.0.1",
        "PADDLE_PORT": port.endpoint.rpartition(":")[2],
        "PYTHONPATH": os.pathsep.join(filter(None, importable)),
    }
    # Rank 0 has that address.
    variables.pop("PARASHARD_METRICS", None)
    command = [sys.executable, "-c", f"import {__name__} as own; own.serve()"]
    quiet = subprocess.DEVNULL
    _server = port, subprocess.Popen(command, env=variables, stdin=quiet, stdout=quiet)
    return port.endpoint


def serve() -> None:
    """The program of that server. The trainers report a job's failure."""
    role = _core.role()
    assert role is not None
    with contextlib.suppress(Error, KeyboardInterrupt):
        _core.serve_role(role, _core.server_options(None, b"", None, [b"/", b"s3://"], 1), b"")


def tell_lightning() -> None:
    """Gives a launched trainer the variables from which Lightning reads its rank."""
    variables = os.environ
    is_used = "lightning" in sys.modules or "pytorch_lightning" in sys.modules
    if not is_used or "LOCAL_RANK" in variables or "PADDLE_LOCAL_RANK" not in variables:
        return
    host, _, port = variables["PADDLE_MASTER_ENDPOINT"].rpartition(":")
    node = int(variables["PADDLE_TRAINER_ID"]) // int(variables["PADDLE_LOCAL_SIZE"])
    variables.update(LOCAL_RANK=variables["PADDLE_LOCAL_RANK"], NODE_RANK=str(node))
    variables.setdefault("MASTER_ADDR", host.strip("[]"))
    variables.setdefault("MASTER_PORT", port)
