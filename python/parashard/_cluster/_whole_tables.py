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


def list_keys(
    connection: Connection, name: str, most: int = 2**63, after: int | None = None
) -> Keys:
    """Of the rows, and of the keys that are counted but not yet admitted, in a fixed order."""
    connection.flush()
    return np.frombuffer(_core.list_keys(connection.core(), name, most, after), np.uint64)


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


def scan(
    connection: Connection, spec: _core.TableSpec, batch_size: int
) -> Iterator[tuple[Keys, Floats]]:
    """Gives the keys and the weights of the rows. Only the last batch is smaller."""
    # A server walks whole shards for a page, so small pages would repeat its work.
    page_size = max(batch_size, _BATCH_BYTES // (4 * width_of(spec)))
    keys, rows = np.empty(0, np.uint64), np.empty((0, spec.dim), np.float32)
    after, is_last = None, False
    while not is_last:
        page = list_keys(connection, spec.name, page_size, after)
        is_last = len(page) < page_size
        after = None if is_last else int(page[-1])
        whole = fetch(connection, spec, page)
        is_row = whole[:, IS_ADMITTED] == 1
        keys, rows = (
            np.concatenate([keys, page[is_row]]),
            np.concatenate([rows, whole[is_row, : spec.dim]]),
        )
        while len(keys) >= (1 if is_last else batch_size):
            yield keys[:batch_size], rows[:batch_size]
            keys, rows = keys[batch_size:], rows[batch_size:]


def delete(connection: Connection, name: str, keys: Keys) -> int:
    """Returns how many of the keys had a row."""
    core = connection.before_change()
    pieces = (np.ascontiguousarray(keys[batch]) for batch in batches(len(keys), 2))
    deleted = sum(_core.delete_rows(core, name, piece) for piece in pieces)
    for writer in connection.writers:
        writer.forget_copies([name])
    return deleted


def drop(connection: Connection, name: str) -> None:
    _core.drop_table(connection.before_change(), name)
    connection.specs.pop(name, None)
    connection.declared.discard(name)
    connection.vouched.discard(name)
    connection.after_reset([name])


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
