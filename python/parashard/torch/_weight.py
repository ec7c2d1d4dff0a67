"""The Parameter that stands for a table among a model's parameters."""

import copy
import weakref
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from parashard._cluster._connection import Connection
from parashard._errors import BadTypeError, BadValueError, StateError
from parashard._tables import SparseTable
from parashard.torch import _row_state
from parashard.torch._embedding import _ownership
from parashard.torch._embedding._base_layer import BaseLayer
from parashard.torch._embedding._gradient import LazyGradient, RowGradient
from parashard.torch._embedding._proxies import (
    DetachedRows,
    LazyRows,
    Origin,
    PulledRows,
    RowsView,
    takes_any_id,
)


class TableWeight(LazyRows, torch.nn.Parameter):
    """The `weight` of all layers on one table, as if theirs were tied.

    It carries their `requires_grad` and the gradient of their rows. If the table has a number of
    embeddings, other operations see the whole matrix; otherwise they raise.
    """

    _table: SparseTable
    _num_embeddings: int | None
    _takes_rule: bool  # The table is to have the rule of the dense optimizer.
    _row_gradient: RowGradient
    _layers: weakref.WeakKeyDictionary[BaseLayer, None]
    _aliases: weakref.WeakValueDictionary[int, DetachedRows]  # By their ids.

    @classmethod
    @torch.inference_mode(False)
    def of(cls, table: SparseTable, parameter: torch.Tensor | None = None) -> "TableWeight":
        """Returns the table's weight. If it has none yet, `parameter` may be turned into that."""
        if (weight := _weights_on(table._connection).get(table.name)) is None:
            weight = _weights_on(table._connection)[table.name] = cls._made_of(parameter)
            weight._num_embeddings, weight._takes_rule = None, False
            weight._row_gradient = RowGradient(table.name)
            weight._row_gradient.device = weight.device
            weight._layers = weakref.WeakKeyDictionary()
            weight._aliases = weakref.WeakValueDictionary()
        weight._table = table
        return weight

    @classmethod
    def _made_of(cls, parameter: torch.Tensor | None) -> "TableWeight":
        """Returns the same object, so that whatever holds it follows."""
        device = torch.empty(0).device if parameter is None else parameter.device
        empty = torch.empty(0, device="cpu" if device.type == "meta" else device)
        if parameter is None or parameter.is_meta:
            parameter = torch.nn.Parameter(empty)
        else:
            _set_data(parameter, empty.to(parameter.dtype))
        parameter.__class__ = cls
        assert isinstance(parameter, cls)
        return parameter

    @torch.inference_mode(False)
    def _give_way_to(self, parameter: torch.nn.Parameter, layer: BaseLayer) -> None:
        """Makes `parameter` the table's weight, which ties it to whatever else holds that.

        This one becomes a plain Parameter, with the rows that it has had if they are a matrix.
        """
        optimizers = {one for layer in self._layers for one in layer._transient.optimizers}
        groups = [group["params"] for one in optimizers for group in one.param_groups]
        if any(one is parameter for group in groups for one in group):
            raise StateError(
                f"a DistributedOptimizer has this parameter, so it cannot become the weight of "
                f"{self._table!r}. Tie the weights before making the optimizer."
            )
        if self._fits():
            former = self._matrix(tracks=False)
        else:
            former = torch.empty(0, dtype=self.dtype, device=self.device)
        self._set(parameter, layer)
        learns, weight = parameter.requires_grad, self._made_of(parameter)
        vars(weight).update(vars(self))
        vars(self).clear()
        self.__class__ = torch.nn.Parameter  # type: ignore[assignment]
        _set_data(self, former)
        _weights_on(weight._table._connection)[weight._table.name] = weight
        weight._row_gradient.device = weight.device
        for one in weight._layers:
            one._parameters["weight"], one._dtype = weight, weight.dtype
        for alias in weight._aliases.values():
            alias._source = weight
        for group in groups:
            group[:] = [weight if one is self else one for one in group]
        weight.requires_grad_(learns)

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
            raise takes_any_id(self._table)
        _row_state.check_fits(self._table, self._num_embeddings)

    def _matrix(self, tracks: bool) -> torch.Tensor:
        """With `tracks`, its gradient goes to the table."""
        self._check_fits()
        assert self._num_embeddings is not None
        layers = sorted(self._layers, key=lambda layer: not layer._transient.optimizers)
        learning = next((layer for layer in layers if layer._is_learning()), None)
        if tracks and learning is not None:
            rows = learning._all_rows(self._num_embeddings)
        else:
            rows = _row_state.pull_matrix(self._table, self._num_embeddings)
        return rows.to(self.device, self.dtype)

    def _rows(self) -> dict[str, torch.Tensor]:
        if self._num_embeddings is None:
            return _row_state.state_of(self._table)
        return {"weight": _row_state.pull_matrix(self._table, self._num_embeddings)}

    def _state(self) -> dict[str, torch.Tensor]:
        """Its entries in a state dict."""
        state = self._rows()
        rows = state["weight"]
        pulled = PulledRows(self._table, rows, Origin.STATE_DICT, state.get("ids"))
        return state | {"weight": RowsView.of(rows, pulled)}

    def _copy(self) -> RowsView:
        """Its rows so far. They remember their ids, for `_set`."""
        state = self._rows()
        rows = state["weight"].to(self.device, self.dtype)
        return RowsView.of(rows, PulledRows(self._table, rows, Origin.COPY, state.get("ids")))

    def _set(self, given: Any, layer: BaseLayer | None = None) -> None:
        """The table then has these rows, and no others. Those of a plain tensor count from id 0.

        They are for the model of `layer`, or else for all that have this weight.
        """
        rows = given
        if isinstance(given, LazyRows) and given._former is not None:
            rows = given._former
        elif isinstance(given, LazyRows) and given._weight() is self:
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
        source = rows._pulled.table if isinstance(rows, RowsView) else None
        if layer is not None:
            layers = [layer]
        elif source and (source._connection, source.name) == (table._connection, table.name):
            layers = []  # Its own copy says nothing about whose rows those are.
        else:
            layers = [one for one in self._layers if not one._is_displaced]
        aliases = [one for one in self._aliases.values() if one._former is None]
        former = self._copy() if aliases else None
        with _ownership.loading(layers):
            _ownership.change_on_first_trainer(
                table, lambda: _row_state.replace_rows(table, ids, values)
            )
        for alias in aliases:
            alias._former = former
        if isinstance(given, DetachedRows) and given._source is self:
            for alias in (one for one in self._aliases.values() if one._former is rows):
                alias._former = None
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
            layer._transient.frozen_with = None if requires_grad else weakref.WeakSet(self._layers)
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


# For each client, by the table's name.
_weights = weakref.WeakKeyDictionary[Connection, weakref.WeakValueDictionary[str, TableWeight]]()


def _weights_on(connection: Connection) -> weakref.WeakValueDictionary[str, TableWeight]:
    return _weights.setdefault(connection, weakref.WeakValueDictionary())


def _set_data(parameter: torch.Tensor, data: torch.Tensor) -> None:
    parameter.grad = None
    # Only a change of type makes autograd forget the old shape.
    parameter.data = data.new_empty(0, dtype=torch.complex64)
    parameter.data = data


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
