"""The layers. In eval mode, an id that has no row gives zeros."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from parashard._client import Client
from parashard._common import _arguments
from parashard._common._arrays import ArrayLike, Keys, as_array, as_floats, as_keys, signed
from parashard._errors import BadTypeError, BadValueError
from parashard._optim import Rule
from parashard._tables import SparseTable
from parashard.torch import _compiling
from parashard.torch._frozen_layers import FrozenLayer
from parashard.torch._gpu._device_pass import DevicePass, pass_on
from parashard.torch._gpu._pass_device import PassDevice
from parashard.torch._gpu._pass_features import PassFeature, evenly_spaced
from parashard.torch._sharding import Matrix, make_weights
from parashard.torch._table_layer import TableLayer, start_prefetch
from parashard.torch._weight import TableWeight

_MODES = ("sum", "mean", "max")


class Embedding(TableLayer):
    """As `torch.nn.Embedding`, for ids of any 64 bits.

    The padding id gives zeros, and gets no gradient and no show. Any other id, -1 too, is a key.
    """

    def __init__(self, table: SparseTable, padding_idx: int | None = None) -> None:
        super().__init__(table, padding_idx)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: ArrayLike,
        freeze: bool = True,
        padding_idx: int | None = None,
        *,
        client: Client | None = None,
        name: str = "embedding",
        optimizer: Rule | None = None,
    ) -> "Embedding":
        """Makes a layer on a new table with these rows, as `shard` does. All trainers call this."""
        weight, padding_idx = _pretrained(embeddings, padding_idx, client, name, optimizer)
        kind = MatrixEmbedding if cls is Embedding else cls
        layer: Embedding = kind(weight._table, padding_idx).requires_grad_(not freeze)
        layer._dtype = weight.dtype
        return layer

    def forward(self, input: ArrayLike) -> torch.Tensor:
        """Returns the rows, shaped `[*input.shape, dim]`. The first axis counts the samples."""
        if _compiling.is_compiling():
            return _compiling.rows_of(self, torch.as_tensor(input), None).to(self._dtype)
        if (gpu := pass_on(self.table._connection)) is not None:
            if (rows := gpu.prefetched(self, input, None)) is not None:
                ids = input
            else:
                feature = self._feature(gpu.pass_device, input, None)
                rows, ids = gpu.pool(feature, input), feature.ids
            rows = gpu.with_padding_row(self, ids, rows)
            return self._output(input, rows if ids.ndim == 1 else rows.view(*ids.shape, self._dim))
        keys = as_keys("input", input)
        return self._output(input, self._rows(input, keys, self._lengths(keys, None)))

    def _lengths(self, keys: Keys, offsets: ArrayLike) -> NDArray[np.int64]:
        return _even_lengths(keys.shape)

    def _pads_with_zeros(self) -> bool:
        """A matrix has a row for its padding id, which PyTorch gives whatever it holds."""
        return self._num_embeddings is None

    def _feature(
        self, pass_device: PassDevice, input: ArrayLike, offsets: ArrayLike
    ) -> PassFeature:
        ids, stride = evenly_spaced(pass_device.integers("input", input))
        return PassFeature(self, ids, stride, len(ids) if ids.ndim else 1, ids.numel())


class EmbeddingBag(TableLayer):
    """As `torch.nn.EmbeddingBag`, with the mode "sum", "mean" or "max"."""

    def __init__(
        self,
        table: SparseTable,
        mode: str = "mean",
        padding_idx: int | None = None,
        *,
        include_last_offset: bool = False,
    ) -> None:
        super().__init__(table, padding_idx)
        self.mode = _arguments.choice("mode", mode, _MODES)
        self.include_last_offset = include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: ArrayLike,
        freeze: bool = True,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        client: Client | None = None,
        name: str = "embedding",
        optimizer: Rule | None = None,
    ) -> "EmbeddingBag":
        """Makes a layer on a new table with these rows, as `shard` does. All trainers call this."""
        _arguments.choice("mode", mode, _MODES)
        weight, padding_idx = _pretrained(embeddings, padding_idx, client, name, optimizer)
        kind = MatrixEmbeddingBag if cls is EmbeddingBag else cls
        layer = kind(weight._table, mode, padding_idx, include_last_offset=include_last_offset)
        layer.requires_grad_(not freeze)
        layer._dtype = weight.dtype
        return layer

    def forward(
        self, input: ArrayLike, offsets: ArrayLike = None, per_sample_weights: ArrayLike = None
    ) -> torch.Tensor:
        """Returns a row for each bag: each row of a 2-D `input`, or each run of a 1-D one.

        `offsets` says where the runs start. `per_sample_weights`, which needs the mode "sum", has
        the shape of `input`. An empty bag gives zeros.
        """
        if _compiling.is_compiling():
            ids = torch.as_tensor(input)
            starts = None if offsets is None else torch.as_tensor(offsets)
            rows = _compiling.rows_of(self, ids, starts)
            return self._pool_rows(ids, rows, starts, per_sample_weights).to(self._dtype)
        if (gpu := pass_on(self.table._connection)) is not None:
            return self._output(input, self._pool_in(gpu, input, offsets, per_sample_weights))
        keys = as_keys("input", input)
        bounds = self._bounds(keys, offsets)
        weights = self._weights(per_sample_weights, keys.shape)
        keys = keys.ravel()
        rows = self._rows(input, keys, np.diff(bounds))
        if keys.size == 0:
            return self._output(input, rows.sum(0).repeat(len(bounds) - 1, 1))
        indexes = np.arange(keys.size)
        # A sum needs no help, as the padding's rows are zeros.
        padding = self._padding_in(keys) if self.mode != "sum" else indexes[:0]
        indexes[padding] = padding[:1]
        starts, skipped = torch.from_numpy(bounds[:-1]), int(padding[0]) if padding.size else None
        return self._output(
            input, self._pool(rows, torch.from_numpy(indexes), starts, weights, skipped)
        )

    def _pool(
        self,
        rows: torch.Tensor,
        indexes: torch.Tensor,
        starts: torch.Tensor,
        weights: torch.Tensor | None,
        padding: int | None,
    ) -> torch.Tensor:
        """`indexes` has each id's index in `rows`, which for all padding ids is `padding`."""
        return torch.nn.functional.embedding_bag(
            indexes, rows, starts, mode=self.mode, per_sample_weights=weights, padding_idx=padding
        )

    def _pool_rows(
        self, ids: torch.Tensor, rows: torch.Tensor, offsets: torch.Tensor | None, weights: Any
    ) -> torch.Tensor:
        """Pools a row for each id by PyTorch's operations alone. The call has been checked."""
        rows = rows.view(ids.numel(), self._dim)
        if offsets is None:
            starts = torch.arange(ids.shape[0], device=rows.device) * ids.shape[1]
        else:
            starts = offsets.to(rows.device, torch.int64)
            starts = starts[:-1] if self.include_last_offset else starts
        if weights is not None:
            self._check_takes_weights()
            weights = (
                torch.as_tensor(weights).to(rows.device, torch.float32).view(ids.shape).flatten()
            )
        # An extra first row stands for the padding, as a trace cannot depend on where that is.
        indexes = torch.arange(1, ids.numel() + 1, device=rows.device)
        if self.padding_idx is not None:
            padding = signed(self.padding_idx)
            indexes = indexes * (ids.flatten().to(rows.device, torch.int64) != padding)
        return self._pool(
            torch.cat([rows.new_zeros(1, self._dim), rows]), indexes, starts, weights, 0
        )

    def _lengths(self, keys: Keys, offsets: ArrayLike) -> NDArray[np.int64]:
        return np.diff(self._bounds(keys, offsets))

    def _pools_in_pass(self) -> bool:
        return self.mode != "max"

    def _feature(
        self, pass_device: PassDevice, input: ArrayLike, offsets: ArrayLike
    ) -> PassFeature:
        ids, stride = evenly_spaced(pass_device.integers("input", input))
        _check_axes(ids.ndim, offsets)
        is_mean = self.mode == "mean"
        if offsets is None:
            bags, size = ids.shape
            return PassFeature(self, ids, stride, bags, bags, size, is_mean=is_mean)
        starts = pass_device.integers("offsets", offsets).contiguous()
        if starts.ndim != 1:
            raise BadValueError(f"offsets must be 1-D, not of the shape {tuple(starts.shape)}")
        has_last = self.include_last_offset and len(starts) > 0
        bags = len(starts) - has_last
        return PassFeature(self, ids, stride, bags, bags, 1, starts, has_last, is_mean=is_mean)

    def _pool_in(
        self, gpu: DevicePass, input: ArrayLike, offsets: ArrayLike, given_weights: ArrayLike
    ) -> torch.Tensor:
        if not self._pools_in_pass():
            ids = gpu.pass_device.integers("input", input)
            lengths = torch.from_numpy(self._lengths(as_keys("input", ids), offsets))
            rows = gpu.rows_by_id(self, input, lengths)
            bounds = None if offsets is None else gpu.pass_device.integers("offsets", offsets)
            return self._pool_rows(ids, rows, bounds, given_weights)
        if given_weights is None:
            pooled = gpu.prefetched(self, input, offsets)
            if pooled is None:
                pooled = gpu.pool(self._feature(gpu.pass_device, input, offsets), input)
            return pooled
        feature = self._feature(gpu.pass_device, input, offsets)
        ids = feature.ids
        self._check_takes_weights()
        weights = gpu.pass_device.floats("per_sample_weights", given_weights)
        if weights.shape != ids.shape:
            raise BadValueError(
                f"per_sample_weights must have the shape {tuple(ids.shape)}, not "
                f"{tuple(weights.shape)}"
            )
        pooled = gpu.pool(feature._replace(weights=weights), input)
        if not (weights.requires_grad and torch.is_grad_enabled() and ids.numel()):
            return pooled
        # This call checks the offsets too, before PyTorch sees them.
        with torch.no_grad():
            rows = gpu.pool(PassFeature(self, ids, feature.id_stride, 0, ids.numel()), input)
        starts = feature.offsets
        if starts is None:
            starts = torch.arange(feature.bags, device=ids.device) * feature.bag_size
        # This adds zeros, and gives the weights their gradients.
        return pooled + torch.nn.functional.embedding_bag(
            torch.arange(len(rows), device=ids.device),
            rows,
            starts[: feature.bags],
            mode="sum",
            per_sample_weights=(weights - weights.detach()).view(-1),
        )

    def _check_takes_weights(self) -> None:
        if self.mode != "sum":
            raise BadValueError('per_sample_weights needs the mode "sum", as in PyTorch')

    def _bounds(self, keys: Keys, offsets: ArrayLike) -> NDArray[np.int64]:
        """Where each bag starts, and then where the last ends."""
        _check_axes(keys.ndim, offsets)
        if offsets is None:
            return np.arange(len(keys) + 1, dtype=np.int64) * int(keys.shape[1])
        starts = as_array("offsets", offsets)
        if starts.size > 0 and starts.dtype.kind not in "iu":
            raise BadTypeError(f"offsets must be integers, not {starts.dtype}")
        if starts.ndim != 1:
            raise BadValueError(f"offsets must be 1-D, not of the shape {starts.shape}")
        bounds = starts.astype(np.int64)
        if not self.include_last_offset or bounds.size == 0:
            bounds = np.append(bounds, keys.size)
        if bounds[0] != 0 or bounds[-1] != keys.size or (np.diff(bounds) < 0).any():
            end = "end at" if self.include_last_offset else "not exceed"
            raise BadValueError(
                f"offsets must start at 0, never fall, and {end} the number of ids, {keys.size}, "
                f"unlike {np.array2string(starts, threshold=12)}"
            )
        return bounds

    def _weights(self, given: ArrayLike, shape: tuple[int, ...]) -> torch.Tensor | None:
        if given is None:
            return None
        self._check_takes_weights()
        checked = as_floats("per_sample_weights", given, shape)
        weights = given if isinstance(given, torch.Tensor) else torch.tensor(checked)
        return weights.to("cpu", torch.float32).reshape(-1)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"


