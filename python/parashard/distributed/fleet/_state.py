"""What fleet knows of this process."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from parashard import _connecting, _core, _together
from parashard._client import Client
from parashard._errors import StateError
from parashard.distributed.fleet._strategy import DistributedStrategy

if TYPE_CHECKING:
    from parashard.torch import DistributedOptimizer


@dataclass
class Fleet:
    role: _core.Role | None  # None in local mode.
    strategy: DistributedStrategy
    server: tuple[_core.ServerOptions, bytes] | None = None  # With its checkpoint.
    is_working: bool = False
    # The one that checkpoints hold: the latest that fleet has made or trained with.
    optimizer: "DistributedOptimizer | None" = None
    # A checkpoint's dense part, until there is an optimizer to take it. None until the servers have
    # been asked whether they started from one.
    dense_part: bytes | None = None
    # What the optimizer has taken, until there is a model to take the rest.
    rest: dict[str, Any] | None = field(default=None, repr=False)

    def client(self, caller: str) -> Client:
        if self.role is not None and self.role.is_server:
            raise StateError(f"only trainers call fleet.{caller}(), and this process is a server")
        return _connecting.connect()

    def start_optimizer(self) -> None:
        """With the dense part of the checkpoint that the tables come from, if there is one."""
        optimizer = self.optimizer
        if optimizer is None:
            return
        optimizer._start()
        if not (optimizer._layers or optimizer._dense.parameters()):
            return
        if self.dense_part is None and not is_test_mode():
            self.dense_part = _together.preloaded(optimizer._client())
        if self.dense_part:
            from parashard.torch._saving import Model

            self.keep_rest(Model(optimizer._dense.model, optimizer).restore(self.dense_part))
        self.dense_part = b""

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


def is_test_mode() -> bool:
    return os.environ.get("TEST_MODE") == "1"
