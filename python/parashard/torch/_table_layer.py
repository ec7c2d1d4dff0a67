"""What the layers have in common: getting rows, and keeping their gradients for the optimizer."""

import warnings
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from parashard import _arguments
from parashard._arrays import NO_COUNTS, ArrayLike, Floats, Keys, as_keys
from parashard._errors import BadTypeError, BadValueError
from parashard._tables import SparseTable
from parashard.torch._lookups import Feature, Gradients, Lookup, Steps

# A layer forgets a prefetch that it has not used after this many more, or this many steps.
_MOST_PREFETCHES = 128
_MOST_STEPS = 16


class _Prefetched(NamedTuple):
    lookup: Lookup
    place: int
    step: int


class Use:
    """One call of a layer that gradients may come back to."""

    def __init__(self, layer: "TableLayer", keys: Keys, lengths: NDArray[np.int64]) -> None:
        self.layer = layer
        self.feature = Feature(layer.table, keys)
        self.lengths = lengths  # How many of the keys each sample has.
        self.gradient: torch.Tensor | None = None
        self.backward = 0  # Which call of backward() first came to it.

    def add(self, gradient: torch.Tensor) -> None:
        if not self.layer._work.has_optimizer():
            warnings.warn(
                f"the gradients of {self.layer.table!r} are dropped, as no DistributedOptimizer "
                "has its layer. Make one, or freeze the layer with requires_grad_(False).",
                RuntimeWarning,
                stacklevel=1,
            )
        elif self.gradient is None:
            # Autograd may hand the same memory to a parameter's grad, which users change in place.
            self.gradient = torch.empty(gradient.shape, dtype=torch.float32, device="cpu").copy_(
                gradient.detach()
            )
            self.backward = torch._C._current_graph_task_id()
            self.layer._work.uses.append(self)
        else:
            self.gradient += gradient.detach().cpu()

    def to_push(self, clicks: Floats | None) -> Gradients:
        assert self.gradient is not None
        counts = NO_COUNTS
        if clicks is not None:
            counts = np.ones((self.feature.keys.size, 2), np.float32)
            counts[:, 1] = np.repeat(clicks, self.lengths)
        return Gradients(self.feature, self.gradient.numpy(), counts, self.layer._padding_key())


def share_out(clicks: Floats | None, uses: list[Use]) -> list[Floats | None]:
    """Gives each use its clicks. Those of accumulated batches follow each other in `clicks`."""
    if clicks is None or not uses:
        return [None] * len(uses)
    sizes = {use.backward: len(use.lengths) for use in uses}
    starts, total = {}, 0
    for backward in sorted(sizes):
        starts[backward], total = total, total + sizes[backward]
    for use in uses:
        if (count := total - sizes[use.backward] + len(use.lengths)) != len(clicks):
            batches = f" in {len(sizes)} batches" if len(sizes) > 1 else ""
            raise BadValueError(
                f"clicks must have a number for each of the {count} samples that a layer of "
                f"{use.layer.table!r} was given{batches}, not {len(clicks)}"
            )
    return [clicks[starts[use.backward] :][: len(use.lengths)] for use in uses]


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, anchor: torch.Tensor, use: Use, rows: Floats) -> torch.Tensor:
        ctx.use = use
        return torch.from_numpy(rows)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[None, None, None]:
        ctx.use.add(gradient)
        return None, None, None


class _Work:
    """What a layer has under way. A copy of the layer starts with none."""

    def __init__(self) -> None:
        self.steps: Steps | None = None
        self.optimizers = weakref.WeakSet[torch.optim.Optimizer]()
        self.uses: list[Use] = []
        self.prefetched: deque[_Prefetched] = deque(maxlen=_MOST_PREFETCHES)

    def has_optimizer(self) -> bool:
        return len(self.optimizers) > 0

    def clear_gradients(self) -> None:
        for use in self.uses:
            use.gradient = None
        self.uses = []

    def __reduce__(self) -> tuple[type["_Work"], tuple[()]]:
        return _Work, ()


