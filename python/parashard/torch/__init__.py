"""PyTorch layers whose rows live in tables, and the optimizer that trains a model that has them."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as _error:
    if _error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "parashard.torch needs PyTorch: pip install torch", name="torch"
    ) from None

from parashard.torch._checkpoint._saving import load, save
from parashard.torch._freeze import freeze
from parashard.torch._job_inputs import Batch, Features
from parashard.torch._layers import Embedding, EmbeddingBag, prefetch
from parashard.torch._optimizer import DistributedOptimizer
from parashard.torch._shard import shard

__all__ = [
    "Batch",
    "DistributedOptimizer",
    "Embedding",
    "EmbeddingBag",
    "Features",
    "freeze",
    "load",
    "prefetch",
    "save",
    "shard",
]
