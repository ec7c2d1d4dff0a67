"""Proxy tensors for a table's rows, by `__torch_function__`.

An operation on one pulls the rows, and an in-place operation writes its changes back.
"""

import copy
import enum
import weakref
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_map

from parashard._errors import BadValueError, StateError
from parashard._tables import SparseTable
from parashard.torch._embedding import _ownership
from parashard.torch._embedding._gradient import name_of

# These are answered by the empty tensor that a proxy really is.
_NEEDS_NO_ROWS = {
    *("device", "dtype", "layout", "is_sparse", "is_cuda", "is_cpu", "is_meta", "is_xla", "is_mps"),
    *("is_quantized", "is_mkldnn", "is_nested", "is_floating_point", "is_complex", "is_inference"),
    *("grad_fn", "is_leaf", "retains_grad", "requires_grad", "_version", "_base", "_is_view"),
    *("element_size", "itemsize", "get_device", "names", "has_names", "data_ptr", "_cdata"),
    *("is_contiguous", "is_shared", "share_memory_", "untyped_storage", "storage_offset"),
    *("new_empty", "new_zeros", "new_ones", "new_full", "new_tensor", "new", "__dir__"),
}
_ASKS_FOR_SHAPE = {"shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "__len__"}
_WRITING_OPERATORS = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ipow__"}
_WRITES_NO_VALUES = {"requires_grad_", "detach_", "share_memory_", "squeeze_", "unsqueeze_", "t_"}


class Origin(enum.Enum):
    WEIGHT = enum.auto()
    STATE_DICT = enum.auto()
    COPY = enum.auto()


class PulledRows:
    """A table's rows as a matrix. What is written to that goes to the table, but for a copy.

    A table that takes any id refuses the write, which would miss the ids that have no row yet.
    """

    def __init__(
        self,
        table: SparseTable,
        matrix: torch.Tensor,
        origin: Origin = Origin.WEIGHT,
        ids: torch.Tensor | None = None,
    ) -> None:
        """Without `ids`, the rows are those of the ids from 0."""
        self.table = table
        self.matrix = matrix
        self.origin = origin
        self.ids = ids

    def holds(self, value: Any) -> bool:
        is_dense = isinstance(value, torch.Tensor) and value.layout is torch.strided
        return is_dense and _address(value) == _address(self.matrix)

    def check_writable(self) -> None:
        """One trainer may take a state dict by itself, so a write to it cannot wait for all.

        Nor can it go ahead: if all make it, some would start from rows that others have changed.
        """
        if self.ids is not None:
            raise takes_any_id(self.table)
        if self.origin is Origin.STATE_DICT and self.table._connection.trainers().count > 1:
            raise StateError(
                f"the trainers share {self.table!r}, so its entry in a state dict cannot be "
                "changed in place. Change a clone or a copy.deepcopy of that, or else the layer's "
                "weight on all trainers."
            )

    def write_changes(self, before: torch.Tensor) -> None:
        rows = self.matrix.detach()
        changed = (rows != before).any(1).nonzero()[:, 0]
        _ownership.change_on_first_trainer(
            self.table, lambda: self.table.assign(changed, rows[changed])
        )


def takes_any_id(table: SparseTable) -> BadValueError:
    return BadValueError(
        f"{table!r} takes any id, so its weight is no matrix that could be read or changed whole. "
        "Leave it out of loops over parameters. Use the table's pull and assign for some rows, its "
        "initializer for their first values, its optimizer's weight_decay as a regularizer, and "
        "ps.torch.save to keep them. Layers from ps.torch.shard and from_pretrained have a matrix."
    )


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _ProxyTensor(torch.Tensor):
    """A tensor whose operations work on the rows of a table."""

    def _open(self, pulled: dict[int, PulledRows]) -> tuple[torch.Tensor, PulledRows]:
        """Returns its values, and what they are a view of. `pulled` is shared by one operation."""
        raise NotImplementedError

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        has_weight = any(
            issubclass(one, torch.nn.Parameter) for one in types if issubclass(one, LazyRows)
        )
        if func is torch.autograd.grad and has_weight:
            raise BadValueError(
                "torch.autograd.grad cannot give the gradient of a table's weight. Ask it for that "
                "of the layer's output, or use weight.grad after backward()."
            )
        if name == "equal" and has_weight and torch.nn.Parameter in map(type, args):
            # Lightning looks for a parameter among an optimizer's by its values.
            first, second = (one.shape for one in args)
            if first != second:
                return False
        if name == "backward" and has_weight:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        if args and isinstance(first := args[0], LazyRows) and first._former is None:
            weight = first._weight()
            if name in _NEEDS_NO_ROWS or (name.endswith("_like") and not weight._fits()):
                with torch._C.DisableTorchFunctionSubclass():
                    return func(*args, **kwargs)
            if name in _ASKS_FOR_SHAPE:
                shape = weight._num_embeddings or 0, weight._dim()
                return func(torch.empty(shape, device="meta"), *args[1:], **kwargs)
        return _apply(func, name, args, kwargs)


def _apply(function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls it with the rows in place of the proxies."""
    pulled: dict[int, PulledRows] = {}
    is_in_place = name.endswith("_") and not name.endswith("__") and name not in _WRITES_NO_VALUES
    # torch.nn.init passes its tensor by name.
    first = args[0] if args else kwargs.get("tensor")
    targets = [first if is_in_place or name in _WRITING_OPERATORS else None, kwargs.get("out")]
    written = [
        one._open(pulled)[1] for one in tree_flatten(targets)[0] if isinstance(one, _ProxyTensor)
    ]
    written = [one for one in written if one.origin is not Origin.COPY]
    for one in written:
        one.check_writable()
    before = {one: one.matrix.detach().clone() for one in written}

    def values(value: Any) -> Any:
        return value._open(pulled)[0] if isinstance(value, _ProxyTensor) else value

    def result(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value.flags.writeable = False  # A write to it would not reach the table.
        source = next((one for one in pulled.values() if one.holds(value)), None)
        return value if source is None else RowsView.of(value, source)

    given = function(*tree_map(values, args), **tree_map(values, kwargs))
    for one, rows in before.items():
        one.write_changes(rows)
    return type(given)(map(result, given)) if type(given) in (tuple, list) else result(given)


class RowsView(_ProxyTensor):
    """Rows that have been pulled, or a view of them. It is saved and copied as a plain tensor."""

    _plain: torch.Tensor
    _pulled: PulledRows

    @classmethod
    def of(cls, plain: torch.Tensor, pulled: PulledRows) -> "RowsView":
        made = plain.as_subclass(cls)
        made._plain, made._pulled = plain, pulled
        return made

    def _open(self, pulled: dict[int, PulledRows]) -> tuple[torch.Tensor, PulledRows]:
        pulled[id(self._pulled)] = self._pulled
        return self._plain, self._pulled

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return copy.deepcopy(self._plain, memo)


class Weight(Protocol):
    """What a proxy needs of the `TableWeight` that it comes from."""

    _table: SparseTable
    _num_embeddings: int | None
    _aliases: "weakref.WeakValueDictionary[int, DetachedRows]"

    def _dim(self) -> int: ...

    def _fits(self) -> bool: ...

    def _matrix(self, tracks: bool) -> torch.Tensor: ...

    def _copy(self) -> RowsView: ...

    def _set(self, given: Any) -> None: ...


class LazyRows(_ProxyTensor):
    """All of a table's rows, which each operation pulls anew. Its own memory is empty."""

    # The rows that it had when its weight was given others, if it is not that weight itself.
    _former: RowsView | None = None

    def _weight(self) -> Weight:
        raise NotImplementedError

    def _open(self, pulled: dict[int, PulledRows]) -> tuple[torch.Tensor, PulledRows]:
        if self._former is not None:
            return self._former._open(pulled)
        if id(self) not in pulled:
            weight = self._weight()
            matrix = weight._matrix(tracks=id(weight) == id(self))
            pulled[id(self)] = PulledRows(weight._table, matrix)
        return pulled[id(self)].matrix, pulled[id(self)]

    def detach(self) -> torch.Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            made = torch.Tensor.detach(self).as_subclass(DetachedRows)
        made._source, made._former = self._weight(), self._former
        made._source._aliases[id(made)] = made
        return made

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, rows: torch.Tensor) -> None:
        self._weight()._set(rows)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"the rows of {self._weight()._table!r}"

    def __format__(self, _: str) -> str:
        return repr(self)


class DetachedRows(LazyRows):
    """What `weight.data` gives. As in PyTorch, it keeps its rows when the weight is set."""

    _source: Weight

    def _weight(self) -> Weight:
        return self._source

    def clone(self, **options: Any) -> torch.Tensor:
        """That of a table that takes any id has its rows so far, and can be assigned back."""
        if self._source._num_embeddings is not None:
            return super().clone(**options)
        if self._former is None:
            return self._source._copy()
        rows, ids = self._former._plain.clone(), self._former._pulled.ids
        return RowsView.of(rows, PulledRows(self._source._table, rows, Origin.COPY, ids))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._open({})[0].__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self._open({})[0].clone()
