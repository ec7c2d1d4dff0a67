"""The rules and the optimizer state of the tables of one DistributedOptimizer."""

import json
import secrets
import weakref
from typing import Any

import torch

from parashard import _core, optim
from parashard._client import _rule
from parashard._cluster import _whole_tables
from parashard._cluster._connection import Connection
from parashard._errors import BadValueError, StateError
from parashard._optim import Rule
from parashard._tables import SparseTable
from parashard.torch import _row_state
from parashard.torch._embedding import _ownership
from parashard.torch._optim._rates import FIXED, TableGroups, first_rate
from parashard.torch._optim._wrapped import Group
from parashard.torch._table_layer import TableLayer

# How many steps a gradient may wait for another optimizer. Each backward pass adds to its memory.
_MAX_STEPS = 100

# What a table knows each dense optimizer by, also once it has been copied or pickled.
_names = weakref.WeakKeyDictionary[torch.optim.Optimizer, str]()


class TableRules:
    """Tables from `shard` and `from_pretrained` may learn as `dense` would have trained them."""

    def __init__(self, dense: torch.optim.Optimizer, groups: TableGroups) -> None:
        self._dense = dense
        self.name = _names.setdefault(dense, secrets.token_hex(8))
        self._groups = groups
        # All by table name.
        self._given: dict[str, _core.TableSpec] = {}
        self._fixed: dict[str, Group] = {}  # What its group had when its rule was settled.
        self._waits: dict[str, tuple[int, int]] = {}  # Which gradient, and for how many steps.

    def assign(self, layers: list[TableLayer]) -> None:
        """Gives a rule to each table that has not had one yet. All trainers call this.

        The tables keep their rows. Their state is reset if it is of another rule or optimizer.
        """
        wanted = {}
        for layer in layers:
            table, group = layer.table, self._group_of(layer)
            if group is not None and table.name not in self._fixed:
                if layer.weight._takes_rule:
                    rule = _rule(_rule_like(self._dense, group, table))
                    wanted[table] = table._spec.with_rule(rule)
                self._fixed[table.name] = _fixed_in(group)
        if not wanted:
            return
        connection = next(iter(wanted))._connection
        connection.flush()

        def change() -> bytes:
            trained = _ownership.find_trained(connection, [table.name for table in wanted])
            changed = []
            for table, spec in wanted.items():
                is_foreign = table._asked.stepped_by not in (None, self.name)
                has_rule = _row_state.has_rule_of(table._spec, spec)
                if not has_rule or (is_foreign and table.name in trained and _has_state(spec)):
                    _start_anew(connection, table._spec, spec)
                    changed.append(table.name)
            return json.dumps(changed).encode()

        changed = connection.trainers().share_from_first("set the tables' rules", change)
        connection.after_reset(json.loads(changed))
        for table, spec in wanted.items():
            asked, self._given[table.name] = table._asked, spec
            asked.spec, asked.has_rule, asked.lr = spec, True, spec.lr
            asked.stepped_by = self.name

    def forget(self, names: list[str]) -> None:
        """These tables are in other groups now. `assign` must follow."""
        for name in names:
            self._fixed.pop(name, None)

    def _group_of(self, layer: TableLayer) -> Group | None:
        """The one whose settings a script would change to change the table's."""
        name = layer.table.name
        return self._groups.own_group(name) or self._groups.source_of(name)

    def check_has_group(self, layer: TableLayer) -> None:
        is_delegated = layer.table.name in self._groups.delegated
        if layer.weight._takes_rule and self._group_of(layer) is None and not is_delegated:
            raise BadValueError(
                f"the dense optimizer lacks the weight of {layer.table!r}, so it is unclear how "
                "that should learn. Give it the weight, freeze the layer, or pass an optimizer to "
                "ps.torch.shard or from_pretrained. If another optimizer has the weight, wrap that "
                "one first."
            )

    def check_step(self, layers: list[TableLayer], needs_groups: bool) -> None:
        """Raises if a table that has a gradient would not learn as the groups say."""
        for layer in layers:
            if not layer._gradient.calls:
                continue
            table = layer.table
            if table.name in self._groups.delegated:
                self._check_wait(layer)
                continue
            if (group := self._group_of(layer)) is None:
                if needs_groups:
                    self.check_has_group(layer)
                continue
            if table.name in self._given and table._asked.stepped_by != self.name:
                self._take_state(table)
            if not (fixed := self._fixed.get(table.name, {})).items() <= group.items():
                _check_unchanged(layer, fixed, group)

    def _take_state(self, table: SparseTable) -> None:
        spec = self._given[table.name]
        is_foreign = table._asked.stepped_by is not None and _has_state(spec)
        if is_foreign or not _row_state.has_rule_of(table._spec, spec):
            raise StateError(
                f"a later optimizer has taken over {table!r}, whose rows have one rule and one "
                "state. Give the weight to only one optimizer, make each when its turn comes, or "
                "pass an optimizer to ps.torch.shard or from_pretrained for all to share."
            )
        table._asked.stepped_by = self.name

    def _check_wait(self, layer: TableLayer) -> None:
        name, now = layer.table.name, layer._gradient.generation
        generation, steps = self._waits.get(name, (now, 0))
        self._waits[name] = now, (steps := steps + 1 if generation == now else 1)
        if steps > _MAX_STEPS:
            raise StateError(
                f"the gradients of {layer.table!r} have piled up for {_MAX_STEPS} steps, as its "
                "weight was given to another optimizer. Step that one too, or freeze the layer."
            )


def _fixed_in(group: Group) -> Group:
    return {key: group[key] for key in FIXED if key in group}


def _check_unchanged(layer: TableLayer, before: Group, group: Group) -> None:
    for key, old in before.items():
        new: Any = group.get(key, old)
        # Where a scheduler cycles the momentum, the rows keep theirs. But they cannot follow an
        # SGD that has gained one, whose steps are many times as long.
        is_cycled = "base_momentum" in group
        if key == "betas":
            old, new = tuple(old)[is_cycled:], tuple(new)[is_cycled:]
        if new != old and not (key == "momentum" and is_cycled and not layer.weight._takes_rule):
            way = (
                "Give the scheduler cycle_momentum=False"
                if key == "momentum" and is_cycled
                else "Change it only in groups with no table's weight, or make a new optimizer"
            )
            raise BadValueError(
                f"the {key} in the group of {layer.table!r} has changed from {before[key]} to "
                f"{group[key]}, but a table can change only its lr as it trains. {way}."
            )


def _has_state(spec: _core.TableSpec) -> bool:
    return spec.row_size > spec.dim


def _start_anew(connection: Connection, old: _core.TableSpec, new: _core.TableSpec) -> None:
    """Gives the table the rule of `new`, and its rows the state of new ones."""
    keys = _whole_tables.list_keys(connection, old.name)
    rows = _whole_tables.fetch(connection, old, keys)
    _whole_tables.reset(connection, new := old.with_rule(new.rule))
    for batch in _whole_tables.batches(len(keys), _whole_tables.width_of(new)):
        fresh = _whole_tables.with_new_state(connection, new, rows[batch])
        _whole_tables.write(connection, new, keys[batch], fresh)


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
