"""When sync trainers exchange their gradients.

Dense gradients are averaged at the end of each backward pass, as under DDP. The rows' are summed
by the servers, and among the trainers only if a script reads them. Both happen in rounds, which
all trainers attend whatever they are waiting for. So a trainer may run out of data, or take fewer
backward passes than another.

The step needs a round even after that of a backward pass, when no trainer knows yet whether another
will step or run one more pass. Nor can the dense gradients wait until they are read: one trainer
may read them while the others wait for it elsewhere, as at a barrier.
"""

import contextlib
import itertools
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.hooks import RemovableHandle

from parashard._cluster._trainers import Trainers
from parashard._collectives import _operations
from parashard._errors import StateError
from parashard.torch._embedding._gradient import LocalSum
from parashard.torch._gpu._device_pass import DevicePass, pass_on
from parashard.torch._optim._dense_state import DensePart
from parashard.torch._sync._averaging import Averager, Intent, RoundResult, are_averageable
from parashard.torch._sync._stalls import StallWatch
from parashard.torch._table_layer import TableLayer

# In the order in which they were made, which is the same on all trainers.
_all = weakref.WeakValueDictionary[int, "Synchronizer"]()
_numbers = itertools.count()


class Synchronizer:
    """Runs the rounds of one sync optimizer that has several trainers."""

    def __init__(
        self, trainers: Trainers, run_id: int, dense: DensePart, layers: list[TableLayer]
    ) -> None:
        self.last_active = 0  # A trainer that took part in the latest step.
        self._trainers = trainers
        self._averager = Averager(trainers, run_id)
        self._dense = dense
        # As under DDP, all of the model is averaged, for any optimizer that is not wrapped.
        self._others = {id(parameter): parameter for parameter in dense.other_parameters()}
        self._layers = layers
        self._stalls = StallWatch(trainers.rank)
        by_name = {layer.table.name: layer for layer in layers}
        self._tables = [
            (by_name[name]._gradient, by_name[name].table.dim) for name in sorted(by_name)
        ]
        self._defers = False  # Inside no_sync.
        self._is_deferred = False  # The latest backward pass was.
        self._is_pending = False  # A backward pass is under way.
        self._task = -1
        self._hooks: dict[int, RemovableHandle] = {}  # By the ids of the parameters.
        self._reopening: dict[int, RemovableHandle] = {}
        for hooks in self._hooks, self._reopening:
            weakref.finalize(self, _remove, hooks)
        _all[next(_numbers)] = self
        self.watch()

    def parameters(self) -> list[torch.Tensor]:
        """Those whose gradients it averages."""
        own = self._dense.parameters()
        for parameter in own if self._others else ():
            self._others.pop(id(parameter), None)
        return [*own, *self._others.values()]

    def watch(self) -> None:
        """Takes over the parameters and tables from any other optimizer that has them."""
        own = weakref.ref(self)
        for gradient, _ in self._tables:
            gradient.synchronizer = own
        for parameter in self.parameters():
            if (key := id(parameter)) in self._hooks or not parameter.requires_grad:
                continue
            for other in _all.values():
                if (hook := other._hooks.pop(key, None)) is not None:
                    hook.remove()
                if key not in self._others:
                    other._others.pop(key, None)
            # Unlike a tensor's plain hook, this is not called by torch.autograd.grad.
            self._hooks[key] = parameter.register_post_accumulate_grad_hook(
                _hook_for(own, Synchronizer.note_gradient)
            )

    @contextlib.contextmanager
    def deferring(self) -> Iterator[None]:
        before, self._defers = self._defers, True
        try:
            yield
        finally:
            self._defers = before

    def _reopen(self) -> None:
        if self._averager.holds_average():
            self._averager.reopen(self.parameters())

    def _reopen_before_gradients(self, parameters: list[torch.Tensor]) -> None:
        """Where that changes the gradients, it must come before anything is added to them."""
        _remove(self._reopening)
        if self._averager.holds_partial_average():
            hook = _hook_for(weakref.ref(self), Synchronizer._reopen)
            for parameter in (one for one in parameters if one.requires_grad):
                self._reopening[id(parameter)] = parameter.register_hook(hook)

    def note_gradient(self) -> None:
        """In a backward pass, for each gradient."""
        self._reopen()
        self._is_deferred, self._is_pending = self._defers, not self._defers
        if self._is_pending and (task := torch._C._current_graph_task_id()) != self._task:
            self._task = task
            # The inner callback runs after DistributedDataParallel has finished its own work.
            _after_backward(lambda: _after_backward(_end_backward))

    def end_backward(self) -> None:
        if not self._is_pending:
            return
        self._is_pending = False
        parameters = self.parameters()
        ddp, ddp_averages = next(
            filter(None, (one._transient.ddp for one in self._layers)), (None, True)
        )
        # The step reports gradients that cannot be averaged.
        self._is_deferred = not ddp_averages or not are_averageable(parameters)
        if self._is_deferred:
            return
        if ddp is not None and self._has_averaged(ddp(), parameters):
            self._averager.note_averaged()
        self._wait_in_rounds(Intent.END_BACKWARD)

    def _has_averaged(self, ddp: Any, parameters: list[torch.Tensor]) -> bool:
        if ddp is None or ddp.process_group.size() != self._trainers.count:
            return False
        return set(map(id, parameters)) <= set(map(id, ddp._module_parameters))

    def sum_rows(self) -> bool:
        """Gives all tables the mean of the trainers' gradients, unless averaging is deferred."""
        if not self._is_deferred:
            self._wait_in_rounds(Intent.SUM_ROWS)
        return not self._is_deferred

    def _wait_in_rounds(self, intent: Intent) -> None:
        self._stalls.wait = intent, time.monotonic()
        try:
            while min(self.run_round(intent).intents) < intent:
                pass
        finally:
            self._stalls.wait = None

    def run_round(
        self, intent: Intent, has_failed: bool = False, changed_rates: bool = False
    ) -> RoundResult:
        for gradient, _ in self._tables:
            gradient.scatter_sum()
        parameters = self.parameters()
        if (gpu := self._pass()) is not None:
            # A lack of memory must show before the barrier.
            self._averager.reserve(parameters, gpu.pass_device.device, len(self._tables))
            gpu.barrier()
        has_rows = [bool(gradient.calls) for gradient, _ in self._tables]
        own = RoundResult([intent], [0] * has_failed, changed_rates, has_rows)
        result = self._averager.run(parameters, own, gpu.pass_device.device if gpu else None)
        self._reopen_before_gradients(parameters)
        self.last_active = next(iter(result.active()), self.last_active)
        for (gradient, _), exists in zip(self._tables, result.has_rows, strict=True):
            gradient.is_elsewhere = exists
        if min(result.intents) == Intent.SUM_ROWS:
            if gpu is not None and Intent.STEP in result.intents:
                raise StateError("in a pass, either all trainers read weight.grad or none does")
            self._exchange_rows()
        return result

    def _pass(self) -> DevicePass | None:
        return pass_on(self._layers[0].table._connection) if self._layers else None

    def _exchange_rows(self) -> None:
        """Every trainer gets every trainer's local sum for every table."""
        local_sums = [gradient.local_sum(dim) for gradient, dim in self._tables]
        counts: list[Any] = []
        _operations.all_gather(
            counts, np.array([len(local_sum.ids) for local_sum in local_sums], np.int64)
        )
        # In words of four bytes, an id takes two.
        widths = np.array([2 + dim for _, dim in self._tables])
        words = np.zeros(max(1, *(int(one @ widths) for one in counts)), np.int32)
        own = [
            part.numpy().view(np.int32).ravel() for local_sum in local_sums for part in local_sum
        ]
        np.concatenate(own, out=words[: sum(map(len, own))])
        gathered: list[Any] = []
        _operations.all_gather(gathered, words)
        pieces = [
            np.split(one, np.cumsum(sizes * widths))
            for one, sizes in zip(gathered, counts, strict=True)
        ]
        for index, (gradient, dim) in enumerate(self._tables):
            gradient.take_sum(
                [_local_sum_in(one[index], dim) for one in pieces], self._trainers.rank
            )


def _local_sum_in(words: Any, dim: int) -> LocalSum:
    count = len(words) // (2 + dim)
    ids = words[: 2 * count].copy().view(np.int64)
    gradients = words[2 * count :].view(np.float32).reshape(count, dim)
    return LocalSum(torch.from_numpy(ids), torch.from_numpy(gradients))


def _hook_for(
    own: Callable[[], Synchronizer | None], method: Callable[[Synchronizer], None]
) -> Callable[[torch.Tensor], None]:
    def hook(_: torch.Tensor) -> None:
        if (synchronizer := own()) is not None:
            method(synchronizer)

    return torch.utils.hooks.unserializable_hook(hook)  # type: ignore[no-any-return]


def _remove(hooks: dict[int, RemovableHandle]) -> None:
    for hook in hooks.values():
        hook.remove()
    hooks.clear()


def _after_backward(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def _end_backward() -> None:
    for synchronizer in list(_all.values()):
        synchronizer.end_backward()
