"""The state of a layer, which its weight, its table's owners and a GPU pass work with."""

import weakref
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.parallel import DistributedDataParallel

from parashard._common._arrays import ArrayLike, Keys
from parashard._errors import StateError
from parashard._tables import SparseTable
from parashard.torch._embedding._auto_prefetch import AutoPrefetcher
from parashard.torch._embedding._calls import ServerCall, track
from parashard.torch._embedding._gradient import RowGradient
from parashard.torch._embedding._lookups import Feature, Ids, Lookup, Prefetched, Route, Steps

# A layer forgets a prefetch that it has not used after this many more.
_MAX_PREFETCHES = 128


class TransientState:
    """The state of a layer that is not pickled: its optimizers and its outstanding prefetches."""

    def __init__(self) -> None:
        self.steps: Steps | None = None
        # That of the optimizer with those steps, for calls outside any module's forward.
        self.prefetcher: AutoPrefetcher | None = None
        self.optimizers = weakref.WeakSet[torch.optim.Optimizer]()
        self.prefetched: deque[Prefetched] = deque(maxlen=_MAX_PREFETCHES)
        # The layers that its weight had when that was frozen. They may be of several models.
        self.frozen_with: weakref.WeakSet[BaseLayer] | None = None
        # The DistributedDataParallel that has last called it, and whether that was to average.
        self.ddp: tuple[weakref.ref[DistributedDataParallel], bool] | None = None


class BaseLayer(torch.nn.Module):
    """The base of `TableLayer`, which sets these attributes."""

    weight: torch.nn.Parameter
    padding_idx: int | None
    _table: SparseTable
    _gradient: RowGradient
    _transient: TransientState
    _dtype: torch.dtype
    _learns: bool
    _is_displaced: bool
    # The weight keeps these two up to date.
    _anchor: torch.Tensor
    _num_embeddings: int | None

    @property
    def num_embeddings(self) -> int | None:
        """That of the layer or the matrix that it was made from, or None if it takes any id."""
        return self._num_embeddings

    def _padding_key(self) -> int | None:
        return None if self.padding_idx is None else self.padding_idx % 2**64

    def _pads_with_zeros(self) -> bool:
        return True

    def _gives_zeros(self) -> bool:
        """Whether an id that has no row gives zeros, and not its initial value."""
        return not self.training and self._num_embeddings is None

    def _check_call(self) -> None:
        self._check_has_rows()
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            raise StateError(
                f"a trace would hold only this call's rows of {self._table!r}. Trace a model with "
                "nn.Embedding that has loaded this one's state_dict(), or use torch.compile."
            )
        if getattr(self._parameters.get("weight"), "_row_gradient", None) is not self._gradient:
            raise StateError(
                f"the layer of {self._table!r} reads its table, so its weight cannot be swapped "
                "for a tensor, as torch.func, pruning and DataParallel do. Leave the layer out."
            )

    def _check_has_rows(self) -> None:
        if self._is_displaced:
            raise StateError(
                f"another model has reset, loaded or trained {self._table!r}, so its rows are now "
                "another model's. Give each model a table of another name, or keep this one with "
                "copy.deepcopy or ps.torch.save."
            )

    def _route(self) -> Route:
        steps = self._transient.steps
        is_stepped = self.training and steps is not None and steps.is_needed()
        return Route(self._table._connection, steps if is_stepped else None, self._gives_zeros())

    def _has_prefetches(self, route: Route) -> bool:
        return any(one.lookup.route == route for one in self._transient.prefetched)

    def _all_rows(self, count: int) -> torch.Tensor:
        """The matrix, for an operation on the weight that is to have a gradient."""
        self._table._connection.check_no_pass("read a whole table")
        ids = Ids(np.arange(count, dtype=np.uint64))
        flat = Lookup([Feature(self._table, ids)], self._route()).wait()[0]
        rows = torch.from_numpy(flat.reshape(count, self._table.dim))
        return track([rows], ServerCall(self, ids, None).keep, [self])[0]

    def _lengths(self, keys: Keys, offsets: ArrayLike) -> NDArray[np.int64]:
        """How many of a call's keys each sample has. It checks the call."""
        raise NotImplementedError

    def _is_learning(self) -> bool:
        return self._learns and torch.is_grad_enabled()

    def _has_optimizer(self) -> bool:
        return bool(self._transient.optimizers)
