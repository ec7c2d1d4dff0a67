"""Reading a checkpoint in little memory, and writing a file whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from parashard import _core
from parashard._common._arrays import Floats, Keys

_PIECE_BYTES = 8 << 20
# Roughly, as Python's objects.
_BYTES_OF_AN_ID = 300


class Piece(NamedTuple):
    """The rows of a range of shards."""

    shards: tuple[int, int]
    keys: Keys
    rows: Floats


def pieces_of(source: _core.ExportSource, table: int) -> Iterator[Piece]:
    spec, count = source.tables()[table]
    table_bytes = count * (8 + 4 * spec.dim + source.has_ids * _BYTES_OF_AN_ID)
    step = max(_PIECE_BYTES * source.shard_count // max(table_bytes, 1), 1)
    for begin in range(0, source.shard_count, step):
        shards = begin, min(begin + step, source.shard_count)
        keys, rows = source.rows(table, *shards)
        yield Piece(
            shards,
            np.frombuffer(keys, np.uint64),
            np.frombuffer(rows, np.float32).reshape(-1, spec.dim),
        )


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Gives a draft, which takes the place of `path` unless there is an exception."""
    draft = path.with_name(f"{path.name}.partial-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
