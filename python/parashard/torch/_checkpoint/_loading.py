"""Loading a model's tables from a checkpoint, and leaving the servers' other tables alone."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from parashard import _core
from parashard._cluster import _whole_tables
from parashard._cluster._connection import Connection
from parashard._common._arrays import Floats, Keys
from parashard._errors import BadValueError, about_files
from parashard._tables import SparseTable
from parashard.torch._optim._dense_state import WEIGHTS_ONLY, State, bare_names
from parashard.torch._optim._shared_dense import TABLE_PREFIX
from parashard.torch._row_state import has_rule_of
from parashard.torch._table_layer import TableLayer

_SHARDS = 1024
_READ_BYTES = 64 << 20


def _paths(model: torch.nn.Module | None) -> dict[str, TableLayer]:
    named = model.named_modules() if model is not None else ()
    layers = {
        f"{name}.weight".lstrip("."): one for name, one in named if isinstance(one, TableLayer)
    }
    return dict(zip(bare_names(layers), layers.values(), strict=True))


def describe_tables(model: torch.nn.Module | None, layers: list[TableLayer]) -> State:
    """For the dense part: which table each layer has, and the rates that they were asked for."""
    tables = {}
    for layer in layers:
        asked = layer.table._asked
        declared = asked.spec.lr if asked.spec and asked.has_rule else None
        tables[layer.table.name] = {"declared": declared, "first_rate": asked.lr}
    return {
        "layers": {path: one.table.name for path, one in _paths(model).items()},
        "tables": tables,
    }


class TableLoad:
    """Making one checks that the checkpoint has the model's tables."""

    def __init__(
        self,
        checkpoint: _core.Checkpoint,
        state: State,
        model: torch.nn.Module | None,
        layers: list[TableLayer],
    ) -> None:
        self._checkpoint = checkpoint
        self._source = os.fsdecode(checkpoint.folder())
        self._stored = {spec.name: spec for spec in checkpoint.tables()}
        self._about: dict[str, Any] = state.get("tables", {})
        # A layer gets the table that the layer in its place had, and otherwise that of its name.
        saved = state.get("layers", {})
        names = {layer: saved.get(path) for path, layer in _paths(model).items()}
        self._pairs: dict[str, tuple[SparseTable, _core.TableSpec]] = {}
        for layer in layers:
            table = layer.table
            spec = self._find(table, names.get(layer) or table.name)
            if self._pairs.setdefault(table.name, (table, spec))[1] is not spec:
                raise BadValueError(
                    f"the layers that share {table!r} have several tables in {self._source}"
                )

    def _find(self, table: SparseTable, name: str) -> _core.TableSpec:
        if (spec := self._stored.get(name)) is None or spec.dense_size:
            raise BadValueError(
                f"{self._source} lacks the table {name!r}. It has {sorted(self._stored)}."
            )
        if spec.dim != table.dim:
            raise BadValueError(
                f"{self._source} has the table {name!r} with dim {spec.dim}, not {table.dim}"
            )
        return spec

    def check_same_names(self) -> None:
        for name, (_, spec) in self._pairs.items():
            if spec.name != name:
                raise BadValueError(f"{self._source} has the table {name!r} as {spec.name!r}")

    def _keeps_state(
        self, table: SparseTable, stored: _core.TableSpec, has_optimizer: bool
    ) -> bool:
        if (asked := table._asked.spec) is None or not table._asked.has_rule:
            return True
        if has_optimizer and not has_rule_of(asked, stored):
            raise BadValueError(
                f"{self._source} has another optimizer for {table!r} than it was given. "
                + WEIGHTS_ONLY
            )
        rate = self._about.get(stored.name, {}).get("declared") or stored.lr
        return has_optimizer or (has_rule_of(asked, stored) and asked.lr == rate)

    def run(self, connection: Connection, has_optimizer: bool, weights_only: bool) -> bool:
        """Returns False, and loads nothing, if replacing all of the servers' tables does the same.

        That is faster, as each server reads its own share. Here the rows pass through this process.
        """
        keeps_state = {
            name: not weights_only and self._keeps_state(*pair, has_optimizer)
            for name, pair in self._pairs.items()
        }
        others = (connection.describe().keys() | self._stored.keys()) - self._pairs.keys()
        is_alone = all(name.startswith(TABLE_PREFIX) for name in others)
        is_as_saved = all(
            keeps_state[name] and spec.name == name for name, (_, spec) in self._pairs.items()
        )
        if _core.is_half_written(connection.core()):
            # Only a load of all tables mends those that a pass has left incomplete.
            self.check_same_names()
            return False
        if is_alone and is_as_saved:
            return False
        # A damaged file must show before anything has changed.
        for _, stored in self._pairs.values():
            for _ in self._read(stored):
                pass
        for name, (table, stored) in self._pairs.items():
            spec = stored.with_name(name) if keeps_state[name] else _own_spec(table, stored)
            _whole_tables.reset(connection, spec)
            for keys, rows in self._read(stored):
                own = (
                    rows
                    if keeps_state[name]
                    else _whole_tables.with_new_state(connection, spec, rows)
                )
                _whole_tables.write(connection, spec, keys, own)
        return True

    def _read(self, spec: _core.TableSpec) -> Iterator[tuple[Keys, Floats]]:
        width = _whole_tables.width_of(spec)
        pieces = min(1 + self._checkpoint.count_rows(spec.name) * width * 4 // _READ_BYTES, _SHARDS)
        for begin, end in itertools.pairwise(
            _SHARDS * piece // pieces for piece in range(pieces + 1)
        ):
            with about_files():
                keys, rows = self._checkpoint.read_rows(spec.name, begin, end)
            yield np.frombuffer(keys, np.uint64), np.frombuffer(rows, np.float32).reshape(-1, width)


def _own_spec(table: SparseTable, stored: _core.TableSpec) -> _core.TableSpec:
    """The initial values stand for the rows that the saved model did not have yet."""
    asked = table._asked
    spec = table._spec.with_rule(asked.spec.rule) if asked.spec else table._spec
    spec = spec if asked.lr is None else spec.with_lr(asked.lr)
    return spec if asked.has_initializer else spec.with_initializer_of(stored)
