"""A pass whose rows are on the trainers' devices. Layers and optimizers go through it."""

import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from parashard import _core
from parashard._errors import BadValueError, StateError, UnknownNameError
from parashard._tables import SparseTable
from parashard.distributed import _pass_keys
from parashard.distributed._datasets import InMemoryDataset
from parashard.torch._pass_device import PassDevice
from parashard.torch._table_layer import TableLayer
from parashard.torch._uses import Use, track


class Bags(NamedTuple):
    bounds: torch.Tensor  # Where each starts, and then where the last ends.
    weights: torch.Tensor | None
    is_mean: bool
    is_sound: bool  # The bounds need no check.


class _PassUse(Use):
    def __init__(
        self, layer: TableLayer, samples: int, owner: "DevicePass", call: _core.PassCall
    ) -> None:
        super().__init__(layer, samples, owner.place.device)
        self.owner = owner
        self.call = call


class DevicePass:
    """All trainers begin it, meet for each step, and end it together."""

    def __init__(
        self,
        place: PassDevice,
        tables: Sequence[SparseTable],
        slots: Mapping[str, Sequence[str]],
        dataset: InMemoryDataset,
    ) -> None:
        """`slots` has, by table name, the slots whose ids are its keys."""
        self.place = place
        self.slots = slots
        self._tables = sorted(
            {table.name: table for table in tables}.values(), key=lambda t: t.name
        )
        self._places = {table.name: index for index, table in enumerate(self._tables)}
        self._connection = connection = tables[0]._connection
        self._lock = threading.RLock()
        self._scale = 1.0
        self._samples = dataset._loaded()
        self._has_stepped = False

        core = connection.before_change()
        connection.describe()
        names = dataset._loaded_layout.sparse_names()
        listed = [(table, [names.index(n) for n in slots[table.name]]) for table in self._tables]
        shape = _pass_keys.Shape(
            place.core.shape([(table._spec, indexes) for table, indexes in listed]),
            names,
            (place.settings[1:], *((table.name, *indexes) for table, indexes in listed)),
        )
        self._keys = dataset._keys = _pass_keys.find(self._samples, shape, dataset._keys)
        self._core = _core.begin_pass(
            place.core, core, shape.core, self._samples, dataset._batch_size, self._keys.plan
        )
        connection.add_writer(self)
        connection.open_pass = self
        place.abandon_pass = self.abandon

    def can_serve(self, dataset: InMemoryDataset) -> bool:
        """Whether it has the rows for another turn through the dataset that it was begun on."""
        is_fresh = not self._has_stepped and dataset._loaded() is self._samples
        can = is_fresh or (dataset._keys is self._keys and not self._core.is_split())
        return all(self._connection.trainers().gather("go on with the pass", b"yes" * can))

    def pool(self, layer: TableLayer, ids: torch.Tensor, bags: Bags | None) -> torch.Tensor:
        """Gives a row for each bag, or with none for each id."""
        if layer.table.name not in self._places:
            raise StateError(f"{layer.table!r} had no layer in the model when this pass began")
        count = ids.numel() if bags is None else len(bags.bounds) - 1
        pooled = torch.empty((count, layer.table.dim), dtype=torch.float32, device=ids.device)
        try:
            with self._lock:
                call = self._core.pool(
                    self.place.stream(),
                    self._places[layer.table.name],
                    ids.data_ptr(),
                    ids.numel(),
                    layer._padding_key(),
                    not layer.training,
                    count,
                    _address(bags and bags.bounds),
                    _address(bags and bags.weights),
                    bags is not None and bags.is_mean,
                    bags is not None and bags.is_sound,
                    pooled.data_ptr(),
                )
        except UnknownNameError as error:
            advice = (
                " As it is split, it needs one step for each batch, in the dataset's order."
                if self._core.is_split()
                else ""
            )
            raise BadValueError(
                f"{error}, which are the ids of this trainer's dataset in the slots "
                f"{list(self.slots[layer.table.name])}.{advice}"
            ) from None
        samples = count if bags is not None or ids.ndim == 0 else len(ids)
        return (
            track(pooled, _PassUse(layer, samples, self, call)) if layer._is_learning() else pooled
        )

    def clicks(self, given: Any) -> torch.Tensor:
        return self.place.floats("clicks", given).detach().reshape(-1)

    def prepare(self, uses: Sequence[tuple[Use, Any]], scale: float) -> None:
        """Checks the next step's gradients, each with its clicks, and tells no one."""
        pieces = []
        for use, clicks in uses:
            if not isinstance(use, _PassUse) or use.owner is not self or use.gradient is None:
                raise StateError("a gradient is from before this pass began")
            per_click = max(len(use.gradient) // max(use.samples, 1), 1)
            pieces.append((use.call, use.gradient.data_ptr(), _address(clicks), per_click))
        with self._lock:
            self._scale = scale
            self._core.prepare(self.place.stream(), pieces)

    def meet(self) -> None:
        """Serves the others' layers until all have come to the step."""
        with self._lock:
            self._core.meet(self.place.stream(), [table._spec.lr for table in self._tables])

    def rest(self) -> None:
        """Serves the others' layers for as long as they look up rows."""
        with self._lock:
            self._core.rest(self.place.stream())

    def update(self) -> None:
        self._step(self._scale)

    def skip(self) -> None:
        self._step(None)

    def _step(self, scale: float | None) -> None:
        with self._lock:
            self._has_stepped = True
            self._core.step(self.place.stream(), scale)

    def flush(self) -> None:
        """Its steps reach the servers only at its end."""

    def end(self) -> None:
        """Writes the rows back."""
        with self._lock:
            try:
                self._core.end(self.place.stream())
                self._has_stepped = False
            finally:
                self.abandon()

    def abandon(self) -> None:
        if not self.is_needed():
            return
        if self._has_stepped:
            print(
                "parashard: a pass has not come to its end, so the tables lack its latest steps, "
                "though the dense parameters have them",
                file=sys.stderr,
            )
        self._connection.open_pass = None
        self._connection.generation += 1
        self.place.abandon_pass = lambda: None
        self._core.close()
        del self._samples

    # A client that closes cannot know whether the pass is whole.
    finish = abandon

    def is_needed(self) -> bool:
        return self._connection.open_pass is self


def _address(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()
