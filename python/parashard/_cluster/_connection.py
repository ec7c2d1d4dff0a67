"""A client's connection to its servers, which opens on first use and again in a forked child."""

import contextlib
import contextvars
import os
import threading
import traceback
import weakref
from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from parashard import _core
from parashard._cluster import _process_group, _trainers
from parashard._common._process_scoped import ProcessScoped
from parashard._errors import Error, NoAnswerError, StateError, TimedOutError
from parashard._pushes import PendingPushes

# The connections that are inside a snapshot, with its id and its number.
_snapshots = contextvars.ContextVar[tuple[tuple["Connection", int, int], ...]](
    "snapshots", default=()
)


class Writer(Protocol):
    """Holds changes that it has not yet seen applied."""

    def flush(self) -> None: ...

    def finish(self) -> None:
        """Flushes, and ends its steps for good."""

    def abandon(self) -> None:
        """Lets go of the core at once. Steps start anew when next used; a pass ends."""

    def forget_copies(self, names: Collection[str]) -> None:
        """Drops what it knows of these sparse tables' rows. It has been flushed."""

    def is_needed(self) -> bool: ...


class RateListener(Protocol):
    """An optimizer's groups, which show the learning rates of its tables."""

    def set_rate(self, name: str, rate: float) -> None: ...


