"""Process-wide objects that are closed when the process exits."""

import atexit
import os
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Generic, TypeVar

from parashard import _core
from parashard._errors import StateError

T = TypeVar("T")


class ProcessScoped(Generic[T]):
    """Holds at most one object for the process, such as its RPC worker, and closes it at exit.

    A forked child starts with none. Exit handlers run in reverse order of construction.
    """

    def __init__(
        self, joiner: str, leave_at_exit: Callable[[T, bool], None], is_last: bool = False
    ) -> None:
        """`joiner` names the function that users call. `leave_at_exit` is told if all went well.

        A child of multiprocessing closes its objects in reverse order of joining, except that those
        with `is_last` come at the end.
        """
        self._priority = -1 if is_last else 0
        self._joiner = joiner
        self._leave_at_exit = leave_at_exit
        self._forget()
        atexit.register(self._at_exit)
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self.current: T | None = None
        self._joining = threading.RLock()
        self._has_finalizer = False
        self._has_failed_at_exit = False

    def join(self, start: Callable[[], T], advice: str = "") -> T:
        with self._joining:
            if self.current is not None:
                raise StateError(f"{self._joiner} has been called already. {advice}".strip())
            self.current = start()
        multiprocessing = sys.modules.get("multiprocessing")
        if multiprocessing and multiprocessing.parent_process() and not self._has_finalizer:
            # Its children end without running atexit's functions.
            from multiprocessing.util import Finalize

            Finalize(None, self._leave_child, exitpriority=self._priority)
            Finalize(None, self._end_child, exitpriority=-1000)
            self._has_finalizer = True
        return self.current

    def get(self) -> T:
        if (current := self.current) is None:
            # A peer's first call may come before this process's join has returned.
            with self._joining:
                current = self.current
        if current is None:
            raise StateError(f"this process has not called {self._joiner}, or has left since")
        return current

    def take(self) -> T | None:
        current, self.current = self.current, None
        return current

    def _at_exit(self) -> None:
        if (current := self.take()) is not None:
            raised = sys.exc_info()[0]
            # A prompt outlives its exceptions, and keeps the last.
            has_crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
            has_failed = has_crashed or raised not in (None, SystemExit)
            try:
                self._leave_at_exit(current, not (has_failed or _core.was_interrupted()))
            except BaseException:
                traceback.print_exc()
                self._has_failed_at_exit = True
                _core.fail_at_exit()

    def _leave_child(self) -> None:
        # As any other process does before atexit, and this one would only after its finalizers.
        threading._shutdown()  # type: ignore[attr-defined]
        self._at_exit()

    def _end_child(self) -> None:
        if self._has_failed_at_exit:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(1)
