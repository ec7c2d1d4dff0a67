"""The dense parameters in async and geo mode."""

import hashlib
import itertools
import threading
import weakref
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import torch

from parashard import _core, optim
from parashard._client import Client
from parashard._cluster._trainers import Trainers
from parashard._common._arrays import NO_COUNTS, Floats
from parashard._errors import BadValueError, StateError
from parashard._pushes import Future
from parashard._tables import DenseTable
from parashard.torch._embedding._ownership import DenseOwner, DenseStart, dense_owners

TABLE_PREFIX = "torch.dense."
NO_NEW_GROUPS = "in async and geo mode, a new group of parameters needs a new DistributedOptimizer"

# By their ids. What the servers' dense tables hold may be older.
_loaded = weakref.WeakValueDictionary[int, torch.Tensor]()


def note_loaded(parameters: Iterable[torch.Tensor]) -> None:
    _loaded.update((id(parameter), parameter) for parameter in parameters)


def name_table(
    client: Client, parameters: Sequence[torch.Tensor], tables: Sequence[str], start: DenseStart
) -> tuple[str, DenseStart]:
    """Returns a name that other processes give the same model, and how to start with that table.

    `start` is what the model's rows call for, if its parameters are as they were made.
    """
    shapes = [tuple(parameter.shape) for parameter in parameters]
    digest = hashlib.sha256(repr((shapes, sorted(set(tables)))).encode()).hexdigest()[:12]
    known, stored = dense_owners.setdefault(client._connection, {}), client._connection.describe()
    is_loaded = id(parameters[0]) in _loaded
    spares_stored = start is DenseStart.TAKE_ANOTHER and not is_loaded
    for index in itertools.count():
        name = f"{TABLE_PREFIX}{digest}.{index}"
        is_known = name in known and known[name].first_parameter() is parameters[0]
        if is_known or not (name in known or (spares_stored and name in stored)):
            break
    known[name] = DenseOwner(weakref.ref(parameters[0]), tables)
    if start is DenseStart.OVERWRITE_LATER and name in stored:
        return name, start
    resumes = start is DenseStart.RESUME and not (is_known or is_loaded)
    return name, DenseStart.RESUME if resumes else DenseStart.OVERWRITE


class SharedDense:
    """Local SGD on the dense parameters: trainers step copies, and add the changes to one table.

    With `k_steps`, they do so that often, and each change counts as one trainer's share of the
    mean. Without, they do so at each step, and take in the others' changes one step later.
    """

    def __init__(
        self,
        owner: object,
        client: Client,
        name: str,
        parameters: list[torch.Tensor],
        trainers: Trainers,
        k_steps: int | None,
    ) -> None:
        self.is_foreign = False  # The table is still another model's, and is left alone.
        self._owner = weakref.ref(owner)
        self._client = client
        self._connection = client._connection
        self._name = name
        self._parameters = parameters
        self._sizes = [parameter.numel() for parameter in parameters]
        self._trainers = trainers
        self._k_steps = k_steps
        self._lock = threading.RLock()
        self._table: DenseTable | None = None
        self._start = self._read()  # The values from which the unsent changes count.
        self._steps = self._sent_steps = 0
        self._push: Future | None = None
        self._pull: _core.Pull | None = None
        self._connection.add_writer(self)

    def start(self, how: DenseStart) -> None:
        self.is_foreign = how is DenseStart.OVERWRITE_LATER
        if not self.is_foreign:
            self.share(overwrites=how is DenseStart.OVERWRITE)

    def share(self, overwrites: bool) -> None:
        """All trainers call this, and get trainer 0's values, or those that the table keeps."""
        self.is_foreign = False
        self._trainers.leave_to_first(
            "upload the dense parameters", lambda: self._upload(overwrites)
        )
        self.download()
        self._trainers.gather("download the dense parameters")

    def take_over(self) -> None:
        """Once the rows are this model's. Each trainer comes here at its first step, or in join."""
        if self.is_foreign:
            self.share(overwrites=True)

    def _upload(self, overwrites: bool) -> None:
        """Makes the table, from this trainer's values."""
        self._start = self._read()
        self._table = self._client.dense_table(self._name, self._start, optim.SGD())
        if overwrites:
            self._table.assign(self._start)

    def download(self) -> None:
        with self._lock:
            self.flush()
            self._pull = None
            self._write(self._attached().pull())

    def catch_up(self) -> None:
        """Downloads, unless the script or another optimizer has changed the parameters."""
        with self._lock:
            self.flush()
            if not self.is_foreign and np.array_equal(self._read(), self._start):
                self.download()

    def before_step(self, parameters: list[torch.Tensor]) -> None:
        if list(map(id, parameters)) != list(map(id, self._parameters)):
            raise StateError(NO_NEW_GROUPS)
        self.take_over()
        with self._lock:
            self._attached()
            if self._k_steps is None and self._trainers.count > 1:
                # What the script itself has changed, it has changed on every trainer.
                now = self._read()
                self._start = now - (now - self._start) / np.float32(self._trainers.count)

    def after_step(self) -> None:
        with self._lock:
            self._steps += 1
            if self._k_steps is None:
                pull, self._pull = self._pull, None
                shared = self._start if pull is None else np.frombuffer(pull.wait()[0], np.float32)
                changes = self._send()
                table = self._attached()
                self._pull = self._connection.core().start_pull(
                    [table._spec], [table._keys()], True, 0
                )
                self._write(shared[: changes.size] + changes)
            elif self._steps % self._k_steps == 0:
                self.download()

    def _attached(self) -> DenseTable:
        """A load may have taken the table away."""
        if self._table is None:
            self._upload(overwrites=False)
        assert self._table is not None
        return self._table

    def _send(self) -> Floats:
        now = self._read()
        changes = now - self._start
        if self._k_steps is not None:
            changes /= self._trainers.count
        table = self._attached()
        rows = table._rows_of("changes", changes)
        self._sent_steps = self._steps
        if not np.isfinite(changes).all():
            self._write(self._start)
            raise BadValueError(
                "the dense parameters are no longer finite, and have been set back to their last "
                "shared values. The dense optimizer's state may be spoilt: load a checkpoint."
            )
        self._push = table._start_push(table._keys(), rows, NO_COUNTS, are_weight_deltas=True)
        self._start = now
        return changes

    def _read(self) -> Floats:
        values = torch.empty(sum(self._sizes), dtype=torch.float32, device="cpu")
        for piece, parameter in zip(values.split(self._sizes), self._parameters, strict=True):
            piece.view(parameter.shape).copy_(parameter.detach())
        return values.numpy()

    @torch.no_grad()
    def _write(self, values: Floats) -> None:
        for piece, parameter in zip(
            torch.from_numpy(values).split(self._sizes), self._parameters, strict=True
        ):
            parameter.copy_(piece.view(parameter.shape))
        is_exact = all(parameter.dtype is torch.float32 for parameter in self._parameters)
        self._start = values if is_exact else self._read()

    def flush(self) -> None:
        with self._lock:
            if self._steps > self._sent_steps:
                self._send()
            if self._push is not None:
                self._push.wait()
                self._push = None

    def finish(self) -> None:
        self.flush()
        self.abandon()

    def abandon(self) -> None:
        self._table = self._push = self._pull = None
        self._sent_steps = self._steps

    def forget_copies(self, names: Collection[str]) -> None:
        """It has no sparse table."""

    def is_needed(self) -> bool:
        return self._owner() is not None
