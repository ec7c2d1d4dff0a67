"""A built-in model as one ONNX graph. The arithmetic is that of model/model.h."""

import contextlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from parashard import _core
from parashard._common._arrays import Floats, signed
from parashard._export._onnx_features import Features, Json, Vocabulary
from parashard._export._onnx_graph import DataFile, Graph, Value
from parashard._export._streams import pieces_of, replacing

# A protocol buffer may have 2 GiB. The rest is for the nodes and the small constants.
_MAX_MODEL_BYTES = 1_900_000_000
_INDEX_BYTES_PER_KEY = 32


def write_onnx(source: _core.ExportSource, path: Path, lists: set[str]) -> str:
    """Returns a description of the graph's inputs and outputs."""
    card, derived = json.loads(source.card()), json.loads(source.derived())
    may_be_lists = [slot["name"] for slot in card["slots"] if "time" not in slot]
    if unknown := lists.difference(may_be_lists):
        raise ValueError(
            f"--list needs a column of ids, such as {may_be_lists[:20]}, not {min(unknown)!r}"
        )
    vocabulary = None
    if source.has_ids:
        _check_all_have_texts(source)
        vocabulary = _read_vocabulary(source, card)
    text_bytes = sum(
        len(text) + 16
        for slot in card["slots"]
        for text in (vocabulary or {}).get(slot["namespace"], ())
    )
    if text_bytes > _MAX_MODEL_BYTES:
        raise ValueError(
            "the ids' texts would take over the 2 GB that ONNX allows them. Leave out --ids."
        )
    table_bytes = sum(
        count * (4 * spec.dim + _INDEX_BYTES_PER_KEY) for spec, count in source.tables()
    )

    with contextlib.ExitStack() as files:
        # The data gets its name before the model does, which needs it.
        model_file, data = files.enter_context(replacing(path)), None
        if text_bytes + table_bytes > _MAX_MODEL_BYTES:
            data_path = path.with_name(f"{path.name}.data")
            data = DataFile(data_path.name, files.enter_context(replacing(data_path)))
        graph = Graph(data)
        features = Features(graph, card, derived, lists, vocabulary)
        _Model(graph, source, features, derived).add_outputs(card)
        model_file.write(graph.serialize(source.version))
    return graph.describe()


def _check_all_have_texts(source: _core.ExportSource) -> None:
    """The graph could not find any other row, and so would not give the model's scores."""
    for table, (spec, count) in enumerate(source.tables()):
        without_text = 0
        for piece in pieces_of(source, table) if spec.dense_size == 0 else ():
            named = np.array([key for key, _, _ in source.ids(*piece.shards)], np.uint64)
            without_text += int(np.count_nonzero(~np.isin(piece.keys, named)))
        if without_text:
            raise ValueError(
                f"the job's data lacks the ids of {without_text:,} of the model's {count:,} rows. "
                "Give --ids a job with all the data that the model has seen, or leave it out."
            )


def _read_vocabulary(source: _core.ExportSource, card: Json) -> Vocabulary:
    """A graph cannot normalize a text, so this also has the other usual spellings of each id."""
    wanted = {slot["namespace"] for slot in card["slots"]}
    vocabulary: defaultdict[str, dict[bytes, int]] = defaultdict(dict)
    for shard in range(source.shard_count):
        for key, namespace, text in source.ids(shard, shard + 1):
            spellings = [text]
            if whole := re.fullmatch(rb"([-\d]+)(\.0)?", text):
                spellings = [whole[1], whole[1] + b".0"]
            for word in (b"true", b"false") if card["spelling_rule"] > 1 else ():
                if text in (same := [word, word.title(), word.upper()]):
                    spellings = same
            if (name := namespace.decode(errors="replace")) in wanted:
                vocabulary[name].update(dict.fromkeys(spellings, signed(key)))
    return vocabulary


