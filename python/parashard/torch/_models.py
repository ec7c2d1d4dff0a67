"""Well-known recommendation models, for a job. Each also serves as an example to copy."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from parashard.torch._job_inputs import Batch, Features


def _mlp(inputs: int, widths: Sequence[int], dropout: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise([inputs, *widths]):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers)


def _head(inputs: int, features: Features, outputs: int) -> nn.Sequential:
    """The job's hidden layers, and a linear one."""
    last = [inputs, *features.hidden][-1]
    return nn.Sequential(_mlp(inputs, features.hidden, features.dropout), nn.Linear(last, outputs))


class DCNv2(nn.Module):
    """Deep & Cross Network V2 (Wang et al., 2021), with the two networks in parallel.

    Each of the `layers` cross layers gives x0 * (W x + b) + x. With a `rank`, W has that rank.
    """

    def __init__(self, features: Features, layers: int = 2, rank: int | None = None) -> None:
        super().__init__()
        width = features.width
        self.crosses = nn.ModuleList(
            nn.Linear(width, width)
            if rank is None
            else nn.Sequential(nn.Linear(width, rank, bias=False), nn.Linear(rank, width))
            for _ in range(layers)
        )
        self.crossed_output = nn.Linear(width, features.labels, bias=False)
        self.deep = _head(width, features, features.labels)

    def forward(self, batch: Batch) -> Any:
        first = crossed = batch.flat
        for cross in self.crosses:
            crossed = first * cross(crossed) + crossed
        return self.crossed_output(crossed) + self.deep(first)


class DLRM(nn.Module):
    """The Deep Learning Recommendation Model (Naumov et al., 2019).

    The `bottom` layers make one vector of the dense values. The top layers see that vector, and the
    dot product of each pair among it and the slots' vectors.
    """

    def __init__(self, features: Features, bottom: Sequence[int] = (64,)) -> None:
        super().__init__()
        dense = len(features.dense)
        self.bottom = _mlp(dense, [*bottom, features.dim], 0) if dense else None
        vectors = len(features.slots) + bool(dense)
        if vectors < 2:
            raise ValueError("DLRM needs two slots, or a slot and a dense column")
        self.pairs = torch.triu_indices(vectors, vectors, 1)
        inputs = self.pairs.shape[1] + features.dim * bool(dense)
        self.top = _head(inputs, features, features.labels)

    def forward(self, batch: Batch) -> Any:
        dense = [] if self.bottom is None else [self.bottom(batch.dense)]
        vectors = torch.cat([batch.embeddings, *(vector[:, None] for vector in dense)], 1)
        products = (vectors @ vectors.mT)[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([*dense, products], 1))


class DIN(nn.Module):
    """The Deep Interest Network (Zhou et al., 2018).

    A small network weighs each id of the slot `history` by how it bears on the slot `target`. As in
    the paper, the weights are not normalized, so their sum shows how strong the interest is.
    """

    def __init__(self, features: Features, history: str, target: str, units: int = 36) -> None:
        super().__init__()
        self.history, self.target = history, target
        self.activation = nn.Sequential(
            nn.Linear(3 * features.dim, units), nn.PReLU(), nn.Linear(units, 1)
        )
        self.top = _head(features.width + 2 * features.dim, features, features.labels)

    def forward(self, batch: Batch) -> Any:
        # The padding is zeros, so it adds nothing to the sum.
        items, _ = batch.sequence(self.history)
        target = batch[self.target]
        targets = target[:, None].expand_as(items)
        weights = self.activation(torch.cat([items, items * targets, targets], 2))
        interest = (weights * items).sum(1)
        return self.top(torch.cat([batch.flat, interest, interest * target], 1))


class MMoE(nn.Module):
    """Multi-gate Mixture-of-Experts (Ma et al., 2018), for several labels.

    The `experts` have the job's hidden layers. Each label mixes them by a gate of its own, and has
    a tower of the width `tower`.
    """

    def __init__(self, features: Features, experts: int = 4, tower: int = 16) -> None:
        super().__init__()
        width, labels = features.width, range(features.labels)
        mixed = [width, *features.hidden][-1]
        self.experts = nn.ModuleList(
            _mlp(width, features.hidden, features.dropout) for _ in range(experts)
        )
        self.gates = nn.ModuleList(nn.Linear(width, experts, bias=False) for _ in labels)
        self.towers = nn.ModuleList(
            nn.Sequential(_mlp(mixed, [tower], 0), nn.Linear(tower, 1)) for _ in labels
        )

    def forward(self, batch: Batch) -> Any:
        inputs = batch.flat
        opinions = torch.stack([expert(inputs) for expert in self.experts], 1)
        outputs = [
            tower((gate(inputs).softmax(1)[:, :, None] * opinions).sum(1))
            for gate, tower in zip(self.gates, self.towers, strict=True)
        ]
        return torch.cat(outputs, 1)


class TwoTower(nn.Module):
    """A two-tower model (Huang et al., 2013; Yi et al., 2019), trained on labelled pairs.

    Each tower maps its columns to a unit vector of the length `size`, and sees nothing of the
    other's. The output is their cosine, with a learnt temperature and bias.
    """

    def __init__(
        self, features: Features, user: Sequence[str], item: Sequence[str], size: int = 16
    ) -> None:
        super().__init__()
        self.inputs = [
            features.derived_from([names] if isinstance(names, str) else names)
            for names in (user, item)
        ]
        self.towers = nn.ModuleList(
            _head(len(slots) * features.dim + len(dense), features, size)
            for slots, dense in self.inputs
        )
        self.scale = nn.Parameter(torch.full([features.labels], 4.0))
        self.bias = nn.Parameter(torch.zeros(features.labels))

    def forward(self, batch: Batch) -> Any:
        user, item = (
            tower(torch.cat([batch.embeddings[:, slots].flatten(1), batch.dense[:, dense]], 1))
            for tower, (slots, dense) in zip(self.towers, self.inputs, strict=True)
        )
        return self.scale * torch.cosine_similarity(user, item)[:, None] + self.bias
