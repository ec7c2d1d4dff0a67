"""Reads Parquet and Arrow with pyarrow, for dataset/format/columnar/record_batch.h.

The core calls this from its own threads, and shows an exception's message after the file's name.
"""

import contextlib
import enum
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np

_BATCH_ROWS = 8192
# For wide files, batches are cut down to about so many cells.
_BATCH_CELLS = 1 << 20


class _Type(enum.IntEnum):
    INT64 = 0
    UINT64 = 1
    FLOAT = 2
    DOUBLE = 3
    TEXT = 4
    DECIMAL = 5


class Reader:
    """`read(names, group, rows)` gives the record batches of a row group, of up to `rows` rows."""

    def __init__(
        self,
        names: list[str],
        group_sizes: list[int],
        read: Callable[[list[str], int, int], Iterator[Any]],
    ) -> None:
        self.names = names
        self.group_sizes = group_sizes
        self._read = read
        self._selected: list[str] = []
        self._batches: Iterator[Any] = iter(())

    def select(self, columns: list[int], groups: list[int]) -> None:
        names = self._selected = [self.names[column] for column in columns]
        rows = max(1024, min(_BATCH_ROWS, _BATCH_CELLS // max(len(names), 1)))
        read = self._read
        self._batches = (batch for group in groups for batch in read(names, group, rows))

    def next(self) -> tuple[int, list[tuple[Any, ...]]]:
        with _explaining("it is damaged"):
            batch = next(self._batches, None)
        if batch is None:
            return 0, []
        return batch.num_rows, [_column(name, batch.column(name)) for name in self._selected]


def open_file(path: bytes, contents: Any) -> Reader:
    """Reads `contents`, or if that is None the file at `path`."""
    pa = _pyarrow()
    source = pa.OSFile(os.fsdecode(path)) if contents is None else pa.BufferReader(contents)
    with _explaining("it is not a whole Parquet or Arrow file"):
        magic = source.read(6)
        if magic.startswith(b"\xff\xff\xff\xff"):
            raise ValueError("it is an Arrow stream. Save it in Arrow's file format, or as Parquet")
        return _open_arrow(source) if magic == b"ARROW1" else _open_parquet(source)


def to_table(data: object) -> Any:
    """Takes an Arrow table, or a DataFrame of pandas, Polars or the like."""
    pa = _pyarrow()
    if type(data).__module__.partition(".")[0] == "pandas":
        return pa.Table.from_pandas(data, preserve_index=False)
    return pa.table(data)


def open_table(table: Any) -> Reader:
    def read(names: list[str], _group: int, rows: int) -> Iterator[Any]:
        return (batch for batch in table.select(names).to_batches(rows) if batch.num_rows)

    return Reader(table.column_names, [table.num_rows], read)


@functools.cache
def _pyarrow() -> Any:
    """Imports it on a thread that stays: its allocator crashes once the importing one has ended."""
    imported: Future[Any] = Future()

    def import_and_stay() -> None:
        try:
            import pyarrow.compute
            import pyarrow.parquet
        except Exception as error:
            advice = "Parquet and Arrow need pyarrow: pip install 'parashard[parquet]'"
            imported.set_exception(ImportError(f"{advice} ({error})"))
        else:
            imported.set_result(pyarrow)
            threading.Event().wait()

    threading.Thread(target=import_and_stay, name="parashard-pyarrow", daemon=True).start()
    return imported.result()


@contextlib.contextmanager
def _explaining(problem: str) -> Iterator[None]:
    try:
        yield
    except (_pyarrow().ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{problem}: {' '.join(str(error).split())}") from None


def _open_parquet(source: Any) -> Reader:
    parquet = _pyarrow().parquet
    footer = parquet.read_metadata(source)
    # With a buffer, a column is read a page at a time, however large its row group is.
    file = parquet.ParquetFile(
        source,
        metadata=footer,
        read_dictionary=_small_dictionaries(footer),
        buffer_size=1 << 18,
        pre_buffer=False,
        page_checksum_verification=True,
    )

    def read(names: list[str], group: int, rows: int) -> Iterator[Any]:
        return iter(file.iter_batches(rows, [group], names))

    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    return Reader(file.schema_arrow.names, sizes, read)


def _small_dictionaries(footer: Any) -> list[str]:
    """The columns that are best left encoded. Each batch comes with a copy of the dictionary."""
    chunks = map(footer.row_group(0).column, range(footer.num_columns)) if footer.num_rows else ()
    return [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY"
        and "." not in chunk.path_in_schema
        and chunk.has_dictionary_page
        and 0 < chunk.data_page_offset - chunk.dictionary_page_offset < 1 << 14
    ]


def _open_arrow(source: Any) -> Reader:
    ipc = _pyarrow().ipc
    names = ipc.open_file(source).schema.names

    def open_columns(columns: list[int]) -> Any:
        return ipc.open_file(source, options=ipc.IpcReadOptions(included_fields=columns))

    def read(wanted: list[str], group: int, rows: int) -> Iterator[Any]:
        batch = open_columns([names.index(name) for name in wanted]).get_batch(group)
        # Nothing has decoded these buffers, so their offsets could point anywhere.
        batch.validate(full=True)
        return (batch.slice(first, rows) for first in range(0, batch.num_rows, rows))

    # The footer does not list the sizes.
    first = open_columns([0])
    sizes = [first.get_batch(group).num_rows for group in range(first.num_record_batches)]
    return Reader(names, sizes, read)


def _column(name: str, array: Any) -> tuple[Any, ...]:
    """Returns the fields of a Column."""
    pa = _pyarrow()
    given = array.type
    list_offsets = indices = None
    if pa.types.is_dictionary(given) and len(array.dictionary) < len(array):
        # The rows that are null get an entry at the dictionary's end.
        entries = array.dictionary
        indices = array.indices.cast(pa.int32()).fill_null(len(entries)).to_numpy()
        array = pa.concat_arrays([entries, pa.nulls(1, entries.type)])
    array = _decoded(array)
    if indices is None and hasattr(array.type, "value_type") and not pa.types.is_map(array.type):
        lengths = pa.compute.list_value_length(array).fill_null(0).to_numpy()
        list_offsets = np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))
        array = _decoded(array.flatten())
    with _explaining(f'column "{name}" cannot be read'):
        kind, array = _simplified(array)
    if kind is None:
        raise ValueError(
            f'column "{name}" has the type {given}, which is no feature. Name it in data.ignore'
        )
    validity, values, text = (*array.buffers(), None)[:3]
    validity = validity if array.null_count else None
    return int(kind), array.offset, len(array), validity, values, text, list_offsets, indices


def _decoded(array: Any) -> Any:
    pa = _pyarrow()
    if isinstance(array.type, pa.BaseExtensionType):
        if array.type.extension_name == "arrow.uuid":
            return pa.array([None if one is None else str(one) for one in array.to_pylist()])
        return _decoded(array.storage)
    if pa.types.is_dictionary(array.type):
        return _simplified(array.dictionary)[1].take(array.indices)
    return array


def _simplified(array: Any) -> tuple[_Type | None, Any]:
    """Casts an array to the type that the core reads it as, which is None if there is none."""
    pa = _pyarrow()
    types, given = pa.types, array.type
    if given in (pa.string(), pa.binary()):
        return _Type.TEXT, array
    if types.is_uint64(given):
        return _Type.UINT64, array
    if types.is_integer(given) or types.is_duration(given):
        return _Type.INT64, array.cast(pa.int64())
    if types.is_float64(given):
        return _Type.DOUBLE, array
    if types.is_floating(given):
        return _Type.FLOAT, array.cast(pa.float32())
    if types.is_decimal(given):
        return _Type.DECIMAL, array.cast(pa.string())
    if types.is_nested(given):
        return None, array
    if types.is_timestamp(given):
        # Without its zone, it is the time in UTC. Its text must not depend on its unit.
        text = array.cast(pa.timestamp(given.unit)).cast(pa.string())
        if given.unit != "s":
            text = pa.compute.ascii_rtrim(pa.compute.ascii_rtrim(text, "0"), ".")
        return _Type.TEXT, text
    is_bytes = "binary" in str(given)
    return _Type.TEXT, array.cast(pa.binary() if is_bytes else pa.string())
