"""What a job gives its PyTorch module."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from parashard._errors import UnknownNameError


@dataclass(frozen=True)
class Features:
    """The inputs and the settings of a job's model. Names are in lower case.

    `slots` are the sparse columns, then "NAME.buckets" for dense ones, then crosses as "A*B".
    `labels` is the number of labels, and the others are the job's keys of those names.
    """

    dense: tuple[str, ...]
    slots: tuple[str, ...]
    dim: int
    labels: int
    hidden: tuple[int, ...]
    dropout: float

    @property
    def width(self) -> int:
        """That of `Batch.flat`."""
        return len(self.slots) * self.dim + len(self.dense)

    def index(self, slot: str) -> int:
        """The place of a slot in `Batch.embeddings`."""
        if slot.lower() not in self.slots:
            raise UnknownNameError(f"there is no slot {slot!r}. The slots are {list(self.slots)}")
        return self.slots.index(slot.lower())

    def derived_from(self, columns: Iterable[str]) -> tuple[list[int], list[int]]:
        """The places of the slots and of the dense values that come from `columns` alone."""
        wanted = {column.lower() for column in columns}
        sources = [set(slot.removesuffix(".buckets").split("*")) for slot in self.slots]
        stems = [re.sub(r"\[\d+\]$", "", name) for name in self.dense]
        if unknown := wanted.difference(stems, *sources):
            raise UnknownNameError(f"there is no column {min(unknown)!r}")
        return (
            [place for place, names in enumerate(sources) if names <= wanted],
            [place for place, stem in enumerate(stems) if stem in wanted],
        )


class Batch:
    """The features of some samples. Each id has a linear weight and a vector, which are trained.

    `dense` is shaped [samples, dense values], and is scaled.
    """

    def __init__(
        self, features: Features, dense: torch.Tensor, counts: torch.Tensor, rows: torch.Tensor
    ) -> None:
        """`counts` has the ids of each sample's slots, and `rows` the weighted row of each id."""
        self.dense = dense
        self._features = features
        self._counts = counts
        self._rows = rows

    @functools.cached_property
    def _pooled(self) -> torch.Tensor:
        cells = torch.repeat_interleave(self._counts.flatten())
        sums = self._rows.new_zeros(self._counts.numel(), self._rows.shape[1])
        return sums.index_add(0, cells, self._rows).view(*self._counts.shape, self._rows.shape[1])

    @property
    def embeddings(self) -> torch.Tensor:
        """Each slot's pooled vector, as [samples, slots, dim]."""
        return self._pooled[:, :, 1:]

    @property
    def linear(self) -> torch.Tensor:
        """The sum of the ids' linear weights, as [samples, 1]."""
        return self._pooled[:, :, :1].sum(1)

    @property
    def flat(self) -> torch.Tensor:
        """The pooled vectors and then the dense values, as [samples, width]."""
        return torch.cat([self.embeddings.flatten(1), self.dense], 1)

    def __getitem__(self, slot: str) -> torch.Tensor:
        """One slot's pooled vector, as [samples, dim]."""
        return self.embeddings[:, self._features.index(slot)]

    def sequence(self, slot: str) -> tuple[torch.Tensor, torch.Tensor]:
        """A slot's vectors in their order, as [samples, longest, dim], and a mask of the real ones.

        Zeros pad the end of a shorter sequence.
        """
        place = self._features.index(slot)
        counts = self._counts[:, place]
        starts = self._counts.flatten().cumsum(0).view_as(self._counts)[:, place] - counts
        steps = torch.arange(max(int(counts.max()), 1))
        mask = steps < counts[:, None]
        vectors = self._rows.new_zeros(*mask.shape, self._features.dim)
        vectors[mask] = self._rows.index_select(0, (starts[:, None] + steps)[mask])[:, 1:]
        return vectors, mask
