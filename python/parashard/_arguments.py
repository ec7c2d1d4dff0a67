"""Checks of arguments, whose errors name the argument."""

import math
import numbers
import operator
from typing import SupportsIndex, TypeVar

from parashard._errors import BadTypeError, BadValueError

T = TypeVar("T")

MOST_COUNT = 2**31 - 1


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
    """Gives 0 for no limit."""
    if value is None or (type(value) is int and value <= 0):
        return 0.0
    if not isinstance(value, numbers.Real) or math.isnan(value):
        raise BadTypeError(f"timeout must be a number, not {value!r}")
    return float(value) if 0 < float(value) < math.inf else 0.0
