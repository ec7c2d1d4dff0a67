"""Training on a dataset, in place of PaddlePaddle's executor."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from parashard import _connecting
from parashard._cluster import _trainers
from parashard._common import _arguments
from parashard._common._arrays import as_array, is_torch
from parashard._errors import BadTypeError, BadValueError
from parashard.distributed._datasets import Dataset
from parashard.distributed._slots import Batch
from parashard.distributed.fleet import _gpu, _state
from parashard.distributed.fleet._strategy import DistributedStrategy

if TYPE_CHECKING:
    import torch

    from parashard.torch import DistributedOptimizer


@dataclass(frozen=True)
class TrainResult:
    """One trainer's results for one epoch. `stats` has the sum of each slot that was named."""

    loss: float  # The mean over the samples, or NaN if there are none.
    samples: int
    stats: dict[str, float]


def distributed_optimizer(
    optimizer: "torch.optim.Optimizer | None",
    strategy: DistributedStrategy | None = None,
    *,
    model: "torch.nn.Module | None" = None,
) -> "DistributedOptimizer":
    """Returns a `parashard.torch.DistributedOptimizer` in the strategy's mode.

    Without `model`, it trains all `parashard.torch` layers that the process has made, and
    checkpoints lack the model's buffers until `train_from_dataset` has seen it.
    """
    import torch

    from parashard.torch._optim._settings import Settings
    from parashard.torch._optimizer import DistributedOptimizer

    fleet = _state.current()
    fleet.strategy = _arguments.instance(
        "strategy", strategy or fleet.strategy, DistributedStrategy
    )
    mode, configs = fleet.strategy._resolve()
    if model is not None:
        _arguments.instance("model", model, torch.nn.Module)
    settings = Settings(
        mode, configs["k_steps"], configs["send_queue_size"], configs["max_merge_var_num"]
    )
    made = DistributedOptimizer.__new__(DistributedOptimizer)
    made._set_up(optimizer, model, settings)
    fleet.optimizer, fleet.rest = made, None
    if fleet.is_working and not _trainers.is_test_mode():
        fleet.start_optimizer()
    return made


def train_from_dataset(
    model: Callable[[Batch], Any],
    dataset: Dataset,
    optimizer: "torch.optim.Optimizer | None" = None,
    stat_var_names: Sequence[str] = (),
    *,
    click_var_name: str | None = None,
) -> TrainResult:
    """Takes a step for each batch, on the loss that `model(batch)` returns.

    A PyTorch module gets tensors, and anything else NumPy arrays. Trainers may have different
    numbers of batches. With no `optimizer`, a module is trained by that of `distributed_optimizer`,
    and one in eval mode is only scored. The slot `click_var_name` gives the rows their clicks.
    """
    fleet = _state.current_or_new()
    if not callable(model):
        raise BadTypeError(
            f"model must be a module or a function that takes a batch, not {type(model).__name__}"
        )
    if not isinstance(dataset, Dataset):
        raise BadTypeError(
            f"dataset must be an InMemoryDataset or a QueueDataset, not {type(dataset).__name__}"
        )
    if isinstance(stat_var_names, str):
        raise BadTypeError(f"stat_var_names must be a list of names, such as [{stat_var_names!r}]")
    for name in [*stat_var_names, *([] if click_var_name is None else [click_var_name])]:
        _arguments.choice("the name of a slot", name, dataset._layout.shapes)

    is_module = isinstance(
        model, getattr(getattr(sys.modules.get("torch"), "nn", None), "Module", ())
    )
    if not is_module and optimizer is None:
        # It may use tables by itself.
        if dataset._date and (client := _connecting.shared()) and client._connection.is_open():
            client.set_date(dataset._date)
        return _sum_up(((batch, _untrained(model(batch))) for batch in dataset), stat_var_names)

    from parashard.torch._training._epoch import run_epoch

    trainer = _choose_optimizer(fleet, model if is_module else None, optimizer)  # type: ignore[arg-type]
    if trainer is not None and dataset._date and trainer._layers:
        trainer._client().set_date(dataset._date)
    with (
        _gpu.pass_over(fleet, dataset) if trainer is not None else contextlib.nullcontext(),
        contextlib.closing(run_epoch(model, dataset, trainer, click_var_name)) as steps,
    ):
        return _sum_up(steps, stat_var_names)


def _choose_optimizer(
    fleet: _state.Fleet, module: "torch.nn.Module | None", given: "torch.optim.Optimizer | None"
) -> "DistributedOptimizer | None":
    """Returns none if there is nothing to train."""
    from parashard.torch._optimizer import DistributedOptimizer
    from parashard.torch._table_layer import layers_in
    from parashard.torch._weight import dense_parameters

    if given is not None and module is not None and not module.training:
        raise BadValueError(
            "the model is in eval mode, but has an optimizer. Call model.train() to train it, or "
            "give no optimizer to only score it."
        )
    known = fleet.optimizer
    if isinstance(given, DistributedOptimizer):
        known = given
    elif given is not None and (known is None or known._dense.optimizer is not given):
        known = distributed_optimizer(given, model=module)
    elif given is None:
        assert module is not None
        learning = any(parameter.requires_grad for parameter in dense_parameters(module))
        is_known = known is not None and known._trains(module)
        if not (learning or layers_in(module)) or not (is_known or module.training):
            fleet.restore_for_scoring(module)
            return None
        if not is_known:
            if learning:
                raise BadValueError(
                    "the model has dense parameters, but no optimizer. Give one, or call "
                    "model.eval() to only score it."
                )
            known = distributed_optimizer(None, model=module)
    assert known is not None
    if known is not fleet.optimizer:
        fleet.optimizer, fleet.rest = known, None
    if known._dense.model is None and module is not None:
        known._dense.model = module
        if fleet.rest is not None:
            known._dense.restore_rest(fleet.rest)
        fleet.rest = None
    fleet.start_optimizer()
    return known if module is None or module.training else None


def _untrained(loss: Any) -> Any:
    if is_torch(loss) and loss.requires_grad:
        raise BadValueError("the model's loss has gradients, but there is no optimizer. Give one.")
    return loss


def _mean_of(loss: Any) -> Any:
    """That of a loss on a GPU stays there, so that the host need not wait for each step."""
    if is_torch(loss) and loss.is_cuda and loss.is_floating_point():
        return loss.detach().double().mean()
    values = as_array("the loss", loss)
    if values.dtype.kind not in "iuf":
        raise BadTypeError(f"the model must return its loss, not {loss!r:.80}")
    return float(values.mean(dtype=np.float64))


def _sum_up(steps: Any, names: Sequence[str]) -> TrainResult:
    total: Any = 0.0
    samples, stats = 0, dict.fromkeys(names, 0.0)
    for batch, loss in steps:
        first = next(iter(batch.values()))
        size = len(first[1] if isinstance(first, tuple) else first)
        total = total + _mean_of(loss) * size
        samples += size
        for name in stats:
            slot = batch[name]
            stats[name] += float(
                (slot[0] if isinstance(slot, tuple) else slot).sum(dtype=np.float64)
            )
    return TrainResult(float(total) / samples if samples else float("nan"), samples, stats)
