"""The gradient of a table's rows, between a backward pass and the step.

It stays as the layers' calls have left it until something reads `weight.grad`, as clipping and a
GradScaler do. Only then is it summed by key, and in sync mode averaged over the trainers.
"""

import warnings
import weakref
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch.utils._pytree import tree_map

from parashard._errors import BadValueError, StateError
from parashard.torch._embedding._calls import Layer, LayerCall


class LocalSum(NamedTuple):
    """One trainer's gradients, summed by key."""

    ids: torch.Tensor
    gradients: torch.Tensor


class _Layout(NamedTuple):
    sizes: list[int]  # How many ids each call has.
    firsts: torch.Tensor  # For each distinct id, its first index among the ids of all calls.


class _Summed(NamedTuple):
    ids: torch.Tensor
    values: torch.Tensor  # What the script sees, and may change.
    trainers: int
    sizes: list[int]
    # The rows of `values` that this trainer pushes, and their indexes among the ids of its calls.
    rows: torch.Tensor
    indexes: torch.Tensor


class Exchange(Protocol):
    """Sums gradients over the trainers in sync mode, as `Synchronizer` does."""

    def note_gradient(self) -> None: ...

    def sum_rows(self) -> bool: ...


class RowGradient:
    """The sparse gradient of one table, accumulated over the calls of all its layers."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.calls: list[LayerCall] = []
        self.device = torch.device("cpu")  # Where the script finds it.
        self.is_elsewhere = False  # Another trainer has one.
        self.synchronizer: Callable[[], Exchange | None] = lambda: None
        self.generation = 0  # How often it has been cleared.
        self._was_dropped = False
        self._layout: _Layout | None = None
        self._summed: _Summed | None = None

    def exists(self) -> bool:
        return bool(self.calls) or self.is_elsewhere or self._was_dropped

    def add(self, call: LayerCall) -> bool:
        """Notes that a gradient has come to `call`, and returns whether to keep it for a step."""
        self._was_dropped = not call.layer._has_optimizer()
        if self._was_dropped:
            if call.layer.training:
                warnings.warn(f"{self._no_optimizer()}.", RuntimeWarning, stacklevel=1)
            return False
        self.scatter_sum()
        if not call.has_gradient:
            call.has_gradient = True
            call.backward = torch._C._current_graph_task_id()
            self.calls.append(call)
        if (synchronizer := self.synchronizer()) is not None:
            synchronizer.note_gradient()
        return True

    def _no_optimizer(self) -> str:
        return (
            f"the gradients of the table {self.name!r} are dropped, as no DistributedOptimizer has "
            "its layer. Make one, or freeze the layer with requires_grad_(False)"
        )

    def clear(self, layers: Container[Layer] | None = None) -> None:
        """Drops what has come from these layers, by default from all."""
        kept = [] if layers is None else [call for call in self.calls if call.layer not in layers]
        if kept:
            self.scatter_sum()
            kept = [call for call in self.calls if call.layer not in (layers or ())]
        for call in self.calls:
            if call not in kept:
                call.drop_gradient()
        self.calls, self._summed = kept, None
        self.generation += 1
        self.is_elsewhere = self._was_dropped = False

    def values(self, dim: int) -> torch.Tensor:
        """A row for each key that has a gradient, in the order of the keys as int64."""
        if self._summed is None:
            if self._was_dropped and not self.calls:
                raise StateError(f"{self._no_optimizer()}.")
            synchronizer = self.synchronizer()
            if synchronizer is None or not synchronizer.sum_rows():
                self.take_sum([self.local_sum(dim)], 0)
        assert self._summed is not None
        return self._summed.values

    def ids(self) -> torch.Tensor:
        """Those of the rows that `values` has just given."""
        assert self._summed is not None
        return self._summed.ids

    @torch.no_grad()
    def local_sum(self, dim: int) -> LocalSum:
        """Sums this trainer's gradients by key. `take_sum` must follow."""
        self.scatter_sum()
        parts = [call.by_id() for call in self.calls]
        ids = torch.cat([torch.empty(0, dtype=torch.int64, device="cpu")] + [p.ids for p in parts])
        nothing = torch.empty((0, dim), dtype=torch.float32, device="cpu")
        gradients = torch.cat([nothing] + [part.gradients for part in parts])
        counts = [np.ones(0, bool)] + [_is_not_padding(part.ids, part.padding) for part in parts]
        indexes = torch.from_numpy(np.flatnonzero(np.concatenate(counts)))
        if len(indexes) < len(ids):
            ids, gradients = ids[indexes], gradients[indexes]
        distinct, sums, firsts, _ = _sum_by_id(ids, gradients)
        self._layout = _Layout([len(part.ids) for part in parts], indexes[firsts])
        return LocalSum(distinct, sums)

    @torch.no_grad()
    def take_sum(self, local_sums: Sequence[LocalSum], rank: int) -> None:
        """Averages all trainers' sums. The first trainer that has a key will push its whole sum."""
        assert self._layout is not None
        (sizes, indexes), self._layout = self._layout, None
        if len(local_sums) == 1:
            (distinct, values), rows = local_sums[0], torch.arange(len(indexes), device="cpu")
        else:
            ids, gradients = (torch.cat(column) for column in zip(*local_sums, strict=True))
            distinct, values, firsts, inverse = _sum_by_id(ids, gradients)
            values /= len(local_sums)
            start = sum(len(local_sum.ids) for local_sum in local_sums[:rank])
            own = torch.arange(start, start + len(indexes), device="cpu")
            is_first = firsts[inverse[own]] == own
            rows, indexes = inverse[own][is_first], indexes[is_first]
        self._summed = _Summed(
            distinct, values.to(self.device), len(local_sums), sizes, rows, indexes
        )

    def scatter_sum(self) -> None:
        """Writes the sum back to the calls, with any change that the script has made to it."""
        if (summed := self._summed) is None:
            return
        self._summed = None
        values = summed.values.detach().cpu()
        gradients = values.new_zeros((sum(summed.sizes), values.shape[1]))
        # The step divides by the number of trainers.
        gradients[summed.indexes] = values[summed.rows] * summed.trainers
        pieces = gradients.split(summed.sizes) if self.calls else ()
        self.calls = [
            call.with_gradients(own) for call, own in zip(self.calls, pieces, strict=True)
        ]


