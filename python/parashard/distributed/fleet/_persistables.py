"""Save, load and shrink, which all trainers call together."""

import os
from typing import Any

from parashard._checkpoint import _coordinated, _preloaded
from parashard._common import _arguments
from parashard._errors import BadTypeError
from parashard._tables import SparseTable
from parashard.distributed.fleet import _state


def save_persistables(dirname: _arguments.Path, mode: int = 0) -> str:
    """Writes the next version under `dirname`, and returns its folder. All trainers call this.

    It has all tables, and the dense part of the model that fleet trains. The mode 1 writes only
    the rows that have changed since the version before; 0 and 2 write all.
    """
    if isinstance(mode, str | os.PathLike) and not isinstance(dirname, str | os.PathLike):
        raise BadTypeError("save_persistables takes no executor. Give it the folder first.")
    fleet = _state.current()
    client = fleet.client("save_persistables")
    delta = _arguments.whole_number("mode", mode, 0, 2) == 1
    if fleet.optimizer is None:
        kept = fleet.dense_part
        kept = _preloaded.preloaded(client).dense_part if kept is None else kept
        return _coordinated.save(client, dirname, delta, (lambda: kept) if kept else None)
    fleet.start_optimizer()
    return _state.model_of(fleet.optimizer).save(dirname, None, delta, rest=fleet.rest)


def load_model(dirname: _arguments.Path) -> None:
    """Restores the newest version under `dirname`, or that version. All trainers call this."""
    fleet = _state.current()
    client = fleet.client("load_model")
    if fleet.optimizer is None:
        fleet.dense_part = _coordinated.load(client, dirname)
        fleet.restored.clear()
        return
    fleet.dense_part = b""
    fleet.start_optimizer()
    fleet.keep_rest(_state.model_of(fleet.optimizer).load_all(dirname))


def shrink(**settings: Any) -> int:
    """Shrinks all sparse tables, and returns how many rows went. All trainers call this.

    The settings are those of `SparseTable.shrink`.
    """
    client = _state.current().client("shrink")
    client._connection.check_no_pass("shrink")
    connection = client._connection
    connection.before_change()

    def shrink_all() -> bytes:
        names = [name for name in connection.describe() if not connection.specs[name].dense_size]
        return b"%d" % sum(SparseTable(client, name).shrink(**settings) for name in names)

    return int(connection.trainers().leave_to_first("shrink the tables", shrink_all))
