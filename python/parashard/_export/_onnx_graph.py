"""Builds an ONNX graph, a node at a time."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from parashard._common._cuckoo import CuckooIndex

# The name of a tensor in the graph.
Value: TypeAlias = str

# The bitwise operators, which crosses need, came with 18.
_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8
_PAGE_BYTES = 1 << 16


class DataFile(NamedTuple):
    """For tensors that would take the model past the 2 GB that a protocol buffer may have."""

    name: str
    file: BinaryIO


class Graph:
    def __init__(self, data: DataFile | None) -> None:
        self._data = data
        self._numbers = itertools.count()
        self._model = helper.make_model(
            helper.make_graph([], "parashard", [], []),
            producer_name="parashard",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        )
        self._graph = self._model.graph

    def _new_name(self, kind: str) -> Value:
        """A column's name is in lower case, so none is like it."""
        return f"{kind}_{next(self._numbers)}"

    def __call__(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> Value:
        """Adds a node. An input that is no Value is a constant, by default int64 or float32."""
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        output = self._new_name(operator)
        self._graph.node.append(
            helper.make_node(operator, names, [output], domain=domain, **attributes)
        )
        return output

    def constant(self, value: Any) -> Value:
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        return self.table([array], array.shape, array.dtype)

    def table(
        self, pieces: Iterable[NDArray[Any]], shape: Sequence[int], dtype: DTypeLike
    ) -> Value:
        """A constant that is these pieces in turn. A large one is written as they come."""
        name = self._new_name("Constant")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self._data is None or size < _PAGE_BYTES:
            whole = np.concatenate([piece.ravel() for piece in pieces]).reshape(shape)
            self._graph.initializer.append(numpy_helper.from_array(whole, name))
            return name
        file = self._data.file
        offset = file.seek(-file.tell() % _PAGE_BYTES, 1)
        file.writelines(np.ascontiguousarray(piece).data for piece in pieces)
        tensor = self._graph.initializer.add(
            name=name,
            data_type=_type_of(dtype),
            dims=shape,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in {"location": self._data.name, "offset": offset, "length": size}.items():
            tensor.external_data.add(key=key, value=str(value))
        return name

    def input(self, name: str, dtype: DTypeLike, *width: int | str) -> Value:
        self._graph.input.append(
            helper.make_tensor_value_info(name, _type_of(dtype), ["rows", *width])
        )
        return name

    def output(self, name: str, scores: Value) -> None:
        """Tensors have one name space, so an output gives way to a column of its name."""
        while any(one.name == name for one in self._graph.input):
            name += ".output"
        self._graph.node.append(helper.make_node("Identity", [scores], [name]))
        self._graph.output.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows"])
        )

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self("Cast", value, to=_type_of(dtype))

    def sum(self, value: Value, axis: int, keeps_axis: bool = False) -> Value:
        return self("ReduceSum", value, [axis], keepdims=int(keeps_axis))

    def columns(self, value: Value, begin: int, end: int) -> Value:
        return self("Slice", value, [begin], [end], [-1])

    def find(self, keys: Value, known: NDArray[np.int64]) -> Value:
        """Each of a matrix of keys as its place among the distinct `known`, from 1, or else 0."""
        index = CuckooIndex.of(known)
        wanted = self("Unsqueeze", keys, [2])
        rows = self(
            "Gather", index.slots, self("Add", self("Mod", wanted, index.moduli), index.starts)
        )
        is_it = self("Equal", self("Gather", index.keys, rows), wanted)
        found = self("Mul", rows, self.cast(is_it, np.int64))
        return self("Max", self("Gather", found, 0, axis=2), self("Gather", found, 1, axis=2))

    def describe(self) -> str:
        """A line for each input and output."""
        lines = []
        for kind, values in ("input", self._graph.input), ("output", self._graph.output):
            for value in values:
                tensor = value.type.tensor_type
                dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
                shape = ", ".join(dim.dim_param or str(dim.dim_value) for dim in tensor.shape.dim)
                lines.append(
                    f"{kind} {value.name!r}: {dtype.replace('object', 'string')} [{shape}]\n"
                )
        return "".join(lines)

    def serialize(self, version: int) -> bytes:
        self._model.model_version = version
        serialized: bytes = self._model.SerializeToString()
        return serialized


def _type_of(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
