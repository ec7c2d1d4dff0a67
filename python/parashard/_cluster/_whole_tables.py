"""Copying and replacing tables, with their optimizer state and counts.

A whole row is a row's weights, its optimizer state, padding, and the columns named below.
"""

from collections.abc import Iterator

import numpy as np

from parashard import _core
from parashard._cluster._connection import Connection
from parashard._common._arrays import Floats, Keys

SHOWS, CLICKS, IS_ADMITTED = -4, -3, -2
COUNTS = slice(SHOWS, IS_ADMITTED + 1)

_BATCH_BYTES = 16 << 20


def width_of(spec: _core.TableSpec) -> int:
    """The floats of a whole row."""
    return -(-spec.row_size // 4) * 4 + 4


def batches(count: int, floats_each: int) -> Iterator[slice]:
    """Splits that many rows into batches that fit one call."""
    size = max(_BATCH_BYTES // (4 * floats_each), 1)
    return (slice(first, first + size) for first in range(0, count, size))


def list_keys(connection: Connection, name: str, most: int = 2**63) -> Keys:
    """Of the rows, and of the keys that are counted but not yet admitted."""
    connection.flush()
    return np.frombuffer(_core.list_keys(connection.core(), name, most), np.uint64)


def fetch(connection: Connection, spec: _core.TableSpec, keys: Keys) -> Floats:
    """Gives the whole rows of distinct keys. One that has no row gets what it would start with."""
    rows = np.empty((len(keys), width_of(spec)), np.float32)
    for batch in batches(*rows.shape):
        frame = _core.fetch_rows(connection.core(), spec, np.ascontiguousarray(keys[batch]))
        rows[batch] = np.frombuffer(frame, np.float32).reshape(-1, rows.shape[1])
    return rows


def write(connection: Connection, spec: _core.TableSpec, keys: Keys, rows: Floats) -> None:
    core = connection.before_change()
    for batch in batches(*rows.shape):
        arrays = np.ascontiguousarray(keys[batch]), np.ascontiguousarray(rows[batch])
        _core.write_rows(core, spec, *arrays)


def delete(connection: Connection, name: str, keys: Keys) -> None:
    core = connection.before_change()
    for batch in batches(len(keys), 2):
        _core.delete_rows(core, name, np.ascontiguousarray(keys[batch]))


def reset(connection: Connection, spec: _core.TableSpec) -> None:
    """Empties the table, and gives it these settings."""
    _core.reset_table(connection.before_change(), spec)
    connection.specs[spec.name] = spec


def with_new_state(connection: Connection, spec: _core.TableSpec, rows: Floats) -> Floats:
    """Gives whole rows of any rule the optimizer state that new rows of this table have."""
    absent = np.random.default_rng().integers(2**64, size=1, dtype=np.uint64)
    fresh = np.repeat(fetch(connection, spec, absent), len(rows), axis=0)
    fresh[:, : spec.dim] = rows[:, : spec.dim]
    fresh[:, COUNTS] = rows[:, COUNTS]
    return fresh


def copy_absent_tables(source: Connection, target: Connection) -> None:
    for name in sorted(source.describe().keys() - target.describe().keys()):
        spec = source.specs[name]
        target.core().create(spec, True)
        keys = list_keys(source, name)
        for batch in batches(len(keys), width_of(spec)):
            write(target, spec, keys[batch], fetch(source, spec, keys[batch]))