def _is_not_padding(ids: torch.Tensor, padding: int | None) -> Any:
    keys = ids.numpy().view(np.uint64)
    return np.ones(len(keys), bool) if padding is None else keys != np.uint64(padding)


def _sum_by_id(ids: torch.Tensor, gradients: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Returns the distinct ids, their sums, where each first is, and which of them each id is."""
    found = np.unique(ids.numpy(), return_index=True, return_inverse=True)
    distinct, firsts, inverse = map(torch.from_numpy, found)
    sums = gradients.new_zeros((len(distinct), gradients.shape[1]))
    return distinct, sums.index_add_(0, inverse, gradients), firsts, inverse


def name_of(function: Any) -> str:
    """The function's name, or for a getter or setter that of its attribute."""
    name: str = getattr(function, "__name__", "")
    return getattr(function.__self__, "__name__", name) if name in ("__get__", "__set__") else name


# What zero_grad and PyTorch's utilities ask of every gradient.
_NEEDS_NO_VALUES = {
    *("device", "dtype", "layout", "is_sparse", "is_cuda", "is_cpu", "is_meta", "is_complex"),
    *("grad_fn", "is_leaf", "requires_grad", "requires_grad_", "detach_", "is_floating_point"),
}
_BY_INDEX = ("__getitem__", "__setitem__", "index_", "masked_", "select", "narrow", "scatter")


class LazyGradient(torch.Tensor):
    """What `weight.grad` gives. Its own memory is empty; operations get the `values` instead."""

    _source: tuple[Callable[[], RowGradient | None], int]
    _generation: int

    @classmethod
    def of(cls, gradient: RowGradient, dim: int) -> "LazyGradient":
        empty = torch.empty(0, dtype=torch.float32, device=gradient.device)
        made = empty.as_subclass(cls)
        made._source = weakref.ref(gradient), dim
        made._generation = gradient.generation
        return made

    def _gradient(self) -> RowGradient:
        if (gradient := self._source[0]()) is None:
            raise StateError("the layer of this gradient no longer exists")
        if gradient.generation != self._generation:
            raise StateError(
                f"this gradient of the table {gradient.name!r} was dropped by zero_grad() or "
                "step(). Read it before those. To add gradients up, call backward() again with no "
                "zero_grad() between."
            )
        return gradient

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, first = name_of(func), args[0] if args else None
        if isinstance(first, cls):
            if name in _NEEDS_NO_VALUES:
                with torch._C.DisableTorchFunctionSubclass():
                    return func(*args, **kwargs or {})
            if name == "detach" or (name == "data" and len(args) == 1):
                return first
            if name == "zero_":
                first._gradient().clear()
                first._generation += 1
                return first
            if name.startswith(_BY_INDEX):
                raise BadValueError(
                    f"the gradient of the table {first._gradient().name!r} has rows only for the "
                    "ids of this step, so it cannot be indexed. To keep an id from learning, make "
                    "it the padding_idx, or mask the layer's output."
                )

        gradients: list[RowGradient] = []
        copied_ids: list[torch.Tensor] = []

        def values(value: Any) -> Any:
            if isinstance(value, cls):
                gradients.append(value._gradient())
                return gradients[-1].values(value._source[1])
            if hasattr(value, "_table_ids"):
                copied_ids.append(value._table_ids)
            return value

        args, kwargs = tree_map(values, args), tree_map(values, kwargs or {})
        for ids in copied_ids:
            if not any(torch.equal(ids, gradient.ids()) for gradient in gradients):
                raise BadValueError(
                    f"the gradient of the table {gradients[0].name!r} has rows for other ids than "
                    "this clone of an earlier one. To add gradients up, call backward() again with "
                    "no zero_grad() between."
                )
        result = func(*args, **kwargs)
        if name == "clone":
            result._table_ids = gradients[0].ids()
        return result
