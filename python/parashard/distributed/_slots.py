"""The slots of a dataset, and its batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from parashard import _core
from parashard._common import _arguments
from parashard._errors import BadTypeError, BadValueError

# By slot name: a dense slot's array, or a sparse slot's `(values, offsets)`.
# Instance ids and contents are lists of texts.
Batch: TypeAlias = dict[str, Any]

_MAX_WIDTH = 65536


@dataclass(frozen=True)
class Slot:
    """One field of each sample. `shape` starts with -1 or None, for the samples, as in `[-1, 13]`.

    Any other shape is that of one sample, so `[2, 13]` means `[-1, 2, 13]`.

    A "float32" slot is dense, and comes in that shape. An "int64" slot is sparse: a sample has any
    number of ids, and it comes as the `(values, offsets)` that an EmbeddingBag takes.
    """

    name: str
    shape: Sequence[int | None]
    dtype: Any

    def __post_init__(self) -> None:
        if not _arguments.instance("a slot's name", self.name, str).strip():
            raise BadValueError("a slot needs a name")
        dtype = getattr(self.dtype, "__name__", str(self.dtype)).removeprefix("torch.")
        _arguments.choice(f"the dtype of the slot {self.name!r}", dtype, ("float32", "int64"))
        object.__setattr__(self, "dtype", dtype)
        if not isinstance(self.shape, list | tuple):
            raise BadTypeError(
                f"the shape of the slot {self.name!r} must be a list such as [-1, 1], not "
                f"{self.shape!r}"
            )
        if math.prod(self._sample_shape()) > _MAX_WIDTH:
            raise BadValueError(f"the slot {self.name!r} may have at most {_MAX_WIDTH:,} values")

    def _sample_shape(self) -> tuple[int, ...]:
        lengths: Sequence[Any] = (
            self.shape[1:] if self.shape and self.shape[0] in (-1, None) else self.shape
        )
        return tuple(
            _arguments.whole_number(f"a length of the slot {self.name!r}", length, 1)
            for length in lengths
        )


class Layout:
    def __init__(self, slots: Sequence[Slot], has_ins_id: bool, has_content: bool) -> None:
        if not isinstance(slots, list | tuple) or not all(isinstance(slot, Slot) for slot in slots):
            raise BadTypeError(f"use_var must be a list of distributed.Slot, not {slots!r:.80}")
        names = [slot.name.strip().lower() for slot in slots]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise BadValueError(
                f"use_var has two slots called {repeated[0]!r}, whatever their case"
            )
        self.tags = ["ins_id"] * has_ins_id + ["content"] * has_content
        if taken := [slot.name for slot in slots if slot.name in self.tags]:
            raise BadValueError(f"with parse_{taken[0]}, no slot may be called {taken[0]!r}")
        # None for a sparse slot.
        self.shapes = {
            slot.name: slot._sample_shape() if slot.dtype == "float32" else None for slot in slots
        }

    def sparse_names(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if shape is None]

    def to_core(self) -> list[tuple[str, int]]:
        return [
            (name, 0 if shape is None else math.prod(shape)) for name, shape in self.shapes.items()
        ]

    def batch_of(self, gathered: "_core._Gathered") -> Batch:
        size, frames, ends, tags = gathered
        dense = np.frombuffer(frames[0], np.float32)
        ids = np.frombuffer(frames[1], np.int64)
        offsets = np.frombuffer(frames[2], np.int64).reshape(-1, size)
        sparse = zip([0, *ends], ends, offsets, strict=False)
        batch: Batch = {}
        for name, shape in self.shapes.items():
            if shape is None:
                first, end, starts = next(sparse)
                batch[name] = (ids[first:end], starts)
            else:
                count = size * math.prod(shape)
                batch[name], dense = dense[:count].reshape(size, *shape), dense[count:]
        for index, name in enumerate(self.tags):
            batch[name] = [
                tag.decode(errors="surrogateescape") for tag in tags[index :: len(self.tags)]
            ]
        return batch
