"""The Parameter that stands for a table among a model's parameters."""

import copy
import weakref
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_map

from parashard._errors import BadTypeError, BadValueError
from parashard._tables import SparseTable
from parashard.torch import _ownership, _row_state
from parashard.torch._gradient import LazyGradient, RowGradient, name_of

if TYPE_CHECKING:
    from parashard.torch._table_layer import TableLayer

# These are answered by the empty tensor that a stand-in really is.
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


class _Pulled:
    """A table's rows as a matrix. What is written to that goes back to the table."""

    def __init__(
        self, weight: "TableWeight", matrix: torch.Tensor, ids: torch.Tensor | None = None
    ) -> None:
        """Without `ids`, the rows are those of the ids from 0."""
        self.weight = weight
        self.matrix = matrix
        self.ids = ids

    def holds(self, value: Any) -> bool:
        is_dense = isinstance(value, torch.Tensor) and value.layout is torch.strided
        return is_dense and _address(value) == _address(self.matrix)

    def write_changes(self, before: torch.Tensor) -> None:
        rows = self.matrix.detach()
        changed = (rows != before).any(1).nonzero()[:, 0]
        table = self.weight._table
        _ownership.change_together(table, lambda: table.assign(changed, rows[changed]))


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _StandIn(torch.Tensor):
    """A tensor whose operations work on the rows of a table."""

    def _open(self, pulled: dict[int, _Pulled]) -> tuple[torch.Tensor, _Pulled]:
        """Gives its values, and what they are a view of. `pulled` is shared by one operation."""
        raise NotImplementedError

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        if func is torch.autograd.grad and TableWeight in types:
            raise BadValueError(
                "torch.autograd.grad cannot give the gradient of a table's weight. Ask it for that "
                "of the layer's output, or use weight.grad after backward()."
            )
        if name == "equal" and set(map(type, args)) == {TableWeight, torch.nn.Parameter}:
            # Lightning looks for a parameter among an optimizer's by its values.
            first, second = (one.shape for one in args)
            if first != second:
                return False
        if name == "backward" and TableWeight in types:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        if args and isinstance(first := args[0], _Lazy):
            weight = first._weight()
            if name in _NEEDS_NO_ROWS or (name.endswith("_like") and not weight._fits()):
                with torch._C.DisableTorchFunctionSubclass():
                    return func(*args, **kwargs)
            if name in _ASKS_FOR_SHAPE:
                shape = weight._num_embeddings or 0, weight._dim()
                return func(torch.empty(shape, device="meta"), *args[1:], **kwargs)
        return _apply(func, name, args, kwargs)


