"""The layers under torch.compile: two custom operators, which PyTorch has from 2.4 on."""

from collections.abc import Callable
from typing import Any

import torch

from parashard._common._arrays import as_keys
from parashard.torch._embedding._calls import ServerCall
from parashard.torch._embedding._lookups import Ids
from parashard.torch._gpu._device_pass import pass_on
from parashard.torch._table_layer import TableLayer, layer_numbered


def _lookup(
    anchor: torch.Tensor,
    number: torch.Tensor,
    ids: torch.Tensor,
    offsets: torch.Tensor | None,
    dim: int,
) -> torch.Tensor:
    layer = layer_numbered(number)
    with torch.no_grad():
        if (gpu := pass_on(layer.table._connection)) is None:
            keys = as_keys("input", ids)
            rows = layer._rows(ids, keys, layer._lengths(keys, offsets), is_compiled=True)
        else:
            if offsets is not None:
                layer._lengths(as_keys("input", ids), offsets)
            rows = gpu.rows_by_id(layer, ids, None)
    # Compiled code may take a result's memory for its own, and expects PyTorch's alignment.
    return rows.view(*ids.shape, dim).to(ids.device, copy=True)


def _keep(
    anchor: torch.Tensor,
    number: torch.Tensor,
    ids: torch.Tensor,
    offsets: torch.Tensor | None,
    gradient: torch.Tensor,
) -> torch.Tensor:
    """Returns the anchor's gradient, so that the compiler does not drop the call."""
    layer = layer_numbered(number)
    keys = as_keys("input", ids)
    lengths = layer._lengths(keys, offsets)
    if (gpu := pass_on(layer.table._connection)) is None:
        ServerCall(layer, Ids(keys.flatten()), lengths).keep([gradient])
    else:
        gpu.keep_by_id(layer, ids, torch.from_numpy(lengths), gradient)
    return torch.zeros_like(anchor)


def _set_up_backward(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    return torch.ops.parashard.keep(*ctx.saved_tensors, gradient), None, None, None, None


is_compiling: Callable[[], bool]
if hasattr(torch.library, "custom_op"):
    is_compiling = torch.compiler.is_compiling
    _lookup_op = torch.library.custom_op("parashard::lookup", _lookup, mutates_args=())
    _lookup_op.register_fake(
        lambda anchor, number, ids, offsets, dim: ids.new_empty(
            (*ids.shape, dim), dtype=torch.float32
        )
    )
    _lookup_op.register_autograd(_backward, setup_context=_set_up_backward)
    _keep_op = torch.library.custom_op("parashard::keep", _keep, mutates_args=())
    _keep_op.register_fake(lambda anchor, *_: torch.empty_like(anchor))
else:
    is_compiling = lambda: False  # noqa: E731


def rows_of(layer: TableLayer, ids: torch.Tensor, offsets: torch.Tensor | None) -> torch.Tensor:
    """A row for each id, in a way that the compiler can trace."""
    rows: torch.Tensor = torch.ops.parashard.lookup(
        layer._anchor, layer._number, ids, offsets, layer._dim
    )
    return rows
