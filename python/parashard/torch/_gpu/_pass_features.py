"""Calls of layers in a pass, and the prefetches that let many share one launch."""

from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import torch

from parashard._common._arrays import ArrayLike
from parashard.torch._embedding._base_layer import BaseLayer
from parashard.torch._gpu._pass_device import PassDevice

# A pass forgets a prefetch that no call has matched after this many more.
_MAX_PREFETCH_GROUPS = 8


class PassFeature(NamedTuple):
    """One call's ids and bags. Its tensors are on the pass's device."""

    layer: "PassLayer"
    ids: torch.Tensor  # They lie `id_stride` apart.
    id_stride: int
    samples: int
    bags: int
    bag_size: int = 1  # Of each, if there are no offsets.
    offsets: torch.Tensor | None = None
    has_last_offset: bool = False
    weights: torch.Tensor | None = None
    is_mean: bool = False
    # For a row for each id: how many ids each sample has, unless all have as many.
    lengths: torch.Tensor | None = None


class PassLayer(BaseLayer):
    """What a pass asks of a layer."""

    def _feature(
        self, pass_device: PassDevice, input: ArrayLike, offsets: ArrayLike
    ) -> PassFeature:
        """Describes a call to a pass."""
        raise NotImplementedError

    def _pools_in_pass(self) -> bool:
        """Whether the pass's own kernels give its result."""
        return True


def evenly_spaced(ids: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Returns the ids and their stride. A column of a matrix is not copied."""
    if ids.is_contiguous():
        return ids, 1
    return (ids, ids.stride(0)) if ids.numel() == len(ids) else (ids.contiguous(), 1)


def identify(layer: PassLayer, input: Any, offsets: Any) -> Hashable | None:
    """Equal for two calls only if they have the same values, while the tensors live.

    It is None if that cannot be told without reading them.
    """
    parts: list[Hashable] = [layer]
    for tensor in (input,) if offsets is None else (input, offsets):
        if not isinstance(tensor, torch.Tensor) or tensor.is_inference():
            return None
        parts += tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor._version
    return tuple(parts)


class PrefetchedCall(NamedTuple):
    feature: PassFeature
    arguments: tuple[Any, Any]  # They keep their memory from going to other tensors.


class PrefetchGroups:
    """Groups of calls that are about to come. The first call of a group computes all of it."""

    def __init__(self) -> None:
        self._groups: deque[dict[Hashable, PrefetchedCall]] = deque(maxlen=_MAX_PREFETCH_GROUPS)
        self._results: dict[Hashable, tuple[PrefetchedCall, Hashable, torch.Tensor]] = {}

    def __bool__(self) -> bool:
        return bool(self._groups or self._results)

    def add(self, group: dict[Hashable, PrefetchedCall]) -> None:
        if len(group) > 1:
            self._groups.append(group)

    def take_group(self, call: Hashable) -> dict[Hashable, PrefetchedCall] | None:
        for index, group in enumerate(self._groups):
            if call in group:
                del self._groups[index]
                return group
        return None

    def keep_results(
        self, results: Iterable[tuple[Hashable, tuple[PrefetchedCall, Hashable, torch.Tensor]]]
    ) -> None:
        """Each is for a call, and has the mode that it was computed in. Older ones are dropped."""
        self._results = dict(results)

    def take_result(self, call: Hashable, mode: Hashable) -> torch.Tensor | None:
        found = self._results.pop(call, None)
        return found[2] if found is not None and found[1] == mode else None

    def drop_results(self) -> None:
        """The rows are about to change."""
        self._results = {}
