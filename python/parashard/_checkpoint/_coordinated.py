"""Collective save and load: all of a job's trainers call them, and trainer 0 does the work."""

import os
from collections.abc import Callable

from parashard import _core
from parashard._checkpoint._preloaded import DENSE_PART, mark_in_use
from parashard._client import Client, _open_checkpoint
from parashard._cluster import _trainers
from parashard._common import _arguments
from parashard._errors import BadValueError

_MAX_BYTES = 2**31 - 2**24
# The last byte of what trainer 0 tells the others: which tables it has loaded.
_SOME, _ALL = b"s", b"a"


def save(
    client: Client, folder: _arguments.Path, delta: bool, dense_part: Callable[[], bytes] | None
) -> str:
    """Trainer 0 calls `dense_part` once all trainers' steps are applied."""
    client._connection.check_no_pass("save")
    client._connection.flush()

    def write() -> bytes:
        attachments = {DENSE_PART: dense_part()} if dense_part else {}
        if (size := len(attachments.get(DENSE_PART, b""))) > _MAX_BYTES:
            raise BadValueError(
                "a checkpoint holds under 2 GiB beside its tables, but the dense part has "
                f"{size:,} bytes"
            )
        version = client._save(_arguments.path("folder", folder), delta, attachments)
        mark_in_use(client, version)
        return version

    # Each trainer has a copied model on a server of its own, but they all write to one folder.
    job = _trainers.job.current if client._connection.holds_copies else None
    trainers = job or client._connection.trainers()
    return os.fsdecode(trainers.leave_to_first("save the model", write))


def load(
    client: Client,
    folder: _arguments.Path,
    load_some: Callable[[_core.Checkpoint, bytes], bool] = lambda *_: False,
    check: Callable[[_core.Checkpoint, bytes], None] = lambda *_: None,
) -> bytes:
    """Returns the dense part, which may be empty.

    Trainer 0 first calls `check`, which may raise. It then replaces all tables, unless `load_some`
    says that it has loaded those that are wanted.
    """
    client._connection.check_no_pass("load")
    connection = client._connection
    connection.flush()
    path = _arguments.path("folder", folder)

    def dense_part_of(checkpoint: _core.Checkpoint) -> bytes:
        dense_part = checkpoint.attachment(DENSE_PART) or b""
        check(checkpoint, dense_part)
        return dense_part

    if connection.core().are_followers():
        with client.snapshot() as number:
            return dense_part_of(_open_checkpoint(b"%s/version-%06d" % (path, number)))

    def read() -> bytes:
        checkpoint = _open_checkpoint(path)
        dense_part = dense_part_of(checkpoint)
        if load_some(checkpoint, dense_part):
            return dense_part + _SOME
        client._load(checkpoint)
        return dense_part + _ALL

    result = connection.trainers().share_from_first("load the model", read)
    if result.endswith(_ALL) and connection.trainers().rank != 0:
        connection.after_load(was_own=False)
    return result[:-1]
