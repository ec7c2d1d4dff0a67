"""One all-reduce of sync mode: the dense gradients, and what each trainer is waiting for."""

import enum
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import torch

from parashard._cluster._trainers import UNEVEN_DATA, Trainers
from parashard._collectives import _operations
from parashard._errors import BadTypeError, BadValueError, PeerError


class Intent(enum.IntEnum):
    """What a trainer waits for in a round. Those with the lowest go on, and the others wait."""

    END_BACKWARD = 1
    SUM_ROWS = 2
    STEP = 3
    JOIN = 4  # It has run out of data.


class RoundResult(NamedTuple):
    """What all trainers learn in a round."""

    intents: list[Intent]
    failed: list[int]  # The trainers whose step is wrong.
    changed_rates: bool  # A trainer has changed a table's learning rate for this step.
    has_rows: list[bool]  # For each table, whether any trainer has a gradient.

    def active(self) -> list[int]:
        return [rank for rank, intent in enumerate(self.intents) if intent != Intent.JOIN]


class _Flags(NamedTuple):
    """A trainer's control values in a round. The all-reduce gives their sums."""

    # These two have an entry for each trainer, which the others leave at 0.
    intents: list[float]  # Eight times the optimizer's tag, plus the intent.
    failed: list[float]
    has_new_gradients: float
    changed_rates: float
    has_rows: list[float]

    @classmethod
    def blank(cls, trainers: int, tables: int) -> "_Flags":
        return cls([0] * trainers, [0] * trainers, 0, 0, [0] * tables)

    def pack(self) -> list[float]:
        return [
            *self.intents,
            *self.failed,
            self.has_new_gradients,
            self.changed_rates,
            *self.has_rows,
        ]

    def unpack(self, words: Iterator[float]) -> "_Flags":
        """Takes from `words` flags of the same sizes as these."""

        def take(like: list[float]) -> list[float]:
            return list(itertools.islice(words, len(like)))

        return _Flags(
            take(self.intents), take(self.failed), next(words), next(words), take(self.has_rows)
        )


