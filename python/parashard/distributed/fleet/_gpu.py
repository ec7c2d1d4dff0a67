"""GPU passes, with use_ps_gpu."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from parashard import _connecting, _core
from parashard._common import _arguments
from parashard._errors import BadTypeError, BadValueError, Error, StateError
from parashard.distributed._datasets import InMemoryDataset
from parashard.distributed.fleet import _state
from parashard.distributed.fleet._strategy import DistributedStrategy

if TYPE_CHECKING:
    from parashard.torch._gpu._device_pass import DevicePass
    from parashard.torch._table_layer import TableLayer

Slots = Mapping[str, Sequence[str]]


def begin_pass(dataset: InMemoryDataset, *, slots: Slots | None = None) -> None:
    """With `use_ps_gpu`, brings the rows of the dataset's ids to the devices. All trainers call it.

    Until `end_pass`, layers and steps use no server. `slots` says, by table name, which slots hold
    a table's ids; by default all sparse ones do. Without `use_ps_gpu`, nothing moves.
    """
    fleet = _state.current()
    fleet.client("begin_pass")
    if fleet.pass_dataset is not None:
        raise StateError("a pass is under way. Call fleet.end_pass() first.")
    fleet.pass_slots = {} if slots is None else slots
    if fleet.strategy._resolve()[1]["use_ps_gpu"]:
        _open(fleet, dataset, fleet.pass_slots)
    fleet.pass_dataset = dataset


def end_pass() -> None:
    """Writes the pass's rows back to the servers. All trainers call this."""
    fleet = _state.current()
    if fleet.pass_dataset is None:
        raise StateError("no pass is under way. Call fleet.begin_pass() first.")
    fleet.pass_dataset = None
    if current := _open_pass():
        current.end()


@contextlib.contextmanager
def pass_over(fleet: _state.Fleet, dataset: Any) -> Iterator[None]:
    """Around one epoch: uses the pass that is under way, or else begins and ends one."""
    if not fleet.strategy._resolve()[1]["use_ps_gpu"]:
        yield
    elif fleet.pass_dataset is None:
        current = _open(fleet, dataset, {})
        try:
            yield
            if current:
                current.end()
        finally:
            if current:
                current.abandon()
    else:
        if fleet.pass_dataset is not dataset or not isinstance(dataset, InMemoryDataset):
            raise StateError(
                "a pass over another dataset is under way. Call fleet.end_pass() first."
            )
        if (current := _open_pass()) and not current.can_serve(dataset):
            current.end()
        if _open_pass() is None:
            _open(fleet, dataset, fleet.pass_slots)
        yield
        # Its last part could neither score the dataset nor run another epoch.
        if (current := _open_pass()) and current.is_split():
            current.end()


def use_own_gpu(strategy: DistributedStrategy) -> None:
    """Makes the GPU that this trainer was given PyTorch's current one, which `.cuda()` means.

    It leaves alone one that the script has chosen. A wrong number is for a pass to report.
    """
    # An engine's tasks have a GPU by their local ranks, whether or not they want one.
    if "FLAGS_selected_gpus" not in os.environ and not strategy.a_sync_configs.get("use_ps_gpu"):
        return
    try:
        own = _core.selected_gpu()
    except Error:
        return
    if own == 0 or importlib.util.find_spec("torch") is None:
        return
    import torch

    if own < torch.cuda.device_count() and not (
        torch.cuda.is_initialized() and torch.cuda.current_device() != 0
    ):
        torch.cuda.set_device(own)


def leave(fleet: _state.Fleet) -> None:
    """Drops a pass that is under way, and closes the device."""
    fleet.pass_dataset = None
    if module := sys.modules.get("parashard.torch._gpu._pass_device"):
        module.close()


def _open_pass() -> "DevicePass | None":
    client = _connecting.shared()
    return cast("DevicePass | None", client._connection.open_pass) if client else None


def _layers(fleet: _state.Fleet) -> list["TableLayer"]:
    if fleet.optimizer is not None:
        fleet.start_optimizer()
        return fleet.optimizer._layers
    module = sys.modules.get("parashard.torch._table_layer")
    return module.layers_in(None) if module else []


def _open(fleet: _state.Fleet, dataset: Any, slots: Slots) -> "DevicePass | None":
    """A model that has no tables needs neither a device nor the servers."""
    if not isinstance(dataset, InMemoryDataset):
        raise BadTypeError(
            "use_ps_gpu needs an InMemoryDataset, as a pass must know its ids ahead, not "
            f"{type(dataset).__name__}"
        )
    dataset._loaded()
    tables = [layer.table for layer in _layers(fleet)]
    if not tables:
        return None
    from parashard.torch._gpu import _pass_device
    from parashard.torch._gpu._device_pass import DevicePass

    client = _connecting.connect()
    if any(table._connection is not client._connection for table in tables):
        raise BadValueError("with use_ps_gpu, all tables must come from parashard.connect()")
    chosen = _choose_slots(slots, [t.name for t in tables], dataset._loaded_layout.sparse_names())
    if dataset._date:
        client.set_date(dataset._date)
    configs = fleet.strategy._resolve()[1]
    memory = "" if configs["gpu_memory"] is None else str(configs["gpu_memory"])
    device = _pass_device.find(client._connection.trainers(), configs["device"], memory)
    return DevicePass(device, tables, chosen, dataset)


def _choose_slots(given: Slots, tables: list[str], sparse: list[str]) -> Slots:
    if not isinstance(given, Mapping) or not all(
        isinstance(names, list | tuple) for names in given.values()
    ):
        raise BadTypeError(f'slots must be a dict such as {{"table": ["slot"]}}, not {given!r:.80}')
    for table, names in given.items():
        _arguments.choice("a table in slots", table, dict.fromkeys(tables))
        for name in names:
            _arguments.choice("the name of a sparse slot", name, sparse)
    return {table: given.get(table, sparse) for table in tables}
