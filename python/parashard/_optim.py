"""The rules that `parashard.optim` offers."""

import dataclasses
from typing import ClassVar

from parashard import _core
from parashard._common import _arguments
from parashard._errors import BadTypeError


@dataclasses.dataclass(frozen=True)
class Rule:
    _kind: ClassVar[str]

    def __post_init__(self) -> None:
        self._to_core()

    def _to_core(self) -> _core.Optimizer:
        given = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if "betas" in given:
            betas = given.pop("betas")
            if not isinstance(betas, tuple | list) or len(betas) != 2:
                raise BadTypeError(f"betas must be a pair of numbers, not {betas!r}")
            given["beta1"], given["beta2"] = betas
        given["decouples_decay"] = float(isinstance(self, AdamW))
        return _core.Optimizer(
            self._kind, {name: _arguments.real_number(name, value) for name, value in given.items()}
        )


@dataclasses.dataclass(frozen=True)
class SGD(Rule):
    """Plain gradient descent. It keeps no state."""

    _kind = "sgd"
    lr: float = 1e-3
    _: dataclasses.KW_ONLY
    weight_decay: float = 0


@dataclasses.dataclass(frozen=True)
class _Accumulating(Rule):
    lr: float = 1e-2
    _: dataclasses.KW_ONLY
    weight_decay: float = 0
    initial_accumulator_value: float = 0
    eps: float = 1e-10


class Adagrad(_Accumulating):
    """Keeps the sum of squared gradients for each weight."""

    _kind = "adagrad"


class RowwiseAdagrad(_Accumulating):
    """Keeps one sum for each row, of its mean squared gradients. Not for dense tables."""

    _kind = "rowwise_adagrad"


@dataclasses.dataclass(frozen=True)
class Adam(Rule):
    """Keeps two means for each weight, and a step count for each row."""

    _kind = "adam"
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0


@dataclasses.dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose weight decay shrinks the weights, and stays out of the two means."""

    weight_decay: float = 1e-2


@dataclasses.dataclass(frozen=True)
class Ftrl(Rule):
    """FTRL-Proximal (McMahan et al., 2013), whose alpha is `lr`. With `l1`, small weights are 0."""

    _kind = "ftrl"
    lr: float = 0.1
    _: dataclasses.KW_ONLY
    beta: float = 1
    l1: float = 0
    l2: float = 0
    initial_accumulator_value: float = 0
