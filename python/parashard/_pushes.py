"""Asynchronous pushes."""

import threading
from collections import deque

from parashard import _core
from parashard._errors import Error

# Below the limits at which the core would block, in a wait that Ctrl-C cannot end.
_MAX_PUSHES = 32
_MAX_BYTES = 32 << 20


class Future:
    """A push that is on its way."""

    def __init__(self, push: _core.Push, /) -> None:
        self._push = push
        self._has_raised = False

    def wait(self) -> None:
        """Returns once the push is applied, or raises its error."""
        try:
            self._push.wait()
        except Error:
            self._has_raised = True
            raise

    def done(self) -> bool:
        """Whether `wait` would return or raise at once."""
        return self._push.is_done()


class PendingPushes:
    """Backpressure on a client's pushes: bounds their number and bytes in flight.

    It also raises the error of a push whose future was never waited for. Thread-safe.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._pushes: deque[tuple[Future, int]] = deque()  # With their bytes.
        self._bytes = 0

    def wait_for_capacity(self, size: int) -> None:
        with self._lock:
            while self._pushes and (
                len(self._pushes) >= _MAX_PUSHES
                or self._bytes + size > _MAX_BYTES
                or self._pushes[0][0].done()
            ):
                self._retire_oldest()

    def add(self, push: _core.Push, size: int) -> Future:
        with self._lock:
            self._pushes.append((Future(push), size))
            self._bytes += size
            return self._pushes[-1][0]

    def wait(self) -> None:
        with self._lock:
            while self._pushes:
                self._retire_oldest()

    def _retire_oldest(self) -> None:
        future, size = self._pushes[0]
        try:
            if not future._has_raised:
                future.wait()
        finally:
            if future.done():
                self._pushes.popleft()
                self._bytes -= size
