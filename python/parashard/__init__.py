"""A parameter server for models whose embedding tables outgrow one process."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from parashard._errors import Error

if TYPE_CHECKING:
    from parashard import distributed

__all__ = ["Error", "distributed"]


def __getattr__(name: str) -> ModuleType:
    if name == "distributed":
        return importlib.import_module("parashard.distributed")
    raise AttributeError(f"module 'parashard' has no attribute {name!r}")
