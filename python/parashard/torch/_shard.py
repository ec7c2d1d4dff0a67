"""The one call that ports a model."""

from collections.abc import Collection

import torch

from parashard._client import Client
from parashard._common import _arguments
from parashard._errors import BadTypeError, BadValueError
from parashard._optim import Rule
from parashard.torch._layers import MatrixEmbedding, MatrixEmbeddingBag
from parashard.torch._sharding import Matrix, make_weights, replaceable
from parashard.torch._table_layer import TableLayer
from parashard.torch._weight import TableWeight


def shard(
    model: torch.nn.Module,
    client: Client | None = None,
    *,
    weights: bool = True,
    optimizer: Rule | None = None,
    exclude: Collection[str] = (),
    resume: bool = False,
) -> torch.nn.Module:
    """Swaps the model's `nn.Embedding` and `nn.EmbeddingBag` layers for ours. Returns the model.

    All trainers call this. Each weight gets a new table, which starts from trainer 0's values, or
    without `weights` from the default initializer. The tables learn by `optimizer`, by default as
    the model's dense optimizer would have trained them. `exclude` names modules to leave alone.
    With `resume`, tables that an earlier process has trained for this model go on as they are.
    """
    _arguments.instance("model", model, torch.nn.Module)
    if isinstance(exclude, str):
        raise BadTypeError(f"exclude must be a list of names, such as [{exclude!r}]")
    chosen = replaceable(model, exclude)
    if not chosen:
        raise BadValueError(
            "the model has no torch.nn.Embedding or EmbeddingBag that can be swapped"
        )
    matrices: dict[int, Matrix] = {}
    olds = []
    for module, name in chosen.items():
        assert isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag)
        weight = module.weight
        matrix = Matrix(
            name or "embedding", weight, weights and not weight.is_meta, module.padding_idx
        )
        matrices.setdefault(id(weight), matrix)
        olds.append((module, id(weight), weight.requires_grad))
    made = make_weights(client, list(matrices.values()), optimizer, resume, takes_over=True)
    by_id = dict(zip(matrices, made, strict=True))
    swaps: dict[torch.nn.Module | None, TableLayer] = {
        module: _layer_like(module, by_id[weight]).requires_grad_(learns)
        for module, weight, learns in olds
    }
    for parent in list(model.modules()):
        for name, child in parent._modules.items():
            if child in swaps:
                parent._modules[name] = swaps[child]
    return swaps.get(model, model)


def _layer_like(old: torch.nn.Embedding | torch.nn.EmbeddingBag, weight: TableWeight) -> TableLayer:
    layer: TableLayer
    if isinstance(old, torch.nn.EmbeddingBag):
        has_last = old.include_last_offset
        layer = MatrixEmbeddingBag(
            weight._table, old.mode, old.padding_idx, include_last_offset=has_last
        )
    else:
        layer = MatrixEmbedding(weight._table, old.padding_idx)
    layer._dtype = weight.dtype
    return layer.train(old.training)
