"""What the layers have in common: their weight, getting rows, and their part of a state dict."""

import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.parallel import DistributedDataParallel

from parashard import _core, _init
from parashard._cluster import _whole_tables
from parashard._common import _arguments
from parashard._common._arrays import ArrayLike, Floats, Keys, as_keys
from parashard._errors import BadTypeError, Error, OutOfRangeError, StateError
from parashard._tables import SparseTable
from parashard.torch import _row_state
from parashard.torch._embedding import _auto_prefetch, _ownership
from parashard.torch._embedding._base_layer import TransientState
from parashard.torch._embedding._calls import ServerCall, track
from parashard.torch._embedding._lookups import Feature, Ids, Lookup, Prefetched, Route
from parashard.torch._gpu._device_pass import DevicePass, pass_on
from parashard.torch._gpu._pass_features import PassLayer
from parashard.torch._weight import TableWeight

# A layer forgets a prefetch that it has not used after this many steps.
_MAX_STEPS = 16


class TableLayer(PassLayer):
    """The base of `Embedding` and `EmbeddingBag`. Pickles hold its attributes by name."""

    weight: TableWeight

    def __init__(self, table: SparseTable, padding_idx: int | None) -> None:
        # Not that of nn.Embedding, from which some layers also derive.
        torch.nn.Module.__init__(self)
        if padding_idx is not None:
            padding_idx = _arguments.whole_number("padding_idx", padding_idx, high=2**64 - 1)
        self.padding_idx = padding_idx
        self._learns = True
        self._dtype = torch.get_default_dtype()
        self._start()
        self.table = table

    def _start(self) -> None:
        self._transient = TransientState()
        number = next(_numbers)
        _all_layers[number] = self
        # A compiled model finds the layer by this. A plain number would be compiled in.
        self._number = torch.tensor(number, device="cpu")

    def _attach(self, table: SparseTable, weight: TableWeight) -> None:
        if (old := self._parameters.get("weight")) is not None:
            assert isinstance(old, TableWeight)
            old._layers.pop(self, None)
        self._parameters["weight"] = weight
        self._table = table
        self._dim = weight._dim()
        self._gradient = weight._row_gradient
        self._is_displaced = False
        weight._layers[self] = None
        weight._refresh()

    @property
    def table(self) -> SparseTable:
        """Where its rows are."""
        return self._table

    @table.setter
    def table(self, table: SparseTable) -> None:
        if not isinstance(table, SparseTable):
            raise BadTypeError(f"table must be what Client.sparse_table gives, not {table!r}")
        self._change_table(table, TableWeight.of(table))

    def _change_table(self, table: SparseTable, weight: TableWeight) -> None:
        if self._transient.optimizers and weight is not self.weight:
            raise StateError("a layer cannot change its table once a DistributedOptimizer has it")
        self._attach(table, weight)

    @property
    def embedding_dim(self) -> int:
        """The length of a row."""
        return self._table.dim

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
        elif isinstance(value, TableWeight):
            self._change_table(value._table, value)
        elif isinstance(value, torch.nn.Parameter):
            self.weight._give_way_to(value, self)
        else:
            self.weight._set(value, self)

    def __getstate__(self) -> dict[str, Any]:
        own = ("_table", "_gradient", "_anchor", "_transient", "_number", "_compiled_call_impl")
        return {name: value for name, value in vars(self).items() if name not in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._start()
        self._attach(self.weight._table, self.weight)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        weight = self.weight
        self._parameters["weight"] = None
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._parameters["weight"] = weight
        self._dtype = fn(torch.empty(0, dtype=self._dtype, device=weight.device)).dtype
        weight._convert(fn)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Any:
        """With False, this layer's calls no longer change its table. Those of other layers may."""
        self._learns, self._transient.frozen_with = bool(requires_grad), None
        self.weight._refresh()
        for parameter in self.parameters():
            if parameter is not self.weight:
                parameter.requires_grad_(requires_grad)
        return self

    def reset_parameters(self) -> None:
        """Drops the table's rows and their optimizer state. All trainers call this.

        Default initial values are drawn anew. Those of a matrix are drawn as PyTorch's are.
        """
        table, connection = self._table, self._table._connection
        asked = table._asked
        spec = (asked.spec or table._spec).with_name(table.name)
        spec = spec if asked.lr is None else spec.with_lr(asked.lr)
        initializer: _init.Initializer | None = None
        ids, rows = np.arange(0), torch.empty(0, table.dim)
        if self._num_embeddings is not None:
            initializer, ids, rows = self._draw_matrix(self._num_embeddings)
        elif asked.spec is not None and not asked.has_initializer:
            initializer = _init.Uniform(seed=_init.default_seed())
        if initializer is not None:
            seeded = _core.sparse_spec(
                spec.name, spec.dim, spec.rule, *initializer._to_core(), 0, 1
            )
            spec = spec.with_initializer_of(seeded)

        def reset() -> None:
            _whole_tables.reset(connection, spec)
            for batch in _whole_tables.batches(len(ids), table.dim):
                table.assign(ids[batch], rows[batch])

        _ownership.change_on_first_trainer(table, reset)
        connection.after_reset([table.name])
        self._gradient.clear()
        _ownership.note_reset(self)

    def _draw_matrix(
        self, count: int
    ) -> tuple[_init.Initializer | None, NDArray[np.int64], torch.Tensor]:
        """Returns ids with their new rows, and an initializer for any others."""
        weight = self.weight
        padding = [] if self.padding_idx is None else [self.padding_idx]
        if not weight._fits():
            normal = _init.Normal(std=1, seed=int(torch.randint(2**62, (), device="cpu")))
            return normal, np.array(padding, np.int64), torch.zeros(len(padding), self._dim)
        rows = torch.empty(count, self._dim, dtype=weight.dtype, device=weight.device).normal_()
        rows[padding] = 0
        return None, np.arange(count), rows

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        del destination[f"{prefix}weight"]
        if _row_state.are_rows_left_out():
            return
        self._check_has_rows()
        destination.update((prefix + name, value) for name, value in self.weight._state().items())

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        rows, ids, seed = (state_dict.pop(prefix + n, None) for n in ("weight", "ids", "seed"))
        weight = self.weight
        self._parameters["weight"] = None
        try:
            super()._load_from_state_dict(
                state_dict,
                prefix,
                local_metadata,
                strict,
                missing_keys,
                unexpected_keys,
                error_msgs,
            )
        finally:
            self._parameters["weight"] = weight
        if _row_state.are_rows_left_out():
            return
        if rows is None:
            missing_keys.append(f"{prefix}weight")
            return
        count = self._num_embeddings or (len(rows) if rows.ndim else 0)
        try:
            keys = np.arange(count) if ids is None else as_keys("ids", ids)
            self._check_range(as_keys("ids", keys))
            # All layers get the same list in one call of load_state_dict.
            with _ownership.loading([self], model=error_msgs):
                _row_state.replace_rows(self._table, keys, rows, seed)
        except Error as error:
            if not isinstance(error, ValueError | TypeError):
                raise
            error_msgs.append(f"{prefix}weight: {error}")

    def extra_repr(self) -> str:
        return repr(self.table) + (
            "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        )

    def _padding_in(self, keys: Keys) -> NDArray[np.intp]:
        """The indexes of the padding id among the flat keys."""
        key = self._padding_key()
        return np.empty(0, np.intp) if key is None else np.flatnonzero(keys == np.uint64(key))

    def _check_range(self, keys: Keys) -> None:
        if (count := self._num_embeddings) is not None and keys.size and keys.max() >= count:
            raise OutOfRangeError(
                f"the id {keys.max().astype(np.int64)} is out of range, as the layer of "
                f"{self._table!r} has {count} embeddings"
            )

    def _fetch(self, given: ArrayLike, keys: Keys, may_learn: bool) -> tuple[Ids, Floats]:
        """Returns a copy of the keys, which the call has got as `given`, and their flat rows."""
        self._check_call()
        self._check_range(keys)
        transient = self._transient
        ddp = DistributedDataParallel._active_ddp_module
        transient.ddp = None if ddp is None else (weakref.ref(ddp), ddp.require_backward_grad_sync)
        route = self._route()
        is_in_step = route.steps is not None and may_learn
        prefetcher = _auto_prefetch.current(transient.prefetcher if is_in_step else None)
        if transient.prefetched and (found := self._take_prefetched(keys, route)):
            if prefetcher is not None:
                prefetcher.note_prefetched(self)
            return found.wait()
        if prefetcher is not None:
            return prefetcher.look_up(self, given, keys, route).wait()
        own = Ids(keys.flatten())
        return own, Lookup([Feature(self._table, own)], route).wait()[0]

    def _take_prefetched(self, keys: Keys, route: Route) -> Prefetched | None:
        prefetched = self._transient.prefetched
        while route.steps and prefetched and route.step() - prefetched[0].step > _MAX_STEPS:
            prefetched.popleft()
        for position, one in enumerate(prefetched):
            if one.serves(self._table, keys, route):
                del prefetched[position]
                return one
        return None

    def _rows(
        self, given: ArrayLike, keys: Keys, lengths: NDArray[np.int64], is_compiled: bool = False
    ) -> torch.Tensor:
        """Shaped `[*keys.shape, dim]`. `lengths` says how many keys each sample has.

        Compiled code tracks the gradient itself, and calls this with gradients disabled.
        """
        ids, flat = self._fetch(given, keys, is_compiled or torch.is_grad_enabled())
        dim = self._table.dim
        if self.padding_idx is not None and self._pads_with_zeros():
            flat.reshape(-1, dim)[self._padding_in(ids.keys)] = 0
        rows = torch.from_numpy(flat.reshape(*keys.shape, dim))
        if not self._is_learning():
            return rows
        return track([rows], ServerCall(self, ids, lengths).keep, [self])[0]

    def _output(self, input: ArrayLike, rows: torch.Tensor) -> torch.Tensor:
        return rows.to(input.device if isinstance(input, torch.Tensor) else None, self._dtype)


# By their numbers, in the order in which they were made.
_all_layers = weakref.WeakValueDictionary[int, TableLayer]()
_numbers = itertools.count()


def layer_numbered(number: torch.Tensor) -> TableLayer:
    return _all_layers[int(number)]


def layers_in(model: torch.nn.Module | None) -> list[TableLayer]:
    """The model's table layers. With no model, all in the process except those of copies."""
    if model is not None:
        return [module for module in model.modules() if isinstance(module, TableLayer)]
    made = [layer for layer in _all_layers.values() if "_table" in vars(layer)]
    links = [layer.table._connection for layer in made]
    return [
        one
        for one, link in zip(made, links, strict=True)
        if not (link.refusal or link.holds_copies)
    ]


def start_prefetch(calls: Iterable[tuple[TableLayer, ArrayLike, ArrayLike]]) -> None:
    """Takes layers with their ids and offsets. Only a pass has use for the offsets."""
    on_device: dict[DevicePass, list[tuple[TableLayer, ArrayLike, ArrayLike]]] = {}
    groups: dict[Route, list[tuple[TableLayer, Feature]]] = {}
    for layer, ids, offsets in calls:
        if (gpu := pass_on(layer.table._connection)) is not None:
            on_device.setdefault(gpu, []).append((layer, ids, offsets))
            continue
        feature = Feature(layer.table, Ids(as_keys("ids", ids).flatten()))
        groups.setdefault(layer._route(), []).append((layer, feature))
    for gpu, own in on_device.items():
        gpu.prefetch(own)
    for route, group in groups.items():
        lookup = Lookup([feature for _, feature in group], route)
        if route.steps is None:
            lookup.send()
        else:
            route.steps.prefetch(lookup)
        for index, (layer, _) in enumerate(group):
            layer._transient.prefetched.append(Prefetched(lookup, index, route.step()))
