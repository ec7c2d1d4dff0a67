"""The exceptions. Users catch `parashard.Error`, or the built-in that each also derives from."""


class Error(Exception):
    """The base of all failures that parashard reports."""


class BadValueError(Error, ValueError):
    """An argument, a file or a variable is wrong, or the processes disagree."""


class BadTypeError(Error, TypeError):
    """An argument is of the wrong type, or cannot be sent."""


class UnknownNameError(BadValueError, LookupError):
    """There is no such worker or service."""


class FileError(Error, OSError):
    """A file cannot be read."""


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist."""


class TimedOutError(Error, TimeoutError):
    """A call was not answered in time."""


class PeerError(Error, ConnectionError):
    """Another process is dead, frozen, missing or closed to this one."""


class StateError(Error, RuntimeError):
    """The call makes no sense now."""


class RemoteError(Error, RuntimeError):
    """Holds the traceback of an exception in another process."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": BadValueError,
    "NOT_FOUND": UnknownNameError,
    "DEADLINE_EXCEEDED": TimedOutError,
    "UNAVAILABLE": PeerError,
    "UNAUTHENTICATED": PeerError,
    "DATA_LOSS": PeerError,
    "UNKNOWN": RemoteError,
}


def from_status(code: str, message: bytes) -> Error:
    """The exception for an error of the core."""
    return _BY_CODE.get(code, StateError)(message.decode(errors="backslashreplace"))
