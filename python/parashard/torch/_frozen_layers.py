"""The layers that `freeze` gives. They use only operations that every exporter knows."""

import torch
from torch import Tensor, nn

from parashard._common._cuckoo import CuckooIndex
from parashard._errors import BadTypeError


class FrozenTable(nn.Module):
    """With no index, an id is the number of its row."""

    moduli: Tensor
    starts: Tensor
    slots: Tensor
    keys: Tensor

    def __init__(self, rows: Tensor, index: CuckooIndex | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(rows, requires_grad=False)
        self.dim = rows.shape[1]
        self.is_matrix = index is None
        for name, array in ({} if index is None else index._asdict()).items():
            self.register_buffer(name, torch.from_numpy(array))

    def forward(self, ids: Tensor) -> Tensor:
        if self.is_matrix:
            return nn.functional.embedding(ids, self.weight)
        wanted = ids.unsqueeze(-1)
        rows = self.slots[torch.remainder(wanted, self.moduli) + self.starts]
        return nn.functional.embedding((rows * (self.keys[rows] == wanted)).sum(-1), self.weight)


class FrozenLayer(nn.Module):
    def __init__(self, table: FrozenTable, padding_idx: int | None) -> None:
        super().__init__()
        self.table = table
        self.padding_idx = padding_idx
        self.embedding_dim = table.dim
        self.num_embeddings = len(table.weight) if table.is_matrix else None

    @property
    def weight(self) -> Tensor:
        return self.table.weight

    def _is_id(self, ids: Tensor) -> Tensor:
        """False for the padding. It is shaped to multiply the ids' rows."""
        is_id = ids == ids if self.padding_idx is None else ids != self.padding_idx
        return is_id.unsqueeze(-1)


class FrozenEmbedding(FrozenLayer):
    def forward(self, input: Tensor) -> Tensor:
        ids = _as_ids(input)
        rows: Tensor = self.table(ids)
        return rows if self.padding_idx is None or self.table.is_matrix else rows * self._is_id(ids)


class FrozenEmbeddingBag(FrozenLayer):
    def __init__(
        self, table: FrozenTable, padding_idx: int | None, mode: str, include_last_offset: bool
    ) -> None:
        super().__init__(table, padding_idx)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        ids = _as_ids(input)
        rows: Tensor = self.table(ids)
        if per_sample_weights is not None:
            rows = rows * per_sample_weights.unsqueeze(-1).to(rows.dtype)
        is_id = self._is_id(ids)
        starts = None if offsets is None else offsets.long()
        if starts is not None and self.include_last_offset:
            # As in torch.nn.EmbeddingBag, the ids after the last offset are in no bag.
            is_id = is_id & (torch.arange(ids.shape[0], device=ids.device) < starts[-1]).unsqueeze(
                1
            )
            starts = starts[:-1]
        if self.mode == "sum":
            return _pool(rows * is_id, starts, "sum")
        counts = _pool(is_id.float(), starts, "sum")
        if self.mode == "mean":
            return (_pool(rows * is_id, starts, "sum") / counts.clamp(min=1)).to(rows.dtype)
        return _pool(rows.masked_fill(~is_id, -torch.inf), starts, "amax").masked_fill(
            counts == 0, 0
        )


def _as_ids(input: object) -> Tensor:
    if not isinstance(input, Tensor):
        raise BadTypeError(
            f"a frozen layer takes its ids as a tensor, not as {type(input).__name__}. For those "
            'of parashard.hash, give torch.from_numpy(keys.view("int64")).'
        )
    if input.is_floating_point() or input.dtype == torch.bool:
        raise BadTypeError(f"ids must be integers, not {input.dtype}")
    return input.long()


def _pool(rows: Tensor, starts: Tensor | None, reduction: str) -> Tensor:
    """Reduces the second axis, or the runs of the first that begin at `starts`."""
    if starts is None:
        if reduction == "sum":
            return rows.sum(1)
        # amax refuses an empty axis.
        return nn.functional.pad(rows, (0, 0, 0, 1), value=-torch.inf).amax(1)
    marks = starts.new_zeros(rows.shape[0] + 1).scatter_add(0, starts, torch.ones_like(starts))
    bags = (marks.cumsum(0)[:-1] - 1).unsqueeze(1).expand_as(rows)
    shape = starts.shape[0], rows.shape[1]
    if reduction == "sum":
        return rows.new_zeros(shape).scatter_add(0, bags, rows)
    return rows.new_full(shape, -torch.inf).scatter_reduce(0, bags, rows, "amax")
