"""The tables among an optimizer's `param_groups`, and their learning rates.

A table that learns at the rate of the dense group that its weight was given in stays in that
group. One that has a rate of its own is taken out, and gets a group of its own.
"""

import contextlib
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from parashard._errors import BadValueError
from parashard._tables import SparseTable
from parashard.torch._optim._wrapped import Group, take_out, weights_in, without_weights
from parashard.torch._weight import TableWeight

# The settings of a group that a rule depends on. The servers can change none, but only the rate.
FIXED = ("weight_decay", "eps", "betas", "momentum", "amsgrad", "maximize", "lr_decay")

# What a table's group does not copy from a dense one. A scheduler adds the rest to its own groups.
_NOT_COPIED = {
    *("params", "param_names"),
    *("initial_lr", "max_lr", "min_lr", "swa_lr", "base_momentum", "max_momentum"),
}

# By table name, the dense groups that weights were taken out of. They outlast the wrapper, as the
# dense optimizer may be wrapped again.
_taken = weakref.WeakKeyDictionary[torch.optim.Optimizer, dict[str, int]]()


class _TableGroup(dict[str, Any]):
    """It notes that its rate is set, even if that is to the value that it had."""

    is_set = False

    def __setitem__(self, key: str, value: Any) -> None:
        self.is_set |= key == "lr"
        super().__setitem__(key, value)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value


@dataclass
class _Entry:
    table: SparseTable
    weight: TableWeight
    # It is among `param_groups` only if the table has a rate of its own.
    group: _TableGroup = field(default_factory=_TableGroup)
    has_own_rate: bool = False
    # The index of the dense group that the weight was given in, or of the first one.
    source: int = 0
    # The table's rate and that group's at one time. A change of only the second scales the first.
    ratio: tuple[float, float] = (1, 1)
    # Both as they were at the last step.
    seen: tuple[float, float] = (0, 0)


