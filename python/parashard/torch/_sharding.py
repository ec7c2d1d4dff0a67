"""Moving the embeddings of a PyTorch model into tables."""

import hashlib
import itertools
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parashard import _connecting
from parashard._client import Client, _rule
from parashard._cluster import _whole_tables
from parashard._common import _arguments
from parashard._errors import BadValueError
from parashard._optim import Rule
from parashard._tables import SparseTable
from parashard.torch._embedding import _ownership
from parashard.torch._weight import TableWeight

_MAX_NAME_BYTES = 160


@dataclass
class Matrix:
    """What a new table is to hold."""

    name: str
    weight: torch.Tensor
    copies: bool  # Otherwise only the shape of `weight` counts.
    padding: int | None = None


def make_weights(
    client: Client | None,
    matrices: list[Matrix],
    rule: Rule | None,
    resume: bool = False,
    takes_over: bool = False,
) -> list[TableWeight]:
    """All trainers call this, and get trainer 0's rows.

    With `takes_over`, each matrix's Parameter becomes the table's weight, so that whatever holds
    it, such as an optimizer or a regularizer, follows.
    """
    client = (
        _connecting.connect() if client is None else _arguments.instance("client", client, Client)
    )
    connection = client._connection
    settings: dict[str, Any] = {} if rule is None else {"optimizer": rule}
    if rule is not None:
        _rule(rule)

    def declare(name: str, matrix: Matrix) -> SparseTable:
        return client.sparse_table(name, matrix.weight.shape[1], resume=resume, **settings)

    def fill() -> bytes:
        names, stored = [], connection.describe()
        trained = _ownership.find_trained(connection, stored)
        for matrix in matrices:
            for name in _names_for(matrix.name):
                spec = connection.specs[name] if name in stored else None
                is_foreign = spec and (spec.dense_size or spec.dim != matrix.weight.shape[1])
                if not (
                    name in connection.declared or is_foreign or (name in trained and not resume)
                ):
                    break
            if name not in trained:
                if spec is not None and rule is not None:
                    _whole_tables.reset(connection, spec.with_rule(_rule(rule)))
                _fill(declare(name, matrix), matrix, is_new=spec is None)
            connection.declared.add(name)
            names.append(name)
        return json.dumps(names).encode()

    if client._only_declares:
        names = [next(_names_for(matrix.name)) for matrix in matrices]
    else:
        names = json.loads(connection.trainers().share_from_first("make the tables", fill))
    weights = []
    for name, matrix in zip(names, matrices, strict=True):
        count = len(matrix.weight)
        weight = TableWeight.of(declare(name, matrix), matrix.weight if takes_over else None)
        weight._num_embeddings, weight._takes_rule = count, rule is None
        weight._table._asked.stepped_by = None if resume else ""
        weight._convert(lambda empty, dtype=matrix.weight.dtype: empty.to(dtype))  # type: ignore[misc]
        connection.vouched.add(name)
        weights.append(weight)
    return weights


def _names_for(wanted: str) -> Any:
    """A table that belongs to another model is never taken, so there may be a number at the end."""
    if len(encoded := wanted.encode()) > _MAX_NAME_BYTES:
        wanted = f"{wanted[-30:]}.{hashlib.sha256(encoded).hexdigest()[:12]}"
    yield wanted
    yield from (f"{wanted}.{number}" for number in itertools.count(2))


def _fill(table: SparseTable, matrix: Matrix, is_new: bool) -> None:
    if not is_new:
        _whole_tables.reset(table._connection, table._spec)
    if matrix.copies:
        ids, rows = np.arange(len(matrix.weight)), matrix.weight.detach()
        for batch in _whole_tables.batches(len(ids), table.dim):
            table.assign(ids[batch], rows[batch])
    elif matrix.padding is not None:
        table.assign([matrix.padding], np.zeros((1, table.dim)))


def replaceable(model: torch.nn.Module, exclude: Collection[str]) -> dict[torch.nn.Module, str]:
    """The layers that `shard` swaps, with their names."""
    named = dict(model.named_modules())
    for name in exclude:
        _arguments.choice("a name in exclude", name, named)
    kinds = (torch.nn.Embedding, torch.nn.EmbeddingBag)
    chosen = {
        module: name
        for name, module in named.items()
        if type(module) in kinds and not any(f"{name}.".startswith(f"{one}.") for one in exclude)
    }
    # A weight that is tied to another kind of layer, such as an output layer, must stay whole.
    others = (module for module in named.values() if module not in chosen)
    tied = {id(parameter) for module in others for parameter in module.parameters(recurse=False)}
    chosen = {module: name for module, name in chosen.items() if id(module.weight) not in tied}
    for module, name in chosen.items():
        has_hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
        has_more = list(module.state_dict(keep_vars=True)) != ["weight"]
        if module.max_norm is not None or module.scale_grad_by_freq or has_hooks or has_more:
            raise BadValueError(
                f"the layer {name!r} has max_norm, scale_grad_by_freq, hooks or parameters of its "
                f"own, which a table's layer would lack. Remove them, or pass exclude=[{name!r}]."
            )
    return chosen
