"""`ps.torch.freeze`, and PyTorch's exporters on what it gives."""

import onnxruntime
import pytest
import torch
from torch import nn

import parashard as ps

PADDING = 2**64 - 3


class Model(nn.Module):
    def __init__(self, client):
        super().__init__()
        table = client.sparse_table("items", 4, ps.optim.SGD(1.0))
        self.single = ps.torch.Embedding(table, PADDING)
        self.bags = nn.ModuleList(
            ps.torch.EmbeddingBag(table, mode, PADDING) for mode in ("sum", "mean", "max")
        )
        self.bounded = ps.torch.EmbeddingBag(table, include_last_offset=True)
        self.head = nn.Linear(4 * 9, 1)

    def forward(self, grid, ids, bounds, weights):
        ps.torch.prefetch({self.single: grid})
        parts = [
            self.single(grid).sum(1),
            self.bounded(ids, bounds),
            self.bags[0](ids, bounds[:-1], weights),
        ]
        parts += [pooled for bag in self.bags for pooled in (bag(grid), bag(ids, bounds[:-1]))]
        return self.head(torch.cat(parts, 1))


def batch(size, limit):
    """One bag is empty, one has only the padding, and so has one row of the grid."""
    lengths = torch.cat([torch.tensor([0, 1]), torch.randint(4, (size - 2,))])
    grid, ids = (torch.randint(-3, limit, shape) for shape in ((size, 3), (int(lengths.sum()),)))
    grid[0], ids[0] = -3, -3
    return (
        grid,
        ids,
        torch.cat([torch.zeros(1, dtype=torch.long), lengths.cumsum(0)]),
        torch.rand(len(ids)),
    )


@pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore:.*axis name"
)
def test_a_frozen_model_scores_alike_through_both_exporters(client, tmp_path):
    torch.manual_seed(0)
    model = Model(client)
    optimizer = ps.torch.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.1), model)

    def learn():
        optimizer.zero_grad()
        model(*batch(64, 50)).square().mean().backward()
        optimizer.step()

    learn()
    frozen, example, other = ps.torch.freeze(model), batch(8, 100), batch(30, 100)
    assert model.training
    expected = model.eval()(*other).detach()
    model.train()
    learn()
    assert not torch.allclose(model.eval()(*other), expected)
    client.close()

    torch.testing.assert_close(frozen(*other), expected)
    free = [{0: torch.export.Dim.AUTO}] * 4
    program = torch.export.export(frozen, example, dynamic_shapes=free)
    torch.testing.assert_close(program.module()(*other), expected)
    torch.onnx.export(frozen, example, tmp_path / "model.onnx", dynamic_shapes=free, verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    inputs = {
        one.name: given.numpy() for one, given in zip(session.get_inputs(), other, strict=True)
    }
    torch.testing.assert_close(torch.from_numpy(session.run(None, inputs)[0]), expected)


def test_a_sharded_model_freezes_with_its_hooks_and_its_tied_weight(client):
    model = nn.Sequential(nn.Embedding(20, 4, padding_idx=2), nn.Linear(4, 20))
    model[0].weight.data[2] = 1
    ids, plain = torch.arange(20), model[0].weight.detach().clone()
    expected = 2 * plain @ plain.T + model[1].bias.detach()
    model = ps.torch.shard(model, client)
    model[1].weight = model[0].weight
    model[0].register_forward_hook(lambda _, __, rows: 2 * rows)
    frozen = ps.torch.freeze(model)
    assert frozen[1].weight is frozen[0].weight
    torch.testing.assert_close(torch.export.export(frozen, (ids,)).module()(ids), expected)


def test_frozen_layers_at_the_edges(client):
    table = client.sparse_table("items", 1)
    table.assign([1, 2], [[10], [20]])
    frozen = ps.torch.freeze(ps.torch.EmbeddingBag(table, "max", include_last_offset=True))
    assert frozen.table.dim == 1
    assert frozen(torch.zeros(2, 0, dtype=torch.long)).tolist() == [[0], [0]]
    assert frozen(torch.tensor([1, 2]), torch.tensor([0, 1])).tolist() == [[10]]
    for ids, cause in (
        (torch.tensor([[1.7]]), "must be integers"),
        (ps.hash([["a"]]), "as a tensor"),
    ):
        with pytest.raises(TypeError, match=cause):
            frozen(ids)


def test_a_layer_with_its_own_forward_is_refused(client):
    class Doubling(ps.torch.Embedding):
        def forward(self, input):
            return 2 * super().forward(input)

    with pytest.raises(ValueError, match="Doubling has a forward of its own"):
        ps.torch.freeze(Doubling(client.sparse_table("items", 4)))
