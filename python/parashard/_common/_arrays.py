"""Whatever users pass as an array, in the form that the core takes, with no needless copy."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from parashard._errors import BadTypeError, BadValueError

# A NumPy array, a PyTorch tensor, anything else that speaks DLPack, or nested lists.
ArrayLike: TypeAlias = Any
Keys: TypeAlias = NDArray[np.uint64]
Floats: TypeAlias = NDArray[np.float32]

NO_COUNTS: Floats = np.empty((0, 2), np.float32)


def is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(name: str, value: ArrayLike) -> NDArray[Any]:
    try:
        if is_torch(value):
            tensor = value.detach().cpu()
            is_foreign = tensor.dtype is sys.modules["torch"].bfloat16
            return np.asarray((tensor.float() if is_foreign else tensor).numpy())
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadTypeError(
            f"{name} must be an array, not this {type(value).__name__}: {error}"
        ) from None


def _packed(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    packed: NDArray[Any] = np.asarray(array, dtype, order="C")
    return packed if packed.flags.aligned else packed.copy()


def as_keys(name: str, value: ArrayLike) -> Keys:
    """A negative number is the key with the same 64 bits."""
    array = as_array(name, value)
    if array.dtype.kind == "i":
        return _packed(array, np.int64).view(np.uint64)
    if array.dtype.kind == "u":
        return _packed(array, np.uint64)
    if array.size == 0:
        return np.empty(array.shape, np.uint64)
    if isinstance(value, list | tuple) or array.dtype.kind == "O":
        # NumPy makes floats of a list that has both small and very large integers.
        items = np.asarray(value, object).ravel().tolist()
        if all(type(item) is int or isinstance(item, np.integer) for item in items):
            if bad := [item for item in items if not -(2**63) <= int(item) < 2**64]:
                raise BadValueError(f"{name} must fit in 64 bits, unlike {bad[0]}")
            return np.array([int(item) % 2**64 for item in items], np.uint64).reshape(array.shape)
    advice = " parashard.hash makes keys of strings." if array.dtype.kind in "OSUT" else ""
    raise BadTypeError(f"{name} must be integers (int64 or uint64), not {array.dtype}.{advice}")


def signed(key: int) -> int:
    """The int64 with the same 64 bits, for libraries that have no uint64."""
    return (key + 2**63) % 2**64 - 2**63


def as_floats(name: str, value: ArrayLike, shape: tuple[int, ...] | None = None) -> Floats:
    array = as_array(name, value)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise BadTypeError(f"{name} must be numbers (float32), not {array.dtype}")
    if shape is not None and array.shape != shape:
        if array.size > 0 or 0 not in shape:
            raise BadValueError(f"{name} must have the shape {shape}, not {array.shape}")
        array = array.reshape(shape)
    # A value that is too large becomes infinite, and the core says where it is.
    with np.errstate(over="ignore"):
        return _packed(array, np.float32)


def as_counts(shows: ArrayLike, clicks: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """A pair for each key. Either may be None, or one number for all."""
    if shows is None and clicks is None:
        return NO_COUNTS
    counts = np.empty((*shape, 2), np.float32)
    for column, (name, given, usual) in enumerate([("shows", shows, 1), ("clicks", clicks, 0)]):
        values = as_floats(name, usual if given is None else given)
        counts[..., column] = values if values.ndim == 0 else as_floats(name, values, shape)
    return counts
