"""The checkpoint that a job's servers have started from."""

import os
from pathlib import Path
from typing import NamedTuple

from parashard import _core
from parashard._client import Client, _open_checkpoint
from parashard._cluster._connection import Connection

# The attachment that holds all of a PyTorch model but its tables.
DENSE_PART = "torch"
# The owner of preloaded tables is their version's folder, behind this once they are in use.
_TAKEN = b"taken "


class Preloaded(NamedTuple):
    dense_part: bytes  # Empty if there is none.
    is_outdated: bool  # Trainers have gone on from it, and the servers have kept their work.


def read_preloaded(client: Client) -> Preloaded:
    """Of the checkpoint that the servers started from, or else of the job's latest save since."""
    owner = _core.owner(client._connection.core())
    folder = owner.removeprefix(_TAKEN)
    if not folder.startswith(b"/") or (folder != owner and not Path(os.fsdecode(folder)).exists()):
        return Preloaded(b"", False)
    return Preloaded(_open_checkpoint(folder).attachment(DENSE_PART) or b"", folder != owner)


def preloaded(client: Client) -> Preloaded:
    """The same for all trainers."""

    def read() -> bytes:
        dense_part, is_outdated = read_preloaded(client)
        return dense_part and bytes([is_outdated]) + dense_part

    found = client._connection.trainers().share_from_first("find the model to start from", read)
    return Preloaded(found[1:], found[:1] == b"\1")


def note_taken(client: Client, version: bytes = b"") -> None:
    """Says that the job goes on from the preloaded checkpoint, or from this later `version`."""
    connection = client._connection
    if connection.trainers().rank == 0 and (folder := latest_version(connection)):
        _core.set_owner(connection.core(), _TAKEN + (version or folder))


def latest_version(connection: Connection) -> bytes:
    """The folder of that checkpoint, or of the job's latest save since. Empty if there is none."""
    folder = _core.owner(connection.core()).removeprefix(_TAKEN)
    return folder if folder.startswith(b"/") else b""
