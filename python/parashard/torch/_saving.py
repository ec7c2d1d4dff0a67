"""Checkpoints of a whole model."""

import os
from typing import Any

import torch

from parashard import _arguments, _connecting, _core, _together
from parashard._client import Client
from parashard._errors import BadTypeError, BadValueError
from parashard.torch._dense_state import DensePart, State, decode
from parashard.torch._optimizer import DistributedOptimizer, client_of
from parashard.torch._shared_dense import note_loaded
from parashard.torch._table_layer import layers_in


def save(
    folder: _arguments.Path,
    model: torch.nn.Module,
    optimizer: DistributedOptimizer | None = None,
    extra: object = None,
    delta: bool = False,
) -> str:
    """Writes the next version under `folder`, and gives its folder. All trainers call this.

    It has all tables, and trainer 0's dense parameters, buffers, optimizer state and `extra`, which
    may hold tensors and plain values. With `delta`, it has only the rows that have changed.
    """
    return Model(_arguments.instance("model", model, torch.nn.Module), optimizer).save(
        folder, extra, delta
    )


def load(
    folder: _arguments.Path, model: torch.nn.Module, optimizer: DistributedOptimizer | None = None
) -> Any:
    """Restores the newest version under `folder`, and gives its `extra`. All trainers call this.

    If the checkpoint does not fit the model, nothing changes. On followers of `folder`, it restores
    only the dense part, of the version that they serve.
    """
    state = Model(_arguments.instance("model", model, torch.nn.Module), optimizer).load(folder)
    return state and state["extra"]


class Model:
    """Without a module, it is what the optimizer knows."""

    def __init__(
        self, module: torch.nn.Module | None, optimizer: DistributedOptimizer | None
    ) -> None:
        if not isinstance(optimizer, DistributedOptimizer | None):
            raise BadTypeError(
                f"optimizer must be a DistributedOptimizer or None, not {type(optimizer).__name__}"
            )
        self._layers = layers_in(module)
        self._dense = DensePart(module, optimizer._dense.optimizer if optimizer else None)
        # Also those that are not named must hear of a load.
        known = [
            one for layer in self._layers for one in layer._work.optimizers if module is not None
        ]
        self._optimizers = [
            one
            for one in dict.fromkeys([optimizer, *known])
            if isinstance(one, DistributedOptimizer)
        ]
        self._client: Client = client_of(self._layers) or _connecting.connect()

    def save(
        self, folder: _arguments.Path, extra: object, delta: bool, rest: State | None = None
    ) -> str:
        """`rest` is what an earlier load could not restore for want of a module."""

        def dense_part() -> bytes:
            for optimizer in self._optimizers:
                if optimizer._shared is not None:
                    optimizer._shared.catch_up()
            return self._dense.encode(extra, rest)

        return _together.save(self._client, folder, delta, dense_part)

    def load(self, folder: _arguments.Path) -> State | None:
        return self.restore(_together.load(self._client, folder, self._check))

    def restore(self, dense_part: bytes, is_outdated: bool = False) -> State | None:
        """If it `is_outdated`, the parameters of a dense table that the servers have are kept."""
        if not dense_part:
            return None
        state = decode(dense_part)
        self._dense.check(state, "the checkpoint")
        self._dense.restore(state)
        if self._dense.model is not None and not is_outdated:
            note_loaded(self._dense.model.parameters())
        for optimizer in self._optimizers:
            optimizer.zero_grad()
            optimizer._share_dense(overwrites=not is_outdated)
        return state

    def _check(self, checkpoint: _core.Checkpoint, dense_part: bytes) -> None:
        source = os.fsdecode(checkpoint.folder())
        stored = {spec.name: spec for spec in checkpoint.tables()}
        for table in (layer.table for layer in self._layers):
            if table.name not in stored:
                raise BadValueError(
                    f"{source} lacks the table {table.name!r}. It has {sorted(stored)}."
                )
            if (dim := stored[table.name].dim) != table.dim:
                raise BadValueError(
                    f"{source} has the table {table.name!r} with dim {dim}, not {table.dim}"
                )
        if dense_part:
            self._dense.check(decode(dense_part), source)
        elif self._dense.model is not None and self._dense.model.state_dict():
            raise BadValueError(
                f"{source} has only tables, and not this model's dense part. Client.load reads it."
            )
