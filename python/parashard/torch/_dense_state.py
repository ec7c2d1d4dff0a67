"""All of a model but its tables, as bytes."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from parashard._errors import BadTypeError, BadValueError

State = dict[str, Any]

_FORMAT = 1


@dataclass
class DensePart:
    """Either may be unknown. Without a model, parameters go by their places in the optimizer."""

    model: torch.nn.Module | None
    optimizer: torch.optim.Optimizer | None

    def parameters(self) -> list[torch.Tensor]:
        groups = self.optimizer.param_groups if self.optimizer else []
        return [parameter for group in groups for parameter in group["params"]]

    def encode(self, extra: object = None, rest: State | None = None) -> bytes:
        """Without a model, its state is that of `rest`, but for the optimizer's parameters."""
        if rest is not None:
            with torch.no_grad():
                # These share their memory with the model's state.
                for stored, parameter in zip(rest["parameters"], self.parameters(), strict=False):
                    stored.copy_(parameter)
        model = (rest and rest["model"]) if self.model is None else self.model.state_dict()
        optimizer = self.optimizer and _map(self.optimizer.state_dict(), _without_numpy)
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
            }
        )

    def check(self, state: State, source: str) -> None:
        """Raises unless `restore` would succeed."""
        if self.model is not None and state["model"] is not None:
            _check_shapes(self.model.state_dict(), state["model"], source)
        elif self.optimizer is None and self.model is not None and self.model.state_dict():
            raise BadValueError(
                f"{source} knows its parameters only by their order, so give the optimizer too"
            )
        else:
            _check_shapes(_by_place(self.parameters()), _by_place(state["parameters"]), source)
        if self.optimizer is None or state["optimizer"] is None:
            return
        own = _describe(type(self.optimizer).__name__, self.optimizer.param_groups)
        stored = _describe(state["optimizer_type"], state["optimizer"]["param_groups"])
        if own != stored:
            raise BadValueError(f"{source} has the optimizer {stored}, not {own}")

    def restore(self, state: State) -> None:
        if self.model is not None and state["model"] is not None:
            self.model.load_state_dict(state["model"])
        else:
            with torch.no_grad():
                for parameter, value in zip(self.parameters(), state["parameters"], strict=False):
                    parameter.copy_(value)
        if self.optimizer is not None and state["optimizer"] is not None:
            self.optimizer.load_state_dict(state["optimizer"])

    def restore_rest(self, state: State) -> None:
        """For a model that was unknown to `restore`: what the optimizer does not hold."""
        if self.model is None or state["model"] is None:
            return
        own = self.model.state_dict(keep_vars=True)
        _check_shapes(own, state["model"], "the checkpoint")
        optimized = {id(parameter) for parameter in self.parameters()}
        rest = {
            name: value for name, value in state["model"].items() if id(own[name]) not in optimized
        }
        self.model.load_state_dict(rest, strict=False)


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


def _by_place(parameters: list[torch.Tensor]) -> State:
    return {f"parameter {place}": parameter for place, parameter in enumerate(parameters)}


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
