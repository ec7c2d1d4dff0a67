"""One epoch of a PyTorch model over a dataset."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import torch

from parashard._errors import BadTypeError, BadValueError
from parashard.distributed._datasets import Dataset, InMemoryDataset
from parashard.distributed._slots import Batch
from parashard.torch._embedding._auto_prefetch import expected_ids
from parashard.torch._forward_hooks import watch_inputs
from parashard.torch._gpu._device_pass import DevicePass, RepeatStepError, pass_on
from parashard.torch._optimizer import DistributedOptimizer
from parashard.torch._table_layer import layers_in, start_prefetch
from parashard.torch._training._batches import as_tensors
from parashard.torch._training._shared_launches import CallAnnouncer
from parashard.torch._weight import dense_parameters


def run_epoch(
    model: Callable[[Batch], Any],
    dataset: Dataset,
    optimizer: DistributedOptimizer | None,
    click_slot: str | None,
) -> Generator[tuple[Batch, Any], None, None]:
    """Returns each batch and its loss. With no optimizer, it only scores."""
    module = model if isinstance(model, torch.nn.Module) else None
    layers = layers_in(module) if module is not None else []
    gpu = optimizer._pass() if optimizer is not None else None
    device = _device_of(module, gpu)
    announcer = CallAnnouncer(layers)
    if module is not None:
        watch_inputs(module)

    def step(batch: Batch, next_batch: Batch) -> Any:
        if optimizer is not None:
            optimizer.zero_grad()
        given = as_tensors(batch, device) if module is not None else batch
        with torch.set_grad_enabled(optimizer is not None):
            announcer.announce(given)
            clicks = _clicks(batch, given, click_slot) if optimizer is not None else None
            loss = model(given)
        if layers and next_batch:
            start_prefetch((layer, ids, None) for layer, ids in expected_ids(model, next_batch))
        if optimizer is not None:
            # Only a hook could look at the gradients before the step averages them.
            with (
                contextlib.nullcontext()
                if optimizer._optimizer_step_pre_hooks
                else optimizer.no_sync()
            ):
                _backward(loss)
            optimizer.step(clicks)
        return loss

    with contextlib.ExitStack() as stack:
        stack.enter_context(announcer)
        if gpu is not None and isinstance(dataset, InMemoryDataset):
            stack.enter_context(gpu.over_epoch(dataset))
        # Async and geo trainers do not wait for each other, not even at the end.
        if optimizer is not None and optimizer._synchronizer is not None:
            stack.enter_context(optimizer.join())
        for batch, next_batch in itertools.pairwise(itertools.chain(dataset, [{}])):
            if optimizer is None or gpu is None:
                yield batch, step(batch, next_batch)
            else:
                yield batch, _retry_on_oom(functools.partial(step, batch, {}), optimizer, gpu)
    if optimizer is not None:
        optimizer._flush()
    elif layers and (gpu := pass_on(layers[0].table._connection)) is not None:
        gpu.serve_lookups()


def _retry_on_oom(step: Callable[[], Any], optimizer: DistributedOptimizer, gpu: DevicePass) -> Any:
    """Repeats the step with fewer rows on the devices for as long as any trainer lacks memory."""
    while True:
        barriers = gpu.barriers
        try:
            return step()
        except RepeatStepError:
            continue
        except torch.cuda.OutOfMemoryError:
            if gpu.barriers != barriers:  # A part of the step may have been taken.
                raise
        # Only here have the exception's frames let go of the step's tensors.
        optimizer.zero_grad()
        gpu.shrink_after_oom()


def _device_of(module: torch.nn.Module | None, gpu: DevicePass | None) -> torch.device:
    """That of its parameters, or else that of the pass."""
    if module is not None and (parameter := next(iter(dense_parameters(module)), None)) is not None:
        return parameter.device
    return gpu.pass_device.device if gpu else torch.device("cpu")


def _backward(loss: Any) -> None:
    if not isinstance(loss, torch.Tensor):
        raise BadTypeError(f"the model must return its loss as a tensor, not {loss!r:.80}")
    if not loss.requires_grad:
        raise BadValueError("the model's loss depends on nothing that learns")
    loss.mean().backward()


def _clicks(batch: Batch, given: Batch, name: str | None) -> Any:
    """`given` is the batch as the model gets it. It may change those tensors, but not these."""
    if name is None:
        return None
    clicks, tensor = batch[name], given[name]
    if isinstance(clicks, tuple):
        (clicks, offsets), tensor = clicks, tensor[0]
        if not np.array_equal(offsets, np.arange(len(clicks))):
            raise BadValueError(
                f"each sample must have one value in {name!r}, the slot of the clicks"
            )
    return tensor.clone() if isinstance(tensor, torch.Tensor) and tensor.is_cuda else clicks
