"""Moving the embeddings of a PyTorch model into tables."""

import hashlib
import itertools
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parashard import _arguments, _connecting, _whole_tables, optim
from parashard._client import Client, _rule
from parashard._errors import BadValueError
from parashard._optim import Rule
from parashard._tables import SparseTable
from parashard.torch import _ownership, _row_state
from parashard.torch._rates import Group, TableGroups, first_rate
from parashard.torch._table_layer import TableLayer
from parashard.torch._weight import TableWeight

_MOST_NAME_BYTES = 160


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
        weight._convert(lambda empty, dtype=matrix.weight.dtype: empty.to(dtype))  # type: ignore[misc]
        connection.vouched.add(name)
        weights.append(weight)
    return weights


def _names_for(wanted: str) -> Any:
    """A table that belongs to another model is never taken, so there may be a number at the end."""
    if len(encoded := wanted.encode()) > _MOST_NAME_BYTES:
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


def _rule_like(dense: torch.optim.Optimizer, group: Group, table: SparseTable) -> Rule:
    """The rule by which `dense` would have stepped the table's weight in `group`."""
    kind, lr, decay = type(dense), first_rate(group), group.get("weight_decay", 0)
    is_plain = not any(map(group.get, ("momentum", "amsgrad", "maximize", "lr_decay")))
    if is_plain and kind is torch.optim.SGD:
        return optim.SGD(lr, weight_decay=decay)
    if is_plain and kind is torch.optim.Adagrad:
        first = dense.defaults["initial_accumulator_value"]
        return optim.Adagrad(
            lr, weight_decay=decay, initial_accumulator_value=first, eps=group["eps"]
        )
    if is_plain and kind in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SparseAdam):
        is_decoupled = kind is torch.optim.AdamW or group.get("decoupled_weight_decay")
        first, second = map(float, group["betas"])
        return (optim.AdamW if is_decoupled else optim.Adam)(
            lr, (first, second), group["eps"], decay
        )
    raise BadValueError(
        f"{table!r} is to learn as the dense parameters do, but tables have no {kind.__name__} "
        "with these settings. They have SGD with no momentum, Adagrad, Adam and AdamW. Pass one of "
        "parashard.optim as the optimizer of ps.torch.shard or from_pretrained."
    )


def give_rules(layers: list[TableLayer], dense: torch.optim.Optimizer, groups: TableGroups) -> None:
    """To the tables that are to learn as `dense` would have trained them. All trainers call this.

    A table whose rule changes keeps its rows, with a new state.
    """
    rules = {}
    for layer in (layer for layer in layers if layer.weight._takes_rule):
        if (group := groups.source_of(layer.table.name)) is not None:
            rules[layer] = _rule_like(dense, group, layer.table)
        elif layer.weight.requires_grad:
            raise BadValueError(
                f"the dense optimizer lacks the weight of {layer.table!r}, so it is unclear how "
                "that should learn. Give it the weight, freeze the layer, or pass an optimizer to "
                "ps.torch.shard or from_pretrained."
            )
    if not rules:
        return
    connection = next(iter(rules)).table._connection
    connection.flush()
    wanted = {one.table.name: one.table._spec.with_rule(_rule(rule)) for one, rule in rules.items()}

    def change() -> bytes:
        connection.describe()
        changed = []
        for name, asked in wanted.items():
            old = connection.specs[name]
            if _row_state.has_rule_of(old, asked):
                continue
            keys = _whole_tables.list_keys(connection, name)
            rows = _whole_tables.fetch(connection, old, keys)
            _whole_tables.reset(connection, new := old.with_rule(asked.rule))
            for batch in _whole_tables.batches(len(keys), _whole_tables.width_of(new)):
                fresh = _whole_tables.with_new_state(connection, new, rows[batch])
                _whole_tables.write(connection, new, keys[batch], fresh)
            changed.append(name)
        return json.dumps(changed).encode()

    changed = json.loads(connection.trainers().share_from_first("set the tables' rules", change))
    connection.after_reset(changed)
    for layer in rules:
        asked, spec = layer.table._asked, wanted[layer.table.name]
        asked.spec, asked.has_rule, asked.lr = spec, True, spec.lr