class TableGroups:
    """The tables' entries among the `param_groups` of one dense optimizer."""

    def __init__(self, dense: torch.optim.Optimizer) -> None:
        self.delegated: set[str] = set()  # The tables that only another optimizer steps.
        self._dense = dense
        self._entries: dict[str, _Entry] = {}
        # The tables' own groups, each with the number of dense groups that come before it.
        self._listed: list[tuple[int, _TableGroup]] = []
        self._taken = _taken.setdefault(dense, {})
        self._members: dict[str, int] = {}  # As `_taken`, for the weights that have stayed.
        groups = dense.param_groups
        # One rate for all of a model is meant for its dense part, unless a warm-up starts at 0.
        rates = set(map(first_rate, groups))
        for index, group in enumerate(groups):
            weights = weights_in(group)
            is_asked = len(rates) > 1 or rates == {0} or len(weights) == len(group["params"])
            if not is_asked or group.get("lr") is None:
                own = [weight for weight in weights if not weight._takes_rule]
                self._taken.update((weight._table.name, index) for weight in own)
                take_out(group, own)
            for weight in weights:
                dense.state.pop(weight, None)

    def groups(self) -> list[Group]:
        """The dense groups and the tables' own, in the order in which they were added."""
        if not self._listed:
            return self._dense.param_groups
        for name, entry in self._entries.items():
            # A thawed table that no group was added for. A GradScaler must find its gradient.
            if (
                entry.has_own_rate
                and name not in self.delegated
                and entry.weight._row_gradient.exists()
            ):
                entry.group["params"] = [entry.weight]
        groups = list(self._dense.param_groups)
        for index, group in reversed(self._listed):
            groups.insert(index, group)
        return groups

    def replace(self, groups: list[Group]) -> None:
        """Takes what `groups` has given, here or in an earlier run. `add` must follow."""
        dense: list[Group] = []
        own = []
        for group in groups:
            if self._listed and "table" in group:
                own.append((len(dense), group))
            else:
                dense.append(group)
        if len(own) != len(self._listed) or max(self._taken.values(), default=0) >= len(dense):
            raise BadValueError(
                "param_groups must keep the tables' groups, and those that their weights were "
                "given in. Make a new optimizer instead."
            )
        self._dense.param_groups = dense
        for index, (position, given) in enumerate(own):
            group = self._listed[index][1]
            group.update(_settings(given))
            self._listed[index] = position, group

    def without_weights(self) -> contextlib.AbstractContextManager[None]:
        """Inside, the dense optimizer has only dense parameters."""
        return without_weights(self._dense) if self._members else contextlib.nullcontext()

    def source_of(self, name: str) -> Group | None:
        """The dense group that the table's weight was given in."""
        index = self._members.get(name, self._taken.get(name))
        return None if index is None else self._dense.param_groups[index]

    def own_group(self, name: str) -> Group | None:
        entry = self._entries[name]
        return entry.group if entry.has_own_rate else None

    def add(self, tables: list[tuple[SparseTable, TableWeight]]) -> list[str]:
        """Takes all tables of the model, at the start and after each change of the dense groups.

        Returns the names of those that are new, or in another group.
        """
        moved = []
        before, self._members = self._members, {}
        for index, group in enumerate(self._dense.param_groups):
            self._members.update((weight._table.name, index) for weight in weights_in(group))
        self.delegated -= self._members.keys()
        for table, weight in tables:
            name, old = table.name, self._entries.get(table.name)
            if old is not None and before.get(name) == self._members.get(name):
                continue
            if old is not None:
                old.group[
                    "params"
                ] = []  # It stays listed, as schedulers go by the groups' indexes.
            self._entries[name] = self._new_entry(table, weight)
            self._dense.state.pop(weight, None)
            table._connection.groups.add(self)
            moved.append(name)
        return moved

    def _new_entry(self, table: SparseTable, weight: TableWeight) -> _Entry:
        name = table.name
        if table._asked.lr is None:
            spec = table._connection.specs.get(name)
            table._asked.lr = spec.lr if spec else 0.0
        entry = _Entry(table, weight, source=self._members.get(name, self._taken.get(name, 0)))
        dense = self._dense.param_groups[entry.source]
        rate = table._asked.lr
        if name in self._members:
            self._set(entry, _number(dense.get("lr")))
            return entry
        if not weight._takes_rule:
            entry.has_own_rate = True
            entry.group.update({key: dense[key] for key in dense.keys() - _NOT_COPIED}, table=name)
            # A frozen weight is in no group, so that it can be added to one when it thaws.
            entry.group["params"] = [weight] if weight.requires_grad or name in self._taken else []
            if "name" in dense:
                entry.group["name"] = name  # Lightning wants each only once.
            self._listed.append((len(self._dense.param_groups), entry.group))
        self._set(entry, rate)
        entry.ratio = entry.seen = rate, first_rate(dense)
        return entry

    def delegate(self, name: str) -> None:
        """Leaves the table to another optimizer, which was given its weight."""
        self.delegated.add(name)
        self._entries[name].group["params"] = []

    def set_rate(self, name: str, rate: float) -> None:
        if (entry := self._entries.get(name)) is not None:
            self._set(entry, rate)
            self._anchor(entry)

    def _rates_of(self, entry: _Entry) -> tuple[float, float]:
        return float(entry.group["lr"]), _number(self._dense.param_groups[entry.source].get("lr"))

    def _set(self, entry: _Entry, rate: float) -> None:
        entry.group["lr"] = rate
        entry.group.is_set = False
        entry.seen = self._rates_of(entry)

    def _anchor(self, entry: _Entry) -> None:
        entry.seen, entry.group.is_set = self._rates_of(entry), False
        if entry.seen[1]:
            entry.ratio = entry.seen

    def _follow(self, entry: _Entry) -> None:
        """A scheduler that knows only the dense groups scales the tables' rates too."""
        if entry.has_own_rate and (entry.group.is_set or "initial_lr" in entry.group):
            self._anchor(entry)
        elif (dense := self._rates_of(entry)[1]) != entry.seen[1] and entry.ratio[1]:
            self._set(entry, entry.ratio[0] * (dense / entry.ratio[1]))

    def note_servers_rates(self) -> None:
        """From here on, a rate is sent only if it differs from what this process has last known."""
        for name, entry in self._entries.items():
            connection = entry.table._connection
            connection.rates[name] = entry.table._spec.lr

    def send(self, before: Callable[[dict[str, float]], None]) -> bool:
        """Gives the servers the rates that have changed, after a call of `before` with those."""
        changed = {}
        for name, entry in self._entries.items():
            if name in self.delegated:
                continue
            self._follow(entry)
            connection = entry.table._connection
            if name not in connection.rates:
                connection.rates[name] = entry.table._spec.lr
            entry.table._asked.lr_pending_at = None
            if entry.seen[0] != connection.rates[name]:
                changed[name] = entry.seen[0]
        if changed:
            before(changed)
            connection.tune(changed)
        return bool(changed)

    def state(self) -> list[Group]:
        for entry in self._entries.values():
            self._follow(entry)
        return [_settings(one.group) | {"ratio": one.ratio} for one in self._entries.values()]

    def load(
        self, state: list[Group] | None, keeps: Callable[[SparseTable], bool] = lambda _: False
    ) -> None:
        """After the dense groups. With no `state`, own rates become those that the servers have.

        Those that `keeps` picks stay as they are.
        """
        has_all = state is not None and len(state) == len(self._entries)
        for index, (name, entry) in enumerate(self._entries.items()):
            if name in self._members and not has_all:
                continue
            stored: Group = (
                dict(state[index]) if state and has_all else {"lr": entry.table._spec.lr}
            )
            if not keeps(entry.table):
                entry.ratio = tuple(stored.pop("ratio", entry.ratio))
                entry.group.update({key: stored[key] for key in stored if key not in FIXED})
            self._anchor(entry)


def _settings(group: Group) -> Group:
    return {key: value for key, value in group.items() if key not in ("params", "table")}


def first_rate(group: Group) -> float:
    """What a scheduler scales: the rate before it, or the peak of OneCycleLR."""
    return _number(group.get("max_lr", group.get("initial_lr", group.get("lr"))))


def _number(rate: Any) -> float:
    """Some optimizers have no learning rate."""
    return 0.0 if rate is None else float(rate)
