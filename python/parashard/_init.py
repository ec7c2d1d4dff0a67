"""The initializers that `parashard.init` offers."""

import sys
from dataclasses import dataclass

from parashard._common import _arguments

_Settings = tuple[str, float, float, int]


class Initializer:
    def __post_init__(self) -> None:
        self._to_core()

    def _to_core(self) -> _Settings:
        return "zeros", 0, 0, 0


def _checked(kind: str, seed: int, **numbers: float) -> _Settings:
    a, b = (_arguments.real_number(name, value) for name, value in numbers.items())
    return kind, a, b, _arguments.whole_number("seed", seed, 0, 2**64 - 1)


def default_seed() -> int:
    """It follows `torch.manual_seed` in a process that has PyTorch, but draws no number from it."""
    if (torch := sys.modules.get("torch")) is None:
        return 0
    generator = torch.Generator("cpu").set_state(torch.get_rng_state())
    return int(torch.randint(2**62, (), generator=generator, device="cpu"))


@dataclass(frozen=True)
class Zeros(Initializer):
    """All zeros."""


@dataclass(frozen=True)
class Uniform(Initializer):
    """Drawn evenly between `low` and `high`."""

    low: float = -0.01
    high: float = 0.01
    seed: int = 0

    def _to_core(self) -> _Settings:
        return _checked("uniform", self.seed, low=self.low, high=self.high)


@dataclass(frozen=True)
class Normal(Initializer):
    """Drawn from a normal distribution."""

    mean: float = 0
    std: float = 0.01
    seed: int = 0

    def _to_core(self) -> _Settings:
        return _checked("normal", self.seed, mean=self.mean, std=self.std)
