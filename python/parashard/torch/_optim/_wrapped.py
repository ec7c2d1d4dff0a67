"""The dense optimizer inside a DistributedOptimizer, whose groups may hold tables' weights."""

import contextlib
import functools
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from parashard._errors import BadTypeError, StateError
from parashard.torch._embedding._calls import LayerCall
from parashard.torch._weight import TableWeight

Group = dict[str, Any]

# The dense optimizer's methods, and those of the wrapper that take their places. A group may be
# added in any mode, as the script may go on to wrap the optimizer again.
_REDIRECTED = {name: name for name in ("zero_grad", "state_dict", "load_state_dict")} | {
    "add_param_group": "_add_group"
}

_all = weakref.WeakSet[Optimizer]()


class Wrapper(Protocol):
    """The DistributedOptimizer around it."""

    def _calls(self) -> list[LayerCall]: ...


def check_kind(dense: object) -> None:
    if isinstance(dense, torch.optim.LBFGS):
        raise BadTypeError(
            "the dense optimizer cannot be LBFGS, which computes the loss many times in a step"
        )
    if not isinstance(dense, Optimizer | None) or hasattr(dense, "_wrapped"):
        raise BadTypeError(
            f"the dense optimizer must be one of torch.optim, or None, not {type(dense).__name__}"
        )


def redirect(dense: Optimizer, wrapper: Wrapper) -> None:
    """A script that still calls the dense optimizer's methods reaches the tables too."""
    _all.add(dense)
    inner, outer = weakref.ref(dense), weakref.ref(wrapper)

    def call(name: str, *args: Any, **kwargs: Any) -> Any:
        if (optimizer := outer()) is not None:
            return getattr(optimizer, _REDIRECTED[name])(*args, **kwargs)
        alone = inner()
        return alone and getattr(type(alone), name)(alone, *args, **kwargs)

    def check_not_bypassed(*_: object) -> None:
        if (optimizer := outer()) is not None and optimizer._calls():
            raise StateError(
                "the tables would not learn from this step. Call that of the DistributedOptimizer, "
                "not that of the optimizer inside it."
            )

    dense.register_step_pre_hook(check_not_bypassed)
    for name in _REDIRECTED:
        setattr(dense, name, functools.partial(call, name))


def refuse_other_optimizers(owner: object, parameters: Iterable[torch.Tensor]) -> None:
    """While `owner` lives, only wrapped optimizers may step these, which trainers do not share."""
    if not (unshared := {id(parameter): parameter for parameter in parameters}):
        return

    def check(optimizer: Optimizer, *_: object) -> None:
        stepped = (id(one) for group in optimizer.param_groups for one in group["params"])
        if optimizer not in _all and not unshared.keys().isdisjoint(stepped):
            raise StateError(
                f"each trainer would learn its own values from this {type(optimizer).__name__}. In "
                "async and geo mode, wrap each of a model's optimizers in a DistributedOptimizer."
            )

    weakref.finalize(owner, register_optimizer_step_pre_hook(check).remove)


def is_plain(dense: Optimizer) -> bool:
    """Whether its step runs only PyTorch's own code, and our one hook."""
    hooks = len(dense._optimizer_step_pre_hooks) + len(dense._optimizer_step_post_hooks)
    return hooks == 1 and type(dense).__module__.startswith("torch.optim.")


def weights_in(group: Group) -> list[TableWeight]:
    return [one for one in group["params"] if type(one) is TableWeight]


def parameters_of(dense: Optimizer) -> list[torch.Tensor]:
    groups = dense.param_groups
    return [one for group in groups for one in group["params"] if type(one) is not TableWeight]


def take_out(group: Group, weights: list[TableWeight]) -> Group:
    """Returns the entries of the group that have changed, as they were."""
    taken = set(map(id, weights))
    stays = [id(one) not in taken for one in group["params"]]
    before = {key: group[key] for key in ("params", "param_names") if key in group}
    for key, values in before.items():
        group[key] = [one for one, does in zip(values, stays, strict=True) if does]
    return before


@contextlib.contextmanager
def without_weights(dense: Optimizer) -> Iterator[None]:
    """Inside, it has only dense parameters. Loading makes new groups, so they go by index."""
    before = {
        index: take_out(group, weights)
        for index, group in enumerate(dense.param_groups)
        if (weights := weights_in(group))
    }
    try:
        yield
    finally:
        for index, entries in before.items():
            dense.param_groups[index].update(entries)


def state_of(dense: Optimizer) -> dict[str, Any]:
    with without_weights(dense):
        return type(dense).state_dict(dense)


def load_state(dense: Optimizer, state: dict[str, Any]) -> None:
    with without_weights(dense):
        type(dense).load_state_dict(dense, state)
