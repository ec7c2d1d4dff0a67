"""Lets a model's calls of layers share their kernel launches, in an epoch inside a GPU pass."""

from typing import Any, NamedTuple

import torch

from parashard.distributed._slots import Batch
from parashard.torch._gpu._device_pass import pass_on
from parashard.torch._table_layer import TableLayer


class _Call(NamedTuple):
    layer: TableLayer
    slot: str
    shape: tuple[int, ...]  # Of its ids, after the first axis.
    has_offsets: bool


class CallAnnouncer:
    """Records which slots the model passes to which layers, to announce the next batch's calls.

    Outside a pass it does nothing. It goes by the tensors' addresses, since reading their values
    would wait for the GPU.
    """

    def __init__(self, layers: list[TableLayer]) -> None:
        self._hooks = [
            layer.register_forward_pre_hook(self._note, with_kwargs=True)
            for layer in layers
            if pass_on(layer.table._connection) is not None
        ]
        self._batch: Batch = {}
        self._slots: dict[tuple[int, int], str] = {}  # By the address and the number of their ids.
        self._calls: list[_Call] = []

    def announce(self, tensors: Batch) -> None:
        """The model is about to get these, and is expected to make the last batch's calls."""
        expected, self._calls = self._calls, []
        if not self._hooks:
            return
        self._batch = dict(tensors)  # The model may change its own.
        sparse = ((name, slot[0]) for name, slot in tensors.items() if isinstance(slot, tuple))
        self._slots = {(ids.data_ptr(), ids.numel()): name for name, ids in sparse if len(ids)}
        if expected and (gpu := pass_on(expected[0].layer.table._connection)) is not None:
            calls = map(self._arguments, expected)
            gpu.prefetch([call for call in calls if call is not None])

    def _arguments(self, call: _Call) -> tuple[TableLayer, Any, Any] | None:
        ids, offsets = self._batch[call.slot]
        if call.shape:
            width = torch.Size(call.shape).numel()
            if width == 0 or ids.numel() % width != 0:
                return None
            ids = ids.view(ids.numel() // width, *call.shape)
        return call.layer, ids, offsets if call.has_offsets else None

    def _note(self, layer: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        if (
            arguments
            and isinstance(ids := arguments[0], torch.Tensor)
            and (name := self._slots.get((ids.data_ptr(), ids.numel())))
        ):
            others = [one for one in (*arguments[1:], *named.values()) if one is not None]
            has_offsets = len(others) == 1 and others[0] is self._batch[name][1]
            if has_offsets or not others:
                self._calls.append(_Call(layer, name, ids.shape[1:], has_offsets))

    def __enter__(self) -> "CallAnnouncer":
        return self

    def __exit__(self, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()
