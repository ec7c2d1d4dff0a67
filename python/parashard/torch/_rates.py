"""The tables' groups among an optimizer's `param_groups`, and their learning rates."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from parashard._tables import SparseTable
from parashard.torch._weight import TableWeight

Group = dict[str, Any]

_taken = weakref.WeakKeyDictionary[torch.optim.Optimizer, tuple[dict[str, int], dict[str, float]]]()


@dataclass
class _Entry:
    table: SparseTable
    group: Group
    # The index of the dense group that the weight was given in, or of the first one.
    source: int
    # The table's rate and that group's at one time. A change of only the second scales the first.
    ratio: tuple[float, float]
    # Both as they were at the last step.
    seen: tuple[float, float]


class TableGroups:
    """Takes the tables' weights out of a dense optimizer, and gives each a group of its own."""

    def __init__(self, dense: torch.optim.Optimizer) -> None:
        self._dense = dense
        self._entries: dict[str, _Entry] = {}
        # By table name: its dense group, and any rate that this was given for it. They outlast
        # the wrapper, as the dense optimizer may be wrapped again.
        self._sources, self._asked = _taken.setdefault(dense, ({}, {}))

    def groups(self) -> list[Group]:
        return [entry.group for entry in self._entries.values()]

    def source_of(self, name: str) -> Group | None:
        """The dense group that the table's weight was given in."""
        return self._dense.param_groups[self._sources[name]] if name in self._sources else None

    def take_weights(self) -> bool:
        """Gives whether the dense optimizer had any."""
        groups, before = self._dense.param_groups, dict(self._sources)
        has_dense = any(not isinstance(p, TableWeight) for one in groups for p in one["params"])
        for index, group in enumerate(groups):
            is_dense = [not isinstance(parameter, TableWeight) for parameter in group["params"]]
            for weight in (one for one in group["params"] if isinstance(one, TableWeight)):
                name, rate = weight._table.name, first_rate(group)
                self._dense.state.pop(weight, None)
                self._sources[name] = index
                is_special = not has_dense or rate != _number(self._dense.defaults.get("lr"))
                if is_special and not any(is_dense):
                    self._asked[name] = rate
            for key in {"params", "param_names"} & group.keys():
                group[key] = [one for one, stays in zip(group[key], is_dense, strict=True) if stays]
        return self._sources != before

    def add(self, table: SparseTable, weight: TableWeight) -> None:
        """Does nothing for a table that it has, unless a new dense group names its weight."""
        name, source = table.name, self._sources.get(table.name, 0)
        if (entry := self._entries.get(name)) is not None and entry.source == source:
            return
        if table._asked.lr is None:
            spec = table._connection.specs.get(name)
            table._asked.lr = spec.lr if spec else 0.0
        dense = self._dense.param_groups[source]
        rate = self._asked.get(name, table._asked.lr)
        if weight._takes_rule and name in self._sources:
            rate = first_rate(dense)
        # A scheduler that cycles the momentum expects it in every group. Tables keep their own.
        group = (
            entry.group
            if entry
            else {key: dense[key] for key in ("betas", "momentum") if key in dense}
        )
        group.update(params=[weight], lr=rate)
        ratio = rate, first_rate(dense)
        self._entries[name] = _Entry(table, group, source, ratio, ratio)
        table._connection.groups.add(self)

    def set_rate(self, name: str, rate: float) -> None:
        if (entry := self._entries.get(name)) is not None:
            entry.group["lr"] = rate
            self._anchor(entry)

    def _rates_of(self, entry: _Entry) -> tuple[float, float]:
        return float(entry.group["lr"]), _number(self._dense.param_groups[entry.source].get("lr"))

    def _anchor(self, entry: _Entry) -> None:
        entry.seen = self._rates_of(entry)
        if entry.seen[1]:
            entry.ratio = entry.seen

    def _follow(self, entry: _Entry) -> None:
        """A scheduler that knows only the dense groups scales the tables' rates too."""
        own, dense = self._rates_of(entry)
        if own != entry.seen[0] or "initial_lr" in entry.group:
            self._anchor(entry)
        elif dense != entry.seen[1] and entry.ratio[1]:
            entry.group["lr"] = entry.ratio[0] * (dense / entry.ratio[1])
            entry.seen = self._rates_of(entry)

    def note_servers_rates(self) -> None:
        """From here on, a rate is sent only if it differs from what this process has last known."""
        for name, entry in self._entries.items():
            connection = entry.table._connection
            connection.rates[name] = entry.table._spec.lr

    def send(self, before: Callable[[dict[str, float]], None]) -> bool:
        """Gives the servers the rates that have changed, after a call of `before` with those."""
        changed = {}
        for name, entry in self._entries.items():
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
        return [
            {key: value for key, value in entry.group.items() if key != "params"}
            | {"ratio": entry.ratio}
            for entry in self._entries.values()
        ]

    def load(
        self, state: list[Group] | None, keeps: Callable[[SparseTable], bool] = lambda _: False
    ) -> None:
        """After the dense groups. With no `state`, the tables take the rates that the servers have.

        Those that `keeps` picks stay at their own.
        """
        has_all = state is not None and len(state) == len(self._entries)
        for place, entry in enumerate(self._entries.values()):
            stored: Group = (
                dict(state[place]) if state and has_all else {"lr": entry.table._spec.lr}
            )
            if not keeps(entry.table):
                entry.ratio = tuple(stored.pop("ratio", entry.ratio))
                entry.group.update(stored)
            self._anchor(entry)


def first_rate(group: Group) -> float:
    """What a scheduler scales: the rate before it, or the peak of OneCycleLR."""
    return _number(group.get("max_lr", group.get("initial_lr", group.get("lr"))))


def _number(rate: Any) -> float:
    """Some optimizers have no learning rate."""
    return 0.0 if rate is None else float(rate)
