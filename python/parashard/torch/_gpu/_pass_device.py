"""The device that a trainer's passes run on."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from parashard import _core
from parashard._cluster._trainers import Trainers
from parashard._common._arrays import ArrayLike, as_floats, as_keys
from parashard._common._process_scoped import ProcessScoped
from parashard.distributed import _rank  # noqa: F401


class PassDevice:
    def __init__(self, trainers: Trainers, choice: str, memory: str) -> None:
        """All trainers make theirs together."""
        obstacle = "" if torch.cuda.is_available() else "this PyTorch can use no GPU"
        world = trainers.open_collectives() if trainers.count > 1 else None
        self.core = _core.open_pass_device(choice, memory, torch.get_num_threads(), obstacle, world)
        self.settings = (trainers, choice, memory)
        self.is_alone = trainers.count == 1
        self.abandon_pass: Callable[[], None] = lambda: None
        self.device = torch.device(f"cuda:{_core.selected_gpu()}" if self.core.is_gpu() else "cpu")
        if self.core.notice() and trainers.rank == 0:
            print(f"parashard: {self.core.notice()}", file=sys.stderr)

    def stream(self) -> int:
        """The current one. `torch.cuda.current_stream` takes too long for each call of a layer."""
        return (
            0
            if self.device.index is None
            else torch._C._cuda_getCurrentRawStream(self.device.index)
        )

    def empty_cache(self) -> None:
        """Lets the pass have the memory that PyTorch holds and does not use."""
        if self.device.type == "cuda":
            torch.cuda.empty_cache()

    def integers(self, name: str, value: ArrayLike) -> torch.Tensor:
        """As int64. A tensor that is here already stays here."""
        if isinstance(value, torch.Tensor):
            if value.dtype is torch.int64 and value.device == self.device:
                return value
            if str(value.dtype) == "torch.uint64":
                value = value.view(torch.int64)
        if not isinstance(value, torch.Tensor) or "int" not in str(value.dtype):
            value = torch.from_numpy(as_keys(name, value).view(np.int64).copy())
        tensor: torch.Tensor = value.to(self.device, torch.int64)
        return tensor

    def floats(self, name: str, value: Any) -> torch.Tensor:
        """Likewise as float32, and contiguous."""
        if not isinstance(value, torch.Tensor) or value.is_complex():
            value = torch.from_numpy(as_floats(name, value).copy())
        tensor: torch.Tensor = value.to(self.device, torch.float32).resolve_neg().contiguous()
        return tensor

    def close(self) -> None:
        try:
            self.abandon_pass()
        finally:
            self.core.close()


# Exit handlers run in reverse order. The import of `_rank` registers those of the collectives and
# the clients first, so the device closes before them.
_current = ProcessScoped[PassDevice]("fleet.begin_pass()", lambda device, _: device.close())


def find(trainers: Trainers, choice: str, memory: str) -> PassDevice:
    old = _current.current
    if old is not None and (old.settings != (trainers, choice, memory) or old.core.has_failed()):
        close()
    return _current.current or _current.join(lambda: PassDevice(trainers, choice, memory))


def close() -> None:
    if device := _current.take():
        device.close()
