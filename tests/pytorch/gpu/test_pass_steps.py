"""Steps in a pass, on the host back end: shared launches, late errors, and a lack of memory."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn

import parashard as ps
from parashard import distributed as dist
from parashard.distributed import fleet
from parashard.torch._training._batches import upload
from processes import fails, run_job, start

KEYS = 400
OutOfMemoryError = torch.cuda.OutOfMemoryError
_names = (f"table{number}" for number in itertools.count())


def set_up():
    strategy = fleet.DistributedStrategy()
    strategy.a_sync_configs = {"use_ps_gpu": True, "device": "cpu"}
    fleet.init(strategy=strategy)
    dataset = dist.InMemoryDataset()
    dataset.init(batch_size=10, use_var=[dist.Slot("ids", [-1, 1], "int64")])
    dataset.set_filelist([str(fleet.worker_index())])
    dataset.load_into_memory()
    return dataset


@pytest.fixture(autouse=True)
def data(work):
    for name, count in ("0", KEYS), ("1", 70):
        work.write(name, "".join(f"2 {key} {key % 7}\n" for key in range(count)))


def new_table():
    table = ps.connect().sparse_table(next(_names), 3, ps.optim.Adagrad(0.1), ps.init.Zeros())
    if fleet.is_first_worker():
        table.assign(range(KEYS), np.linspace(-1, 1, 3 * KEYS).reshape(-1, 3))
    return table


def launches():
    return ps.connect()._connection.open_pass.pass_device.core.launches_and_waits()[0]


def learn_with_and_without_prefetch():
    dataset = set_up()
    results = []
    for prefetches in False, True:
        tables = [new_table(), new_table()]
        single, unused = ps.torch.Embedding(tables[0]), ps.torch.Embedding(tables[1])
        bag, frozen = ps.torch.EmbeddingBag(tables[1]), ps.torch.EmbeddingBag(tables[0], "sum")
        frozen.requires_grad_(False)
        model = nn.ModuleList([single, unused, bag, frozen])
        optimizer = fleet.distributed_optimizer(None, model=model)
        fleet.begin_pass(dataset)
        ids, offsets = torch.arange(12).view(4, 3), torch.tensor([0, 1, 1, 3])
        outputs = []
        for step in range(4):
            calls = [(single, ids[:, 0]), (bag, ids[:, 1], offsets), (frozen, ids)]
            if prefetches:
                ps.torch.prefetch([*calls, (unused, ids + 100), (bag, ids[:, 2])])
            before = launches()
            first = single(ids[:, 0])
            if step == 2:
                ids += 1
            if step == 3:
                # What was computed for the others is from before this step.
                first.square().sum().backward()
                optimizer.step()
            rest = [layer(*arguments) for layer, *arguments in calls[1:]]
            if step < 2:
                assert launches() - before == (2 if prefetches else 6)
            assert [output.requires_grad for output in rest] == [True, False]
            (rest[0].mul_(2) + rest[1] + single(ids[:, 0])).square().sum().backward()
            optimizer.step()
            outputs += [first.detach(), rest[0].detach(), rest[1]]
        fleet.end_pass()
        results.append(np.concatenate([*outputs, *(table.pull(range(KEYS)) for table in tables)]))
    assert np.array_equal(*results)


def test_prefetched_calls_share_their_launches_and_change_no_result(work):
    start(work, learn_with_and_without_prefetch).succeed()


def give_wrong_tensors():
    dataset = set_up()
    bag = ps.torch.EmbeddingBag(new_table(), "sum")
    optimizer = fleet.distributed_optimizer(None, model=bag)
    before = bag.table.pull([1, 2])
    fleet.begin_pass(dataset)
    unknown, ids = torch.tensor([[1, KEYS]]), torch.tensor([1, 2])
    for arguments, message in [
        ([unknown], f"the id {KEYS} is not among the keys of this pass, .* slots \\['ids'\\]"),
        ([ids, torch.tensor([0, 3])], "offsets must start at 0"),
    ]:
        with torch.no_grad(), pytest.raises(ValueError, match=message):
            bag(*arguments)
        bag(*arguments).sum().backward()
        with torch.no_grad():
            bag(ids[None])
        with pytest.raises(ValueError, match=message):
            optimizer.step()
    bag(ids[None]).sum().backward()
    with fails(ValueError, "clicks"):
        optimizer.step([2.0])
    # A gradient that is large, but within what a server takes.
    (bag(ids[1:, None]) * 9e14).sum().backward()
    optimizer.step()
    bag(unknown)
    with fails(ValueError, f"the id {KEYS} is not"):
        fleet.end_pass()
    assert (bag.table.pull([1, 2]) - before).ravel() == pytest.approx([0] * 3 + [-0.1] * 3)


def test_wrong_tensors_are_named_by_the_step_which_is_left_out(work):
    run = start(work, give_wrong_tensors)
    run.succeed()
    assert "lack its latest steps" not in run.stderr


ODD_LOSSES = [
    lambda a, b: torch.complex(a, b).conj().imag.sum(),
    lambda a, b: (a * b.sgn()).sum(),
    lambda a, b: (b.register_hook(lambda gradient: gradient / 2), a.sum())[1],
]


def learn_from_odd_gradients():
    dataset = set_up()
    for loss in ODD_LOSSES:
        results = []
        for is_in_a_pass in False, True:
            layers = nn.ModuleList(ps.torch.Embedding(new_table()) for _ in range(2))
            optimizer = fleet.distributed_optimizer(None, model=layers)
            if is_in_a_pass:
                fleet.begin_pass(dataset)
            ids = torch.tensor([1, 2])
            ps.torch.prefetch([(layer, ids) for layer in layers])
            loss(*(layer(ids) for layer in layers)).backward()
            optimizer.step()
            if is_in_a_pass:
                fleet.end_pass()
            results.append([layer.table.pull([1, 2]) for layer in layers])
        np.testing.assert_allclose(*results, atol=1e-6)


def test_gradients_that_are_negated_zero_or_absent_count_as_on_the_servers(work):
    start(work, learn_from_odd_gradients).succeed()


class TwoSlots(nn.Module):
    def __init__(self):
        super().__init__()
        self.bags = nn.ModuleDict({name: ps.torch.EmbeddingBag(new_table()) for name in "ab"})

    def forward(self, batch):
        return sum(bag(*batch.pop(name)).sum() for name, bag in self.bags.items())


def train_on_slots_that_may_be_empty():
    dataset = set_up()
    dataset.init(batch_size=1, use_var=[dist.Slot(name, [-1, 1], "int64") for name in "ab"])
    dataset.set_filelist(["rare"])
    dataset.load_into_memory()
    model = TwoSlots()
    fleet.distributed_optimizer(None, model=model)
    before = model.bags["a"].table.pull([1, 2])
    fleet.begin_pass(dataset, slots={bag.table.name: [name] for name, bag in model.bags.items()})
    fleet.train_from_dataset(model, dataset)
    fleet.end_pass()
    assert (model.bags["a"].table.pull([1, 2]) != before).all(1).tolist() == [True, False]


def test_a_model_may_take_its_batch_apart_and_slots_may_be_empty(work):
    work.write("rare", "0 0\n1 1 1 2\n1 1 1 2\n")
    start(work, train_on_slots_that_may_be_empty).succeed()


class Hungry(nn.Module):
    """Lacks memory in those of its calls that `lacks` names, going forward or `backward`."""

    def __init__(self, lacks=(), backward=False):
        super().__init__()
        self.bag = ps.torch.EmbeddingBag(new_table())
        self.weight = nn.Parameter(torch.ones(3))
        self.lacks, self.backward, self.calls = lacks, backward, 0
        self.optimizer = fleet.distributed_optimizer(
            torch.optim.SGD(self.parameters(), 0.1), model=self
        )
        fleet.init_worker()

    def forward(self, batch):
        def lack(*_):
            raise OutOfMemoryError("CUDA out of memory")

        self.calls += 1
        pooled = self.bag(*batch["ids"])
        if self.calls in self.lacks:
            pooled.register_hook(lack) if self.backward else lack()
        return (pooled @ self.weight - 1).square().mean()

    def learned(self):
        return np.append(self.bag.table.pull(range(KEYS)), self.weight.detach())

    def written(self):
        return ps.connect()._connection.core().traffic()[self.bag.table.name][3]


def lack_memory_now_and_then(victim):
    dataset = set_up()
    results = []
    # In a second turn of a pass, and also after trainer 1 has run out of data.
    for lacks, backward in [((), False), ((3, 4), True), ((12, 60), False)]:
        model = Hungry(lacks if fleet.worker_index() == victim else (), backward)
        fleet.begin_pass(dataset)
        losses = [fleet.train_from_dataset(model, dataset).loss for _ in range(2)]
        scores = [model.eval()(batch).item() for batch in dataset]
        fleet.end_pass()
        results.append(np.append(model.learned(), losses + scores))
        assert (model.written() > KEYS) == bool(lacks)
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_step_that_lacks_memory_is_repeated_in_a_smaller_part(work, victim):
    run_job(work, lack_memory_now_and_then, victim)


def lack_memory_for_good(where):
    dataset = set_up()
    is_victim = fleet.is_first_worker()
    model = Hungry(range(4, 100) if is_victim and where != "optimizer" else ())
    before = model.learned()

    def lack(*_):
        if model.calls == 3:
            raise OutOfMemoryError("CUDA out of memory")

    if is_victim and where == "optimizer":
        model.optimizer._wrapped.register_step_post_hook(lack)
    with pytest.raises(OutOfMemoryError, match="out of memory"):
        fleet.train_from_dataset(model, dataset)
    changed = np.flatnonzero((model.learned() != before)[:-3].reshape(-1, 3).any(1))
    assert changed.tolist() == list(range(30))


@pytest.mark.parametrize("where", ["model", "optimizer"])
def test_a_pass_that_cannot_go_on_is_written_back(work, where):
    for trainer in run_job(work, lack_memory_for_good, where):
        assert "lack its latest steps" not in trainer.stderr


def die_of_it_in_an_own_loop():
    dataset = set_up()
    model = Hungry([4] if fleet.is_first_worker() else ())
    fleet.begin_pass(dataset)

    def train():
        try:
            for batch in dataset:
                model(batch).backward()
                model.optimizer.step()
        finally:
            if fleet.is_first_worker():
                fleet.stop_worker()

    with pytest.raises(OutOfMemoryError) as caught:
        train()
    if not fleet.is_first_worker():
        assert "All that it has learned is on the servers" in str(caught.value)
        assert model.written() == 30


def test_so_is_that_of_a_loop_that_a_lack_of_memory_stops(work):
    run_job(work, die_of_it_in_an_own_loop)


def choose_a_gpu(current, expected):
    chosen = []
    torch.cuda.device_count = lambda: 2
    torch.cuda.is_initialized = lambda: current is not None
    torch.cuda.current_device = lambda: current
    torch.cuda.set_device = chosen.append
    fleet.init()
    assert chosen == expected


@pytest.mark.parametrize(
    ("selected", "current", "expected"),
    [("1", None, [1]), ("1", 0, [1]), ("1", 3, []), ("0", None, []), ("5", None, [])],
)
def test_a_trainers_gpu_becomes_the_current_one(work, selected, current, expected):
    start(work, choose_a_gpu, current, expected, FLAGS_selected_gpus=selected).succeed()


def test_arrays_are_uploaded_together_and_stay_apart():
    arrays = [np.arange(5), np.ones((2, 3), np.float32), np.arange(0), np.arange(4).reshape(2, 2).T]
    tensors = upload(arrays, torch.device("cpu"))
    for array, tensor in zip(arrays, tensors, strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
    tensors[0].add_(1)
    assert tensors[3]._version == 0
