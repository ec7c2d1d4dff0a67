"""What fleet knows of this process."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from parashard import _connecting, _core
from parashard._checkpoint import _coordinated, _preloaded
from parashard._client import Client
from parashard._cluster import _trainers
from parashard._errors import StateError
from parashard.distributed.fleet._strategy import DistributedStrategy

if TYPE_CHECKING:
    import torch

    from parashard.torch import DistributedOptimizer
    from parashard.torch._checkpoint._saving import Model


@dataclass
class Fleet:
    role: _core.Role | None  # None in local mode.
    strategy: DistributedStrategy
    server: tuple[_core.ServerOptions, bytes] | None = None  # With its checkpoint.
    is_working: bool = False
    # The arguments of begin_pass, until end_pass.
    pass_dataset: object = None
    pass_slots: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The optimizer that checkpoints hold: the latest that fleet has made or trained with.
    optimizer: "DistributedOptimizer | None" = None
    # A checkpoint's dense part, until there is an optimizer to take it. None until the servers have
    # been asked whether they started from one.
    dense_part: bytes | None = None
    # The checkpoint's state, kept until there is a model to take what the optimizer has not.
    rest: dict[str, Any] | None = field(default=None, repr=False)
    # The modules that have had `dense_part` with no optimizer.
    restored: "WeakSet[torch.nn.Module]" = field(default_factory=WeakSet)

    def client(self, caller: str) -> Client:
        if self.role is not None and self.role.is_server:
            raise StateError(f"only trainers call fleet.{caller}(), and this process is a server")
        return _connecting.connect()

    def start_optimizer(self) -> None:
        """Starts the optimizer, and restores the dense part of the tables' checkpoint, if any."""
        optimizer = self.optimizer
        if optimizer is None:
            return
        optimizer._start()
        if not (optimizer._layers or optimizer._dense.parameters()):
            return
        is_outdated = False
        is_preloaded = self.dense_part is None and not _trainers.is_test_mode()
        if is_preloaded:
            _undo_broken_pass(optimizer._client())
            self.dense_part, is_outdated = _preloaded.preloaded(optimizer._client())
        if self.dense_part:
            self.keep_rest(model_of(optimizer).restore(self.dense_part, is_outdated, is_preloaded))
            if is_preloaded:
                _preloaded.mark_in_use(optimizer._client())
        self.dense_part = b""

    def restore_for_scoring(self, module: "torch.nn.Module") -> None:
        """Gives a module that no optimizer knows the dense part, once. It has no barrier."""
        from parashard.torch._row_state import dense_state_of

        if self.optimizer is not None or module in self.restored or not dense_state_of(module):
            return
        dense_part = self.dense_part
        client = _connecting.shared()
        if dense_part is None and client and client._connection.is_open():
            dense_part = _preloaded.read_preloaded(client).dense_part
        if dense_part:
            from parashard.torch._checkpoint._saving import Model

            Model(module, None).restore(dense_part)
        self.restored.add(module)

    def keep_rest(self, state: dict[str, Any] | None) -> None:
        has_model = self.optimizer is not None and self.optimizer._dense.model is not None
        self.rest = None if has_model else state


_current: Fleet | None = None


def start(strategy: DistributedStrategy) -> Fleet:
    global _current
    _current = Fleet(_core.role(), strategy)
    return _current


def current() -> Fleet:
    if _current is None:
        raise StateError("this process has not called fleet.init()")
    return _current


def current_or_new() -> Fleet:
    return _current or start(DistributedStrategy())


def model_of(optimizer: "DistributedOptimizer") -> "Model":
    from parashard.torch._checkpoint._saving import Model

    return Model(optimizer._dense.model, optimizer)


def _undo_broken_pass(client: Client) -> None:
    """After a write-back that was cut short, loads the job's latest checkpoint if one is known."""
    connection = client._connection

    def find() -> bytes:
        folder = _preloaded.latest_version(client._connection)
        return folder if folder and _core.is_half_written(connection.core()) else b""

    if folder := connection.trainers().leave_to_first("look at the tables", find):
        name = os.fsdecode(folder)
        if connection.trainers().rank == 0:
            print(
                f"parashard: a pass's write-back was cut short, so {name} is loaded",
                file=sys.stderr,
            )
        _coordinated.load(client, name)
        connection.trainers().leave_to_first(
            "note the model", lambda: _core.set_owner(connection.core(), folder)
        )
