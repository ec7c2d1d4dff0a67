"""One view of any tensor, in host memory or on a GPU."""

import sys
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from parashard._common._arrays import is_torch
from parashard._errors import BadTypeError

# A NumPy array, a PyTorch tensor, or anything else that speaks DLPack.
Tensor: TypeAlias = Any

TYPES = ("float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8")
_NAMES = {np.dtype(name): name for name in TYPES if name != "bfloat16"}


class HostView(NamedTuple):
    array: NDArray[Any]  # Shares the tensor's memory. bfloat16 appears as int16.
    type: str

    def gpu(self) -> None:
        return None

    def is_packed(self) -> bool:
        return self.array.flags.c_contiguous and self.array.flags.aligned

    def is_writable(self) -> bool:
        return self.array.flags.writeable

    def packed_copy(self) -> "HostView":
        return HostView(self.array.copy(), self.type)

    def copy_from(self, other: "View") -> None:
        self.array[...] = other.array

    def footprint(self) -> NDArray[Any]:
        return self.array


class GpuView(NamedTuple):
    array: Any  # PyTorch's, detached.
    type: str

    def gpu(self) -> int:
        return int(self.array.get_device())

    def is_packed(self) -> bool:
        return bool(self.array.is_contiguous())

    def is_writable(self) -> bool:
        """Not if it is expanded, which NumPy too takes for read-only."""
        axes = zip(self.array.shape, self.array.stride(), strict=True)
        return self.is_packed() or not any(length > 1 and step == 0 for length, step in axes)

    def packed_copy(self) -> "GpuView":
        return GpuView(self.array.contiguous(), self.type)

    def copy_from(self, other: "View") -> None:
        self.array.copy_(other.array)
        # Whoever uses the result, or the other's memory, may be on another stream.
        current_stream(self.gpu()).synchronize()

    def footprint(self) -> NDArray[Any]:
        """An array with the same addresses, only to compare those. Reading it would crash."""
        if self.array.numel() == 0:
            return np.empty(0)
        size = self.array.element_size()
        interface = {
            "version": 3,
            "typestr": f"|V{size}",
            "data": (self.array.data_ptr(), True),
            "shape": tuple(self.array.shape),
            "strides": tuple(step * size for step in self.array.stride()),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


View: TypeAlias = HostView | GpuView


def current_stream(gpu: int) -> Any:
    return sys.modules["torch"].cuda.current_stream(gpu)


def share_memory(one: View, other: View) -> bool:
    return one.gpu() == other.gpu() and np.shares_memory(one.footprint(), other.footprint())


def view_of(tensor: Tensor) -> View:
    return _gpu_view_of(tensor) if is_torch(tensor) and tensor.is_cuda else _host_view_of(tensor)


def _gpu_view_of(tensor: Tensor) -> GpuView:
    if tensor.layout is not sys.modules["torch"].strided:
        raise BadTypeError(f"expected a dense tensor, not one of the layout {tensor.layout}")
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in TYPES:
        raise _bad_type(name)
    return GpuView(tensor.detach(), name)


def _host_view_of(tensor: Tensor) -> HostView:
    try:
        if isinstance(tensor, np.ndarray):
            array = np.asarray(tensor)
        elif is_torch(tensor):
            torch = sys.modules["torch"]
            if tensor.dtype is torch.bfloat16:
                return HostView(tensor.detach().view(torch.int16).numpy(), "bfloat16")
            array = tensor.detach().numpy()
        else:
            array = np.from_dlpack(tensor)
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        reason = f": {error}" if hasattr(tensor, "__dlpack__") else ""
        raise BadTypeError(
            "expected a tensor in host memory or a CUDA tensor of PyTorch, "
            f"not this {type(tensor).__name__}{reason}"
        ) from None
    if name := _NAMES.get(array.dtype):
        return HostView(array, name)
    if array.dtype.name == "bfloat16":
        return HostView(array.view(np.int16), "bfloat16")
    raise _bad_type(array.dtype)


def _bad_type(given: object) -> BadTypeError:
    return BadTypeError(f"a tensor's type must be one of {', '.join(TYPES)}, not {given}")


def empty_like(tensor: Tensor) -> Tensor:
    """PyTorch's tensors give one of theirs, and all others a NumPy array."""
    array = view_of(tensor).array
    if is_torch(tensor):
        return tensor.new_empty(array.shape)
    return np.empty(array.shape, tensor.dtype if isinstance(tensor, np.ndarray) else array.dtype)
