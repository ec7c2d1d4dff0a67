"""DeepFM on generated click logs. The same script runs alone and on a cluster.

python examples/deepfm.py
parashard launch --server_num 2 --trainer_num 2 examples/deepfm.py --mode async
"""

import argparse

import torch
from torch import nn

import parashard as ps
from parashard import distributed as dist

FIELDS, IDS, DIM, BATCH = 4, 30, 8, 256


class DeepFM(nn.Module):
    def __init__(self, client: ps.Client) -> None:
        super().__init__()
        # An id's row is its linear weight, and then its vector.
        table = client.sparse_table("features", 1 + DIM, ps.optim.Adagrad(lr=0.05))
        self.embedding = ps.torch.Embedding(table)
        self.network = nn.Sequential(nn.Linear(FIELDS * DIM, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        rows = self.embedding(ids)
        weights, vectors = rows[..., 0], rows[..., 1:]
        pairs = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1) / 2
        logits: torch.Tensor = weights.sum(1) + pairs + self.network(vectors.flatten(1))[:, 0]
        return logits


def click_log(samples: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Ids far beyond any array's size. A click depends on the first, and on two others together."""
    random = torch.Generator().manual_seed(seed)
    values = torch.randint(IDS, (samples, FIELDS), generator=random)
    logits = (values[:, 0] / IDS - 0.5) * 3 + ((values[:, 1] + values[:, 2]) % 2 - 0.5) * 2
    return values + (torch.arange(FIELDS) << 48), torch.bernoulli(
        logits.sigmoid(), generator=random
    )


def auc(scores: torch.Tensor, clicks: torch.Tensor) -> float:
    return (scores[clicks == 1, None] > scores[clicks == 0]).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--mode", choices=["sync", "async", "geo"], default="sync")
    mode = parser.parse_args().mode

    client = ps.connect()  # A process that is a server stays in here until the job ends.
    torch.manual_seed(0)
    model = DeepFM(client)
    optimizer = ps.torch.DistributedOptimizer(
        torch.optim.Adam(model.parameters(), 0.003), model, mode
    )

    ids, clicks = click_log(40_000, seed=1 + dist.get_rank())
    batches = ids.split(BATCH)
    with optimizer.join():
        for step, (batch, labels) in enumerate(zip(batches, clicks.split(BATCH), strict=True)):
            if step + 1 < len(batches):
                ps.torch.prefetch({model.embedding: batches[step + 1]})
            optimizer.zero_grad()
            loss = nn.functional.binary_cross_entropy_with_logits(model(batch), labels)
            loss.backward()
            optimizer.step(clicks=labels)
    ps.torch.save("deepfm-model", model, optimizer)

    if dist.get_rank() == 0:
        ids, clicks = click_log(4000, seed=0)
        with torch.no_grad():
            print(f"test AUC {auc(model.eval()(ids), clicks):.4f}")


if __name__ == "__main__":
    main()
