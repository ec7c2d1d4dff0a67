"""The rows of all sparse tables as one Parquet file."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from parashard import _core
from parashard._export._streams import Piece, pieces_of, replacing


def write_parquet(source: _core.ExportSource, path: Path) -> str:
    """Returns a line on the rows whose ids were not found, if there are any."""
    without_text = 0
    fields = [("table", pa.string()), ("key", pa.uint64()), ("vector", pa.list_(pa.float32()))]
    if source.has_ids:
        fields += [("namespace", pa.string()), ("id", pa.string())]
    schema = pa.schema(fields, metadata={"parashard.version": str(source.version)})
    with (
        replacing(path) as file,
        pyarrow.parquet.ParquetWriter(
            file, schema, use_dictionary=["table", "namespace"]
        ) as writer,
    ):
        for table, (spec, _) in enumerate(source.tables()):
            for piece in pieces_of(source, table) if spec.dense_size == 0 else ():
                if count := len(piece.keys):
                    offsets = np.arange(count + 1, dtype=np.int32) * spec.dim
                    vectors = pa.ListArray.from_arrays(offsets, piece.rows.ravel())
                    ids = _id_columns(source, piece) if source.has_ids else []
                    without_text += ids[1].null_count if ids else 0
                    columns = [pa.repeat(spec.name, count), piece.keys, vectors, *ids]
                    writer.write_table(pa.table(columns, schema=schema))
    return f"rows whose id is not in the job's data: {without_text:,}\n" if without_text else ""


def _id_columns(source: _core.ExportSource, piece: Piece) -> list[Any]:
    """Of several spellings, the shortest: "13" and not "13.0". A key with none gets nulls."""
    found: dict[int, tuple[bytes, bytes]] = {}
    for key, namespace, text in source.ids(*piece.shards):
        if key not in found or len(text) <= len(found[key][1]):
            found[key] = namespace, text
    pairs = [found.get(key) for key in piece.keys.tolist()]
    return [
        pa.array(
            [pair and pair[part].decode(errors="backslashreplace") for pair in pairs], pa.string()
        )
        for part in (0, 1)
    ]
