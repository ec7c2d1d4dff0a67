"""The exceptions. Users catch `parashard.Error`, or the built-in that each also derives from."""

import contextlib
from collections.abc import Iterator, Mapping


class Error(Exception):
    """The base of all failures that parashard reports."""

    _code = ""  # The name of the absl::StatusCode, if it comes from the core.
    _payloads: Mapping[str, bytes] = {}  # Those of that status, by key.


class BadValueError(Error, ValueError):
    """An argument, a file or a variable is wrong, or the processes disagree."""


class BadTypeError(Error, TypeError):
    """An argument is of the wrong type, or cannot be sent."""


class UnknownNameError(BadValueError, LookupError):
    """There is no such table, worker or service."""


class OutOfRangeError(BadValueError, IndexError):
    """An id is beyond a layer's number of embeddings."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist."""


class TimedOutError(Error, TimeoutError):
    """A call was not answered in time."""


class PeerError(Error, ConnectionError):
    """Another process is dead, frozen, missing or closed to this one."""


class NoAnswerError(PeerError, TimedOutError):
    """The servers did not answer within a client's timeout."""


class StateError(Error, RuntimeError):
    """The call makes no sense now."""


class RemoteError(Error, RuntimeError):
    """Holds the traceback of an exception in another process."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": BadValueError,
    "OUT_OF_RANGE": BadValueError,
    "NOT_FOUND": UnknownNameError,
    "DEADLINE_EXCEEDED": TimedOutError,
    "UNAVAILABLE": PeerError,
    "UNAUTHENTICATED": PeerError,
    "DATA_LOSS": PeerError,
    "UNKNOWN": RemoteError,
}


def from_status(code: str, message: bytes, payloads: dict[str, bytes]) -> Error:
    """The exception for an error of the core."""
    error = _BY_CODE.get(code, StateError)(message.decode(errors="backslashreplace"))
    error._code, error._payloads = code, payloads
    return error


_ABOUT_FILES: dict[str, type[Error]] = {
    "NOT_FOUND": MissingFileError,
    "DATA_LOSS": FileError,
    "PERMISSION_DENIED": FileError,
    "RESOURCE_EXHAUSTED": FileError,
    "UNKNOWN": FileError,
}


@contextlib.contextmanager
def about_files(except_code: str = "") -> Iterator[None]:
    """Raises as a `FileError` any error of the core whose code could mean a file or a peer."""
    try:
        yield
    except Error as error:
        if error._code not in _ABOUT_FILES or error._code == except_code:
            raise
        raise _ABOUT_FILES[error._code](str(error)) from None
