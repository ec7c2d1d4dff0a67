"""Operations that have been started, and the tensors that they use."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parashard import _core
from parashard._errors import BadValueError, Error
from parashard.distributed._tensors import Tensor, View, view_of


class Operands:
    """One operation's tensors as the core takes them. A strided one is stood in for by a copy."""

    def __init__(self, unfinished: "Unfinished") -> None:
        self._unfinished = unfinished
        self._views: dict[int, tuple[Tensor, View, View]] = {}
        self.copies_back: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self.inputs: list[View] = []
        self.outputs: list[View] = []

    def read(self, tensor: Tensor) -> None:
        self.inputs.append(self._views_of(tensor)[1])

    def write(self, tensor: Tensor) -> None:
        original, used = self._views_of(tensor)
        if not original.array.flags.writeable:
            raise BadValueError("it must write to a tensor that is read-only")
        if used is not original:
            self.copies_back.append((original.array, used.array))
        self.outputs.append(used)

    def touch(self, array: NDArray[Any]) -> bool:
        return any(np.shares_memory(array, view.array) for _, view, _ in self._views.values())

    def _views_of(self, tensor: Tensor) -> tuple[View, View]:
        if id(tensor) not in self._views:
            original = used = view_of(tensor)
            is_usable = original.array.flags.c_contiguous and original.array.flags.aligned
            # Copies are made here, and so would not keep to the order of the operations.
            self._unfinished.wait_for(original.array, only_copies=is_usable)
            if not is_usable:
                used = View(original.array.copy(), original.type)
            self._views[id(tensor)] = (tensor, original, used)
        return self._views[id(tensor)][1:]


class Task:
    """An operation that has been started. Leave its tensors alone until it has completed."""

    def __init__(self, core: _core.Task | None = None, operands: Operands | None = None) -> None:
        self._core = core
        self._operands = operands
        self._has_raised = False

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
        operands, self._operands = self._operands, None
        for original, copy in operands.copies_back if operands else ():
            original[...] = copy


class Unfinished:
    """The tasks that no one has waited for, unless they are known to have succeeded."""

    def __init__(self) -> None:
        self._tasks: dict[Task, str] = {}  # With their kinds.
        self._with_copies: list[Task] = []
        self._next_sweep = 0

    def add(self, task: Task, kind: str) -> None:
        if len(self._tasks) >= self._next_sweep:
            for done in [old for old in list(self._tasks) if _is_settled(old)]:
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

    def wait_for(self, array: NDArray[Any], only_copies: bool = False) -> None:
        for task in list(self._with_copies if only_copies else self._tasks):
            if not task._has_raised and (operands := task._operands) and operands.touch(array):
                task.wait()

    def wait_for_what_others_need(self) -> None:
        for task, kind in list(self._tasks.items()):
            if kind != "recv" and not task._has_raised:
                task.wait()


def _is_settled(task: Task) -> bool:
    return task._has_raised or (task.is_completed() and task._operands is None)
