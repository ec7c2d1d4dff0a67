"""Checks of arguments, whose errors name the argument."""

import math
import numbers
import operator
import os
from collections.abc import Collection
from typing import SupportsIndex, TypeVar

from parashard import _core
from parashard._errors import BadTypeError, BadValueError

T = TypeVar("T")

Path = str | os.PathLike[str]

MAX_COUNT = 2**31 - 1


def whole_number(
    name: str, value: SupportsIndex, low: int = -(2**63), high: int = 2**63 - 1
) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise BadTypeError(f"{name} must be an integer, not {value!r}") from None
    if not low <= number <= high:
        bound = f"{low} or more" if number < low else f"{high} or less"
        raise BadValueError(f"{name} must be {bound}, not {number}")
    return number


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise BadTypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def time_limit(value: object) -> float:
    """Returns 0 for no limit."""
    if value is None or (type(value) is int and value <= 0):
        return 0.0
    if not isinstance(value, numbers.Real) or math.isnan(value):
        raise BadTypeError(f"timeout must be a number, not {value!r}")
    return float(value) if 0 < float(value) < math.inf else 0.0


def real_number(name: str, value: object) -> float:
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise BadTypeError(f"{name} must be a number, not {value!r}")
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        raise BadTypeError(f"{name} must be one number, not {value!r}") from None


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise BadValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def path(name: str, value: Path) -> bytes:
    """Returns it absolute. A URL stays as it is, for the core to take or refuse."""
    try:
        encoded = os.fsencode(value)
    except TypeError:
        raise BadTypeError(f"{name} must be a path, not {type(value).__name__}") from None
    if not encoded or b"\0" in encoded:
        raise BadValueError(f"{name} must be a path, not {value!r}")
    return encoded if _core.is_url(encoded) else os.path.abspath(encoded)  # noqa: PTH100


def paths(name: str, values: Collection[Path]) -> list[bytes]:
    if isinstance(values, str | bytes | os.PathLike) or not hasattr(values, "__iter__"):
        raise BadTypeError(f"{name} must be a list of paths, not {type(values).__name__}")
    return [path(f"each of {name}", value) for value in values]
