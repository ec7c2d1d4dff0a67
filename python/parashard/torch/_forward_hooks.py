"""The hooks that show a model's inputs to the automatic prefetching.

They hold no state, so copies of a model keep them. Pickles of a model name them.
"""

import sys
from typing import Any

import torch

from parashard.torch import _compiling
from parashard.torch._embedding import _auto_prefetch
from parashard.torch._table_layer import TableLayer, layers_in


def watch_inputs(model: torch.nn.Module) -> None:
    """Hooks the model, and each module in it that has several table layers, unless that is done."""
    for module in model.modules():
        needed = 1 if module is model else 2
        if isinstance(module, TableLayer) or _before in module._forward_pre_hooks.values():
            continue
        if len(layers_in(module)) >= needed:
            module.register_forward_pre_hook(_before, with_kwargs=True)
            module.register_forward_hook(_after, always_call=True)


def unwatch_inputs(model: torch.nn.Module) -> None:
    for module in model.modules():
        for hooks in module._forward_pre_hooks, module._forward_hooks:
            for handle in [handle for handle, hook in hooks.items() if hook in (_before, _after)]:
                del hooks[handle]


def _before(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if not _compiling.is_compiling():
        _auto_prefetch.begin_forward(module, args, kwargs, sys._getframe(1))


def _after(module: torch.nn.Module, args: Any, output: Any) -> None:
    if not _compiling.is_compiling():
        _auto_prefetch.end_forward(module)
