"""Turns rows of Python values into the cells that a file would have."""

import collections
import decimal
import difflib
import fractions
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from parashard._errors import BadTypeError, BadValueError

Row: TypeAlias = Mapping[Any, Any]

_WHOLE_CELL = math.nan


def as_rows(rows: Iterable[Row]) -> list[Row]:
    is_many = isinstance(rows, Iterable) and not isinstance(rows, Mapping | str | bytes)
    listed = list(rows) if is_many else []
    if not is_many or not all(isinstance(row, Mapping) for row in listed):
        raise BadTypeError(
            f"rows must be a list of dicts by column name, not {rows!r:.80}. For a DataFrame, give "
            'frame.to_dict("records").'
        )
    return listed


class Features:
    """The dense and sparse columns that one model reads."""

    def __init__(self, dense: list[tuple[bytes, int]], slots: list[bytes], may_lack: bool) -> None:
        self._dense = [(name.decode(errors="replace"), width) for name, width in dense]
        self._slots = [name.decode(errors="replace") for name in slots]
        self._may_lack = may_lack
        # Parquet's lists of numbers are dense columns such as "size[0]" and "size[1]".
        self._vector_widths = collections.Counter(
            name.rpartition("[")[0] for name, _ in self._dense if name.endswith("]")
        )

    def to_cells(
        self, rows: list[Row]
    ) -> tuple[list[float | str], list[int], list[str], list[float]]:
        """Returns the arrays of dataset/features/raw_rows.h."""
        dense: list[float | str] = []
        counts: list[int] = []
        ids: list[str] = []
        weights: list[float] = []
        keys: tuple[Any, ...] | None = None
        for index, given in enumerate(rows):
            row = self._spread_vectors(index, given) if self._vector_widths else given
            if keys != (keys := tuple(row)):
                by_name = self._match(index, keys)
            try:
                for name, width in self._dense:
                    dense += _dense_cells(row[by_name[name]] if name in by_name else None, width)
                for name in self._slots:
                    found = _weighted_ids(row[by_name[name]] if name in by_name else None)
                    counts.append(len(found))
                    for text, weight in found:
                        ids.append(text)
                        weights.append(weight)
            except (TypeError, ValueError) as error:
                kind = BadTypeError if isinstance(error, TypeError) else BadValueError
                raise kind(f"row {index}, column {name!r}: {error}") from None
        return dense, counts, ids, weights

    def _spread_vectors(self, index: int, row: Row) -> Row:
        spread = dict(row)
        for key, value in row.items():
            if width := self._vector_widths[str(key).strip().lower()]:
                try:
                    cells = _dense_cells(value, width)
                except (TypeError, ValueError) as error:
                    raise BadValueError(f"row {index}, column {key!r}: {error}") from None
                spread |= {f"{str(key).strip()}[{i}]": cell for i, cell in enumerate(cells)}
        return spread

    def _match(self, index: int, keys: tuple[Any, ...]) -> dict[str, Any]:
        # The core knows only ASCII's cases.
        by_name = {str(key).encode().strip().lower().decode(): key for key in keys}
        wanted = [*(name for name, _ in self._dense), *self._slots]
        missing = [name for name in wanted if name not in by_name]
        if missing and (not self._may_lack or (keys and len(missing) == len(wanted))):
            near = difflib.get_close_matches(missing[0], set(by_name) - set(wanted), 1)
            raise BadValueError(
                f"row {index} lacks the column {missing[0]!r}, which the model reads. "
                + (f"Is {near[0]!r} meant for it?" if near else "Give None if it is empty.")
            )
        return by_name


def _plain(value: Any) -> Any:
    """Without NumPy's or PyTorch's types."""
    return value.tolist() if hasattr(value, "tolist") else value


def cell_text(value: Any) -> str:
    """What a file would have for `value`. None and NaN are an empty cell."""
    if isinstance(value, str):
        if not value.isascii():
            value.encode()  # Refuses a lone surrogate.
        return value
    value = _plain(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, numbers.Number):
        return str(value)
    raise TypeError(f"{value!r:.60} is neither a text nor a number")


def _dense_cells(value: Any, width: int) -> list[float | str]:
    value = _plain(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return [""] * width
    values = value if isinstance(value, list | tuple) else [value]
    if len(values) != width:
        raise ValueError(f"its width is {width}, not {len(values)}")
    return [_dense_cell(_plain(one)) for one in values]


def _dense_cell(value: Any) -> float | str:
    """A fraction stays a number, as its text would be read with the decimal mark of the data."""
    if isinstance(value, float | decimal.Decimal | fractions.Fraction):
        return float(value)
    return cell_text(value)


def _weighted_ids(value: Any) -> list[tuple[str, float]]:
    if isinstance(value, str):
        return [(cell_text(value), _WHOLE_CELL)]
    value = _plain(value)
    if isinstance(value, Mapping):
        pairs = [(cell_text(one), float(weight)) for one, weight in value.items()]
        if any(math.isnan(weight) for _, weight in pairs):
            raise ValueError("a weight is not a number")
        return pairs
    if isinstance(value, list | tuple | set | frozenset):
        return [(cell_text(one), 1.0) for one in value]
    return [(cell_text(value), _WHOLE_CELL)]
