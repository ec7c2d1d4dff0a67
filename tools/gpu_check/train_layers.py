"""Trains every kind of layer and optimizer for two passes, and saves all that it has learned."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import parashard as ps
import passes
from parashard.distributed import fleet

KEYS = 3000
PADDING = 5
TABLES = {
    "sgd": (1, ps.optim.SGD(0.5, weight_decay=0.01), None),
    "adagrad": (16, ps.optim.Adagrad(0.1, initial_accumulator_value=0.01), None),
    "rowwise": (23, ps.optim.RowwiseAdagrad(0.1, eps=1e-3), fleet.CountFilterEntry(4)),
    "adam": (130, ps.optim.Adam(0.01, eps=1e-3), None),
    "ftrl": (4, ps.optim.Ftrl(0.5), fleet.ProbabilityEntry(0.3)),
    # Each lane of a warp takes several turns at a row.
    "wide": (261, ps.optim.RowwiseAdagrad(0.01, eps=1e-3), None),
}


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first = ps.init.Uniform(-0.1, 0.1)
        self.tables = [
            ps.connect().sparse_table(name, dim, rule, first, admission)
            for name, (dim, rule, admission) in TABLES.items()
        ]
        self.single = ps.torch.Embedding(self.tables[1], PADDING)
        self.weighted = ps.torch.EmbeddingBag(self.tables[2], "sum")
        self.bags = nn.ModuleList(
            ps.torch.EmbeddingBag(table, ("mean", "sum")[index % 2], PADDING)
            for index, table in enumerate(self.tables)
        )
        self.weights = nn.Parameter(torch.ones(4))
        self.head = nn.Linear(sum(table.dim for table in self.tables) + 2 * 16 + 23, 1)

    def forward(self, ids: Tensor) -> Tensor:
        # Runs of 0, 1, 3 and then 4 ids. The last takes the rest.
        starts = torch.cat([torch.tensor([0, 0, 1]), 4 * torch.arange(1, len(ids) + 1)])
        offsets = starts[: len(ids)].to(ids.device)
        flat = ids.flatten()
        calls: list[Any] = [(bag, flat, offsets) for bag in self.bags]
        ps.torch.prefetch([(self.single, ids[:, :2]), *calls])
        parts = [
            self.single(ids[:, :2]).flatten(1),
            self.weighted(ids, per_sample_weights=self.weights.expand_as(ids)),
            *(bag(flat, offsets) for bag in self.bags),
        ]
        if any(part.device != ids.device for part in parts):
            sys.exit("a layer's result is not on the device of its ids")
        logits: Tensor = self.head(torch.cat(parts, 1).tanh())[:, 0]
        return logits


def batches_of(rank: int, gpu_pass: int) -> list[Tensor]:
    """Later trainers have fewer. One is empty, one fills a card, and each has a hot key."""
    draw = torch.Generator().manual_seed(10 * gpu_pass + rank)
    sizes = [64, 0, 20_000, 1, 64, 64][: 6 - 3 * rank]
    batches = [torch.randint(-KEYS // 2, KEYS // 2, (size, 4), generator=draw) for size in sizes]
    for ids in batches:
        ids[:, 0], ids[::3, 1] = 0, PADDING
    return batches


@contextlib.contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        yield
    torch.cuda.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu", "servers"])
    parser.add_argument("output")
    parser.add_argument("--one-card", action="store_true", help="tell NCCL each rank has a host")
    options = parser.parse_args()
    device = passes.start(options.device)
    rank = fleet.worker_index()
    if options.one_card:
        os.environ["NCCL_HOSTID"] = f"rank{rank}"
    torch.manual_seed(0)
    model = Model().to(device)
    if device.type == "cuda" and model.weights.device.index != ps._core.selected_gpu():
        sys.exit(f"the dense parameters of trainer {rank} are on {model.weights.device}")
    optimizer = fleet.distributed_optimizer(torch.optim.SGD(model.parameters(), 0.1), model=model)
    fleet.init_worker()

    results = []
    for gpu_pass in range(2):
        batches = batches_of(rank, gpu_pass)
        fleet.begin_pass(passes.dataset_of(row for ids in batches for row in ids.tolist()))
        with own_stream(device) if gpu_pass else contextlib.nullcontext(), optimizer.join():
            for ids in (batch.to(device) for batch in batches):
                labels = (ids[:, 2] % 2).float()
                optimizer.zero_grad()
                loss = nn.functional.binary_cross_entropy_with_logits(
                    model(ids), labels, reduction="sum"
                )
                (loss / max(len(ids), 1)).backward()
                optimizer.step(labels)
        if batches:
            results.append(model.eval()(batches[0].to(device)).detach().cpu().numpy())
            model.train()
        fleet.end_pass()
    if rank == 0:
        results += [one.detach().cpu().numpy() for one in model.parameters() if one.numel()]
        results += [table.pull(np.arange(-KEYS, KEYS), "zeros") for table in model.tables]
        np.savetxt(options.output, np.concatenate([result.ravel() for result in results]), "%.9g")
    fleet.stop_worker()


if __name__ == "__main__":
    main()
