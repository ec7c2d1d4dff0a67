"""Python objects as frames: a pickle, and then each of its arrays on its own."""

import io
import pickle
import sys
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from parashard._core import Frame
from parashard._errors import BadTypeError, RemoteError

if TYPE_CHECKING:
    from typing_extensions import Buffer

    Frames = list[Buffer]
else:
    Frames = list


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if type(obj) in (np.ndarray, np.memmap):
            array = np.asarray(obj)
            # NumPy would put a strided array in the pickle, and a read-only one would stay so.
            return (
                array if array.flags.forc and array.flags.writeable else array.copy()
            ).__reduce_ex__(5)
        torch = sys.modules.get("torch")
        if type(obj) is getattr(torch, "Tensor", None) and _is_plain(torch, obj):
            if obj.numel() <= 1:  # PyTorch would pickle all that it is a view of.
                return obj.detach().clone().requires_grad_(obj.requires_grad).__reduce_ex__(5)
            flat = obj.detach().resolve_conj().resolve_neg().contiguous().view(-1)
            raw = flat.view(torch.uint8).numpy()  # type: ignore[union-attr]
            return _tensor_from, (raw, obj.dtype, tuple(obj.shape), obj.requires_grad)
        return NotImplemented


def _is_plain(torch: Any, tensor: Any) -> bool:
    is_dense = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)
    return bool(is_dense and tensor.is_cpu and not vars(tensor))


def _tensor_from(raw: Any, dtype: Any, shape: tuple[int, ...], requires_grad: bool) -> Any:
    torch = sys.modules["torch"]  # Unpickling `dtype` has imported it.
    return torch.from_numpy(raw).view(dtype).view(shape).detach().requires_grad_(requires_grad)


def pack(value: object, what: str) -> Frames:
    """The frames share the memory of the arrays in `value`. An error names `what`."""
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    try:
        _Pickler(stream, protocol=5, buffer_callback=buffers.append).dump(value)
    except Exception as error:
        raise BadTypeError(f"{what} cannot be pickled: {error}") from error
    return [stream.getvalue(), *map(pickle.PickleBuffer.raw, buffers)]


def unpack(frames: Sequence[Frame], what: str) -> Any:
    try:
        return pickle.loads(frames[0], buffers=frames[1:])
    except Exception as error:
        raise BadTypeError(f"{what} cannot be unpickled: {_summary(error)}") from error


def _summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


def pack_result(value: object, what: str) -> Frames:
    return pack((value, None), what)


def pack_failure(error: BaseException) -> Frames:
    # SystemExit and the like would end the caller.
    try:
        pickled = pickle.dumps(error) if isinstance(error, Exception) else b""
    except Exception:
        pickled = b""
    return pack((pickled, "".join(traceback.format_exception(error))), "an exception")


def unpack_result(frames: Sequence[Frame], origin: str) -> Any:
    """Returns a packed result. Raises a packed failure as itself, if that can be unpickled here."""
    value, remote_traceback = unpack(frames, f"the reply of {origin}")
    if remote_traceback is None:
        return value
    remote = RemoteError(f"{origin} raised an exception:\n{remote_traceback.rstrip()}")
    try:
        error = pickle.loads(value)
    except Exception:
        error = None
    if isinstance(error, Exception):
        raise error from remote
    raise remote
