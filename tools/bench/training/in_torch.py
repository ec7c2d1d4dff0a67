"""Trains a model in PyTorch. Arguments: FOLDER MODEL TABLE THREADS, with a TABLE of TABLES."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

import clicks
from clicks import BATCH, COLUMNS, DIM, SLOTS

ROWS = clicks.KEYS + 1


class DeepFM(nn.Module):
    """`table` gives each id a weight and then a vector."""

    def __init__(self, table: nn.Module, hidden: list[int]) -> None:
        super().__init__()
        self.table = table
        self.linear = nn.Linear(COLUMNS, 1)
        self.column_vectors = nn.Parameter(first_values(torch.empty(COLUMNS, DIM)))
        layers: list[nn.Module] = []
        for inputs, outputs in zip([SLOTS * DIM + COLUMNS, *hidden], hidden, strict=False):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        self.network = nn.Sequential(*layers, nn.Linear(hidden[-1], 1)) if hidden else None

    def forward(self, ids: Tensor, columns: Tensor) -> Tensor:
        rows = self.table(ids)
        weights, vectors, _ = rows.split([1, DIM, rows.shape[2] - 1 - DIM], 2)
        total = vectors.sum(1) + columns @ self.column_vectors
        squares = (vectors * vectors).sum(1) + columns.square() @ self.column_vectors.square()
        output = weights.sum(1) + self.linear(columns) + (total.square() - squares).sum(1, True) / 2
        if self.network is not None:
            output = output + self.network(torch.cat([vectors.flatten(1), columns], 1))
        logits: Tensor = output[:, 0]
        return logits

    def adam(self) -> torch.optim.Optimizer:
        dense = [one for name, one in self.named_parameters() if not name.startswith("table.")]
        return torch.optim.Adam(dense, clicks.DENSE_RATE, fused=True)


def first_values(tensor: Tensor) -> Tensor:
    return tensor.uniform_(-clicks.FIRST_RANGE, clicks.FIRST_RANGE)


class Trainer:
    """A model with its optimizers."""

    def __init__(self, model: DeepFM, *optimizers: torch.optim.Optimizer) -> None:
        self.model = model
        self.optimizers = optimizers

    def prefetch_batch(self, ids: Tensor) -> None:
        """Gets the next batch."""

    def finish(self) -> None:
        """Waits until all steps are applied."""


def sparse(hidden: list[int]) -> Trainer:
    weights = first_values(torch.empty(ROWS, 1 + DIM))
    table = nn.Embedding.from_pretrained(weights, freeze=False, sparse=True)
    adagrad = torch.optim.Adagrad(
        table.parameters(), clicks.SPARSE_RATE, initial_accumulator_value=clicks.FIRST_ACCUMULATOR
    )
    model = DeepFM(table, hidden)
    return Trainer(model, model.adam(), adagrad)


class FusedTable(nn.Module):
    """FBGEMM's, which steps its rows in the backward pass. Their length is a multiple of 4."""

    def __init__(self, rule: str) -> None:
        from fbgemm_gpu import split_table_batched_embeddings_ops_training as tables

        super().__init__()
        self.bags = tables.SplitTableBatchedEmbeddingBagsCodegen(
            [(ROWS, DIM + 4, tables.EmbeddingLocation.HOST, tables.ComputeDevice.CPU)],
            optimizer=tables.OptimType(rule),
            learning_rate=clicks.SPARSE_RATE,
            bounds_check_mode=tables.BoundsCheckMode.NONE,
        )
        first_values(self.bags.split_embedding_weights()[0])
        self.bags.split_optimizer_states()[0][0].fill_(clicks.FIRST_ACCUMULATOR)
        self.offsets = torch.arange(BATCH * SLOTS + 1)

    def forward(self, ids: Tensor) -> Tensor:
        rows: Tensor = self.bags(ids.view(-1), self.offsets)
        return rows.view(*ids.shape, -1)


def fused(rule: str, hidden: list[int]) -> Trainer:
    model = DeepFM(FusedTable(rule), hidden)
    return Trainer(model, model.adam())


class OnServer(Trainer):
    def __init__(self, hidden: list[int]) -> None:
        import parashard as ps

        rule = ps.optim.Adagrad(
            clicks.SPARSE_RATE, initial_accumulator_value=clicks.FIRST_ACCUMULATOR
        )
        start = ps.init.Uniform(-clicks.FIRST_RANGE, clicks.FIRST_RANGE)
        self.table = ps.connect().sparse_table("ids", 1 + DIM, optimizer=rule, initializer=start)
        model = DeepFM(ps.torch.Embedding(self.table), hidden)
        self.prefetch = ps.torch.prefetch
        super().__init__(model, ps.torch.DistributedOptimizer(model.adam(), model, "async"))

    def prefetch_batch(self, ids: Tensor) -> None:
        self.prefetch({self.model.table: ids})

    def finish(self) -> None:
        self.table.pull([0])


TABLES: dict[str, Callable[[list[int]], Trainer]] = {
    "sparse": sparse,
    "fbgemm": lambda hidden: fused("exact_adagrad", hidden),
    "fbgemm-rowwise": lambda hidden: fused("exact_row_wise_adagrad", hidden),
    "parashard": OnServer,
}


def batches(data: clicks.Clicks) -> list[tuple[Tensor, ...]]:
    return list(zip(*(torch.from_numpy(array).split(BATCH) for array in data), strict=True))


def main(folder: Path, model_name: str, table: str, threads: int) -> None:
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    torch.sparse.check_sparse_tensor_invariants.disable()
    trainer = TABLES[table](clicks.HIDDEN[model_name])
    train, test = batches(clicks.Clicks.read(folder, "train")), clicks.Clicks.read(folder, "test")
    start = time.perf_counter()
    for step, (labels, columns, ids) in enumerate(train, 1):
        if step < len(train):
            trainer.prefetch_batch(train[step][2])
        logits = trainer.model(ids, columns)
        nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum").backward()
        for optimizer in trainer.optimizers:
            optimizer.step()
            optimizer.zero_grad()
    trainer.finish()
    rate = len(train) * BATCH / (time.perf_counter() - start)
    trainer.model.eval()
    with torch.no_grad():
        scores = torch.cat([trainer.model(ids, columns) for _, columns, ids in batches(test)])
    clicks.report(rate, test, scores.numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))