class Averager:
    """Averages gradients over all trainers, also those that have run out of data, as DDP does."""

    def __init__(self, trainers: Trainers, run_id: int) -> None:
        self._trainers = trainers
        self._tag = run_id % 2**16  # Tells the rounds of several optimizers apart.
        self._buffer = torch.empty(0)
        self._spare: dict[int, torch.Tensor] = {}  # By index, for gradients that only others have.
        # How many trainers hold the average as their gradients, or 0 if this one does not.
        self._holders = 0
        # All trainers agree on these two. A round with no gradients to send is a few bytes, and
        # one that has them needs no round before it if it is expected.
        self._expects_gradients = True
        self._has_sent_gradients = False

    def reserve(self, parameters: list[torch.Tensor], device: torch.device, tables: int) -> None:
        """Takes all memory that the next `run` may need."""
        learning = [parameter for parameter in parameters if parameter.requires_grad]
        self._pieces(learning, device, len(_Flags.blank(self._trainers.count, tables).pack()))
        self._spare = {
            index: torch.empty_like(parameter)
            for index, parameter in enumerate(learning)
            if parameter.grad is None
        }

    def note_averaged(self) -> None:
        """DistributedDataParallel has done it."""
        self._holders = self._trainers.count

    def reopen(self, parameters: list[torch.Tensor]) -> None:
        """Before more is added to the gradients, makes their mean over all trainers the average."""
        is_partial, holders, self._holders = self.holds_partial_average(), self._holders, 0
        if is_partial:
            for parameter in parameters:
                if parameter.grad is not None:
                    parameter.grad.detach().mul_(self._trainers.count / holders)

    def holds_average(self) -> bool:
        return self._holders > 0

    def holds_partial_average(self) -> bool:
        """Whether `reopen` will change the gradients, as some trainers have run out of data."""
        return 0 < self._holders < self._trainers.count

    def _pieces(
        self, learning: list[torch.Tensor], own_device: torch.device | None, flags: int
    ) -> list[torch.Tensor]:
        """Of the buffer: one for each gradient, and one for the flags and who has which."""
        sizes = [parameter.numel() for parameter in learning] + [flags + len(learning)]
        is_wide = any(parameter.dtype is torch.float64 for parameter in learning)
        dtype = torch.float64 if is_wide else torch.float32
        device = own_device or torch.device("cpu")
        held = self._buffer
        if (len(held), held.dtype, held.device) != (sum(sizes), dtype, device):
            self._buffer = torch.empty(sum(sizes), dtype=dtype, device=device)
        return list(self._buffer.split_with_sizes(sizes))

    @torch.no_grad()
    def run(
        self, parameters: list[torch.Tensor], own: RoundResult, own_device: torch.device | None
    ) -> RoundResult:
        """Runs a round. If any trainer has new gradients, the active ones then have the average.

        `own` is as if this trainer were alone. Gradients travel from `own_device`, which no other
        trainer has, or else through the host.
        """
        count, rank = self._trainers.count, self._trainers.rank
        takes_part = own.intents[0] != Intent.JOIN and not own.failed
        flags = _Flags.blank(count, 0)._replace(
            has_new_gradients=takes_part and not self._holders,
            changed_rates=own.changed_rates,
            has_rows=list(own.has_rows),
        )
        flags.intents[rank], flags.failed[rank] = 8 * self._tag + own.intents[0], bool(own.failed)
        if self._expects_gradients:
            totals = self._average(parameters, flags, takes_part, own_device)
        else:
            words = torch.tensor(flags.pack(), dtype=torch.float32, device="cpu")
            totals = flags.unpack(iter(self._all_reduce(words).tolist()))
            if totals.has_new_gradients:
                totals = self._average(parameters, flags, takes_part, own_device)
        self._spare = {}
        if any(int(word) // 8 != self._tag for word in totals.intents):
            raise BadValueError(
                "the trainers are averaging the gradients of different optimizers. With several, "
                "run backward() inside the no_sync() of those that not all trainers reach."
            )
        result = RoundResult(
            [Intent(int(word) % 8) for word in totals.intents],
            _nonzero(totals.failed),
            bool(totals.changed_rates),
            [bool(word) for word in totals.has_rows],
        )
        if totals.has_new_gradients:
            self._has_sent_gradients = True
            self._holders = len(result.active()) if takes_part else 0
        self._expects_gradients = False
        if min(result.intents) >= Intent.STEP:
            self._expects_gradients, self._has_sent_gradients = self._has_sent_gradients, False
            self._holders = 0
        return result

    def _average(
        self,
        parameters: list[torch.Tensor],
        flags: _Flags,
        takes_part: bool,
        own_device: torch.device | None,
    ) -> _Flags:
        """Returns the sums of the flags."""
        count, packed = self._trainers.count, flags.pack()
        learning = [parameter for parameter in parameters if parameter.requires_grad]
        *pieces, words = self._pieces(learning, own_device, len(packed))
        gradients = [parameter.grad if takes_part else None for parameter in learning]
        for piece, gradient in zip(pieces, gradients, strict=True):
            if gradient is None:
                piece.zero_()
            else:
                piece.view(gradient.shape).copy_(gradient)
        # Where some have run out of data, those that hold the average stand in for them.
        self._buffer.div_(self._holders or count)
        own = packed + [gradient is not None for gradient in gradients]
        words.copy_(torch.tensor(own, dtype=words.dtype, device="cpu"))
        self._all_reduce(self._buffer)
        sums = iter(words.tolist())
        totals, have_gradients = flags.unpack(sums), list(sums)
        is_new = takes_part and totals.has_new_gradients and not any(totals.failed)
        for index in _nonzero(have_gradients) if is_new else ():
            parameter = learning[index]
            if parameter.grad is None:
                spare = self._spare.get(index)
                parameter.grad = torch.empty_like(parameter) if spare is None else spare
            parameter.grad.copy_(pieces[index].view(parameter.shape))
        return totals

    def _all_reduce(self, values: torch.Tensor) -> torch.Tensor:
        try:
            _operations.all_reduce(values)
        except (BadValueError, PeerError) as error:
            self._buffer = torch.empty(0)
            raise type(error)(
                f"not all trainers have come to this step: {error}. {UNEVEN_DATA}"
            ) from None
        return values


def are_averageable(parameters: list[torch.Tensor]) -> bool:
    return not any(
        parameter.is_complex() or (parameter.grad is not None and parameter.grad.is_sparse)
        for parameter in parameters
        if parameter.requires_grad
    )


def check_averageable(parameters: list[torch.Tensor]) -> None:
    if not are_averageable(parameters):
        raise BadTypeError(
            "trainers can average only real, dense gradients. Make a torch.nn.Embedding "
            "with sparse=False, or put its rows in a table."
        )


def _nonzero(flags: list[float]) -> list[int]:
    return [index for index, flag in enumerate(flags) if flag]
