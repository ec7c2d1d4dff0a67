"""Calls of layers, and the gradients that come back to them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import distributed

from parashard import _core
from parashard._common._arrays import NO_COUNTS, Floats
from parashard._errors import BadValueError, StateError
from parashard._tables import SparseTable
from parashard.torch._embedding._lookups import Feature, Gradients, Ids

Clicks = TypeVar("Clicks", Floats, torch.Tensor)


class ById(NamedTuple):
    """A call's ids, which may repeat, and a gradient for each, in host memory."""

    ids: torch.Tensor
    gradients: torch.Tensor
    padding: int | None


class Accumulator(Protocol):
    """Collects the gradients of the calls on one table, as `RowGradient` does."""

    def add(self, call: "LayerCall") -> bool: ...

    def scatter_sum(self) -> None: ...


class Layer(Protocol):
    """What a call needs of its layer."""

    training: bool
    _table: SparseTable
    _anchor: torch.Tensor

    @property
    def _gradient(self) -> Accumulator: ...

    def _padding_key(self) -> int | None: ...

    def _has_optimizer(self) -> bool: ...


class LayerCall:
    """One call of a layer. With no number of `samples`, it is a read of the whole weight."""

    def __init__(self, layer: Layer, samples: int | None) -> None:
        self.layer = layer
        self.samples = samples
        self.has_gradient = False
        self.backward = 0  # Which call of backward() first came to it.

    def drop_gradient(self) -> None:
        self.has_gradient = False

    def by_id(self) -> ById:
        raise NotImplementedError

    def with_gradients(self, gradients: torch.Tensor) -> "LayerCall":
        """Returns the call that replaces this one, with these gradients for the ids of `by_id`."""
        raise NotImplementedError

    def to_push(self, clicks: Floats | None) -> Gradients:
        raise StateError("a gradient is from a pass that has ended")


class ServerCall(LayerCall):
    """A call whose rows have come from the servers."""

    def __init__(self, layer: Layer, ids: Ids, lengths: NDArray[np.int64] | None) -> None:
        """`lengths` says how many of the ids each sample has. Without it, they count no shows."""
        super().__init__(layer, None if lengths is None else len(lengths))
        self._feature = Feature(layer._table, ids)
        self._lengths = lengths
        self._padding = None if lengths is None else layer._padding_key()
        self._sums: _core.GradientSums | None = None

    def keep(self, gradients: Sequence[torch.Tensor | None]) -> None:
        """Accumulates the gradient of its rows, which is the only one in `gradients`.

        It is summed by key at once, into the memory that the step takes. Autograd's own memory
        cannot wait for the step: it may also be a parameter's grad, which users change in place.
        """
        if (gradient := gradients[0]) is None or not self.layer._gradient.add(self):
            return
        if self._sums is None:
            self._sums = _core.GradientSums(self._feature.ids.plan, gradient.shape[-1])
        self._sums.add(in_memory(gradient).numpy(force=True))

    def drop_gradient(self) -> None:
        super().drop_gradient()
        self._sums = None

    def by_id(self) -> ById:
        assert self._sums is not None
        table, ids = self._feature
        distinct = np.frombuffer(ids.plan.keys(), np.int64)
        sums = np.frombuffer(self._sums.read(), np.float32).reshape(-1, table.dim)
        return ById(torch.from_numpy(distinct), torch.from_numpy(sums), self._padding)

    def with_gradients(self, gradients: torch.Tensor) -> LayerCall:
        assert self._sums is not None
        self._sums.write(gradients.numpy())
        return self

    def to_push(self, clicks: Floats | None) -> Gradients:
        assert self._sums is not None
        counts, size = NO_COUNTS, self._feature.ids.keys.size
        if self._lengths is None:
            counts = np.zeros((size, 2), np.float32)
        elif clicks is not None:
            counts = np.ones((size, 2), np.float32)
            counts[:, 1] = np.repeat(clicks, self._lengths)
        return Gradients(self._feature, self._sums, counts, self._padding)


def in_memory(gradient: torch.Tensor) -> torch.Tensor:
    """Autograd also gives tensors whose memory does not hold their values as they are."""
    if gradient.is_sparse:
        return gradient.to_dense()
    return gradient.clone() if gradient.is_neg() or gradient._is_zerotensor() else gradient


def split_clicks(clicks: Clicks | None, calls: list[LayerCall]) -> list[Clicks | None]:
    """Returns each call's clicks. Those of accumulated batches are concatenated in `clicks`."""
    if clicks is None:
        return [None] * len(calls)
    sizes = {call.backward: call.samples for call in calls if call.samples is not None}
    starts, total = {}, 0
    for backward in sorted(sizes):
        starts[backward], total = total, total + sizes[backward]
    shares: list[Clicks | None] = []
    for call in calls:
        if call.samples is None:
            shares.append(None)
            continue
        if (count := total - sizes[call.backward] + call.samples) != len(clicks):
            batches = f" in {len(sizes)} batches" if len(sizes) > 1 else ""
            raise BadValueError(
                f"clicks must have a number for each of the {count} samples that a layer of "
                f"{call.layer._table!r} was given{batches}, not {len(clicks)}"
            )
        shares.append(clicks[starts[call.backward] :][: call.samples])
    return shares


Keep = Callable[[Sequence[torch.Tensor | None]], None]


class _Tracked(torch.autograd.Function):
    # The rows come in a list, as an input that is returned could not be changed in place.
    @staticmethod
    def forward(
        ctx: Any, keep: Keep, rows: list[torch.Tensor], *anchors: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        ctx.keep, ctx.anchors = keep, anchors
        ctx.set_materialize_grads(False)
        return tuple(rows)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        ctx.keep(gradients)
        # DistributedDataParallel expects a gradient for every parameter, and so may a GPU's stream.
        if ctx.anchors[-1].is_cuda or (distributed.is_available() and distributed.is_initialized()):
            return None, None, *map(torch.zeros_like, ctx.anchors)
        return (None,) * (2 + len(ctx.anchors))


def track(
    rows: list[torch.Tensor], keep: Keep, layers: Sequence[Layer]
) -> tuple[torch.Tensor, ...]:
    """Returns the same tensors, which now depend on the weights of `layers`.

    `keep` then gets their gradients, or None where there is none.
    """
    anchors = list({id(layer._anchor): layer._anchor for layer in layers}.values())
    if rows[0].is_cuda:
        # backward() makes its caller wait only for the streams of leaves.
        anchors.append(torch.empty(0, device=rows[0].device, requires_grad=True))
    tracked: tuple[torch.Tensor, ...] = _Tracked.apply(keep, rows, *anchors)  # type: ignore[no-untyped-call]
    return tracked
