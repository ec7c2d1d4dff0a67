"""When a key gets its row. Until then its pushes are counted, but not applied."""

from dataclasses import dataclass

from parashard._common import _arguments
from parashard._errors import BadTypeError, BadValueError


@dataclass(frozen=True)
class CountFilterEntry:
    """Admits a key once it has been shown `count_filter` times."""

    count_filter: int

    def __post_init__(self) -> None:
        _arguments.whole_number("count_filter", self.count_filter, 0, 2**24)


@dataclass(frozen=True)
class ProbabilityEntry:
    """Admits a key with this chance at each push."""

    probability: float

    def __post_init__(self) -> None:
        if not 0 < _arguments.real_number("probability", self.probability) <= 1:
            raise BadValueError(
                f"probability must be above 0 and at most 1, not {self.probability}"
            )


Admission = CountFilterEntry | ProbabilityEntry | None


def to_core(admission: Admission) -> tuple[int, float]:
    if isinstance(admission, CountFilterEntry):
        return int(admission.count_filter), 1
    if isinstance(admission, ProbabilityEntry):
        return 0, float(admission.probability)
    if admission is None:
        return 0, 1
    raise BadTypeError(
        "admission must be None, or a CountFilterEntry or ProbabilityEntry of "
        f"parashard.distributed, not {admission!r}"
    )
