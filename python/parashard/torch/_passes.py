"""A pass of a PyTorch model over a dataset."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
import torch

from parashard._errors import BadTypeError, BadValueError
from parashard.distributed._slots import Batch
from parashard.torch._optimizer import DistributedOptimizer
from parashard.torch._table_layer import TableLayer, layers_in, start_prefetch


def run_pass(
    model: Callable[[Batch], Any],
    batches: Iterable[Batch],
    optimizer: DistributedOptimizer | None,
    click_slot: str | None,
) -> Generator[tuple[Batch, Any], None, None]:
    """Gives each batch and its loss. With no optimizer, it only scores."""
    module = model if isinstance(model, torch.nn.Module) else None
    layers = layers_in(module) if module is not None else []
    device = _device_of(module, optimizer)
    # Async and geo trainers do not wait for each other, not even at the end.
    joins = optimizer is not None and optimizer._averager is not None
    with contextlib.ExitStack() as stack:
        if optimizer is not None and joins:
            stack.enter_context(optimizer.join())
        foresight = stack.enter_context(_Foresight(layers))
        for batch, following in itertools.pairwise(itertools.chain(batches, [{}])):
            if optimizer is not None:
                optimizer.zero_grad()
            with torch.set_grad_enabled(optimizer is not None):
                foresight.watch(batch)
                loss = model(_as_tensors(batch, device) if module is not None else batch)
            foresight.prefetch(following)
            if optimizer is not None:
                _backward(loss)
                optimizer.step(_clicks(batch, click_slot))
            yield batch, loss
    if optimizer is not None:
        optimizer._flush()
    elif layers and (gpu := layers[0].table._connection.open_pass) is not None:
        gpu.rest()


class _Foresight:
    """Sees which slots the model hands to which layers, and prefetches them for the next batch."""

    def __init__(self, layers: list[TableLayer]) -> None:
        self._hooks = [layer.register_forward_pre_hook(self._note) for layer in layers]
        self._slots: dict[tuple[int, int], str] = {}  # By the address and the number of their ids.
        self._calls: list[tuple[TableLayer, str]] = []

    def watch(self, batch: Batch) -> None:
        self._calls = []
        if self._hooks:
            sparse = ((name, slot[0]) for name, slot in batch.items() if isinstance(slot, tuple))
            self._slots = {(ids.ctypes.data, ids.size): name for name, ids in sparse}

    def _note(self, layer: Any, arguments: tuple[Any, ...]) -> None:
        if (
            arguments
            and isinstance(ids := arguments[0], torch.Tensor)
            and (name := self._slots.get((ids.data_ptr(), ids.numel())))
        ):
            self._calls.append((layer, name))

    def prefetch(self, batch: Batch) -> None:
        if batch:
            start_prefetch((layer, batch[name][0]) for layer, name in self._calls)

    def __enter__(self) -> "_Foresight":
        return self

    def __exit__(self, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()


def _device_of(
    module: torch.nn.Module | None, optimizer: DistributedOptimizer | None
) -> torch.device:
    """That of its parameters, or else that of the pass."""
    if module is not None and (parameter := next(module.parameters(), None)) is not None:
        return parameter.device
    gpu = optimizer._pass() if optimizer is not None else None
    return gpu.place.device if gpu else torch.device("cpu")


def _as_tensors(batch: Batch, device: torch.device) -> Batch:
    def convert(array: Any) -> Any:
        return array if isinstance(array, list) else torch.from_numpy(array).to(device)

    return {
        name: tuple(map(convert, slot)) if isinstance(slot, tuple) else convert(slot)
        for name, slot in batch.items()
    }


def _backward(loss: Any) -> None:
    if not isinstance(loss, torch.Tensor):
        raise BadTypeError(f"the model must return its loss as a tensor, not {loss!r:.80}")
    if not loss.requires_grad:
        raise BadValueError("the model's loss depends on nothing that learns")
    loss.mean().backward()


def _clicks(batch: Batch, name: str | None) -> Any:
    if name is None:
        return None
    if not isinstance(slot := batch[name], tuple):
        return slot
    values, offsets = slot
    if not np.array_equal(offsets, np.arange(len(values))):
        raise BadValueError(f"each sample must have one value in {name!r}, the slot of the clicks")
    return values
