"""Where a call's ids lie among a model's inputs, so that another batch's can be read there."""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from parashard._common._arrays import Keys

# These bound the time that inputs cost which hold no ids, such as images or nested records.
_MAX_DEPTH = 4
_MAX_ITEMS = 1024
_MAX_ALL_ITEMS = 2048
_MAX_VALUES = 2**23
_MAX_CANDIDATES = 64


class Slice(NamedTuple):
    """A range on one axis of an input, such as a column. With no `stop`, it is the whole input."""

    input: Hashable
    axis: int = 0
    start: int = 0
    stop: int | None = None


class Neighbor(NamedTuple):
    """A view of an input's storage with as many samples, such as the next column of its matrix."""

    input: Hashable
    offset: int  # From the input's own offset.
    shape: tuple[int, ...]  # After the first axis.
    strides: tuple[int, ...]


Source = Slice | Neighbor


class Inputs:
    """The tensors and arrays that ids may come from, by names that are the same for each batch.

    It never changes them, and raises for none: what cannot be read is not found.
    """

    def __init__(self) -> None:
        self._given: dict[Hashable, torch.Tensor | NDArray[Any]] = {}
        self._values: dict[Hashable, NDArray[np.int64] | None] = {}

    def add(self, name: Hashable, value: Any) -> None:
        """Also finds those inside dicts, lists, tuples, dataclasses and namespaces."""
        # Breadth first, so that lists of plain numbers use up the limit last.
        level, left = [(name, value)], _MAX_ALL_ITEMS
        for _ in range(_MAX_DEPTH + 1):
            inner: list[tuple[Hashable, Any]] = []
            for place, one in level:
                if type(one) is torch.Tensor or isinstance(one, np.ndarray):
                    self._given[place] = one
                elif len(inner) < left:
                    inner += (((place, key), item) for key, item in _items_of(one))
            level, left = inner, left - len(inner)
            if not level:
                return

    def read(self, source: Source) -> Keys | None:
        """The flat ids that lie there, in memory that the caller of the model does not have."""
        if source.input not in self._given:
            return None
        if isinstance(source, Neighbor):
            values = _as_integers(_view_beside(self._given[source.input], source))
        elif (values := self._values_of(source.input)) is not None and source.stop is not None:
            if source.axis >= values.ndim or source.stop > values.shape[source.axis]:
                return None
            values = _cut(values, source.axis, source.start, source.stop)
        return None if values is None else values.ravel().view(np.uint64)

    def find(self, given: Any, keys: Keys) -> Source | None:
        """Returns a place that holds these flat ids, which a layer has got as `given`.

        Slices are found by their values, so the model may have copied or converted them.
        """
        if keys.size == 0:
            return None
        for name, one in list(self._given.items()):
            if (values := self._values_of(name)) is not None:
                for source in _find_slices(name, values, keys.view(np.int64)):
                    return source
            if (neighbor := _find_neighbor(name, one, given)) is not None:
                return neighbor
        return None

    def _values_of(self, name: Hashable) -> NDArray[np.int64] | None:
        if name not in self._values:
            self._values[name] = _as_integers(self._given[name])
        return self._values[name]


def _items_of(value: Any) -> Iterable[tuple[Hashable, Any]]:
    if isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value)):
        value = getattr(value, "__dict__", {})
    if not isinstance(value, dict | list | tuple) or len(value) > _MAX_ITEMS:
        return ()
    return value.items() if isinstance(value, dict) else enumerate(value)


def _as_integers(given: torch.Tensor | NDArray[Any] | None) -> NDArray[np.int64] | None:
    """A copy. Some models keep their ids in a matrix of floats, beside the dense features."""
    if isinstance(given, np.ndarray):
        if given.dtype.kind not in "iuf" or given.size > _MAX_VALUES:
            return None
        with np.errstate(invalid="ignore"):
            return np.asarray(given).astype(np.int64, order="C")
    if given is None or given.requires_grad or given.is_complex() or given.numel() > _MAX_VALUES:
        return None
    try:
        copy = given.to("cpu", torch.int64, copy=True, memory_format=torch.contiguous_format)
        return copy.numpy()
    except (RuntimeError, TypeError):  # It is sparse, nested or without values.
        return None


def _cut(values: NDArray[np.int64], axis: int, start: int, stop: int) -> NDArray[np.int64]:
    return values[(*[slice(None)] * axis, slice(start, stop))]


def _find_slices(
    name: Hashable, values: NDArray[np.int64], ids: NDArray[np.int64]
) -> Iterator[Slice]:
    if values.size == ids.size and np.array_equal(values.ravel(), ids):
        yield Slice(name)
    for axis in range(values.ndim if values.size > ids.size else 0):
        width, rest = divmod(ids.size, values.size // values.shape[axis])
        if rest:
            continue
        # Only a slice that starts and ends as the ids do is compared whole.
        lines = np.moveaxis(values, axis, -1)
        firsts, lasts = (lines[(end,) * (values.ndim - 1)] for end in (0, -1))
        fits = (firsts[: len(firsts) - width + 1] == ids[0]) & (lasts[width - 1 :] == ids[-1])
        for start in np.flatnonzero(fits)[:_MAX_CANDIDATES].tolist():
            if np.array_equal(_cut(values, axis, start, start + width).ravel(), ids):
                yield Slice(name, axis, start, start + width)


def _find_neighbor(name: Hashable, known: Any, ids: Any) -> Neighbor | None:
    if not (type(known) is type(ids) is torch.Tensor and known.dtype == ids.dtype):
        return None
    try:
        is_beside = known.untyped_storage().data_ptr() == ids.untyped_storage().data_ptr()
    except RuntimeError:  # It has no storage.
        return None
    if not is_beside or ids.ndim == 0 or known.shape[:1] != ids.shape[:1]:
        return None
    offset = int(ids.storage_offset() - known.storage_offset())
    return Neighbor(name, offset, tuple(ids.shape[1:]), ids.stride())


def _view_beside(known: Any, source: Neighbor) -> torch.Tensor | None:
    if not isinstance(known, torch.Tensor) or known.ndim == 0:
        return None
    try:
        shape = known.shape[0], *source.shape
        return known.as_strided(shape, source.strides, known.storage_offset() + source.offset)
    except RuntimeError:  # It would lie outside the storage.
        return None