def _apply(function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls it with the rows in place of the stand-ins."""
    pulled: dict[int, _Pulled] = {}
    is_in_place = name.endswith("_") and not name.endswith("__") and name not in _WRITES_NO_VALUES
    # torch.nn.init passes its tensor by name.
    first = args[0] if args else kwargs.get("tensor")
    targets = [first if is_in_place or name in _WRITING_OPERATORS else None, kwargs.get("out")]
    written = [
        one._open(pulled)[1] for one in tree_flatten(targets)[0] if isinstance(one, _StandIn)
    ]
    for one in written:
        one.weight._check_fits()
    before = {one: one.matrix.detach().clone() for one in written}

    def values(value: Any) -> Any:
        return value._open(pulled)[0] if isinstance(value, _StandIn) else value

    def result(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value.flags.writeable = False  # A write to it would not reach the table.
        source = next((one for one in pulled.values() if one.holds(value)), None)
        return value if source is None else RowsView.of(value, source)

    given = function(*tree_map(values, args), **tree_map(values, kwargs))
    for one, rows in before.items():
        one.write_changes(rows)
    return type(given)(map(result, given)) if type(given) in (tuple, list) else result(given)


class RowsView(_StandIn):
    """Rows that have been pulled, or a view of them. It is saved and copied as a plain tensor."""

    _plain: torch.Tensor
    _pulled: _Pulled

    @classmethod
    def of(cls, plain: torch.Tensor, pulled: _Pulled) -> "RowsView":
        made = plain.as_subclass(cls)
        made._plain, made._pulled = plain, pulled
        return made

    def _open(self, pulled: dict[int, _Pulled]) -> tuple[torch.Tensor, _Pulled]:
        pulled[id(self._pulled)] = self._pulled
        return self._plain, self._pulled

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return copy.deepcopy(self._plain, memo)


class _Lazy(_StandIn):
    """All of a table's rows, which each operation pulls anew. Its own memory is empty."""

    def _weight(self) -> "TableWeight":
        raise NotImplementedError

    def _open(self, pulled: dict[int, _Pulled]) -> tuple[torch.Tensor, _Pulled]:
        if id(self) not in pulled:
            weight = self._weight()
            pulled[id(self)] = _Pulled(weight, weight._matrix(tracks=weight is self))
        return pulled[id(self)].matrix, pulled[id(self)]

    def detach(self) -> torch.Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            made = torch.Tensor.detach(self).as_subclass(_Detached)
        made._source = self._weight()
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


class _Detached(_Lazy):
    _source: "TableWeight"

    def _weight(self) -> "TableWeight":
        return self._source

    def clone(self, **options: Any) -> torch.Tensor:
        """That of a table that takes any id has its rows so far, and can be assigned back."""
        if self._source._num_embeddings is None:
            return self._source._state()["weight"]
        return super().clone(**options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._source._matrix(tracks=False).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self._source._matrix(tracks=False)


class TableWeight(_Lazy, torch.nn.Parameter):
    """The `weight` of all layers on one table, as if theirs were tied.

    It carries their `requires_grad` and the gradient of their rows. If the table has a number of
    embeddings, other operations see the whole matrix; otherwise they raise.
    """

    _table: SparseTable
    _num_embeddings: int | None
    _takes_rule: bool  # The table is to have the rule of the dense optimizer.
    _row_gradient: RowGradient
    _layers: "weakref.WeakKeyDictionary[TableLayer, None]"

    @classmethod
    @torch.inference_mode(False)
    def of(cls, table: SparseTable, parameter: torch.Tensor | None = None) -> "TableWeight":
        """Gives the table's weight. If it has none yet, `parameter` may be turned into that."""
        if (weight := table._connection.weights.get(table.name)) is None:
            device = torch.empty(0).device if parameter is None else parameter.device
            empty = torch.empty(0, device="cpu" if device.type == "meta" else device)
            if parameter is None or parameter.is_meta:
                parameter = torch.nn.Parameter(empty)
            else:
                dtype, parameter.grad = parameter.dtype, None
                # Only a change of type makes autograd forget the old shape.
                parameter.data = empty.to(torch.complex64)
                parameter.data = empty.to(dtype)
            parameter.__class__ = cls
            assert isinstance(parameter, cls)
            weight = table._connection.weights[table.name] = parameter
            weight._num_embeddings, weight._takes_rule = None, False
            weight._row_gradient = RowGradient(table.name)
            weight._row_gradient.device = empty.device
            weight._layers = weakref.WeakKeyDictionary()
        weight._table = table
        return weight

    def _weight(self) -> "TableWeight":
        return self

    def _dim(self) -> int:
        """It is 0 in a server's process, for a table that only others have declared."""
        spec = self._table._connection.specs.get(self._table.name)
        return spec.dim if spec else 0

    def _fits(self) -> bool:
        rows = self._num_embeddings
        return rows is not None and _row_state.fits(self._table, rows)

    def _check_fits(self) -> None:
        if self._num_embeddings is None:
            raise BadValueError(
                f"{self._table!r} takes any id, so its weight is no matrix that could be read or "
                "changed whole. Leave it out of loops over parameters. Use the table's pull and "
                "assign for some rows, its initializer for their first values, its optimizer's "
                "weight_decay as a regularizer, and ps.torch.save to keep them. Layers from "
                "ps.torch.shard and from_pretrained have a matrix."
            )
        _row_state.check_fits(self._table, self._num_embeddings)

    def _matrix(self, tracks: bool) -> torch.Tensor:
        """With `tracks`, its gradient goes to the table."""
        self._check_fits()
        assert self._num_embeddings is not None
        layers = sorted(self._layers, key=lambda layer: not layer._work.optimizers)
        learning = next((layer for layer in layers if layer._is_learning()), None)
        if tracks and learning is not None:
            rows = learning._all_rows(self._num_embeddings)
        else:
            rows = _row_state.pull_matrix(self._table, self._num_embeddings)
        return rows.to(self.device, self.dtype)

    def _state(self) -> dict[str, torch.Tensor]:
        """Its entries in a state dict."""
        if self._num_embeddings is None:
            state = _row_state.state_of(self._table)
        else:
            state = {"weight": _row_state.pull_matrix(self._table, self._num_embeddings)}
        rows = state["weight"]
        return state | {"weight": RowsView.of(rows, _Pulled(self, rows, state.get("ids")))}

    def _set(self, rows: Any) -> None:
        """The table then has these rows, and no others. Those of a plain tensor count from id 0."""
        if isinstance(rows, _Lazy) and rows._weight() is self:
            return
        if not isinstance(rows, torch.Tensor):
            raise BadTypeError(f"a layer's weight must be a tensor, not {rows!r:.60}")
        if rows.ndim != 2 or rows.shape[1] != self._table.dim:
            raise BadValueError(
                f"the weight of {self._table!r} must have the shape (ids, {self._table.dim}), not "
                f"{tuple(rows.shape)}"
            )
        values = rows.detach().clone()
        ids: Any = np.arange(len(values))
        if isinstance(rows, RowsView) and rows._plain is rows._pulled.matrix:
            ids = ids if rows._pulled.ids is None else rows._pulled.ids
        table = self._table
        _ownership.change_together(table, lambda: _row_state.replace_rows(table, ids, values))
        # Its own clone says nothing about whose rows those are.
        if not (isinstance(rows, RowsView) and rows._pulled.weight is self):
            _ownership.note_loaded(self._layers)
        if self._num_embeddings is not None:
            self._num_embeddings = len(values)
        self._refresh()

    def _convert(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> None:
        """Takes the device and the type that `Module.to` and its kin would give a parameter."""
        with torch.inference_mode(False), torch.no_grad(), torch._C.DisableTorchFunctionSubclass():
            empty = convert(torch.empty(0, dtype=self.dtype, device=self.device))
            if not empty.is_meta and (empty.dtype, empty.device) != (self.dtype, self.device):
                torch.Tensor.grad.__set__(self, None)  # type: ignore[union-attr]
                torch.Tensor.data.__set__(self, empty)  # type: ignore[attr-defined]
                self._row_gradient.device = empty.device
        self._refresh()

    def _refresh(self) -> None:
        """Brings the layers up to date, after a change of theirs or of its own."""
        learns = any(layer._learns for layer in self._layers)
        with torch._C.DisableTorchFunctionSubclass(), torch.inference_mode(False):
            torch.Tensor.requires_grad_(self, learns)
            # Rows depend on the weight through this plain tensor, which torch.compile can trace.
            anchor = torch.Tensor.sum(self)
        for layer in self._layers:
            layer._anchor = anchor if layer._learns else anchor.detach()
            layer._num_embeddings = self._num_embeddings

    @property
    def requires_grad(self) -> bool:
        with torch._C.DisableTorchFunctionSubclass():
            return bool(torch.Tensor.requires_grad.__get__(self))  # type: ignore[attr-defined]

    @requires_grad.setter
    def requires_grad(self, learns: bool) -> None:
        self.requires_grad_(learns)

    def requires_grad_(self, requires_grad: bool = True) -> "TableWeight":
        for layer in self._layers:
            layer._learns = bool(requires_grad)
            layer._work.frozen_with = None if requires_grad else weakref.WeakSet(self._layers)
        self._refresh()
        return self

    @property
    def grad(self) -> torch.Tensor | None:
        gradient = self._row_gradient
        return LazyGradient.of(gradient, self._dim()) if gradient.exists() else None

    @grad.setter
    def grad(self, given: torch.Tensor | None) -> None:
        if given is None:
            self._row_gradient.clear()
            return
        values = self.grad
        if values is None or values.shape != given.shape:
            raise BadValueError(
                f"the gradient of {self._table!r} has a row for each id of this step, and can be "
                "set only to None or to a tensor that is computed from it"
            )
        with torch.no_grad():
            values.copy_(given)

    def register_hook(self, hook: Any) -> Any:
        raise BadValueError(
            f"the weight of {self._table!r} takes no hooks. Register one on the layer's output, or "
            "use weight.grad after backward()."
        )

    register_post_accumulate_grad_hook = register_hook

    def _settings(self) -> tuple[Any, ...]:
        return self._num_embeddings, self._takes_rule, self.dtype, self.device

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _rebuild, (_row_state.Copy(self._table), *self._settings())

    def __deepcopy__(self, memo: dict[int, Any]) -> "TableWeight":
        return _rebuild(_row_state.Copy(self._table).rebuild(memo), *self._settings())


def _rebuild(
    table: SparseTable, rows: int | None, takes_rule: bool, dtype: torch.dtype, device: torch.device
) -> TableWeight:
    weight = TableWeight.of(table)
    weight._num_embeddings, weight._takes_rule = rows, takes_rule
    weight._convert(lambda empty: empty.to(device, dtype))
    return weight


def _share(weight: TableWeight) -> Any:
    """Another process gets the table itself, as it gets the memory of any other parameter."""
    table = copy.copy(weight._table)
    table._asked = copy.copy(table._asked)
    table._asked.resumes |= _ownership.is_owned_by(weight._layers)
    return _rebuild, (table, *weight._settings())


ForkingPickler.register(TableWeight, _share)


def dense_parameters(model: torch.nn.Module) -> list[torch.nn.Parameter]:
    return [one for one in model.parameters() if not isinstance(one, TableWeight)]
