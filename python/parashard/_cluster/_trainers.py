"""The trainers that a process works with, and the barriers among them.

The collectives are imported on first use. Exit handlers run in reverse order of import, and a
process must leave the collectives before its connections and its job.
"""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from parashard import _core, _errors
from parashard._cluster import _process_group
from parashard._common._process_scoped import ProcessScoped
from parashard._errors import BadValueError, Error, PeerError, StateError

UNEVEN_DATA = (
    "If the trainers can run out of data at different times, train inside `with optimizer.join():`."
)

# Tells the processes that a trainer starts, which inherit its role, that the role is taken.
_HOLDER = "_PARASHARD_TRAINER"

# The launcher's file of failures, and the reasons in it, as in tools/launch/failure_order.h.
_FAILURES = "_PARASHARD_FAILURES"
_OWN_EXCEPTION = 1
_JOB_HAD_FAILED = 2


class Trainers:
    """Barriers among trainers, as a lone trainer has them.

    A `label` completes "waiting for trainer 1 to ...".
    """

    rank = 0
    count = 1

    def gather(self, label: str, value: bytes = b"") -> list[bytes]:
        """Waits for all, and gives their small values in rank order."""
        return [value]

    def sum(self, label: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return values

    def broadcast(self, data: bytes, source: int) -> bytes:
        """Gives all the `data`, of any size, of the trainer `source`."""
        return data

    def open_collectives(self) -> _core.World:
        """Makes the trainers the ranks of `parashard.distributed`."""
        raise StateError("a trainer that is alone has no collectives")

    def leave_to_first(self, label: str, action: Callable[[], bytes | None]) -> bytes:
        """Once all have come, trainer 0 runs `action`. All get its small result, or its error."""
        self.gather(label)
        outcome = b""
        if self.rank == 0:
            try:
                outcome = b" " + (action() or b"")
            except Exception as error:
                kind = type(error) if isinstance(error, Error) else StateError
                self.gather(label, f"{kind.__name__} trainer 0: {error}".encode(errors="replace"))
                raise
        error_name, _, rest = self.gather(label, outcome)[0].partition(b" ")
        if error_name:
            raise getattr(_errors, error_name.decode())(rest.decode())
        return rest

    def share_from_first(self, label: str, action: Callable[[], bytes]) -> bytes:
        """As `leave_to_first`, for a result of any size."""
        result = b""

        def run() -> bytes:
            nonlocal result
            result = action()
            return result[:1]

        return self.broadcast(result, 0) if self.leave_to_first(label, run) else b""


ALONE = Trainers()


class JobTrainers(Trainers):
    """The trainers of a job, whose barriers go through the coordinator on server 0."""

    def __init__(self, role: _core.Role) -> None:
        self.core = _core.JobMembership(role)
        self.rank = role.rank
        self.count = role.trainer_count
        self._servers = role.servers
        os.environ[_HOLDER] = f"{os.getpid()} {_describe(role)}"

    def gather(self, label: str, value: bytes = b"") -> list[bytes]:
        self._barrier_in_collectives(label)
        return self.core.gather(label, value)

    def sum(self, label: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
        self._barrier_in_collectives(label)
        return np.frombuffer(self.core.sum(label, values), np.float64).reshape(values.shape)

    def broadcast(self, data: bytes, source: int) -> bytes:
        if self.count == 1:
            return data
        from parashard._collectives import _operations

        self.open_collectives()
        size = np.array([len(data)], np.int64)
        _operations.broadcast(size, source)
        is_source = self.rank == source
        array = np.frombuffer(data, np.uint8) if is_source else np.empty(size[0], np.uint8)
        _operations.broadcast(array, source)
        return data if is_source else array.tobytes()

    def open_collectives(self) -> _core.World:
        from parashard._collectives import _groups

        if world := _groups.world.current:
            return world.core
        # The variables of a table job need not say where the trainers are.
        port = _core.HeldPort(self._servers[0]) if self.rank == 0 else None
        master = self.gather("find each other", port.endpoint.encode() if port else b"")[0]
        return _groups.world.join(lambda: _groups.World(master.decode(), is_the_trainers=True)).core

    def _barrier_in_collectives(self, label: str) -> None:
        """The coordinator would never see a trainer that is waiting in a collective."""
        from parashard._collectives import _groups, _operations

        if self.count > 1 and _groups.world.current:
            try:
                _operations.barrier()
            except (BadValueError, PeerError) as error:
                raise type(error)(
                    f"not all trainers have come to {label}: {error}. {UNEVEN_DATA}"
                ) from None

    def leave(self, went_well: bool) -> None:
        if self.core.has_failed():
            self._tell_launcher(_JOB_HAD_FAILED)
        elif not went_well:
            self._tell_launcher(_OWN_EXCEPTION)
        self.core.leave("" if went_well else "it has ended with an exception. See its log.")

    def _tell_launcher(self, reason: int) -> None:
        if path := os.environ.get(_FAILURES):
            # The job must learn of the failure even if the launcher cannot.
            with contextlib.suppress(OSError), Path(path).open("a") as file:
                file.write(f"{self.rank} {reason}\n")


job = ProcessScoped[JobTrainers]("parashard.connect()", JobTrainers.leave, is_last=True)


def _describe(role: _core.Role) -> str:
    return f"{role.rank} {role.servers}"


def _is_taken(role: _core.Role) -> bool:
    holder, _, held = os.environ.get(_HOLDER, "").partition(" ")
    return held == _describe(role) and holder != str(os.getpid())


def is_server() -> bool:
    role = _core.role()
    return role is not None and role.is_server


def is_test_mode() -> bool:
    """Paddle's way to let one trainer of several run by itself."""
    return os.environ.get("TEST_MODE") == "1"


def find(servers: list[str] | None = None) -> Trainers:
    """The trainers that the variables name. With no role, the first of `servers` coordinates."""
    if job.current:
        return job.current
    if servers:
        _process_group.take_place()
    role = _core.role()
    if role is None and servers:
        rank, count = _core.place()
        role = _core.Role(servers, rank, count) if count > 1 else None
    if role is None or role.is_server or _is_taken(role):
        return ALONE
    if os.environ.get(_HOLDER) == f"{os.getpid()} {_describe(role)}":
        raise StateError("this trainer has left its job, in fleet.stop_worker()")
    return job.join(lambda: JobTrainers(role))


def leave() -> None:
    """The servers end once all trainers have."""
    from parashard._collectives import _groups

    if (world := _groups.world.current) and world.is_the_trainers:
        _groups.world.take()
        world.leave(finishes_tasks=True)
    if current := job.take():
        current.leave(went_well=True)
