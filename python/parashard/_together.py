"""Saving and loading, as all of a job's trainers call them together."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from parashard import _arguments, _core
from parashard._client import Client, _open_checkpoint
from parashard._errors import BadValueError, StateError

# The attachment that holds all of a PyTorch model but its tables.
_DENSE_PART = "torch"
_MOST_BYTES = 2**31 - 2**24
# The owner of preloaded tables is their version's folder, behind this once they are in use.
_TAKEN = b"taken "


def check_no_pass(client: Client, action: str) -> None:
    if client._connection.open_pass is not None:
        raise StateError(f"cannot {action} while a pass has the rows. Call fleet.end_pass() first.")


def save(
    client: Client, folder: _arguments.Path, delta: bool, dense_part: Callable[[], bytes] | None
) -> str:
    """Trainer 0 calls `dense_part` once all trainers' steps are applied."""
    check_no_pass(client, "save")
    client._connection.flush()

    def write() -> bytes:
        attachments = {_DENSE_PART: dense_part()} if dense_part else {}
        if (size := len(attachments.get(_DENSE_PART, b""))) > _MOST_BYTES:
            raise BadValueError(
                "a checkpoint holds under 2 GiB beside its tables, but the dense part has "
                f"{size:,} bytes"
            )
        version = client._save(_arguments.path("folder", folder), delta, attachments)
        note_taken(client, version)
        return version

    return os.fsdecode(client._connection.trainers().leave_to_first("save the model", write))


def load(
    client: Client, folder: _arguments.Path, check: Callable[[_core.Checkpoint, bytes], None]
) -> bytes:
    """Gives the dense part, which may be empty. Trainer 0 first calls `check`, which may raise."""
    check_no_pass(client, "load")
    connection = client._connection
    connection.flush()
    path = _arguments.path("folder", folder)

    def dense_part_of(checkpoint: _core.Checkpoint) -> bytes:
        dense_part = checkpoint.attachment(_DENSE_PART) or b""
        check(checkpoint, dense_part)
        return dense_part

    if connection.core().are_followers():
        with client.snapshot() as number:
            return dense_part_of(_open_checkpoint(b"%s/version-%06d" % (path, number)))

    def read() -> bytes:
        checkpoint = _open_checkpoint(path)
        dense_part = dense_part_of(checkpoint)
        client._load(checkpoint)
        return dense_part

    dense_part = _from_first(client, "load the model", read)
    if connection.trainers().rank != 0:
        connection.after_load(was_own=False)
    return dense_part


class Preloaded(NamedTuple):
    dense_part: bytes  # Empty if there is none.
    is_outdated: bool  # Trainers have gone on from it, and the servers have kept their work.


def read_preloaded(client: Client) -> Preloaded:
    """Of the checkpoint that the servers started from, or else of the job's latest save since."""
    owner = _core.owner(client._connection.core())
    folder = owner.removeprefix(_TAKEN)
    if not folder.startswith(b"/") or (folder != owner and not Path(os.fsdecode(folder)).exists()):
        return Preloaded(b"", False)
    return Preloaded(_open_checkpoint(folder).attachment(_DENSE_PART) or b"", folder != owner)


def preloaded(client: Client) -> Preloaded:
    """The same for all trainers."""

    def read() -> bytes:
        dense_part, is_outdated = read_preloaded(client)
        return dense_part and bytes([is_outdated]) + dense_part

    found = _from_first(client, "find the model to start from", read)
    return Preloaded(found[1:], found[:1] == b"\1")


def undo_broken_pass(client: Client) -> None:
    """After a write-back that was cut short, loads the job's latest checkpoint if one is known."""
    connection = client._connection

    def find() -> bytes:
        folder = _core.owner(connection.core()).removeprefix(_TAKEN)
        return (
            folder if folder.startswith(b"/") and _core.is_half_written(connection.core()) else b""
        )

    if folder := connection.trainers().leave_to_first("look at the tables", find):
        name = os.fsdecode(folder)
        if connection.trainers().rank == 0:
            print(
                f"parashard: a pass's write-back was cut short, so {name} is loaded",
                file=sys.stderr,
            )
        load(client, name, lambda *_: None)
        connection.trainers().leave_to_first(
            "note the model", lambda: _core.set_owner(connection.core(), folder)
        )


def note_taken(client: Client, version: bytes = b"") -> None:
    """Says that the job goes on from the preloaded checkpoint, or from this later `version`."""
    connection = client._connection
    if connection.trainers().rank == 0:
        folder = _core.owner(connection.core()).removeprefix(_TAKEN)
        if folder.startswith(b"/"):
            _core.set_owner(connection.core(), _TAKEN + (version or folder))


def _from_first(client: Client, label: str, action: Callable[[], bytes]) -> bytes:
    trainers = client._connection.trainers()
    result = b""

    def run() -> bytes:
        nonlocal result
        result = action()
        return result[:1]

    return trainers.broadcast(result, 0) if trainers.leave_to_first(label, run) else b""
