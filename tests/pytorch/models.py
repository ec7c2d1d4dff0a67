"""A DeepFM on a table, and its twin in plain PyTorch."""

import copy

import pytest
import torch
from torch import nn

import parashard as ps

IDS, FIELDS, DIM = 40, 3, 4


def needs_torch(version):
    return pytest.mark.skipif(torch.__version__ < version, reason=f"it needs PyTorch {version}")


class DeepFM(nn.Module):
    def __init__(self, embedding, *more_layers):
        super().__init__()
        self.embedding = embedding
        self.network = nn.Sequential(
            nn.Linear(FIELDS * DIM, 8), *more_layers, nn.ReLU(), nn.Linear(8, 1)
        )

    def forward(self, batch):
        ids, labels = batch
        rows = self.embedding(ids)
        vectors = rows[..., 1:]
        pairs = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1) / 2
        logits = rows[..., 0].sum(1) + pairs + self.network(vectors.flatten(1))[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits, labels)


def on_table(client, *more_layers, name="features", rule=None, seed=0):
    torch.manual_seed(seed)
    rule = rule or ps.optim.Adagrad(0.1, initial_accumulator_value=0.01)
    table = client.sparse_table(name, 1 + DIM, rule, ps.init.Uniform(-0.3, 0.3))
    return DeepFM(ps.torch.Embedding(table), *more_layers)


def plain_twin(model):
    """Gives the twin, and the optimizer that its rows have by default."""
    plain = nn.Embedding.from_pretrained(rows_of(model), freeze=False)
    twin = copy.deepcopy(model, {id(model.embedding): plain})
    return twin, torch.optim.Adagrad(
        twin.embedding.parameters(), 0.1, initial_accumulator_value=0.01
    )


def batch_of(seed, size=16):
    ids = torch.randint(IDS, (size, FIELDS), generator=torch.Generator().manual_seed(seed))
    return ids, (ids[:, 0] % 2).float()


def rows_of(model):
    if isinstance(model.embedding, nn.Embedding):
        return model.embedding.weight.detach()
    return torch.from_numpy(model.embedding.table.pull(torch.arange(IDS)))


def weights_of(model):
    return torch.cat(
        [value.detach().flatten() for value in [rows_of(model), *model.network.parameters()]]
    )


def step(model, batch, *optimizers):
    for optimizer in optimizers:
        optimizer.zero_grad()
    model(batch).backward()
    for optimizer in optimizers:
        optimizer.step()


def assert_close(actual, expected, within=1e-5):
    torch.testing.assert_close(
        torch.as_tensor(actual), torch.as_tensor(expected), atol=within, rtol=0, check_dtype=False
    )
