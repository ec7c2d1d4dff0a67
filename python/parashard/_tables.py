"""Handles of tables. They may be used from any thread, in forked children, and be pickled."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, Protocol, TypeVar

import numpy as np

from parashard import _core
from parashard._cluster import _whole_tables
from parashard._cluster._connection import Connection
from parashard._common import _arguments
from parashard._common._arrays import (
    NO_COUNTS,
    ArrayLike,
    Floats,
    Keys,
    as_counts,
    as_floats,
    as_keys,
)
from parashard._errors import BadValueError, StateError, UnknownNameError
from parashard._pushes import Future

T = TypeVar("T", bound="_Table")


@dataclasses.dataclass
class Declaration:
    """The settings that the caller has declared for a table. Pickles hold its fields by name.

    A handle that only attaches to a table has no `spec`.
    """

    spec: _core.TableSpec | None = None
    has_rule: bool = False  # Otherwise that of `spec` is the default.
    has_initializer: bool = False
    resumes: bool = True  # A new model may train on from the rows of an earlier one.
    # The rate that a new optimizer starts at, if one is known.
    lr: float | None = None
    # The connection's number of loads, while the servers have another rate than `lr`.
    lr_pending_at: int | None = None
    # Names the dense optimizer that the rows' state belongs to. With None, any may go on from it.
    stepped_by: str | None = None


class _Client(Protocol):
    """A handle keeps its client, through which it connects again once unpickled."""

    _connection: Connection


class _Table:
    def __init__(self, client: _Client, name: str, /) -> None:
        self._client = client
        self._connection = client._connection
        self._name = name
        self._asked = Declaration()

    @property
    def name(self) -> str:
        """What the servers know it by."""
        return self._name

    @property
    def lr(self) -> float:
        """The learning rate of this handle's next push."""
        self._count_rows()
        pending = self._pending_lr()
        return self._spec.lr if pending is None else pending

    def set_lr(self, lr: float) -> None:
        """Changes the learning rate for all later pushes, of all clients."""
        rate = _arguments.real_number("lr", lr)
        self._count_rows()
        self._connection.tune({self._name: rate})
        self._asked.lr, self._asked.lr_pending_at = rate, None
        for groups in self._connection.groups:
            groups.set_rate(self._name, rate)

    def _pending_lr(self) -> float | None:
        """Attaching alone sets no rate, as a process that only scores must not undo a schedule."""
        return self._asked.lr if self._asked.lr_pending_at == self._connection.loads else None

    @property
    def _spec(self) -> _core.TableSpec:
        if self._name not in self._connection.specs:
            self._count_rows()
        return self._connection.specs[self._name]

    def _count_rows(self) -> int:
        self._connection.flush()
        rows = self._connection.describe().get(self._name)
        if rows is None:
            raise UnknownNameError(f"the servers no longer have the table {self._name!r}")
        return rows

    def _pull(self, keys: Keys, zeros: bool) -> Floats:
        self._connection.flush_steps()
        rows = self._connection.core().pull(self._spec, keys, zeros, self._connection.version())
        return np.frombuffer(rows, np.float32)

    def _start_push(
        self, keys: Keys, values: Floats, counts: Floats, are_weight_deltas: bool = False
    ) -> Future:
        connection = self._connection
        if (rate := self._pending_lr()) is not None:
            self.set_lr(rate)
        connection.vouched.add(self._name)
        size = keys.nbytes + values.nbytes
        connection.pushes.wait_for_capacity(size)
        push = connection.core().start_push(self._spec, [keys, values, counts], are_weight_deltas)
        connection.generation += 0 if are_weight_deltas else 1
        return connection.pushes.add(push, size)

    def __deepcopy__(self: T, memo: dict[int, Any]) -> T:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_connection"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _connection=state["_client"]._connection)


