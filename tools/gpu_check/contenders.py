"""Summed bags trained by Adagrad: in parashard, in PyTorch and in FBGEMM."""

import abc
import functools
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import parashard as ps
from parashard.distributed import fleet
from workloads import SLOT_NAMES, Workload

LEARNING_RATE = 0.1
INITIAL_ACCUMULATOR = 0.1
EPS = 1e-10

Inputs = Sequence[Tensor]


def seconds_of(device: torch.device, work: Callable[[], object], repeats: int = 1) -> float:
    """For one call, including the work that it queues on the device."""
    wait: Callable[[], None] = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return (time.perf_counter() - start) / repeats


class Contender(abc.ABC):
    """Its rows start as zeros."""

    name: str

    def __init__(self, gradients: Sequence[Tensor], optimizer: torch.optim.Optimizer | None):
        self._gradients = gradients
        self._optimizer = optimizer

    @abc.abstractmethod
    def inputs(self, batch: Tensor) -> Inputs:
        """Returns the batch as a data loader would hand it to this contender. This is not timed."""

    @abc.abstractmethod
    def forward(self, inputs: Inputs) -> list[Tensor]:
        """Side by side, the outputs are shaped [samples, tables * dim]."""

    def train(self, batches: Sequence[Inputs]) -> None:
        """Takes a step for each."""
        for inputs in batches:
            if self._optimizer is not None:
                self._optimizer.zero_grad()
            torch.autograd.backward(self.forward(inputs), self._gradients)
            if self._optimizer is not None:
                self._optimizer.step()


class Parashard(Contender):
    """Needs a pass, begun with its `slots`."""

    name = "parashard"

    def __init__(self, workload: Workload, gradients: Sequence[Tensor]) -> None:
        rule = ps.optim.Adagrad(
            LEARNING_RATE, initial_accumulator_value=INITIAL_ACCUMULATOR, eps=EPS
        )
        count, dim = workload.tables, workload.dim
        self.slots = {f"dim{dim}_{t}_of_{count}": SLOT_NAMES[t::count] for t in range(count)}
        self._workload = workload
        self._bags = [
            ps.torch.EmbeddingBag(
                ps.connect().sparse_table(name, dim, rule, ps.init.Zeros()), "sum"
            )
            for name in self.slots
        ]
        model = torch.nn.ModuleList(self._bags)
        super().__init__(gradients, fleet.distributed_optimizer(None, model=model))

    def inputs(self, batch: Tensor) -> Inputs:
        return list(self._workload.keys(batch))

    def forward(self, inputs: Inputs) -> list[Tensor]:
        features = list(zip(self._bags, inputs, strict=True))
        if len(features) > 1:
            ps.torch.prefetch(features)
        return [bag(ids) for bag, ids in features]


class PyTorch(Contender):
    name = "PyTorch"

    def __init__(self, workload: Workload, gradients: Sequence[Tensor]) -> None:
        self._bags = [
            torch.nn.EmbeddingBag.from_pretrained(
                torch.zeros(workload.table_rows, workload.dim, device=workload.device),
                freeze=False,
                mode="sum",
                sparse=True,
            )
            for _ in range(workload.tables)
        ]
        optimizer = torch.optim.Adagrad(
            [bag.weight for bag in self._bags],
            LEARNING_RATE,
            initial_accumulator_value=INITIAL_ACCUMULATOR,
            eps=EPS,
        )
        super().__init__(gradients, optimizer)

    def inputs(self, batch: Tensor) -> Inputs:
        return list(batch)

    def forward(self, inputs: Inputs) -> list[Tensor]:
        return [bag(ids) for bag, ids in zip(self._bags, inputs, strict=True)]


class Fbgemm(Contender):
    """All tables in one module, which steps its rows in the backward pass.

    It is set up for speed: 32-bit indices, no bounds check, and the faster of its forward kernels.
    """

    name = "FBGEMM"

    def __init__(self, workload: Workload, gradients: Sequence[Tensor]) -> None:
        from fbgemm_gpu import split_table_batched_embeddings_ops_training as tbe

        self._device = workload.device
        place = (
            (tbe.EmbeddingLocation.DEVICE, tbe.ComputeDevice.CUDA)
            if workload.device.type == "cuda"
            else (tbe.EmbeddingLocation.HOST, tbe.ComputeDevice.CPU)
        )
        self._bags = tbe.SplitTableBatchedEmbeddingBagsCodegen(
            [(workload.table_rows, workload.dim, *place)] * workload.tables,
            optimizer=tbe.OptimType.EXACT_ADAGRAD,
            learning_rate=LEARNING_RATE,
            eps=EPS,
            stochastic_rounding=False,
            bounds_check_mode=tbe.BoundsCheckMode.NONE,
        )
        for weights in self._bags.split_embedding_weights():
            weights.zero_()
        for (accumulator,) in self._bags.split_optimizer_states():
            accumulator.fill_(INITIAL_ACCUMULATOR)
        super().__init__([torch.cat(list(gradients), 1)], None)

    def inputs(self, batch: Tensor) -> Inputs:
        offsets = torch.arange(0, batch.numel() + 1, batch.shape[-1], device=batch.device)
        return batch.flatten().int(), offsets.int()

    def forward(self, inputs: Inputs) -> list[Tensor]:
        return [self._bags(*inputs)]

    @torch.no_grad()
    def choose_kernel(self, inputs: Inputs) -> None:
        """Sets what `use_experimental_tbe` sets to whichever is faster here. No row changes."""

        def seconds_with(is_experimental: bool) -> float:
            self._bags.is_experimental = is_experimental
            forward = functools.partial(self.forward, inputs)
            return min(seconds_of(self._device, forward, 8) for _ in range(3))

        self._bags.is_experimental = min(False, True, key=seconds_with)


def fbgemm_version(device: torch.device) -> str | None:
    """If no FBGEMM can use the device, this says why and returns None."""
    try:
        import fbgemm_gpu
    except (ImportError, OSError) as error:
        print(f"FBGEMM is left out: {error}")
        return None
    if device.type == "cuda" and fbgemm_gpu.__variant__ == "cpu":
        print("FBGEMM is left out: it was built without CUDA")
        return None
    return str(fbgemm_gpu.__version__)