class Connection:
    def __init__(
        self,
        endpoints: list[str],
        timeout: float = 0,
        job: _trainers.JobTrainers | None = None,
        servers: _core.LocalServers | None = None,
    ) -> None:
        """It owns `servers`, and fails when `job` does."""
        self.endpoints = endpoints
        self.timeout = timeout
        self.refusal = ""  # Why it cannot be used.
        self.specs: dict[str, _core.TableSpec] = {}
        # Grows whenever rows may have changed other than by a step of training.
        self.generation = 0
        self.loads = 0
        self.is_local = servers is not None
        self.holds_copies = False  # Its server has the tables of a copied model, and no others.
        self.declared: set[str] = set()  # The tables that this process has asked for.
        self.rates: dict[str, float] = {}  # What it has last set their learning rates to.
        self.vouched: set[str] = set()  # Tables that it has loaded or pushed to, with no model.
        self.groups: weakref.WeakSet[RateListener] = weakref.WeakSet()
        self._start_afresh()
        self._job = job
        self._servers = servers
        _all.add(self)

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._core: _core.Tables | None = None
        self._job = self._servers = None
        self.pushes = PendingPushes()
        self.writers: list[Writer] = []
        self.open_pass: Writer | None = None  # The GPU pass that has the rows.
        self.generation += 1

    def trainers(self) -> _trainers.Trainers:
        # Forked ranks share the local servers of their parent.
        is_inherited = self._servers is None and _process_group.size() > 1
        is_alone = self.is_local and (self.holds_copies or not is_inherited)
        return _trainers.ALONE if is_alone else _trainers.find(self.endpoints)

    def hosts_servers(self) -> bool:
        return self._servers is not None

    def move_to(self, endpoints: list[str], job: _trainers.JobTrainers) -> "Connection":
        """Leaves its local servers for those of `job`, and gives a connection that owns them."""
        self.flush()
        for writer in self.writers:
            writer.finish()
        self._drop_core()
        left = Connection(self.endpoints, servers=self._servers)
        self.endpoints, self._job, self._servers, self.is_local = endpoints, job, None, False
        self.generation += 1
        return left

    def is_open(self) -> bool:
        return self._core is not None

    def core(self) -> _core.Tables:
        if (core := self._core) is not None:
            return core
        with self._lock:
            if self.refusal:
                raise StateError(self.refusal)
            if self._core is None:
                self._core = self._open()
                _close_at_exit()
            return self._core

    def _open(self) -> _core.Tables:
        job = self._job.core if self._job else None
        core = _core.Tables(_core.Role(self.endpoints, 0, 1), self.timeout, job)
        try:
            if job:
                job.await_joined(self.timeout)
            core.connect()
        except BaseException as error:
            core.close()
            if isinstance(error, TimedOutError):
                raise NoAnswerError(str(error)) from None
            raise
        return core

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[int]:
        """Gives the version's number. Inside another, it is that one."""
        if outer := [number for one, _, number in _snapshots.get() if one is self]:
            yield outer[0]
            return
        version, number = self.core().snapshot()
        token = _snapshots.set((*_snapshots.get(), (self, version, number)))
        try:
            yield number
        finally:
            _snapshots.reset(token)

    def version(self) -> int:
        """The id of the snapshot that the caller is in, or 0."""
        return next((version for one, version, _ in _snapshots.get() if one is self), 0)

    def check_no_pass(self, action: str) -> None:
        if self.open_pass is not None:
            raise StateError(
                f"cannot {action} while a pass has the rows. Call fleet.end_pass() first."
            )

    def add_writer(self, writer: Writer) -> None:
        for old in [old for old in self.writers if not old.is_needed()]:
            self.writers.remove(old)
            old.finish()
        self.writers.append(writer)

    def flush_steps(self) -> None:
        """Makes the tables hold all that this process's optimizers have done."""
        for writer in self.writers:
            writer.flush()

    def flush(self) -> None:
        self.flush_steps()
        self.pushes.wait()

    def before_change(self) -> _core.Tables:
        """For a change that must come after all earlier ones, and outdates prefetched rows."""
        self.flush()
        self.generation += 1
        return self.core()

    def after_load(self, was_own: bool) -> None:
        """A load ends all steps, and the sessions of all clients but its own."""
        for writer in self.writers:
            writer.abandon()
        if not was_own:
            self._drop_core()
        self.generation += 1
        self.loads += 1
        self.rates.clear()
        self.vouched = set(self.describe())

    def after_reset(self, names: Collection[str]) -> None:
        """A trainer has replaced these tables, and no others."""
        self.generation += 1
        self.describe()
        for name in names:
            self.rates.pop(name, None)
        for writer in self.writers:
            writer.forget_copies(names)

    def tune(self, rates: Mapping[str, float]) -> None:
        """Sets learning rates, by table name, in one round trip."""
        specs = [self.specs[name].with_lr(rate) for name, rate in rates.items()]
        _core.tune(self.core(), specs)
        self.specs.update((spec.name, spec) for spec in specs)
        self.rates.update(rates)

    def describe(self) -> dict[str, int]:
        """Reads the specifications anew, and gives each table's rows."""
        tables = self.core().describe(self.version())
        self.specs.update((spec.name, spec) for spec, _ in tables)
        return {spec.name: rows for spec, rows in tables}

    def _drop_core(self) -> None:
        core, self._core = self._core, None
        if core is not None:
            core.close()

    def close(self, flushes: bool = True) -> None:
        try:
            if flushes and self._core is not None:
                for writer in self.writers:
                    writer.finish()
                self.pushes.wait()
        finally:
            self.refusal = self.refusal or "the client has been closed"
            for writer in self.writers:
                writer.abandon()
            self.writers = []
            self.pushes = PendingPushes()
            self._drop_core()
            if self._servers is not None:
                self._servers.close()

    def __del__(self) -> None:
        if self._core is not None:
            self.close()


_all = weakref.WeakSet[Connection]()


def find(endpoints: list[str]) -> Connection | None:
    return next((one for one in list(_all) if one.endpoints == endpoints and not one.refusal), None)


def _close_all(_: bool, went_well: bool) -> None:
    if not went_well and (job := _trainers.job.take()):
        # First, so that the others hear the cause and not its effect.
        job.leave(went_well)
    failures = []
    # Those that own servers go last.
    for connection in sorted(_all, key=lambda one: one.is_local):
        try:
            connection.close(flushes=went_well)
        except Error as error:
            failures.append(error)
    for failure in failures[:-1]:
        traceback.print_exception(failure)
    if failures:
        raise failures[-1]


_at_exit = ProcessScoped[bool]("", _close_all)
_registering = threading.Lock()


def _close_at_exit() -> None:
    with _registering:
        if not _at_exit.current:
            _at_exit.join(lambda: True)


def _forget_the_parents() -> None:
    global _registering
    _registering = threading.Lock()
    for connection in _all:
        connection._start_afresh()


os.register_at_fork(after_in_child=_forget_the_parents)
