"""NumPy's view of any tensor in host memory."""

import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from parashard._arrays import is_torch
from parashard._errors import BadTypeError

# A NumPy array, a PyTorch tensor, or anything else that speaks DLPack.
Tensor: TypeAlias = Any

TYPES = ("float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8")
_NAMES = {np.dtype(name): name for name in TYPES if name != "bfloat16"}


class View(NamedTuple):
    array: NDArray[Any]  # Shares the tensor's memory. bfloat16 appears as int16.
    type: str


def view_of(tensor: Tensor) -> View:
    try:
        if isinstance(tensor, np.ndarray):
            array = np.asarray(tensor)
        elif is_torch(tensor):
            torch = sys.modules["torch"]
            if tensor.dtype is torch.bfloat16:
                return View(tensor.detach().view(torch.int16).numpy(), "bfloat16")
            array = tensor.detach().numpy()
        else:
            array = np.from_dlpack(tensor)
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        reason = f": {error}" if hasattr(tensor, "__dlpack__") else ""
        raise BadTypeError(
            f"expected a tensor in host memory, not this {type(tensor).__name__}{reason}"
        ) from None
    if name := _NAMES.get(array.dtype):
        return View(array, name)
    if array.dtype.name == "bfloat16":
        return View(array.view(np.int16), "bfloat16")
    raise BadTypeError(f"a tensor's type must be one of {', '.join(TYPES)}, not {array.dtype}")


def empty_like(tensor: Tensor) -> Tensor:
    """PyTorch's tensors give one of theirs, and all others a NumPy array."""
    array = view_of(tensor).array
    if is_torch(tensor):
        return tensor.new_empty(array.shape)
    return np.empty(array.shape, tensor.dtype if isinstance(tensor, np.ndarray) else array.dtype)
