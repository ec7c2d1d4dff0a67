"""Sharing out work among the trainers."""

from collections.abc import Sequence
from typing import TypeVar

from parashard._errors import BadTypeError
from parashard.distributed.fleet._roles import worker_index, worker_num

__all__ = ["get_file_shard"]

_T = TypeVar("_T")


def get_file_shard(files: Sequence[_T]) -> list[_T]:
    """This trainer's block of `files`. The first blocks are one longer if they cannot be even."""
    if isinstance(files, str | bytes) or not isinstance(files, Sequence):
        raise BadTypeError(f"files must be a list, not {type(files).__name__}")
    size, longer = divmod(len(files), worker_num())
    rank = worker_index()
    first = rank * size + min(rank, longer)
    return list(files[first : first + size + (rank < longer)])
