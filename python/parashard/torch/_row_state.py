"""A table's rows in state dicts and in copies of a model."""

import contextlib
import contextvars
import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from parashard import _connecting, _core
from parashard._client import Client
from parashard._cluster import _whole_tables
from parashard._cluster._whole_tables import COUNTS, IS_ADMITTED
from parashard._common._arrays import Floats, Keys, as_floats, as_keys
from parashard._errors import BadValueError, StateError
from parashard._tables import Declaration, SparseTable

# Of one table's ids, weights and optimizer state.
MOST_BYTES = 1 << 30

_leaves_rows_out = contextvars.ContextVar("leaves_rows_out", default=False)


@contextlib.contextmanager
def without_rows() -> Iterator[None]:
    """Inside, a model's `state_dict` and `load_state_dict` know only its dense part."""
    token = _leaves_rows_out.set(True)
    try:
        yield
    finally:
        _leaves_rows_out.reset(token)


def are_rows_left_out() -> bool:
    return _leaves_rows_out.get()


def dense_state_of(model: torch.nn.Module, keep_vars: bool = False) -> dict[str, Any]:
    with without_rows():
        return model.state_dict(keep_vars=keep_vars)


def fits(table: SparseTable, rows: int) -> bool:
    return rows * (8 + 4 * table._spec.row_size) <= MOST_BYTES


def check_fits(table: SparseTable, rows: int) -> None:
    if not fits(table, rows):
        raise StateError(
            f"{table!r} has {rows:,} rows, which with their optimizer state exceed the "
            f"{MOST_BYTES / 2**30:g} GiB that a state dict, a copy or a weight matrix may take. "
            "Use ps.torch.save and ps.torch.load, which take tables of any size."
        )


def pull_matrix(table: SparseTable, count: int) -> torch.Tensor:
    """The rows of the ids from 0."""
    table._connection.check_no_pass("read a whole table")
    check_fits(table, count)
    ids, rows = np.arange(count, dtype=np.uint64), np.empty((count, table.dim), np.float32)
    for batch in _whole_tables.batches(*rows.shape):
        rows[batch] = table.pull(ids[batch])
    return torch.from_numpy(rows)


def whole_rows(table: SparseTable) -> tuple[Keys, Floats]:
    """All that the table has, in the order of the keys."""
    table._connection.check_no_pass("read a whole table")
    connection = table._connection
    if connection.core().are_followers():
        raise StateError(
            f"followers cannot list the rows of {table!r}. Use ps.torch.load on their folder, with "
            "servers that ps.torch.save could also use."
        )
    check_fits(table, len(table))
    keys = np.sort(_whole_tables.list_keys(connection, table.name))
    return keys, _whole_tables.fetch(connection, table._spec, keys)


def _ids(keys: Keys) -> torch.Tensor:
    return torch.from_numpy(keys.view(np.int64))


def state_of(table: SparseTable) -> dict[str, torch.Tensor]:
    """For a table that takes any id. The seed stands for the rows that it does not have yet."""
    keys, rows = whole_rows(table)
    is_row = rows[:, IS_ADMITTED] == 1
    return {
        "weight": torch.from_numpy(np.ascontiguousarray(rows[is_row, : table.dim])),
        "ids": _ids(keys[is_row]),
        "seed": _ids(np.array([table._spec.seed], np.uint64))[0],
    }


def replace_rows(table: SparseTable, ids: Any, rows: Any, seed: Any = None) -> None:
    """Rows that stay keep their optimizer state. Several ranks may do the same at once."""
    table._connection.check_no_pass("set a whole table")
    keys = as_keys("ids", ids)
    values = as_floats(f"the rows of {table!r}", rows, (*keys.shape, table.dim))
    if not np.isfinite(values).all():
        raise BadValueError(f"the rows of {table!r} must be finite")
    connection = table._connection
    others = np.setdiff1d(_whole_tables.list_keys(connection, table.name), keys)
    _whole_tables.delete(connection, table.name, others)
    for batch in _whole_tables.batches(len(keys), table.dim):
        table.assign(keys[batch], values[batch])
    if seed is not None and not table._asked.has_initializer:
        _core.set_seed(connection.before_change(), table.name, int(as_keys("seed", seed)))


def optimizer_state_of(table: SparseTable) -> dict[str, Any]:
    keys, rows = whole_rows(table)
    spec = table._spec
    return {
        "settings": spec.__getstate__().hex(),
        "ids": _ids(keys),
        "state": torch.from_numpy(rows[:, spec.dim : spec.row_size].copy()),
        "counts": torch.from_numpy(rows[:, COUNTS].copy()),
    }


def has_rule_of(spec: _core.TableSpec, other: _core.TableSpec) -> bool:
    """Whatever their learning rates."""
    return spec.with_lr(1).rule.equals(other.with_lr(1).rule)


def check_optimizer_state(table: SparseTable, state: dict[str, Any]) -> None:
    stored = _core.TableSpec.__new__(_core.TableSpec)
    stored.__setstate__(bytes.fromhex(state["settings"]))
    if stored.dim != table.dim or not has_rule_of(stored, table._spec):
        raise BadValueError(f"the state dict is for another dim or optimizer than {table!r} has")


def load_optimizer_state(table: SparseTable, state: dict[str, Any]) -> None:
    """Rows that the state lacks get that of new ones. Several ranks may do the same at once."""
    table._connection.check_no_pass("set a whole table")
    connection, spec = table._connection, table._spec
    stored = as_keys("ids", state["ids"])
    keys = np.union1d(stored, _whole_tables.list_keys(connection, table.name))
    rows = _whole_tables.with_new_state(
        connection, spec, _whole_tables.fetch(connection, spec, keys)
    )
    indexes = np.searchsorted(keys, stored)
    rows[indexes, spec.dim : spec.row_size] = as_floats("state", state["state"])
    rows[indexes, COUNTS] = as_floats("counts", state["counts"])
    _whole_tables.write(connection, spec, keys, rows)


def _new_server() -> Client:
    client = _connecting.local()
    client._connection.holds_copies = True
    return client


class _OwnServer:
    """Each pickle and each deep copy of a model turns this into one server, for all its tables."""

    def __reduce__(self) -> Any:
        return _new_server, ()


_OWN_SERVER = _OwnServer()


class Copy:
    """A table as it is now. Unpickled, it is a table of its own on a server inside the process."""

    def __init__(self, table: SparseTable) -> None:
        keys, rows = whole_rows(table)
        self._contents = table._spec, table._asked, _ids(keys), torch.from_numpy(rows)

    def rebuild(self, memo: dict[int, Any]) -> SparseTable:
        client: Any = copy.deepcopy(_OWN_SERVER, memo)
        return _new_table(client, *self._contents)

    def __reduce__(self) -> Any:
        return _new_table, (_OWN_SERVER, *self._contents)


def _new_table(
    client: Client, spec: _core.TableSpec, asked: Declaration, ids: torch.Tensor, rows: torch.Tensor
) -> SparseTable:
    connection = client._connection
    # The tables of several clients may have one name.
    while spec.name in connection.specs:
        spec = spec.with_name(f"{spec.name}+")
    client._create(spec, Declaration(spec, has_rule=True, has_initializer=True))
    _whole_tables.write(connection, spec, as_keys("ids", ids), as_floats("rows", rows))
    table = SparseTable(client, spec.name)
    table._asked = dataclasses.replace(asked, resumes=True, lr_pending_at=None)
    return table
