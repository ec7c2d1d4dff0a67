"""A pass whose rows are on the trainers' devices. Layers and optimizers go through it."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import torch

from parashard import _core
from parashard._cluster._connection import Connection
from parashard._errors import BadValueError, Error, StateError, UnknownNameError
from parashard._tables import SparseTable
from parashard.distributed import _pass_keys
from parashard.distributed._datasets import InMemoryDataset
from parashard.torch._embedding._calls import ById, LayerCall, in_memory, track
from parashard.torch._gpu._pass_device import PassDevice
from parashard.torch._gpu._pass_features import (
    PassFeature,
    PassLayer,
    PrefetchedCall,
    PrefetchGroups,
    identify,
)

T = TypeVar("T")


class RepeatStepError(Exception):
    """A trainer has lacked memory. The pass is now in smaller parts, and the step is not taken."""


class _PassCall(LayerCall):
    """Its gradient is kept by the core, with the call at `index` in `core_calls`."""

    def __init__(
        self, feature: PassFeature, owner: "DevicePass", core_calls: _core.PassCalls, index: int
    ) -> None:
        super().__init__(feature.layer, feature.samples)
        self.feature = feature
        self.owner = owner
        self.core_calls = core_calls
        self.index = index
        self._versions = self._read_versions()

    def _read_versions(self) -> list[int]:
        given = self.feature.ids, self.feature.offsets, self.feature.weights
        return [one._version for one in given if one is not None and not one.is_inference()]

    def clicks_by_bag(self, clicks: torch.Tensor | None) -> tuple[torch.Tensor | None, int]:
        """Takes one for each sample. Returns those for the core, and how many bags share each."""
        feature = self.feature
        if clicks is None or feature.lengths is None:
            return clicks, max(feature.bags // max(feature.samples, 1), 1)
        lengths = feature.lengths.to(clicks.device)
        return clicks.repeat_interleave(lengths, output_size=feature.bags), 1

    def _bag_of_each_id(self) -> torch.Tensor:
        feature = self.feature
        positions = torch.arange(feature.ids.numel(), device="cpu")
        if feature.offsets is None:
            return positions // max(feature.bag_size, 1)
        # The step reports wrong offsets.
        starts = feature.offsets[: feature.bags].cpu()
        return (torch.searchsorted(starts, positions, right=True) - 1).clamp(min=0)

    def by_id(self) -> ById:
        feature = self.feature
        if self._read_versions() != self._versions:
            raise StateError(
                f"the ids of a call on {feature.layer._table!r} have been changed in place, but "
                "its gradient needs them. Give the layer a clone."
            )
        gradients = self.owner.kept_gradients(self).cpu()[self._bag_of_each_id()]
        if feature.weights is not None:
            gradients *= feature.weights.detach().cpu().view(-1, 1)
        return ById(feature.ids.cpu().flatten(), gradients, feature.layer._padding_key())

    def with_gradients(self, gradients: torch.Tensor) -> LayerCall:
        feature, call = self.feature, self
        if feature.offsets is not None or feature.bag_size != 1 or feature.weights is not None:
            # The core has one gradient for each bag, so each id becomes a bag.
            lengths = torch.bincount(self._bag_of_each_id(), minlength=feature.bags)
            call = self.owner.call_by_id(feature.layer, feature.ids, lengths)
            call.has_gradient, call.backward = True, self.backward
            self.drop_gradient()
        self.owner.set_gradients(call, gradients)
        return call


class DevicePass:
    """A GPU pass. All trainers begin and end it together, and pass a barrier at each step.

    If the device lacks memory, it raises PyTorch's `OutOfMemoryError`.
    """

    def __init__(
        self,
        pass_device: PassDevice,
        tables: Sequence[SparseTable],
        slots: Mapping[str, Sequence[str]],
        dataset: InMemoryDataset,
    ) -> None:
        """`slots` has, by table name, the slots whose ids are its keys."""
        self.pass_device = pass_device
        self.slots = slots
        self.barriers = 0
        self._tables = sorted(
            {table.name: table for table in tables}.values(), key=lambda t: t.name
        )
        self._indexes = {table.name: index for index, table in enumerate(self._tables)}
        self._connection = connection = tables[0]._connection
        self._lock = threading.RLock()
        self._scale = 1.0
        self._clicks: list[Any] = []  # Those of the step that is prepared.
        self._samples = dataset._loaded()
        self._has_stepped = False
        self._can_repeat = False
        self._prefetched = PrefetchGroups()
        self._padding_rows: dict[PassLayer, torch.Tensor | None] = {}

        core = connection.before_change()
        connection.describe()
        names = dataset._loaded_layout.sparse_names()
        listed = [(table, [names.index(n) for n in slots[table.name]]) for table in self._tables]
        shape = _pass_keys.Shape(
            pass_device.core.shape([(table._spec, indexes) for table, indexes in listed]),
            names,
            (pass_device.settings[1:], *((table.name, *indexes) for table, indexes in listed)),
        )
        self._keys = dataset._keys = _pass_keys.find(self._samples, shape, dataset._keys)
        pass_device.empty_cache()
        try:
            self._core = _core.begin_pass(
                pass_device.core,
                core,
                shape.core,
                self._samples,
                dataset._batch_size,
                self._keys.plan,
            )
        except StateError as error:
            raise _as_pytorch_would(error) from None
        connection.add_writer(self)
        connection.open_pass = self
        pass_device.abandon_pass = self.abandon

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        """Calls a method of the core's pass, on the current stream."""
        with self._lock:
            try:
                return method(self.pass_device.stream(), *arguments)
            except UnknownNameError as error:
                raise self._explain_unknown_id(error) from None
            except StateError as error:
                if self.is_needed() and self._core.has_written_back():
                    self._close()
                self.pass_device.empty_cache()  # A retry may then have the memory.
                raise _as_pytorch_would(error) from None

    def _explain_unknown_id(self, error: Error) -> BadValueError:
        message = f"{error}, which are the ids of this trainer's dataset"
        if (table := error._payloads.get("parashard/table", b"").decode()) in self.slots:
            message += f" in the slots {list(self.slots[table])}"
        if self._core.is_split():
            message += ". As it is split, it needs one step for each batch, in the dataset's order"
        return BadValueError(f"{message}.")

    def can_serve(self, dataset: InMemoryDataset) -> bool:
        """Whether it has the rows for another epoch of the dataset that it was begun on."""
        is_fresh = not self._has_stepped and dataset._loaded() is self._samples
        can = is_fresh or (dataset._keys is self._keys and not self._core.is_split())
        return all(self._connection.trainers().gather("go on with the pass", b"yes" * can))

    @contextlib.contextmanager
    def over_epoch(self, dataset: InMemoryDataset) -> Iterator[None]:
        """Around a loop that steps on each batch in order, and catches RepeatStepError."""
        is_new = self._has_stepped or dataset._loaded() is not self._samples
        if is_new and not self._core.is_split():
            self._core.rewind(dataset._loaded(), dataset._batch_size)
        self._can_repeat = True
        try:
            yield
        finally:
            self._can_repeat = False

    def prefetch(self, calls: Sequence[tuple[PassLayer, Any, Any]]) -> None:
        """Notes that these calls of layers are about to come, so that they can share a launch."""
        group = {}
        for layer, ids, offsets in calls:
            call = identify(layer, ids, offsets)
            if call is None or ids.device != self.pass_device.device or not layer._pools_in_pass():
                continue
            # The call itself reports what is wrong with it.
            with contextlib.suppress(Error):
                group[call] = PrefetchedCall(
                    self._checked(layer._feature(self.pass_device, ids, offsets)), (ids, offsets)
                )
        self._prefetched.add(group)

    def prefetched(self, layer: PassLayer, ids: Any, offsets: Any) -> torch.Tensor | None:
        """Returns the result of `pool` for a call that has been prefetched."""
        if not self._prefetched or (call := identify(layer, ids, offsets)) is None:
            return None
        if (result := self._prefetched.take_result(call, self._mode_of(layer))) is not None:
            return result
        if (group := self._prefetched.take_group(call)) is None:
            return None
        alike = {
            key: one
            for key, one in group.items()
            if _state_of(one.feature.layer) == _state_of(layer)
        }
        results = self._pool([one.feature for one in alike.values()], checks=False)
        self._prefetched.keep_results(
            (key, (one, self._mode_of(one.feature.layer), result))
            for (key, one), result in zip(alike.items(), results, strict=True)
        )
        return self._prefetched.take_result(call, self._mode_of(layer))

    def _mode_of(self, layer: PassLayer) -> Hashable:
        return _state_of(layer), layer._is_learning(), self.pass_device.stream()

    def pool(self, feature: PassFeature, given: Any) -> torch.Tensor:
        """Returns a row for each bag. `given` are the ids as the layer got them."""
        is_here = isinstance(given, torch.Tensor) and given.device == self.pass_device.device
        return self._pool([self._checked(feature)], checks=not is_here)[0]

    def _by_id(self, layer: PassLayer, given: Any, lengths: torch.Tensor | None) -> PassFeature:
        ids = self.pass_device.integers("input", given).reshape(-1).contiguous()
        samples = 0 if lengths is None else len(lengths)
        return self._checked(PassFeature(layer, ids, 1, samples, len(ids), lengths=lengths))

    def rows_by_id(
        self, layer: PassLayer, given: Any, lengths: torch.Tensor | None
    ) -> torch.Tensor:
        """Returns a row for each id, flat. `lengths` says how many each sample has."""
        feature = self._by_id(layer, given, lengths)
        return self.with_padding_row(layer, feature.ids, self.pool(feature, given))

    def with_padding_row(
        self, layer: PassLayer, ids: torch.Tensor, rows: torch.Tensor
    ) -> torch.Tensor:
        """The kernels give zeros for the padding, but a matrix's row for it may hold anything."""
        if layer.padding_idx is None or layer._pads_with_zeros():
            return rows
        if layer not in self._padding_rows:
            row = torch.from_numpy(layer._table.pull([layer.padding_idx]))
            self._padding_rows[layer] = row.to(rows.device) if row.any() else None
        padding = self._padding_rows[layer]
        return (
            rows
            if padding is None
            else torch.where(ids.reshape(-1, 1) == layer.padding_idx, padding, rows)
        )

    def call_by_id(self, layer: PassLayer, given: Any, lengths: torch.Tensor) -> _PassCall:
        """Returns a call that takes a gradient for each id, outside autograd."""
        feature = self._by_id(layer, given, lengths)
        return _PassCall(feature, self, self._look_up([feature], checks=False)[0], 0)

    def keep_by_id(
        self, layer: PassLayer, given: Any, lengths: torch.Tensor, gradients: torch.Tensor
    ) -> None:
        # The ids may be in memory that compiled code goes on to use.
        call = self.call_by_id(layer, given.clone(), lengths)
        self._keep([call], [gradients.reshape(-1, layer._table.dim).to(self.pass_device.device)])

    def kept_gradients(self, call: _PassCall) -> torch.Tensor:
        """One for each of its bags."""
        self._check_is_open()
        dim = call.layer._table.dim
        shape = call.feature.bags, -(-dim // 4) * 4
        kept = torch.empty(shape, dtype=torch.float32, device=self.pass_device.device)
        self._call(self._core.copy_gradients, call.core_calls, call.index, kept.data_ptr())
        return kept[:, :dim]

    def set_gradients(self, call: _PassCall, gradients: torch.Tensor) -> None:
        self._check_is_open()
        here = gradients.to(self.pass_device.device)
        self._call(
            self._core.keep, call.core_calls, [(call.index, here.data_ptr(), *here.stride(), False)]
        )

    def _check_is_open(self) -> None:
        if not self.is_needed():
            raise StateError("a gradient is from a pass that has ended")

    def _checked(self, feature: PassFeature) -> PassFeature:
        feature.layer._check_call()
        if (table := feature.layer._table).name not in self._indexes:
            raise StateError(f"{table!r} had no layer in the model when this pass began")
        return feature

    def _look_up(
        self, features: list[PassFeature], checks: bool
    ) -> tuple[_core.PassCalls, list[torch.Tensor]]:
        device = self.pass_device.device
        results = [
            torch.empty((one.bags, one.layer._table.dim), dtype=torch.float32, device=device)
            for one in features
        ]
        described = [
            (
                self._indexes[one.layer._table.name],
                one.ids.data_ptr(),
                one.id_stride,
                one.ids.numel(),
                one.bags,
                one.bag_size,
                _address(one.offsets),
                one.has_last_offset,
                one.layer._padding_key(),
                _address(one.weights),
                one.is_mean,
                result.data_ptr(),
            )
            for one, result in zip(features, results, strict=True)
        ]
        zeros = features[0].layer._gives_zeros()
        return self._call(self._core.pool, described, zeros, checks), results

    def _pool(self, features: list[PassFeature], checks: bool) -> list[torch.Tensor]:
        """Their layers are all in one state. If they train, the step may check their ids."""
        is_training = features[0].layer.training and torch.is_grad_enabled()
        core_calls, results = self._look_up(features, checks or not is_training)
        calls = [
            _PassCall(one, self, core_calls, index)
            for index, one in enumerate(features)
            if one.layer._is_learning()
        ]
        if calls:
            tracked = track(
                [results[call.index] for call in calls],
                functools.partial(self._keep, calls),
                [call.layer for call in calls],
            )
            for call, result in zip(calls, tracked, strict=True):
                # With a node of its own, its hooks are not called for the others' gradients.
                results[call.index] = result.view_as(result) if len(calls) > 1 else result
        return results

    def _keep(self, calls: list[_PassCall], gradients: Sequence[torch.Tensor | None]) -> None:
        kept = []
        gradients = [None if gradient is None else in_memory(gradient) for gradient in gradients]
        for call, gradient in zip(calls, gradients, strict=True):
            if gradient is None:
                continue
            call.layer._gradient.scatter_sum()
            adds = call.has_gradient
            if call.layer._gradient.add(call):
                kept.append((call.index, gradient.data_ptr(), *gradient.stride(), adds))
        if kept and self.is_needed():
            self._call(self._core.keep, calls[0].core_calls, kept)

    def clicks(self, given: Any) -> torch.Tensor:
        return self.pass_device.floats("clicks", given).detach().reshape(-1)

    def prepare(self, calls: Sequence[tuple[LayerCall, Any]], scale: float) -> None:
        """Validates the next step's ids and gradients locally. Each call comes with its clicks."""
        pieces, self._clicks = [], []
        for call, given in calls:
            if not isinstance(call, _PassCall) or call.owner is not self:
                raise StateError("a gradient is from before this pass began")
            clicks, bags_per_click = call.clicks_by_bag(given)
            pieces.append((call.core_calls, call.index, _address(clicks), bags_per_click))
            self._clicks.append(clicks)
        self._scale = scale
        self._call(self._core.prepare, pieces)

    def barrier(self) -> None:
        """Serves the other trainers' lookups until all have reached the step."""
        if self._barrier(lacks_memory=False):
            raise RepeatStepError

    def shrink_after_oom(self) -> None:
        """Takes the place of the step's barrier after a lack of memory, and splits the pass."""
        self._prefetched.drop_results()
        self.pass_device.empty_cache()
        self._barrier(lacks_memory=True)
        print("parashard: a step has lacked memory, and is repeated on fewer rows", file=sys.stderr)

    def _barrier(self, lacks_memory: bool) -> bool:
        self.barriers += 1
        self._prefetched.drop_results()
        rates = [table._spec.lr for table in self._tables]
        return self._call(self._core.barrier, rates, lacks_memory, self._can_repeat)

    def is_split(self) -> bool:
        return self._core.is_split()

    def serve_lookups(self) -> None:
        """Serves the other trainers' lookups until they have no more."""
        self._call(self._core.serve_lookups)

    def update(self, dense_step: Callable[[], object], is_local: bool) -> None:
        """Steps the tables, and calls `dense_step`.

        One that `is_local` runs while the gradients travel. Any other might start a collective,
        and NCCL does not allow two communicators to work at once.
        """
        if self.pass_device.is_alone or not is_local:
            self._step(self._scale)
            dense_step()
            return
        self._call(self._core.send)
        try:
            dense_step()
        finally:
            self._step(self._scale)

    def skip(self) -> None:
        self._step(None)

    def _step(self, scale: float | None) -> None:
        self._has_stepped = True
        self._call(self._core.step, scale)

    def flush(self) -> None:
        """Its steps reach the servers only at its end."""

    def forget_copies(self, names: Collection[str]) -> None:
        """Its tables cannot be replaced while it has them."""

    def end(self) -> None:
        """Writes the rows back."""
        try:
            self._call(self._core.end)
        finally:
            self._close()

    def abandon(self) -> None:
        """Drops the pass. If a lack of memory is the cause, all trainers first write it back."""
        if self.is_needed() and _is_for_lack_of_memory():
            self._can_repeat = False
            with contextlib.suppress(torch.cuda.OutOfMemoryError, Error):
                self._barrier(lacks_memory=True)
        self._close()

    # A client that closes cannot know whether the pass is whole.
    finish = abandon

    def _close(self) -> None:
        if not self.is_needed():
            return
        if self._has_stepped and not self._core.has_written_back():
            print(
                "parashard: a pass has not come to its end, so the tables lack its latest steps, "
                "though the dense parameters have them",
                file=sys.stderr,
            )
        self._connection.open_pass = None
        self._connection.generation += 1
        self.pass_device.abandon_pass = lambda: None
        self._prefetched = PrefetchGroups()
        self._core.close()
        del self._samples

    def is_needed(self) -> bool:
        return self._connection.open_pass is self


def pass_on(connection: Connection) -> DevicePass | None:
    """The pass that has the rows of its tables."""
    return cast("DevicePass | None", connection.open_pass)


def _state_of(layer: PassLayer) -> tuple[bool, bool]:
    return layer.training, layer._gives_zeros()


def _is_for_lack_of_memory() -> bool:
    """Whether that has led to the exception that is being handled, or that ends the process."""
    error = sys.exc_info()[1] or getattr(sys, "last_value", None)
    while error is not None and not isinstance(error, torch.cuda.OutOfMemoryError):
        error = error.__context__
    return error is not None


def _as_pytorch_would(error: StateError) -> Exception:
    return torch.cuda.OutOfMemoryError(str(error)) if error._code == "RESOURCE_EXHAUSTED" else error


def _address(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()
