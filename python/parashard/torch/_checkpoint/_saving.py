"""Checkpoints of a whole model."""

import os
from typing import Any

import torch

from parashard import _connecting, _core
from parashard._checkpoint import _coordinated
from parashard._client import Client
from parashard._common import _arguments
from parashard._errors import BadTypeError, BadValueError
from parashard.torch._checkpoint._loading import TableLoad, describe_tables
from parashard.torch._embedding import _ownership
from parashard.torch._optim._dense_state import DensePart, State, decode
from parashard.torch._optim._shared_dense import note_loaded
from parashard.torch._optimizer import DistributedOptimizer, client_of
from parashard.torch._row_state import dense_state_of
from parashard.torch._table_layer import layers_in
from parashard.torch._weight import dense_parameters


def save(
    folder: _arguments.Path,
    model: torch.nn.Module,
    optimizer: DistributedOptimizer | None = None,
    extra: object = None,
    delta: bool = False,
) -> str:
    """Writes the next version under `folder`, and returns its folder. All trainers call this.

    It has all tables, and trainer 0's dense parameters, buffers, optimizer state and `extra`, which
    may hold tensors and plain values. With `delta`, it has only the rows that have changed.
    """
    return Model(_arguments.instance("model", model, torch.nn.Module), optimizer).save(
        folder, extra, delta
    )


def load(
    folder: _arguments.Path,
    model: torch.nn.Module,
    optimizer: DistributedOptimizer | None = None,
    *,
    weights_only: bool = False,
) -> Any:
    """Restores the newest version under `folder`, and returns its `extra`. All trainers call this.

    It changes only this model's tables. With `weights_only`, they keep their own optimizers and
    learning rates, and start with a new state. So does, with no `optimizer`, a table that was given
    another one than it was saved with.

    If the checkpoint does not fit the model, nothing changes. On followers of `folder`, it restores
    only the dense part, of the version that they serve.
    """
    module = _arguments.instance("model", model, torch.nn.Module)
    state = Model(module, optimizer, bool(weights_only)).load(folder)
    return state and state["extra"]


class Model:
    """Without a module, it is what the optimizer knows."""

    def __init__(
        self,
        module: torch.nn.Module | None,
        optimizer: DistributedOptimizer | None,
        weights_only: bool = False,
    ) -> None:
        if not isinstance(optimizer, DistributedOptimizer | None):
            raise BadTypeError(
                f"optimizer must be a DistributedOptimizer or None, not {type(optimizer).__name__}"
            )
        self._layers = layers_in(module)
        self._weights_only = weights_only
        self._dense = DensePart(module, None)
        if optimizer is not None and not weights_only:
            self._dense = DensePart(module, optimizer._dense.optimizer, optimizer._groups)
        # Also those that are not named must hear of a load.
        known = [
            one
            for layer in self._layers
            for one in layer._transient.optimizers
            if module is not None
        ]
        self._optimizers = [
            one
            for one in dict.fromkeys([optimizer, *known])
            if isinstance(one, DistributedOptimizer)
        ]
        self._client: Client = client_of(self._layers) or _connecting.connect()
        _connecting.join_process_group(self._client._connection)

    def save(
        self, folder: _arguments.Path, extra: object, delta: bool, rest: State | None = None
    ) -> str:
        """`rest` is what an earlier load could not restore for want of a module."""

        def dense_part() -> bytes:
            for optimizer in self._optimizers:
                if optimizer._shared is not None:
                    optimizer._shared.catch_up()
            return self._dense.encode(extra, rest, describe_tables(self._dense.model, self._layers))

        return _coordinated.save(self._client, folder, delta, dense_part)

    def _table_load(self, checkpoint: _core.Checkpoint, dense_part: bytes) -> TableLoad:
        state = decode(dense_part) if dense_part else {}
        tables = TableLoad(checkpoint, state, self._dense.model, self._layers)
        source = os.fsdecode(checkpoint.folder())
        if dense_part:
            self._dense.check(state, source)
        elif self._dense.model is not None and dense_state_of(self._dense.model):
            raise BadValueError(
                f"{source} has only tables, and not this model's dense part. Client.load reads it."
            )
        return tables

    def load(self, folder: _arguments.Path) -> State | None:
        """Of the model's own tables."""
        connection = self._client._connection
        loads: list[TableLoad] = []

        def check(checkpoint: _core.Checkpoint, dense_part: bytes) -> None:
            loads.append(self._table_load(checkpoint, dense_part))
            if connection.core().are_followers():
                loads[0].check_same_names()

        def load_some(*_: object) -> bool:
            has_optimizer = self._dense.groups is not None
            return loads[0].run(connection, has_optimizer, self._weights_only)

        with _ownership.loading(self._layers):
            dense_part = _coordinated.load(self._client, folder, load_some, check)
            connection.after_reset([layer.table.name for layer in self._layers])
        return self.restore(dense_part)

    def load_all(self, folder: _arguments.Path) -> State | None:
        """Replaces all of the servers' tables."""

        def check(checkpoint: _core.Checkpoint, dense_part: bytes) -> None:
            self._table_load(checkpoint, dense_part).check_same_names()

        with _ownership.loading(self._layers):
            dense_part = _coordinated.load(self._client, folder, check=check)
        return self.restore(dense_part)

    def restore(
        self, dense_part: bytes, is_outdated: bool = False, is_preloaded: bool = False
    ) -> State | None:
        """If it `is_outdated`, the parameters of a dense table that the servers have are kept.

        If it `is_preloaded`, the script has asked for no load, and so its own rates count.
        """
        _ownership.note_loaded(self._layers)
        state = decode(dense_part) if dense_part else None
        if state is not None:
            self._dense.check(state, "the checkpoint")
            self._dense.restore(state)
            if self._dense.model is not None and not is_outdated:
                note_loaded(dense_parameters(self._dense.model))
        self._restore_rates(state or {}, is_preloaded)
        for optimizer in self._optimizers if state is not None else ():
            optimizer.zero_grad()
            if optimizer._shared is not None:
                optimizer._shared.share(overwrites=not is_outdated)
        return state

    def _restore_rates(self, state: State, is_preloaded: bool) -> None:
        about = state.get("tables", {})
        declared = {name: one["declared"] for name, one in about.items()}
        for table in (layer.table for layer in self._layers):
            if not table._asked.has_rule and not self._weights_only:
                # Not the servers' rate, which a scheduler may have brought down to 0.
                table._asked.lr = about.get(table.name, {}).get("first_rate")
            table._asked.stepped_by = None

        def keeps(table: Any) -> bool:
            asked = table._asked
            return bool(
                is_preloaded and asked.has_rule and asked.spec.lr != declared.get(table.name)
            )

        if self._dense.groups is not None:
            self._dense.groups.load(state.get("table_groups"), keeps)
