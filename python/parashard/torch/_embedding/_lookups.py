"""Pulls of rows for layers, and the training steps that order them with pushes."""

import functools
import itertools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from parashard import _core
from parashard._cluster._connection import Connection
from parashard._common._arrays import Floats, Keys
from parashard._tables import SparseTable

Starter = Callable[[_core.Tables, list[_core.TableSpec]], _core.Steps]


class Ids:
    """The ids of a call. Calls with the same ids may share them, and so their key plan."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys  # Flat, and not shared with the caller.

    @functools.cached_property
    def plan(self) -> _core.KeyPlan:
        return _core.KeyPlan(self.keys)

    def equals(self, keys: Keys) -> bool:
        """Whatever the shape of `keys`."""
        return self.keys.tobytes() == keys.tobytes()


class Feature(NamedTuple):
    table: SparseTable
    ids: Ids


class Gradients(NamedTuple):
    feature: Feature
    sums: _core.GradientSums
    counts: Floats
    padding: int | None


class Route(NamedTuple):
    """How a layer gets its rows. Features with the same route can share a lookup."""

    connection: Connection
    steps: "Steps | None"  # With None, they come straight from the servers.
    zeros: bool  # An id that has no row gives zeros.

    def step(self) -> int:
        return self.steps.count if self.steps else 0


class Lookup:
    """Features whose rows come in one round trip."""

    def __init__(self, features: Sequence[Feature], route: Route) -> None:
        self.features = features
        self.route = route
        self._connection, self.steps, self._zeros = route
        self.rows: list[Floats] | None = None
        self.taken_at = 0  # The step at which `steps` gave the rows.
        self._pull: _core.Pull | None = None
        self._sent_at: tuple[int, int, int] | None = None

    def _version_stamp(self) -> tuple[int, int, int]:
        """Rows that were requested under another stamp are stale."""
        if self.steps is None:
            taken = sum(one.count for one in self._connection.writers if isinstance(one, Steps))
        else:
            taken = self.steps.count if self.steps.mode == "sync" else 0
        return self._connection.generation, taken, self._connection.version()

    def send(self) -> None:
        # Geo's rows are read from its copy when they are taken.
        steps = self.steps
        is_old = (
            steps and steps.mode == "geo" and self.rows is not None and self.taken_at != steps.count
        )
        if self._sent_at == self._version_stamp() and not is_old:
            return
        if self.steps is not None:
            self.steps.request(self)
        else:
            self._connection.flush_steps()
            specs = [table._spec for table, _ in self.features]
            keys = [ids.keys for _, ids in self.features]
            self._pull = self._connection.core().start_pull(
                specs, keys, self._zeros, self._connection.version()
            )
        self.rows = None
        self._sent_at = self._version_stamp()

    def wait(self) -> list[Floats]:
        """Returns each feature's rows, flat."""
        while True:
            self.send()
            if self.steps is not None:
                self.steps.take_until(self)
            elif self._pull is not None:
                pull, self._pull = self._pull, None
                self.rows = [np.frombuffer(frame, np.float32) for frame in pull.wait()]
            if self.rows is not None:
                return self.rows
            self._sent_at = None  # An interrupt has lost them.


class Prefetched(NamedTuple):
    """A feature of a lookup that was made at this step."""

    lookup: Lookup
    feature_index: int
    step: int

    def serves(self, table: SparseTable, keys: Keys, route: Route) -> bool:
        own_table, ids = self.lookup.features[self.feature_index]
        return own_table is table and self.lookup.route == route and ids.equals(keys)

    def wait(self) -> tuple[Ids, Floats]:
        index = self.feature_index
        return self.lookup.features[index].ids, self.lookup.wait()[index]


class Steps:
    """One optimizer's pulls and pushes on its tables, through the core's sync, async or geo mode.

    Requests are answered in order. Thread-safe.
    """

    def __init__(
        self, owner: object, tables: Sequence[SparseTable], start: Starter, mode: str
    ) -> None:
        self.mode = mode
        self.count = 0
        self._owner = weakref.ref(owner)
        self._tables = list({table.name: table for table in tables}.values())
        self._indexes = {table.name: index for index, table in enumerate(self._tables)}
        self._connection: Connection = tables[0]._connection
        self._start = start
        self._generation = self._connection.generation
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._core: _core.Steps | None = None
        self._request_ids = itertools.count()
        self._requested: deque[tuple[int, Lookup]] = deque()
        self._deferred: deque[weakref.ref[Lookup]] = deque(maxlen=1024)
        self._is_flushed = True
        self._connection.add_writer(self)

    def is_needed(self) -> bool:
        return self._owner() is not None and self._pid == os.getpid()

    def _started(self) -> _core.Steps:
        if self._core is None:
            specs = [table._spec for table in self._tables]
            self._core = self._start(self._connection.core(), specs)
        return self._core

    def prefetch(self, lookup: Lookup) -> None:
        if self.mode == "sync":
            # It may be for the next step, whose rows do not exist yet.
            self._deferred.append(weakref.ref(lookup))
        else:
            lookup.send()

    def request(self, lookup: Lookup) -> None:
        plans = [(self._indexes[table.name], ids.plan) for table, ids in lookup.features]
        with self._lock:
            if self.mode == "geo" and self._generation != self._connection.generation:
                self._started().flush()  # Which makes the copy read its rows anew.
                self._generation = self._connection.generation
            # Those that no layer has asked for must not pile up.
            while len(self._requested) >= 256:
                self._take()
            self._requested.append((request_id := next(self._request_ids), lookup))
            self._started().request(request_id, plans)

    def take_until(self, lookup: Lookup) -> None:
        with self._lock:
            while any(lookup is one for _, one in self._requested):
                self._take()

    def _take(self) -> None:
        request_id, lookup = self._requested[0]
        if (frames := self._started().take(request_id)) is not None:
            rows = [np.frombuffer(frame, np.float32) for frame in frames]
            lookup.rows, lookup.taken_at = rows, self.count
        self._requested.popleft()

    def prepare(self, gradients: Sequence[Gradients], scale: float) -> None:
        """Checks the next step's gradients, and sends nothing."""
        calls = [
            (self._indexes[table.name], sums, ids.keys, counts, padding)
            for (table, ids), sums, counts, padding in gradients
        ]
        with self._lock:
            self._started().prepare(calls, scale)

    def update(self) -> None:
        with self._lock:
            self._is_flushed = False
            self._started().update()
            self.count += 1
        while self._deferred:
            if (lookup := self._deferred.popleft()()) and lookup._sent_at is None:
                lookup.send()

    def set_rates(self, rates: Mapping[str, float]) -> None:
        """Makes sure that they count from the next step on. The servers get them afterwards."""
        with self._lock:
            if self.mode != "geo":
                self.flush()
            for name, rate in rates.items():
                self._started().set_rate(self._indexes[name], rate)

    def forget_copies(self, names: Collection[str]) -> None:
        if self.mode == "geo" and self._indexes.keys() & set(names):
            self.finish()

    def flush(self) -> None:
        with self._lock:
            if self._core is not None and not self._is_flushed:
                self._core.flush()
                self._is_flushed = True

    def finish(self) -> None:
        with self._lock:
            self.flush()
            if self._core is not None:
                self._core.finish()
            self.abandon()

    def abandon(self) -> None:
        core, self._core = self._core, None
        self._requested.clear()
        if core is not None:
            core.close()
