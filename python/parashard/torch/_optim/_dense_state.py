"""All of a model but its tables, as bytes."""

import io
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parashard._errors import BadTypeError, BadValueError
from parashard.torch._optim import _wrapped
from parashard.torch._optim._rates import TableGroups
from parashard.torch._row_state import dense_state_of, without_rows
from parashard.torch._weight import dense_parameters

State = dict[str, Any]

_FORMAT = 1

WEIGHTS_ONLY = "To load the weights alone, pass weights_only=True."


@dataclass
class DensePart:
    """A model's dense parameters and optimizer state. Either of the two may be unknown.

    Without a model, parameters are matched by their order in the optimizer.
    """

    model: torch.nn.Module | None
    optimizer: torch.optim.Optimizer | None
    groups: TableGroups | None = None

    def parameters(self) -> list[torch.Tensor]:
        """Those of the optimizer."""
        return _wrapped.parameters_of(self.optimizer) if self.optimizer else []

    def other_parameters(self) -> list[torch.Tensor]:
        """Those of the model that the optimizer lacks."""
        own = set(map(id, self.parameters()))
        whole = [] if self.model is None else dense_parameters(self.model)
        return [parameter for parameter in whole if id(parameter) not in own]

    def encode(
        self, extra: object = None, rest: State | None = None, about_tables: State | None = None
    ) -> bytes:
        """Without a model, its state is that of `rest`, but for the optimizer's parameters."""
        if rest is not None:
            with torch.no_grad():
                # These share their memory with the model's state.
                for stored, parameter in zip(rest["parameters"], self.parameters(), strict=False):
                    stored.copy_(parameter)
        model = (rest and rest["model"]) if self.model is None else dense_state_of(self.model)
        optimizer = self.optimizer and _map(_wrapped.state_of(self.optimizer), _without_numpy)
        extra = _map(extra, _without_numpy)
        _check_storable("extra", extra)
        _check_storable("the optimizer's state", optimizer)
        _check_storable("the model's state", model and dict(model))
        own = [parameter.detach() for parameter in self.parameters()]
        return _dump(
            {
                "format": _FORMAT,
                "model": model,
                "parameters": rest["parameters"] if rest else own,
                "optimizer_type": type(self.optimizer).__name__,
                "optimizer": optimizer,
                "extra": extra,
                "table_groups": self.groups and _map(self.groups.state(), _without_numpy),
                **(about_tables or {}),
            }
        )

    def check(self, state: State, source: str) -> None:
        """Raises unless `restore` would succeed."""
        if self.model is not None and state["model"] is not None:
            own = dense_state_of(self.model)
            _check_shapes(own, _named_as(own, state["model"]), source)
        elif self.optimizer is None and self.model is not None and dense_state_of(self.model):
            raise BadValueError(
                f"{source} knows its parameters only by their order, so give the optimizer too"
            )
        else:
            _check_shapes(_by_index(self.parameters()), _by_index(state["parameters"]), source)
        if self.optimizer is None or state["optimizer"] is None:
            return
        with _wrapped.without_weights(self.optimizer):
            wanted = _describe(type(self.optimizer).__name__, self.optimizer.param_groups)
        stored = _describe(state["optimizer_type"], state["optimizer"]["param_groups"])
        if wanted != stored:
            raise BadValueError(
                f"{source} has the optimizer {stored}, not {wanted}. {WEIGHTS_ONLY}"
            )

    def restore(self, state: State) -> None:
        if self.model is not None and state["model"] is not None:
            stored = _named_as(dense_state_of(self.model), state["model"])
            with without_rows():
                self.model.load_state_dict(stored)
        else:
            with torch.no_grad():
                for parameter, value in zip(self.parameters(), state["parameters"], strict=False):
                    parameter.copy_(value)
        if self.optimizer is not None and state["optimizer"] is not None:
            _wrapped.load_state(self.optimizer, state["optimizer"])

    def restore_rest(self, state: State) -> None:
        """For a model that was unknown to `restore`: what the optimizer does not hold."""
        if self.model is None or state["model"] is None:
            return
        own = dense_state_of(self.model, keep_vars=True)
        stored = _named_as(own, state["model"])
        _check_shapes(own, stored, "the checkpoint")
        optimized = {id(parameter) for parameter in self.parameters()}
        rest = {name: value for name, value in stored.items() if id(own[name]) not in optimized}
        with without_rows():
            self.model.load_state_dict(rest, strict=False)


def bare_names(names: Iterable[str]) -> list[str]:
    """Without what torch.compile and DistributedDataParallel put in the names of a state dict."""
    bare = [name.replace("_orig_mod.", "") for name in names]
    while bare and all(name.startswith("module.") for name in bare):
        bare = [name.removeprefix("module.") for name in bare]
    return bare


def _named_as(own: State, stored: State) -> State:
    """Returns `stored` with the names of `own`, where either is of a wrapped model."""
    if own.keys() == stored.keys():
        return stored
    names = dict(zip(bare_names(own), own, strict=True))
    return {
        names.get(bare, bare): value
        for bare, value in zip(bare_names(stored), stored.values(), strict=True)
    }


def decode(data: bytes) -> State:
    state: State = _load(data)
    if state["format"] > _FORMAT:
        raise BadValueError("the checkpoint's dense part was saved by a later parashard")
    return state


def _map(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: _map(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map(item, change) for item in value)
    return change(value)


def _without_numpy(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _check_storable(name: str, value: object) -> None:
    """Loading runs no code, so it takes only plain values."""
    value = _map(value, lambda item: "tensor" if type(item) is torch.Tensor else item)
    try:
        _load(_dump(value))
    except (pickle.PickleError, AttributeError, TypeError):
        raise BadTypeError(
            f"{name} may hold only tensors, Python's numbers and strings, None, and lists, "
            f"tuples and dicts of those, unlike {value!r:.200}"
        ) from None


def _dump(value: object) -> bytes:
    stream = io.BytesIO()
    torch.save(value, stream)
    return stream.getvalue()


def _load(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


def _by_index(parameters: list[torch.Tensor]) -> State:
    return {f"parameter {index}": parameter for index, parameter in enumerate(parameters)}


def _describe(kind: str, groups: list[dict[str, Any]]) -> str:
    return f"{kind} with groups of {[len(group['params']) for group in groups]} parameters"


def _check_shapes(own: State, stored: State, source: str) -> None:
    for name in stored:
        if name not in own:
            raise BadValueError(f"{source} has {name}, which this model lacks")
    for name, value in own.items():
        if name not in stored:
            raise BadValueError(f"{source} lacks this model's {name}")
        if (
            isinstance(value, torch.Tensor)
            and not torch.nn.parameter.is_lazy(value)
            and value.shape != stored[name].shape
        ):
            raise BadValueError(
                f"{source} has {name} in the shape {tuple(stored[name].shape)}, but this "
                f"model in {tuple(value.shape)}"
            )
