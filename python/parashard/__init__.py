"""A parameter server for models whose embedding tables outgrow one process."""

import importlib as _importlib
import types as _types
import typing as _typing

from parashard import init, optim
from parashard._client import Client
from parashard._connecting import connect, local
from parashard._errors import Error
from parashard._features._hashing import hash
from parashard._predictor import Predictor
from parashard._pushes import Future
from parashard._tables import DenseTable, SparseTable
from parashard._version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from parashard import distributed as distributed
    from parashard import torch as torch

__all__ = [
    "Client",
    "DenseTable",
    "Error",
    "Future",
    "Predictor",
    "SparseTable",
    "connect",
    "hash",
    "init",
    "local",
    "optim",
]


def __getattr__(name: str) -> _types.ModuleType:
    if name in ("distributed", "torch"):
        return _importlib.import_module(f"parashard.{name}")
    raise AttributeError(f"module 'parashard' has no attribute {name!r}")