class _Model:
    def __init__(
        self, graph: Graph, source: _core.ExportSource, features: Features, derived: Json
    ) -> None:
        self._g, self._features = graph, features
        self._outputs: list[str] = derived["outputs"]
        self._layout: Json = derived["layout"]
        tables = [spec.name for spec, _ in source.tables()]
        self._dense = _read_dense(source, tables.index(derived["dense_table"]))
        self._rows = (
            self._weighted_rows(source, tables.index("embeddings")) if features.slots else None
        )

    def _weighted_rows(self, source: _core.ExportSource, table: int) -> Value:
        """Those of all slots' ids in turn, as [rows, ids, the table's dim]."""
        g, slots = self._g, self._features.slots
        spec, count = source.tables()[table]
        keys: list[NDArray[np.int64]] = []

        def all_rows() -> Iterator[Floats]:
            yield np.zeros(spec.dim, np.float32)
            for piece in pieces_of(source, table):
                keys.append(piece.keys.view(np.int64))
                yield piece.rows

        matrix = g.table(all_rows(), (1 + count, spec.dim), np.float32)
        rows = g(
            "Gather",
            matrix,
            g.find(g("Concat", *(ids.keys for ids in slots), axis=1), np.concatenate(keys)),
        )
        if all(ids.weights is None for ids in slots):
            return rows
        weights = g("Concat", *map(self._features.weights_of, slots), axis=1)
        return g("Mul", rows, g("Unsqueeze", weights, [2]))

    def add_outputs(self, card: Json) -> None:
        g = self._g
        offset = card["label_offset"] + math.log(card.get("negative_rate", 1))
        for label, name in enumerate(self._outputs):
            output = g(
                "Add",
                g("Mul", g("Squeeze", self._output(label), [1]), float(card["label_scale"])),
                float(offset),
            )
            g.output(name, g("Sigmoid", output) if card["loss"] == "logistic" else output)

    def _output(self, label: int) -> Value:
        """Shaped [rows, 1]."""
        g, layout, columns = self._g, self._layout, self._features.dense
        factors, count = layout["factors"], layout["columns"]

        def weights(offset: int, *shape: int) -> Floats:
            return self._dense[label * layout["size"] + offset :][: math.prod(shape)].reshape(shape)

        terms = [g.constant(weights(layout["bias"], 1))]
        sums, squares, inputs = [], [], []
        if self._rows is not None:
            first = label * (1 + factors)
            terms.append(g.sum(g.columns(self._rows, first, first + 1), 1))
            vectors = g.columns(self._rows, first + 1, first + 1 + factors) if factors else ""
            if layout["has_pairs"]:
                sums.append(g.sum(vectors, 1))
                squares.append(g.sum(g("Mul", vectors, vectors), 1))
            if layout["layers"]:
                inputs.append(g("Flatten", self._pool(vectors), axis=1))
        if columns is not None:
            terms.append(g("MatMul", columns, weights(layout["column_weights"], count, 1)))
            inputs.append(columns)
            if layout["has_pairs"]:
                own = weights(layout["column_vectors"], count, factors)
                sums.append(g("MatMul", columns, own))
                squares.append(g("MatMul", g("Mul", columns, columns), own * own))
        if layout["has_pairs"]:
            # The sum over pairs is half of: the square of the sum, less the sum of the squares.
            total = g("Sum", *sums)
            pairs = g("Sub", g("Mul", total, total), g("Sum", *squares))
            terms.append(g("Mul", g.sum(pairs, 1, keeps_axis=True), 0.5))
        if layout["layers"]:
            hidden = g("Concat", *inputs, axis=1)
            for width, units, matrix, biases in layout["layers"]:
                hidden = g(
                    "Relu",
                    g(
                        "Gemm",
                        hidden,
                        weights(matrix, units, width),
                        weights(biases, units),
                        transB=1,
                    ),
                )
            terms.append(g("MatMul", hidden, weights(layout["output_weights"], units, 1)))
        return g("Sum", *terms)

    def _pool(self, vectors: Value) -> Value:
        """Sums the ids of each slot."""
        g, slots = self._g, self._features.slots
        if all(ids.width == 1 for ids in slots):
            return vectors
        widths = [
            g("Shape", ids.keys, start=1) if ids.width is None else [ids.width] for ids in slots
        ]
        slot_of_id = g(
            "Concat", *(g("Expand", [slot], width) for slot, width in enumerate(widths)), axis=0
        )
        is_in_slot = g("Equal", np.arange(len(slots))[:, None], slot_of_id)
        return g("MatMul", g.cast(is_in_slot, np.float32), vectors)


def _read_dense(source: _core.ExportSource, table: int) -> Floats:
    spec, _ = source.tables()[table]
    rows = np.zeros((-(-spec.dense_size // spec.dim), spec.dim), np.float32)
    for piece in pieces_of(source, table):
        rows[piece.keys] = piece.rows
    return rows.ravel()
