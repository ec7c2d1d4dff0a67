"""A copy of a model that holds its tables' rows, and so needs no servers."""

import copy
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from parashard._common import _arguments
from parashard._common._arrays import signed
from parashard._common._cuckoo import CuckooIndex
from parashard._errors import BadValueError
from parashard.torch._forward_hooks import unwatch_inputs
from parashard.torch._frozen_layers import FrozenEmbedding, FrozenEmbeddingBag, FrozenTable
from parashard.torch._layers import Embedding, EmbeddingBag
from parashard.torch._table_layer import TableLayer, layers_in
from parashard.torch._weight import TableWeight

M = TypeVar("M", bound=nn.Module)


def freeze(model: M) -> M:
    """Returns a copy of the model in eval mode, whose layers hold their tables' present rows.

    It uses only PyTorch's own operations, so `torch.export` and `torch.onnx.export` take it. Ids
    must be tensors, and one that has no row gives zeros. The model itself trains on as before.
    """
    # deepcopy takes these in the place of the objects with those ids.
    stand_ins: dict[int, Any] = {}
    tables: dict[int, FrozenTable] = {}
    for layer in layers_in(_arguments.instance("model", model, nn.Module)):
        layer._check_has_rows()
        weight = layer.weight
        if id(weight) not in tables:
            tables[id(weight)] = _frozen_table(weight)
            stand_ins[id(weight)] = tables[id(weight)].weight
        stand_ins[id(layer)] = _frozen_layer(layer, tables[id(weight)])
    frozen = copy.deepcopy(model, stand_ins)
    unwatch_inputs(frozen)
    return frozen.requires_grad_(False).eval()


def _frozen_table(weight: TableWeight) -> FrozenTable:
    if weight._num_embeddings is not None:
        return FrozenTable(weight._matrix(tracks=False), None)
    keys = [np.empty(0, np.uint64)]
    rows: list[Tensor] = [torch.zeros(1, weight._table.dim, device="cpu")]
    for some_keys, some_rows in weight._table.scan():
        keys.append(some_keys)
        rows.append(torch.from_numpy(some_rows))
    index = CuckooIndex.of(np.concatenate(keys).view(np.int64))
    return FrozenTable(torch.cat(rows).to(weight.dtype), index).to(weight.device)


def _frozen_layer(layer: TableLayer, table: FrozenTable) -> nn.Module:
    frozen: nn.Module
    padding = None if layer.padding_idx is None else signed(layer.padding_idx)
    if isinstance(layer, EmbeddingBag) and type(layer).forward is EmbeddingBag.forward:
        frozen = FrozenEmbeddingBag(table, padding, layer.mode, layer.include_last_offset)
    elif type(layer).forward is Embedding.forward:
        frozen = FrozenEmbedding(table, padding)
    else:
        raise BadValueError(
            f"{type(layer).__name__} has a forward of its own, which freeze cannot keep. Let a "
            "module that holds the layer do that work."
        )
    hooks = {name: value for name, value in vars(layer).items() if name.startswith("_forward_")}
    vars(frozen).update({name: copy.copy(value) for name, value in hooks.items()})
    return frozen