class _AsPyTorchs:
    """The settings that code may read from a layer which it takes for one of PyTorch's."""

    max_norm: float | None = None
    norm_type: float = 2.0
    scale_grad_by_freq: bool = False
    sparse: bool = False


class MatrixEmbedding(_AsPyTorchs, Embedding, torch.nn.Embedding):  # type: ignore[misc, override]
    """One from `shard` or `from_pretrained`, which `isinstance` finds as it finds the original.

    A layer that takes any id is no `nn.Embedding`, as code for one expects a matrix.
    """


class MatrixEmbeddingBag(_AsPyTorchs, EmbeddingBag, torch.nn.EmbeddingBag):  # type: ignore[misc, override]
    """The same for bags."""


def prefetch(
    features: Mapping[Any, ArrayLike]
    | Iterable[tuple[TableLayer, ArrayLike] | tuple[TableLayer, ArrayLike, ArrayLike]],
) -> None:
    """Starts to fetch, in one round trip, the rows for these layers' calls with these ids.

    Takes `{layer: ids}`, or a list of `(layer, ids)` or `(layer, ids, offsets)`. The calls may
    belong to this batch or to the next. In sync and geo mode it changes no result. Calls whose ids
    are among the model's inputs share a round trip without it.

    In a pass, the calls whose tensors are on its device share their launches instead. Bags that
    have offsets need them here too.
    """
    if _compiling.is_compiling():
        return
    given = features.items() if isinstance(features, Mapping) else features
    calls = list(given) if isinstance(given, Iterable) else [given]
    for call in calls:
        if not (
            isinstance(call, tuple | list)
            and len(call) in (2, 3)
            and isinstance(call[0], TableLayer | FrozenLayer)
        ):
            raise BadTypeError(
                f"features must pair layers of parashard.torch with their ids, unlike {call!r:.80}"
            )
    calls = [call for call in calls if isinstance(call[0], TableLayer)]
    start_prefetch((layer, ids, rest[0] if rest else None) for layer, ids, *rest in calls)


