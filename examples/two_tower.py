"""A two-tower recommender on Parquet files, whose two towers share one table of items.

It needs pyarrow: pip install pyarrow

python examples/two_tower.py generate clicks
python examples/two_tower.py train clicks
parashard launch --server_num 2 --trainer_num 2 examples/two_tower.py train clicks
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from torch import nn

import parashard as ps
from parashard import distributed as dist

DIM, BATCH, GENRES = 16, 128, 25


class Batch(NamedTuple):
    users: NDArray[np.uint64]
    history: NDArray[np.uint64]  # The items that all these users had clicked before, in a row.
    starts: NDArray[np.int64]  # Where each user's begin.
    items: NDArray[np.uint64]


def read(files: list[Path]) -> Iterator[Batch]:
    for file in files:
        for rows in pq.ParquetFile(file).iter_batches(BATCH):
            lengths = rows["history"].value_lengths().to_numpy()
            yield Batch(
                ps.hash(rows["user"], "user"),
                ps.hash(rows["history"].flatten(), "item"),
                np.cumsum(lengths) - lengths,
                ps.hash(rows["item"], "item"),
            )


class TwoTower(nn.Module):
    def __init__(self, client: ps.Client) -> None:
        super().__init__()
        rule = ps.optim.RowwiseAdagrad(lr=0.05)
        items = client.sparse_table("items", DIM, rule)
        # A user gets a row of their own only at their third click.
        users = client.sparse_table("users", DIM, rule, ps.init.Zeros(), dist.CountFilterEntry(3))
        self.user = ps.torch.Embedding(users)
        self.history = ps.torch.EmbeddingBag(items, mode="mean")
        self.item = ps.torch.Embedding(items)
        self.tower = nn.Sequential(nn.Linear(2 * DIM, 64), nn.ReLU(), nn.Linear(64, DIM))

    def forward(self, batch: Batch) -> torch.Tensor:
        """Scores each user of the batch against each of its items."""
        known = torch.cat([self.user(batch.users), self.history(batch.history, batch.starts)], 1)
        scores: torch.Tensor = self.tower(known) @ self.item(batch.items).T
        return scores


def train(folder: Path) -> None:
    model = TwoTower(ps.connect())
    optimizer = ps.torch.DistributedOptimizer(torch.optim.Adam(model.parameters(), 0.01), model)
    files = sorted(folder.glob("train-*.parquet"))[dist.get_rank() :: dist.get_world_size()]
    with optimizer.join():
        for batch in read(files):
            optimizer.zero_grad()
            # The batch's other items serve as each user's negatives.
            loss = nn.functional.cross_entropy(model(batch), torch.arange(len(batch.items)))
            loss.backward()
            optimizer.step()
    if dist.get_rank() == 0:
        with torch.no_grad():
            scores = [model.eval()(batch) for batch in read([folder / "test.parquet"])]
        places = torch.cat([(one > one.diagonal()[:, None]).sum(1) for one in scores])
        print(
            f"the clicked item is in the top 10 of {BATCH} for {(places < 10).float().mean():.0%}"
        )


def generate(folder: Path) -> None:
    """Each user clicks items of one genre."""
    draw = random.Random(0)
    folder.mkdir(parents=True, exist_ok=True)
    for name in ["train-0", "train-1", "train-2", "test"]:
        rows = []
        for user in draw.choices(range(5000), k=64 * BATCH):
            clicks = [
                f"film-{user % GENRES}-{draw.randrange(20)}" for _ in range(draw.randint(1, 8))
            ]
            rows.append({"user": f"user-{user}", "history": clicks[:-1], "item": clicks[-1]})
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{name}.parquet")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("action", choices=["generate", "train"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    (generate if arguments.action == "generate" else train)(arguments.folder)
