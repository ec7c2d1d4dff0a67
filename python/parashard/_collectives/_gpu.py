"""Operations on CUDA tensors, which NCCL carries."""

import threading
from collections.abc import Sequence
from typing import Any

from parashard import _core
from parashard._collectives._tensors import View, current_stream
from parashard._errors import BadValueError


class Gpu:
    """A process's one GPU: that of the first CUDA tensor that it uses in a world."""

    def __init__(self, world: _core.World) -> None:
        self._world = world
        self._opening = threading.Lock()
        self._ordinal = 0
        self._groups: _core.DeviceGroups | None = None

    def open(self, ordinal: int) -> None:
        with self._opening:
            if self._groups is None:
                self._groups = _core.DeviceGroups(self._world, ordinal)
                self._ordinal = ordinal
        if ordinal != self._ordinal:
            raise BadValueError(
                f"a tensor is on GPU {ordinal}, but this process uses GPU {self._ordinal}. "
                "Run one process for each GPU."
            )

    def start(
        self,
        group: int,
        kind: str,
        inputs: Sequence[View],
        outputs: Sequence[View],
        peer: int,
        op: str,
    ) -> _core.Task:
        """It follows the work that is in PyTorch's current stream."""
        assert self._groups is not None
        stream = current_stream(self._ordinal).cuda_stream
        return self._groups.start(
            group, kind, _with_addresses(inputs), _with_addresses(outputs), peer, op, stream
        )

    def close(self) -> None:
        if self._groups is not None:
            self._groups.close()


def _with_addresses(views: Sequence[View]) -> list[tuple[Any, str, int, Sequence[int]]]:
    tensors: list[tuple[Any, str]] = [(view.array, view.type) for view in views]
    return [(tensor, name, tensor.data_ptr(), tuple(tensor.shape)) for tensor, name in tensors]
