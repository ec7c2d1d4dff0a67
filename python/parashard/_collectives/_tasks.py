"""Operations that have been started, and the tensors that they use."""

import contextlib
import threading
import time
from collections.abc import Iterable

from parashard import _core
from parashard._collectives._tensors import Tensor, View, share_memory, view_of
from parashard._errors import BadValueError, Error, TimedOutError


class Operands:
    """One operation's tensors as the core takes them. A strided one gets a contiguous copy."""

    def __init__(self, pending: "PendingTasks") -> None:
        self._pending = pending
        self._views: dict[int, tuple[Tensor, View, View]] = {}
        self.copies_back: list[tuple[View, View]] = []
        self._written: list[View] = []
        self.inputs: list[View] = []
        self.outputs: list[View] = []
        self.gpu: int | None = None  # The GPU that all the tensors are on.

    def read(self, tensor: Tensor) -> None:
        self.inputs.append(self._views_of(tensor)[1])

    def write(self, tensor: Tensor) -> None:
        original, used = self._views_of(tensor)
        if not original.is_writable():
            raise BadValueError("it must write to a tensor that is read-only")
        if used is not original:
            self.copies_back.append((original, used))
        self._written.append(original)
        self.outputs.append(used)

    def overlaps(self, view: View, only_writing: bool) -> bool:
        all_used = [original for _, original, _ in self._views.values()]
        return any(share_memory(view, own) for own in (self._written if only_writing else all_used))

    def _views_of(self, tensor: Tensor) -> tuple[View, View]:
        if id(tensor) not in self._views:
            original = used = view_of(tensor)
            if not self._views:
                self.gpu = original.gpu()
            elif original.gpu() != self.gpu:
                devices = " and ".join(map(_device_name, (self.gpu, original.gpu())))
                raise BadValueError(f"its tensors must be in one place, not in {devices}")
            is_usable = original.is_packed()
            self._pending.wait_for_writers(original, only_copies=is_usable)
            if not is_usable:
                used = original.packed_copy()
            self._views[id(tensor)] = (tensor, original, used)
        return self._views[id(tensor)][1:]


class Task:
    """An operation that has been started. Leave its tensors alone until it has completed."""

    def __init__(self, core: _core.Task | None = None, operands: Operands | None = None, /) -> None:
        self._core = core
        self._operands = operands
        self._has_raised = False
        self._copying = threading.RLock()

    def wait(self) -> None:
        """Waits until the operation has completed on this rank, and raises if it has failed."""
        try:
            self._finish()
        except Error:
            self._has_raised = True
            raise

    def is_completed(self) -> bool:
        """Whether `wait` would return or raise at once."""
        if self._core is not None and not self._core.is_completed():
            return False
        with contextlib.suppress(Error):
            self._finish()
        return True

    def _finish(self) -> None:
        if self._core is not None:
            self._core.wait()
        with self._copying:
            for original, copy in self._operands.copies_back if self._operands else ():
                original.copy_from(copy)
            self._operands = None


class PendingTasks:
    """Tracks asynchronous tasks until they succeed or their error is raised.

    A later operation waits for those whose memory overlaps its own.
    """

    def __init__(self) -> None:
        self._tasks: dict[Task, str] = {}  # With their kinds.
        self._with_copies: list[Task] = []
        self._next_sweep = 0

    def add(self, task: Task, kind: str) -> None:
        if len(self._tasks) >= self._next_sweep:
            for done in [old for old in list(self._tasks) if _is_finished(old)]:
                self._tasks.pop(done, None)
            self._next_sweep = 2 * len(self._tasks)
        self._tasks[task] = kind
        if task._operands and task._operands.copies_back:
            self._with_copies.append(task)

    def copy_back(self) -> None:
        """Gives the strided tensors of the completed tasks their results."""
        for task in list(self._with_copies):
            if task.is_completed():
                with contextlib.suppress(ValueError):  # Another thread was first.
                    self._with_copies.remove(task)

    def wait_for_users(self, view: View) -> None:
        _wait_for_overlapping(self._tasks, view, only_writing=False)

    def wait_for_writers(self, view: View, only_copies: bool) -> None:
        """Copies are made on the caller's thread, so this wait keeps them in operation order."""
        tasks = self._with_copies if only_copies else self._tasks
        _wait_for_overlapping(tasks, view, only_writing=True)

    def wait_before_exit(self, seconds: float) -> None:
        """Waits for the tasks that other ranks need, with a timeout: the exit may be a failure."""
        deadline = time.monotonic() + seconds
        for task, kind in list(self._tasks.items()):
            if kind == "recv" or task._has_raised:
                continue
            while not task.is_completed():
                if time.monotonic() >= deadline:
                    raise TimedOutError(
                        f"this process exits, but its {kind} did not complete within {seconds:g} s "
                        "(PARASHARD_PEER_TIMEOUT). Wait for each task."
                    )
                time.sleep(0.002)
            task.wait()


def _device_name(gpu: int | None) -> str:
    return "host memory" if gpu is None else f"GPU {gpu}"


def _is_finished(task: Task) -> bool:
    return task._has_raised or (task.is_completed() and task._operands is None)


def _wait_for_overlapping(tasks: Iterable[Task], view: View, only_writing: bool) -> None:
    for task in list(tasks):
        if not task._has_raised and (used := task._operands) and used.overlaps(view, only_writing):
            task.wait()
