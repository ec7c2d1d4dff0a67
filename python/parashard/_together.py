"""Saving and loading, as all of a job's trainers call them together."""

import os
from collections.abc import Callable

from parashard import _arguments, _core
from parashard._client import Client, _open_checkpoint
from parashard._errors import BadValueError

# The attachment that holds all of a PyTorch model but its tables.
_DENSE_PART = "torch"
_MOST_BYTES = 2**31 - 2**24


def save(
    client: Client, folder: _arguments.Path, delta: bool, dense_part: Callable[[], bytes] | None
) -> str:
    """Trainer 0 calls `dense_part` once all trainers' steps are applied."""
    client._connection.flush()

    def write() -> bytes:
        attachments = {_DENSE_PART: dense_part()} if dense_part else {}
        if (size := len(attachments.get(_DENSE_PART, b""))) > _MOST_BYTES:
            raise BadValueError(
                "a checkpoint holds under 2 GiB beside its tables, but the dense part has "
                f"{size:,} bytes"
            )
        return client._save(_arguments.path("folder", folder), delta, attachments)

    return os.fsdecode(client._connection.trainers().leave_to_first("save the model", write))


def load(
    client: Client, folder: _arguments.Path, check: Callable[[_core.Checkpoint, bytes], None]
) -> bytes:
    """Gives the dense part, which may be empty. Trainer 0 first calls `check`, which may raise."""
    connection = client._connection
    connection.flush()

    def read() -> bytes:
        checkpoint = _open_checkpoint(_arguments.path("folder", folder))
        dense_part = checkpoint.attachment(_DENSE_PART) or b""
        check(checkpoint, dense_part)
        client._load(checkpoint)
        return dense_part

    dense_part = _from_first(client, "load the model", read)
    if connection.trainers().rank != 0:
        connection.after_load(was_own=False)
    return dense_part


def preloaded(client: Client) -> bytes:
    """The dense part of the checkpoint that the servers were started with. It may be empty."""

    def read() -> bytes:
        owner = _core.owner(client._connection.core())
        is_version = owner.startswith(b"/")
        return (is_version and _open_checkpoint(owner).attachment(_DENSE_PART)) or b""

    return _from_first(client, "find the model to start from", read)


def _from_first(client: Client, label: str, action: Callable[[], bytes]) -> bytes:
    trainers = client._connection.trainers()
    result = b""

    def run() -> bytes:
        nonlocal result
        result = action()
        return result[:1]

    return trainers.broadcast(result, 0) if trainers.leave_to_first(label, run) else b""
