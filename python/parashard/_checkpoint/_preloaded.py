"""The checkpoint that a job's servers have started from."""

from typing import NamedTuple

from parashard import _core
from parashard._client import Client, _open_checkpoint
from parashard._cluster._connection import Connection

# The attachment that holds all of a PyTorch model but its tables.
DENSE_PART = "torch"
# The servers' `owner` of preloaded tables is their version's folder. It gets this prefix once
# trainers use the tables.
_IN_USE = b"taken "


class Preloaded(NamedTuple):
    dense_part: bytes  # Empty if there is none.
    is_outdated: bool  # Trainers have gone on from it, and the servers have kept their work.


def _is_folder(owner: bytes) -> bool:
    return owner.startswith(b"/") or _core.is_url(owner)


def read_preloaded(client: Client) -> Preloaded:
    """Reads the checkpoint that the servers started from, or else the job's latest save since."""
    owner = _core.owner(client._connection.core())
    folder = owner.removeprefix(_IN_USE)
    if not _is_folder(folder) or (folder != owner and not _core.has_manifest(folder)):
        return Preloaded(b"", False)
    return Preloaded(_open_checkpoint(folder).attachment(DENSE_PART) or b"", folder != owner)


def preloaded(client: Client) -> Preloaded:
    """As `read_preloaded`, but all trainers call it and get trainer 0's result."""

    def read() -> bytes:
        dense_part, is_outdated = read_preloaded(client)
        return dense_part and bytes([is_outdated]) + dense_part

    found = client._connection.trainers().share_from_first("find the model to start from", read)
    return Preloaded(found[1:], found[:1] == b"\1")


def mark_in_use(client: Client, version: bytes = b"") -> None:
    """Records that the job continues from the preloaded checkpoint, or from a later `version`."""
    connection = client._connection
    if connection.trainers().rank == 0 and (folder := latest_version(connection)):
        _core.set_owner(connection.core(), _IN_USE + (version or folder))


def latest_version(connection: Connection) -> bytes:
    """The folder of that checkpoint, or of the job's latest save since. Empty if there is none."""
    folder = _core.owner(connection.core()).removeprefix(_IN_USE)
    return folder if _is_folder(folder) else b""
