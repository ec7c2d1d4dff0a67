"""Runs a user's module as a job's TrainableModel, for python/binding/data/torch_modules.cc.

The weights live in the job's tables, and are copied into the module for each batch.
"""

import contextlib
import importlib
import importlib.util
import json
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from parashard.torch._job_inputs import Batch, Features

# The number of samples, and then a Batch's dense, offsets, rows and row_weights.
_Inputs = tuple[int, Any, Any, Any, Any]

_LIBRARIES = (str(Path(__file__).parent / "_"), str(Path(torch.__file__).parent), "<frozen")
# Modules are made under PyTorch's one global generator.
_making = threading.Lock()


class Runner:
    def __init__(
        self,
        module: bytes,
        folder: bytes,
        features: dict[str, Any],
        args: str,
        is_regression: bool,
        seed: int,
        threads: int,
    ) -> None:
        self._name = os.fsdecode(module)
        self._features = Features(**features)
        self._is_regression = is_regression
        # In a user's own program, PyTorch's threads are the user's to set.
        self._threads = threads if "parashard._hosting" in sys.modules else None
        with self._explaining(), _making, torch.random.fork_rng([]):
            model_class = _find_class(self._name, Path(os.fsdecode(folder)))
            torch.manual_seed(seed)
            self._module = model_class(self._features, **json.loads(args))
            # This gives lazy layers their shapes, and shows most mistakes before anything changes.
            with torch.no_grad():
                self._run(self._sample_batch(), is_training=False)
            self._tables = _stored_tensors(self._module)
        self._initial = [_joined(list(table.values())) for table in self._tables]

    def describe(self) -> list[tuple[str, list[int], bool]]:
        return [
            (name, list(tensor.shape), table is self._tables[0])
            for table in self._tables
            for name, tensor in table.items()
        ]

    def initial_values(self) -> list[Any]:
        return self._initial

    def score(self, inputs: _Inputs, tables: list[Any]) -> Any:
        with self._explaining(), torch.no_grad():
            self._load(tables[1:])
            batch = self._batch(inputs, _tensor(tables[0]))
            return _joined([self._run(batch, is_training=False).T])

    def learn(
        self, inputs: _Inputs, tables: list[Any], labels: Any, more: Any, weights: Any, seed: int
    ) -> list[Any]:
        """Returns the outputs, and the gradient for each table."""
        with self._explaining():
            self._load(tables[1:])
            torch.default_generator.manual_seed(seed)
            rows = _tensor(tables[0]).requires_grad_()
            size = inputs[0]
            # Batch normalization refuses to train on one sample.
            outputs = self._run(self._batch(inputs, rows), is_training=size > 1)
            targets = torch.cat([_tensor(labels), _tensor(more)]).view(-1, size).T
            loss = self._loss(outputs, targets, _tensor(weights)[:, None])
            trained = [rows, *self._tables[0].values()]
            found = torch.autograd.grad(loss, trained, allow_unused=True, materialize_grads=True)
            results = [_joined([outputs.T]), _joined(found[:1]), _joined(found[1:])]
            if len(tables) > 2:
                # The table divides by the samples, and subtracts.
                after = _joined([self._buffer(name) for name in self._tables[1]])
                results.append(size * (_tensor(tables[2]).numpy()[: len(after)] - after))
            return results

    def _loss(self, outputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> Any:
        own = getattr(self._module, "loss", None)
        if callable(own) and not isinstance(own, torch.nn.Module):
            losses = own(outputs, labels)
            if losses.shape[:1] != outputs.shape[:1]:
                raise ValueError("loss() must return a loss for each sample, and not their mean")
        elif self._is_regression:
            losses = (outputs - labels) ** 2
        else:
            losses = functional.binary_cross_entropy_with_logits(outputs, labels, reduction="none")
        return (losses.reshape(len(outputs), -1) * weights).sum()

    def _buffer(self, name: str) -> Any:
        """A module may replace a buffer instead of changing it."""
        owner, _, own_name = name.rpartition(".")
        return getattr(self._module.get_submodule(owner), own_name)

    def _load(self, tables: list[Any]) -> None:
        with torch.no_grad():
            for stored, frame in zip(self._tables, tables, strict=False):
                values, first = _tensor(frame), 0
                for name, known in stored.items():
                    tensor = known if known.requires_grad else self._buffer(name)
                    part = values[first : first + tensor.numel()].view(tensor.shape)
                    tensor.copy_(part if tensor.is_floating_point() else part.round())
                    first += tensor.numel()

    def _batch(self, inputs: _Inputs, rows: torch.Tensor) -> Batch:
        size, dense, offsets, places, weights = inputs
        features = self._features
        counts = _tensor(offsets, np.int32).long().diff().view(size, len(features.slots))
        of_ids = rows.view(len(rows) // (1 + features.dim), 1 + features.dim).index_select(
            0, _tensor(places, np.int32).long()
        )
        values = _tensor(dense).view(size, len(features.dense))
        return Batch(features, values, counts, of_ids * _tensor(weights)[:, None])

    def _sample_batch(self) -> Batch:
        features, size = self._features, 3
        counts = torch.ones(size, len(features.slots), dtype=torch.long)
        rows = torch.zeros(counts.numel(), 1 + features.dim)
        return Batch(features, torch.zeros(size, len(features.dense)), counts, rows)

    def _run(self, batch: Batch, is_training: bool) -> torch.Tensor:
        if self._threads not in (None, torch.get_num_threads()):
            torch.set_num_threads(self._threads or 1)
        outputs = self._module.train(is_training)(batch)
        shape = (len(batch.dense), self._features.labels)
        is_tensor = isinstance(outputs, torch.Tensor)
        if is_tensor and (outputs.shape == shape or (*outputs.shape, 1) == shape):
            return torch.reshape(outputs, shape).float()
        raise ValueError(
            f"forward() must return a tensor of the shape [samples, labels], here {list(shape)}, "
            f"and not {list(outputs.shape) if is_tensor else type(outputs).__name__}"
        )

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        """Names the module, and the innermost line of the user's code."""
        try:
            yield
        except (Exception, SystemExit) as error:
            places = [
                f"{frame.filename}:{frame.lineno}: "
                for frame in traceback.extract_tb(error.__traceback__)
                if not frame.filename.startswith(_LIBRARIES)
                and frame.filename not in (contextlib.__file__, importlib.__file__)
            ]
            text = str(error)
            if isinstance(error, SyntaxError):
                places, text = [f"{error.filename}:{error.lineno}: "], error.msg
            raise ValueError(
                f"model.module {self._name}: {''.join(places[-1:])}{type(error).__name__}: {text}"
            ) from None


def _find_class(name: str, folder: Path) -> Any:
    source, _, class_name = name.rpartition(":")
    is_file = source.endswith(".py")
    path = folder / Path(source).expanduser()
    # The module may import its neighbours, but they must not hide installed packages.
    if (neighbours := str((path.parent if is_file else folder).resolve())) not in sys.path:
        sys.path.append(neighbours)
    module = _import_file(path) if is_file else importlib.import_module(source)
    found = getattr(module, class_name, None)
    if not isinstance(found, type) or not issubclass(found, torch.nn.Module):
        raise TypeError(f"{source} has no subclass of torch.nn.Module called {class_name!r}")
    return found


def _import_file(path: Path) -> Any:
    """Imports it once, under a name that no other module has."""
    name = "_parashard_model_" + os.fsencode(path.resolve()).hex()
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _stored_tensors(module: torch.nn.Module) -> list[dict[str, torch.Tensor]]:
    """The trained tensors by name, and then the others of the module's state."""
    trained: dict[str, torch.Tensor] = {
        name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad
    }
    persistent = module.state_dict()
    others = {
        name: tensor
        for name, tensor in [*module.named_parameters(), *module.named_buffers()]
        if name not in trained and name in persistent and _fits_table(tensor)
    }
    return [trained, others]


def _fits_table(tensor: torch.Tensor) -> bool:
    """One that does not, such as a mask of infinities, is taken to be a constant."""
    if tensor.is_floating_point():
        return bool(tensor.isfinite().all())
    return bool((tensor.float().abs() <= 1 << 24).all())


def _tensor(frame: Any, dtype: Any = np.float32) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(frame, dtype))


def _joined(tensors: Any) -> Any:
    parts = [tensor.detach().to_dense().reshape(-1).float() for tensor in tensors]
    return torch.cat([torch.zeros(0), *parts]).numpy()
