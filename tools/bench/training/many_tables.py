"""Times one DeepFM with two tables for each feature, on a server and in plain PyTorch.

Arguments: RULE ROUNDS, with a RULE of RULES. Both models run in the same loop, with no prefetch.
"""

import copy
import functools
import os
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

import parashard as ps
from clicks import BATCH, COLUMNS, DIM, FIRST_RANGE, SLOTS

IDS = 50_000  # Of each feature.
STEPS = 40  # Of one turn.
RULES: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "Adagrad": functools.partial(torch.optim.Adagrad, lr=0.05, initial_accumulator_value=1e-3),
    "SGD": functools.partial(torch.optim.SGD, lr=0.1),
}

Batch = tuple[Tensor, Tensor, Tensor]


class DeepFM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vectors = nn.ModuleList(make_table(DIM) for _ in range(SLOTS))
        self.weights = nn.ModuleList(make_table(1) for _ in range(SLOTS))
        self.network = nn.Sequential(
            *(nn.Linear(SLOTS * DIM + COLUMNS, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU()),
            nn.Linear(32, 1),
        )

    def forward(self, ids: Tensor, columns: Tensor) -> Tensor:
        vectors = torch.stack([table(ids[:, i]) for i, table in enumerate(self.vectors)], 1)
        weights = torch.cat([table(ids[:, i]) for i, table in enumerate(self.weights)], 1)
        pairs = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1) / 2
        deep = self.network(torch.cat([vectors.flatten(1), columns], 1))
        logits: Tensor = weights.sum(1) + pairs + deep[:, 0]
        return logits


def make_table(dim: int) -> nn.Embedding:
    rows = torch.empty(IDS, dim).uniform_(-FIRST_RANGE, FIRST_RANGE)
    table: nn.Embedding = nn.Embedding.from_pretrained(rows, freeze=False, sparse=True)
    return table


def draw_batch() -> Batch:
    """Ids follow Zipf's law, and a click depends on the sum of their effects."""
    odds = torch.arange(1, IDS + 1) ** -1.1
    ids = torch.multinomial(odds, BATCH * SLOTS, replacement=True).view(BATCH, SLOTS)
    labels = torch.bernoulli((ids + torch.arange(SLOTS)).sin().sum(1).div(3).sigmoid())
    return ids, torch.randn(BATCH, COLUMNS), labels


def take_turn(
    model: nn.Module, optimizer: torch.optim.Optimizer, batches: list[Batch]
) -> tuple[float, float]:
    """Returns the milliseconds of a step, and the last loss."""
    start = time.perf_counter()
    for ids, columns, labels in batches:
        optimizer.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(model(ids, columns), labels)
        loss.backward()
        optimizer.step()
    for layer in model.modules():
        if isinstance(layer, ps.torch.Embedding):
            layer.table.pull([0])  # This waits until the last step is applied.
            break
    return 1000 * (time.perf_counter() - start) / len(batches), loss.item()


def main(rule: str, rounds: int) -> None:
    client = ps.connect()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.sparse.check_sparse_tensor_invariants.disable()
    plain = DeepFM()
    ours = ps.torch.shard(copy.deepcopy(plain), client)
    systems = [
        (ours, ps.torch.DistributedOptimizer(RULES[rule](ours.parameters()), ours)),
        (plain, RULES[rule](plain.parameters())),
    ]
    figures = []
    # The first round warms up. In each, a system's time is the better of one thread and of all.
    for _ in range(1 + rounds):
        times = []
        for threads in {1, len(os.sched_getaffinity(0))}:
            torch.set_num_threads(threads)
            batches = [draw_batch() for _ in range(STEPS)]
            own_times, losses = zip(*(take_turn(*one, batches) for one in systems), strict=True)
            if not abs(losses[0] - losses[1]) < 1e-3:
                sys.exit(f"the two models have the different losses {losses}")
            times.append(own_times)
        figures.append([min(column) for column in zip(*times, strict=True)])
    print("figures:", *(figure for pair in figures[1:] for figure in pair))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
