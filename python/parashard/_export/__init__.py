"""Writes `parashard checkpoint export`'s Parquet and ONNX, for python/binding/data/exports.cc.

The command shows an exception's message.
"""

import os
import sys
from pathlib import Path

from parashard import _core


def write(source: _core.ExportSource, name: bytes, list_columns: list[bytes]) -> None:
    path = Path(os.fsdecode(name))
    extra = path.suffix[1:]
    try:
        if extra == "onnx":
            from parashard._export._onnx import write_onnx

            lists = {column.strip().lower().decode() for column in list_columns}
            summary = write_onnx(source, path, lists)
        else:
            from parashard._export._parquet import write_parquet

            summary = write_parquet(source, path)
    except ModuleNotFoundError as error:
        raise ImportError(f"{error}. To export, pip install 'parashard[{extra}]'") from None
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None
    sys.stderr.write(summary)