class TableLayer(torch.nn.Module):
    def __init__(self, table: SparseTable, padding_idx: int | None) -> None:
        super().__init__()
        if not isinstance(table, SparseTable):
            raise BadTypeError(f"table must be what Client.sparse_table gives, not {table!r}")
        if padding_idx is not None:
            padding_idx = _arguments.whole_number("padding_idx", padding_idx, high=2**64 - 1)
        self.table = table
        self.padding_idx = padding_idx
        self._learns = True
        self._work = _Work()
        _all_layers[self] = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _all_layers[self] = None

    @property
    def embedding_dim(self) -> int:
        """The table's `dim`."""
        return self.table.dim

    def requires_grad_(self, requires_grad: bool = True) -> Any:
        """With False, this layer's calls no longer change its table."""
        self._learns = bool(requires_grad)
        return self

    def extra_repr(self) -> str:
        return repr(self.table) + (
            "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        )

    def _padding_key(self) -> int | None:
        return None if self.padding_idx is None else self.padding_idx % 2**64

    def _padding_in(self, keys: Keys) -> NDArray[np.intp]:
        """Its places among the flat keys."""
        key = self._padding_key()
        return np.empty(0, np.intp) if key is None else np.flatnonzero(keys == np.uint64(key))

    def _route(self) -> tuple[Steps | None, bool]:
        """The steps that its rows come through, and whether absent ones are zeros."""
        steps = self._work.steps
        return steps if self.training and steps and steps.is_needed() else None, not self.training

    def _fetch(self, keys: Keys) -> tuple[Keys, Floats]:
        """Gives a flat copy of the keys, and their rows."""
        steps, zeros = self._route()
        prefetched = self._work.prefetched
        while steps and prefetched and steps.count - prefetched[0].step > _MOST_STEPS:
            prefetched.popleft()
        flat = keys.ravel()
        for index, (lookup, place, _) in enumerate(prefetched):
            own = lookup.features[place].keys
            if (lookup.steps, lookup.zeros) == (steps, zeros) and np.array_equal(own, flat):
                del prefetched[index]
                return own, lookup.wait()[place]
        own = flat.copy()
        return own, Lookup([Feature(self.table, own)], steps, zeros).wait()[0]

    def _rows(self, keys: Keys, lengths: NDArray[np.int64]) -> torch.Tensor:
        """Shaped `[*keys.shape, dim]`. `lengths` says how many keys each sample has."""
        own, flat = self._fetch(keys)
        dim = self.table.dim
        flat.reshape(-1, dim)[self._padding_in(own)] = 0
        rows = flat.reshape(*keys.shape, dim)
        if not (self.training and self._learns and torch.is_grad_enabled()):
            return torch.from_numpy(rows)
        anchor = torch.empty(0, requires_grad=True)
        result: torch.Tensor = _Rows.apply(anchor, Use(self, own, lengths), rows)  # type: ignore[no-untyped-call]
        return result


# In the order in which they were made.
_all_layers = weakref.WeakKeyDictionary[TableLayer, None]()


def layers_in(model: torch.nn.Module | None) -> list[TableLayer]:
    """Those of the whole process if there is no model."""
    if model is None:
        return [layer for layer in _all_layers if not layer.table._connection.refusal]
    return [module for module in model.modules() if isinstance(module, TableLayer)]


def start_prefetch(features: Iterable[tuple[TableLayer, ArrayLike]]) -> None:
    groups: dict[tuple[object, Steps | None, bool], list[tuple[TableLayer, Feature]]] = {}
    for layer, ids in features:
        feature = Feature(layer.table, as_keys("ids", ids).flatten())
        groups.setdefault((layer.table._connection, *layer._route()), []).append((layer, feature))
    for (_, steps, zeros), group in groups.items():
        lookup = Lookup([feature for _, feature in group], steps, zeros)
        if steps is None:
            lookup.send()
        else:
            steps.prefetch(lookup)
        for place, (layer, _) in enumerate(group):
            layer._work.prefetched.append(_Prefetched(lookup, place, steps.count if steps else 0))