class SparseTable(_Table):
    """Rows of `dim` floats, by 64-bit key. `len` gives how many it has.

    Keys are an array of any shape, of int64 or uint64, and may repeat.
    """

    @property
    def dim(self) -> int:
        """The length of a row."""
        return self._spec.dim

    def pull(self, keys: ArrayLike, missing: str = "init") -> Floats:
        """Returns the rows, shaped `[*keys.shape, dim]`, and creates none.

        A key that has no row gives its initial value, or zeros with `missing="zeros"`.
        """
        zeros = _arguments.choice("missing", missing, ("init", "zeros")) == "zeros"
        array = as_keys("keys", keys)
        return self._pull(array, zeros).reshape(*array.shape, self.dim)

    def push(
        self, keys: ArrayLike, grads: ArrayLike, shows: ArrayLike = None, clicks: ArrayLike = None
    ) -> None:
        """Takes one optimizer step on each key's row, and returns once that is applied.

        `grads` is shaped `[*keys.shape, dim]`, and `shows` and `clicks` as the keys are: by default
        one show and no click. All three are summed over a key's repeats.
        """
        self.push_async(keys, grads, shows, clicks).wait()

    def push_async(
        self, keys: ArrayLike, grads: ArrayLike, shows: ArrayLike = None, clicks: ArrayLike = None
    ) -> Future:
        """The same without waiting. The arrays may be changed as soon as it returns."""
        array = as_keys("keys", keys)
        values = self._rows_for(array, "grads", grads)
        return self._start_push(array, values, as_counts(shows, clicks, array.shape))

    def assign(self, keys: ArrayLike, rows: ArrayLike) -> None:
        """Sets the rows, whatever admission says. They keep their counts and optimizer state."""
        array = as_keys("keys", keys)
        values = self._rows_for(array, "rows", rows)
        self._connection.before_change().insert(self._spec, array, values, True)

    def scan(self, batch_size: int = 65536) -> Iterator[tuple[Keys, Floats]]:
        """Gives all keys that have a row, as uint64, with their rows, so many at a time.

        The order is arbitrary. The table may change meanwhile: a row that exists throughout comes
        exactly once.
        """
        size = _arguments.whole_number("batch_size", batch_size, 1, _arguments.MAX_COUNT)
        self._connection.check_no_pass("scan a table")
        if self._connection.core().are_followers():
            raise StateError(
                "followers cannot list their keys. Load the folder that they follow into other "
                "servers, such as those of parashard.local(), or export it to Parquet."
            )
        self._count_rows()
        return _whole_tables.scan(self._connection, self._spec, size)

    def delete(self, keys: ArrayLike) -> int:
        """Deletes these keys' rows, state and counts, and returns how many of them had a row."""
        return _whole_tables.delete(self._connection, self._name, as_keys("keys", keys).ravel())

    def shrink(
        self,
        *,
        decay: float = 0.98,
        min_score: float = 0.8,
        max_unseen_days: int = 30,
        miss_weight: float = 0.1,
        click_weight: float = 1,
    ) -> int:
        """Multiplies all shows and clicks by `decay`, deletes stale rows, and returns their number.

        A row goes if `miss_weight * (shows - clicks) + click_weight * clicks` is under `min_score`,
        or its last push was over `max_unseen_days` before the day of `Client.set_date`.
        """
        settings = (
            _arguments.real_number("decay", decay),
            _arguments.real_number("miss_weight", miss_weight),
            _arguments.real_number("click_weight", click_weight),
            _arguments.real_number("min_score", min_score),
            _arguments.whole_number("max_unseen_days", max_unseen_days, 0, _arguments.MAX_COUNT),
        )
        return self._connection.before_change().shrink(self._name, *settings)

    def _rows_for(self, keys: Keys, name: str, rows: ArrayLike) -> Floats:
        return as_floats(
            f"table {self._name!r} has dim {self.dim}, so {name}", rows, (*keys.shape, self.dim)
        )

    def __len__(self) -> int:
        return self._count_rows()

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"SparseTable({self._name!r}, dim={self.dim})"


class DenseTable(_Table):
    """One array of floats, spread over the servers."""

    def __init__(self, client: _Client, name: str, shape: tuple[int, ...], /) -> None:
        super().__init__(client, name)
        self._shape = shape

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its initial value. `Client.table` knows only the size, and returns it flat."""
        return self._shape

    def pull(self) -> Floats:
        """Returns the array."""
        return self._pull(self._keys(), zeros=True)[: math.prod(self._shape)].reshape(self._shape)

    def push(self, grad: ArrayLike) -> None:
        """Takes one optimizer step, and returns once that is applied."""
        self.push_async(grad).wait()

    def push_async(self, grad: ArrayLike) -> Future:
        """The same without waiting. The array may be changed as soon as it returns."""
        return self._start_push(self._keys(), self._rows_of("grad", grad), NO_COUNTS)

    def assign(self, value: ArrayLike) -> None:
        """Sets the array. The optimizer keeps its state."""
        self._insert("value", value, overwrites=True)

    def _insert(self, name: str, value: ArrayLike, overwrites: bool) -> None:
        rows = self._rows_of(name, value)
        self._connection.before_change().insert(self._spec, self._keys(), rows, overwrites)

    def _keys(self) -> Keys:
        spec = self._spec
        if spec.dense_size != math.prod(self._shape):
            raise BadValueError(
                f"a load has replaced the table {self._name!r} with one of another size"
            )
        return np.arange(-(-spec.dense_size // spec.dim), dtype=np.uint64)

    def _rows_of(self, name: str, value: ArrayLike) -> Floats:
        flat = as_floats(f"for the table {self._name!r}, {name}", value, self._shape).ravel()
        padding = -flat.size % self._spec.dim
        return np.concatenate([flat, np.zeros(padding, np.float32)]) if padding else flat

    def __repr__(self) -> str:
        return f"DenseTable({self._name!r}, shape={self._shape})"
