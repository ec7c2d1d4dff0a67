"""A dataset's batches as tensors."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from parashard.distributed._slots import Batch


def as_tensors(batch: Batch, device: torch.device) -> Batch:
    """On the processor they share the arrays' memory. A GPU gets them with no wait for it."""
    arrays = [
        array
        for slot in batch.values()
        for array in (slot if isinstance(slot, tuple) else (slot,))
        if not isinstance(array, list)
    ]
    tensors = iter(
        upload(arrays, device)
        if device.type == "cuda"
        else [torch.from_numpy(array).to(device) for array in arrays]
    )

    def convert(array: Any) -> Any:
        return array if isinstance(array, list) else next(tensors)

    return {
        name: tuple(map(convert, slot)) if isinstance(slot, tuple) else convert(slot)
        for name, slot in batch.items()
    }


def upload(arrays: list[NDArray[Any]], device: torch.device) -> list[torch.Tensor]:
    """Makes one copy for each type, from pinned memory."""
    uploaded: dict[int, torch.Tensor] = {}
    for dtype in {array.dtype for array in arrays}:
        own = {index: array for index, array in enumerate(arrays) if array.dtype == dtype}
        sizes = [array.size for array in own.values()]
        kind = torch.from_numpy(np.empty(0, dtype)).dtype
        joined = torch.empty(sum(sizes), dtype=kind, pin_memory=device.type == "cuda")
        np.concatenate([array.ravel() for array in own.values()], out=joined.numpy())
        # Unlike views, these do not count a change of one as a change of all.
        pieces = joined.to(device, non_blocking=True).unsafe_split_with_sizes(sizes)
        for (index, array), piece in zip(own.items(), pieces, strict=True):
            uploaded[index] = piece if array.ndim == 1 else piece.view(array.shape)
    return [uploaded[index] for index in range(len(arrays))]
