"""The client of a list of table servers."""

import contextlib
import dataclasses
import difflib
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from parashard import _admission, _core, _init, _optim
from parashard._cluster import _connection, _process_group, _whole_tables
from parashard._cluster._connection import Connection
from parashard._common import _arguments
from parashard._common._arrays import ArrayLike, as_floats
from parashard._errors import BadTypeError, BadValueError, UnknownNameError, about_files
from parashard._tables import Declaration, DenseTable, SparseTable

# With an initial accumulator of 0, a rare id's first step would be a full one, and the model would
# memorize it. This value suits a mean loss over batches of some hundreds.
_SPARSE_RULE = _optim.RowwiseAdagrad(lr=0.05, initial_accumulator_value=3e-5)
_DENSE_RULE = _optim.Adam()
_INITIALIZER = _init.Uniform()


class Client:
    """What `connect` and `local` give. It may be used from any thread, and in forked children."""

    def __init__(self, connection: Connection, /) -> None:
        self._connection = connection
        # A server declares the trainers' tables too, as it runs the same script.
        self._only_declares = False

    @property
    def endpoints(self) -> list[str]:
        """The servers' addresses, with which another process can connect."""
        return list(self._connection.endpoints)

    def sparse_table(
        self,
        name: str,
        dim: int,
        optimizer: _optim.Rule = _SPARSE_RULE,
        initializer: _init.Initializer = _INITIALIZER,
        admission: _admission.Admission = None,
        *,
        resume: bool = False,
    ) -> SparseTable:
        """Creates the table, or attaches to it if it exists with the same settings.

        A table that exists keeps its optimizer and its initializer unless one is given. Another
        learning rate than the servers' counts from this handle's first push. With `resume`, a new
        PyTorch model may train on from rows that an earlier one has trained.
        """
        if not isinstance(initializer, _init.Initializer):
            raise BadTypeError(
                f"initializer must be one of parashard.init, such as Zeros(), not {initializer!r}"
            )
        width = _arguments.whole_number("dim", dim, 1, _arguments.MAX_COUNT)
        has_initializer = initializer is not _INITIALIZER
        if not has_initializer:
            initializer = dataclasses.replace(_INITIALIZER, seed=_init.default_seed())
        settings = (*initializer._to_core(), *_admission.to_core(admission))
        spec = _core.sparse_spec(_checked_name(name), width, _rule(optimizer), *settings)
        table = SparseTable(self, name)
        table._asked = Declaration(
            spec, optimizer is not _SPARSE_RULE, has_initializer, bool(resume)
        )
        self._create(spec, table._asked)
        return table

    def dense_table(
        self, name: str, initial_value: ArrayLike, optimizer: _optim.Rule = _DENSE_RULE
    ) -> DenseTable:
        """Creates the table, or attaches to it and leaves its values as they are."""
        value = as_floats("initial_value", initial_value)
        if value.size == 0:
            raise BadValueError("initial_value must hold at least one number")
        # The servers would refuse it only once the table exists.
        if not (finite := np.isfinite(value).ravel()).all():
            raise BadValueError(
                f"table {name!r}: element {finite.argmin()} of initial_value is NaN or infinite"
            )
        spec = _core.dense_spec(_checked_name(name), value.size, _rule(optimizer))
        table = DenseTable(self, name, value.shape)
        table._asked = Declaration(spec, optimizer is not _DENSE_RULE, has_initializer=True)
        self._create(spec, table._asked)
        if not self._only_declares:
            table._insert("initial_value", value, overwrites=False)
        return table

    def table(self, name: str) -> SparseTable | DenseTable:
        """Attaches to a table that exists."""
        _checked_name(name)
        names = self.tables()
        if name in names:
            size = self._connection.specs[name].dense_size
            return DenseTable(self, name, (size,)) if size else SparseTable(self, name)
        if self._only_declares:
            return SparseTable(self, name)
        nearest = "".join(
            f" Did you mean {n!r}?" for n in difflib.get_close_matches(name, names, 1)
        )
        known = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
        raise UnknownNameError(
            f"there is no table {name!r}.{nearest} The servers have {known or 'none'}."
        )

    def tables(self) -> list[str]:
        """The names of all tables, in order."""
        return sorted(
            self._connection.specs if self._only_declares else self._connection.describe()
        )

    def drop_table(self, name: str) -> None:
        """Removes a table with all its rows, for all clients. Earlier checkpoints keep it."""
        self.table(name)
        if not self._only_declares:
            _whole_tables.drop(self._connection, name)

    def set_date(self, date: str) -> None:
        """Sets the day, as "YYYYMMDD", that pushes record and that `shrink` counts back from."""
        day = _core.parse_day(_arguments.instance("date", date, str))
        self._connection.before_change().set_date(day)

    def save(self, folder: _arguments.Path, delta: bool = False) -> str:
        """Writes all tables as the next version under `folder`, and returns that version's folder.

        One client calls this, and all servers must share the folder. A `delta` holds only the
        changes since the newest version there.
        """
        return os.fsdecode(self._save(_arguments.path("folder", folder), delta, {}))

    def load(self, folder: _arguments.Path) -> None:
        """Replaces all tables with those of the newest published version under `folder`.

        That may also be one version. One client calls this, and all others must then connect again.
        """
        self._load(_open_checkpoint(_arguments.path("folder", folder)))

    def snapshot(self) -> contextlib.AbstractContextManager[int]:
        """On followers: inside the `with`, this thread reads one version of every table.

        That is the newest which all of them hold, and the `with` gives its number.
        """
        return self._connection.snapshot()

    def close(self) -> None:
        """Waits for this client's pushes, and ends the servers of `local`. Exit does the same."""
        self._connection.close()

    def _create(self, spec: _core.TableSpec, asked: Declaration) -> None:
        connection, name = self._connection, spec.name
        asked.lr = spec.lr if asked.has_rule else None
        is_new_here = name not in connection.declared
        if self._only_declares:
            connection.specs[name] = spec
            return
        rows = connection.describe().get(name)
        wanted, stored = spec, None if rows is None else connection.specs[name]
        if stored is not None and bool(stored.dense_size) == bool(spec.dense_size):
            wanted = wanted if asked.has_rule else wanted.with_rule(stored.rule)
            wanted = wanted if asked.has_initializer else wanted.with_initializer_of(stored)
        connection.core().create(wanted, not asked.has_initializer)
        connection.specs[name] = stored or wanted
        connection.declared.add(name)
        if stored is not None and stored.lr != wanted.lr:
            asked.lr_pending_at = connection.loads
        # Ranks that differ in their seeds have raced to create it.
        if not asked.has_initializer and not rows and is_new_here and _is_first_of_several():
            self._reseed(spec)

    def _reseed(self, spec: _core.TableSpec) -> None:
        core = self._connection.core()
        if not core.are_followers() and not _core.is_half_written(core):
            _core.set_seed(core, spec.name, spec.seed)

    def _save(self, folder: bytes, delta: bool, attachments: dict[str, bytes]) -> bytes:
        self._connection.flush()
        with about_files():
            return _core.save(self._connection.core(), folder, bool(delta), attachments)

    def _load(self, checkpoint: _core.Checkpoint) -> None:
        self._connection.flush()
        # A load exhausts no disk, but a budget that is too small for its number of tables.
        with about_files(except_code="RESOURCE_EXHAUSTED"):
            _core.load(self._connection.core(), checkpoint)
        self._connection.after_load(was_own=True)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._connection.close(flushes=kind in (None, SystemExit))

    def __reduce__(self) -> tuple[Callable[..., "Client"], tuple[Any, ...]]:
        return _reconnect, (self._connection.endpoints, self._connection.timeout)

    def __repr__(self) -> str:
        return f"Client({self.endpoints})"


def _reconnect(endpoints: list[str], timeout: float) -> Client:
    return Client(_connection.find(endpoints) or Connection(endpoints, timeout))


def _is_first_of_several() -> bool:
    """Whether this is rank 0 of several that use PyTorch."""
    if "torch" not in sys.modules:
        return False
    rank, count = _process_group.place() or _core.place()
    return rank == 0 and count > 1


def _open_checkpoint(folder: bytes) -> _core.Checkpoint:
    with about_files():
        return _core.Checkpoint(folder)


def _checked_name(name: str) -> str:
    if not _arguments.instance("a table's name", name, str).isprintable():
        raise BadValueError(f"a table's name must be printable, unlike {name!r}")
    return name


def _rule(optimizer: _optim.Rule) -> _core.Optimizer:
    if isinstance(optimizer, type) and issubclass(optimizer, _optim.Rule):
        raise BadTypeError(f"optimizer is a class. Call it, as in {optimizer.__name__}(lr=0.1).")
    if not isinstance(optimizer, _optim.Rule):
        raise BadTypeError(
            f"optimizer must be one of parashard.optim, such as SGD(lr=0.1), not {optimizer!r:.60}"
        )
    return optimizer._to_core()