@functools.lru_cache(maxsize=16)
def _even_lengths(shape: tuple[int, ...]) -> NDArray[np.int64]:
    """How many ids each sample has, for ids of this shape. Calls share the array."""
    return np.full(shape[:1] or 1, math.prod(shape[1:]), np.int64)


def _check_axes(count: int, offsets: ArrayLike) -> None:
    if count != (2 if offsets is None else 1):
        raise BadValueError(
            f"input must be 2-D with no offsets or 1-D with offsets, but it is {count}-D "
            f"with{' no' if offsets is None else ''} offsets"
        )


def _pretrained(
    embeddings: ArrayLike, padding: int | None, client: Client | None, name: str, rule: Rule | None
) -> tuple[TableWeight, int | None]:
    """Returns the new table's weight, and the padding id as it counts from the start."""
    rows = torch.tensor(as_floats("embeddings", embeddings))
    if rows.ndim != 2:
        raise BadValueError(f"embeddings must be 2-D, not of the shape {tuple(rows.shape)}")
    if isinstance(embeddings, torch.Tensor) and embeddings.is_floating_point():
        rows = rows.to(embeddings.dtype)
    if padding is not None:
        padding = _arguments.whole_number("padding_idx", padding, -len(rows), len(rows) - 1) % len(
            rows
        )
    matrix = Matrix(_arguments.instance("name", name, str), rows, copies=True)
    return make_weights(client, [matrix], rule)[0], padding
