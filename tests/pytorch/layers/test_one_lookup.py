"""A batch's calls of layers share one pull with no call of prefetch, and no result changes."""

import copy
import dataclasses
import gc
import io
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import parashard as ps
from models import needs_torch
from processes import fails
from watching import Metrics

IDS, FEATURES = 50, 4


class Server:
    """A server process that counts its requests, and a client of it."""

    def __init__(self, client, metrics):
        self.client, self._metrics = client, metrics

    def requests_of(self, action):
        """Returns the numbers of pulls and of pushes."""
        before = self._counts()
        action()
        return tuple(self._counts() - before)

    def _counts(self):
        self.client._connection.flush()
        values = self._metrics.read()
        name = 'server_request_seconds_count{{operation="{}"}}'
        return np.array([values.get(name.format(one), 0) for one in ("pull", "push")])


@pytest.fixture
def server(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])
    run, endpoint = work.serve("--metrics", "127.0.0.1:0")
    with ps.connect([endpoint], timeout=60) as client:
        yield Server(client, Metrics(run))


class Model(nn.Module):
    """Has a vector and a weight for each feature, whose ids `pick` takes from the batch."""

    def __init__(self, pick):
        super().__init__()
        self.pick = pick
        self.vectors = nn.ModuleList(nn.Embedding(IDS, 3) for _ in range(FEATURES))
        self.weights = nn.ModuleList(nn.Embedding(IDS, 1) for _ in range(FEATURES))

    def forward(self, batch):
        return self.loss(batch)

    def loss(self, batch):
        vectors = sum(layer(self.pick(batch, i)) for i, layer in enumerate(self.vectors))
        weights = [layer(self.pick(batch, i)) for i, layer in enumerate(self.weights)]
        return (vectors * sum(weights)).sin().mean()


def column(batch, index):
    return batch[:, index]


def draw(seed, size=16):
    return torch.randint(IDS, (size, FEATURES), generator=torch.Generator().manual_seed(seed))


class Twins:
    """A model on tables and the same in plain PyTorch, which must give the same losses."""

    def __init__(self, client, plain, mode="sync"):
        self.plain, self.ours = plain, ps.torch.shard(copy.deepcopy(plain), client)
        dense = torch.optim.SGD(self.ours.parameters(), 0.5)
        self.optimizer = ps.torch.DistributedOptimizer(dense, self.ours, mode)
        self._plain_optimizer = torch.optim.SGD(plain.parameters(), 0.5)

    def step(self, loss_of):
        losses = []
        for model, optimizer in (self.ours, self.optimizer), (self.plain, self._plain_optimizer):
            optimizer.zero_grad()
            losses.append(loss_of(model))
            losses[-1].backward()
            optimizer.step()
        torch.testing.assert_close(*losses)

    def train(self, batch):
        self.step(lambda model: model(batch))

    def check(self):
        torch.testing.assert_close(self.ours.state_dict(), self.plain.state_dict())


@dataclasses.dataclass
class Record:
    price: torch.Tensor
    sparse: list[torch.Tensor]


# How a batch is made of a matrix of ids, and how the model gets one feature's ids back.
LAYOUTS = {
    "columns": (lambda ids: ids, column),
    "copied columns": (lambda ids: ids.int(), lambda batch, i: batch[:, i].contiguous()),
    "rows": (lambda ids: ids.T.contiguous(), lambda batch, i: batch[i]),
    "floats": (
        lambda ids: torch.cat([torch.full((len(ids), 2), torch.nan), ids.float()], 1),
        lambda batch, i: batch[:, 2 + i : 3 + i].long(),
    ),
    "sequences": (
        lambda ids: torch.stack([ids, ids.flip(0)], 2).flatten(1),
        lambda batch, i: batch[:, 2 * i : 2 * i + 2],
    ),
    "dict": (
        lambda ids: {f"c{i}": one.clone() for i, one in enumerate(ids.T)},
        lambda batch, i: batch[f"c{i}"],
    ),
    "dataclass": (
        lambda ids: Record(torch.rand(len(ids)), [one.clone() for one in ids.T]),
        lambda batch, i: batch.sparse[i],
    ),
    "NumPy": (lambda ids: ids.numpy(), lambda batch, i: torch.tensor(batch[:, i])),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_step_makes_one_pull_and_one_push_for_batches_of_any_size(server, layout):
    make, pick = LAYOUTS[layout]
    twins = Twins(server.client, Model(pick))
    counts = [
        server.requests_of(lambda seed=seed, size=size: twins.train(make(draw(seed, size))))
        for seed, size in enumerate([16, 16, 7, 30])
    ]
    assert counts == [(2 * FEATURES, 1), (1, 1), (1, 1), (1, 1)]
    twins.check()


@pytest.mark.parametrize("mode", ["async", "geo"])
def test_the_other_modes_make_one_pull_too(server, mode):
    twins = Twins(server.client, Model(column), mode)
    counts = [server.requests_of(lambda seed=seed: twins.train(draw(seed))) for seed in range(3)]
    assert counts[1:] == [(1, 1), (1, 1)]
    twins.check()


class Hashing(Model):
    def forward(self, batch):
        return self.loss(batch * 7 % IDS)


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Model(lambda batch, i: batch[i])

    def forward(self, batch):
        return self.inner([one * 7 % IDS for one in batch.T])


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.single = nn.Embedding(IDS, 3, padding_idx=1)
        self.bag = nn.EmbeddingBag(IDS, 3, padding_idx=2)

    def forward(self, batch):
        total = self.bag(batch) * self.bag(batch.flatten(), torch.arange(len(batch)))
        return sum((self.single(one) * total).sin().mean() for one in batch.T)


@pytest.mark.parametrize(
    ("make", "loss_of"),
    [
        (lambda: Hashing(column), lambda model, ids: model(ids)),
        (Outer, lambda model, ids: model(batch=ids)),
        (Shared, lambda model, ids: model(ids)),
        (lambda: Model(column), lambda model, ids: model.loss(ids)),
        (lambda: Model(column), lambda model, ids: model.loss(ids[:9]) + model.loss(ids[7:])),
    ],
    ids=["computed matrix", "inner module", "shared layers", "no forward", "two halves"],
)
def test_ids_are_also_found_elsewhere_than_in_the_models_inputs(server, make, loss_of):
    twins = Twins(server.client, make())
    counts = [
        server.requests_of(lambda ids=ids: twins.step(lambda model: loss_of(model, ids)))
        for ids in draw(0, 64).split(16)
    ]
    assert counts[1:] == [(1, 1)] * 3
    twins.check()


@needs_torch("2.4")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_model_makes_one_pull_for_the_columns_of_its_input(server):
    torch.compiler.reset()
    twins = Twins(server.client, Model(column))
    twins.ours.compile(fullgraph=True, backend="aot_eager")
    counts = [server.requests_of(lambda seed=seed: twins.train(draw(seed))) for seed in range(3)]
    assert counts[1:] == [(1, 1), (1, 1)]
    twins.check()


def test_ids_that_cannot_be_guessed_get_a_pull_of_their_own(server):
    def pick(batch, index):
        return batch[:, index] * 7 % IDS if index == 2 else batch[:, index]

    twins = Twins(server.client, Model(pick))
    counts = [server.requests_of(lambda seed=seed: twins.train(draw(seed))) for seed in range(3)]
    # The weight of that feature comes with its vector.
    assert counts[1:] == [(2, 1), (2, 1)]
    twins.check()


def test_a_wrong_guess_changes_no_result_and_is_corrected(server):
    twins = Twins(server.client, Model(column))
    twins.train(torch.full((16, FEATURES), 3))  # Any slice would explain any call.
    counts = [server.requests_of(lambda seed=seed: twins.train(draw(seed))) for seed in range(2)]
    assert counts == [(2 * FEATURES, 1), (1, 1)]
    twins.check()


class Erratic(Model):
    """Calls some of its layers, in any order, on any column, and changes its input meanwhile."""

    def forward(self, batch, seed):
        random, batch = np.random.default_rng(seed), batch.clone()
        loss = self.vectors[0](batch[:, 0]).sin().mean()
        for index in random.integers(FEATURES, size=random.integers(8)):
            if random.random() < 0.2:
                batch = batch.add(1).remainder_(IDS)
            ids = batch[:, index if random.random() < 0.7 else 0]
            loss = loss + (self.vectors[index](ids) * self.weights[index](ids)).sin().mean()
        return loss


def test_a_model_whose_calls_keep_changing_matches_pytorch(client):
    twins = Twins(client, Erratic(column))
    for seed in range(60):
        twins.step(lambda model, seed=seed: model(draw(seed, 1 + seed % 5), seed // 2))
    twins.check()


def test_ids_that_are_changed_after_the_guess_get_their_own_rows(client):
    def pick(batch, index):
        if index == 1 and batch[0, 0] % 2:
            batch[:, 1:].add_(1).remainder_(IDS)
        return batch[:, index].clone()

    twins = Twins(client, Model(pick))
    for seed in range(8):
        ids = draw(seed)
        ids[0, 0] = seed // 2
        twins.step(lambda model, ids=ids: model(ids.clone()))
    twins.check()


def test_sync_training_has_the_same_bits_with_any_servers_and_with_or_without_guesses(client):
    def train(client, hides):
        torch.manual_seed(0)
        twins = Twins(client, Shared())
        for layer in twins.ours.children() if hides else ():
            layer.register_forward_pre_hook(
                lambda layer, arguments: ps.torch.prefetch({layer: arguments[0]})
            )
        for seed in range(10):
            twins.train(draw(seed))
        return {name: rows.clone() for name, rows in twins.ours.state_dict().items()}

    with ps.local(3) as other:
        torch.testing.assert_close(train(client, False), train(other, True), rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["sync", "async", "geo", "eval"])
def test_guessed_rows_give_way_to_an_assignment(client, mode):
    twins = Twins(client, Model(column), mode.replace("eval", "sync"))
    twins.train(draw(0))
    model, last = twins.ours.train(mode != "eval"), twins.ours.weights[-1]
    model.vectors[1].register_forward_hook(
        lambda *_: last.table.assign(range(IDS), np.ones((IDS, 1)))
    )
    outputs = []
    last.register_forward_hook(lambda *arguments: outputs.append(arguments[2]))
    model(draw(1))
    assert outputs[0].tolist() == [[1]] * 16


@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_a_guess_that_no_call_has_used_does_not_reach_the_next_step(client, mode):
    table = client.sparse_table("ids", 1, ps.optim.SGD(1), ps.init.Zeros())
    first, second = layers = nn.ModuleList(ps.torch.Embedding(table) for _ in range(2))
    optimizer, ids = ps.torch.DistributedOptimizer(None, layers, mode), torch.tensor([1])
    for used in layers, [first]:
        sum(layer(ids) for layer in used).backward()
        optimizer.step()
        len(table)  # An async pull need not see the push otherwise.
    assert second(ids).item() == -3


def test_scoring_makes_one_pull_and_sees_what_others_have_written_since_the_last(server):
    twins = Twins(server.client, Model(column))
    twins.train(draw(0))
    model, ids = twins.ours.eval(), draw(1)
    with torch.inference_mode():
        assert server.requests_of(lambda: model(ids)) == (1, 0)
        torch.testing.assert_close(model(ids), twins.plain(ids))
    # This call ends before it has used its guesses.
    hook = model.vectors[1].register_forward_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model(ids)
    hook.remove()
    last = model.weights[-1]
    with ps.connect(server.client._connection.endpoints) as other:
        other.table(last.table.name).assign(range(IDS), np.ones((IDS, 1)))
    assert last(ids[:, -1]).tolist() == [[1]] * 16


def test_a_prefetch_for_training_leaves_scoring_its_one_pull(server):
    twins = Twins(server.client, Model(column))
    twins.train(draw(0))
    model, ids = twins.ours, draw(1)
    ps.torch.prefetch({layer: ids[:, i] for i, layer in enumerate(model.vectors)})
    with torch.inference_mode():
        assert server.requests_of(lambda: model.eval()(ids)) == (1, 0)


def test_after_an_interrupt_in_one_model_another_keeps_no_batch(server):
    def interrupt(*_):
        raise KeyboardInterrupt

    interrupted = Twins(server.client, Model(column))
    interrupted.ours.vectors[1].register_forward_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        interrupted.train(draw(0))
    twins, batch = Twins(server.client, Model(column)), draw(1)
    twins.train(batch)
    first, batch = weakref.ref(batch), draw(2)
    assert server.requests_of(lambda: twins.train(batch)) == (1, 1)
    assert first() is None


def test_a_scored_batch_is_freed_with_no_garbage_collection(client):
    model, batch = Twins(client, Model(column)).ours.eval(), draw(0)
    freed = weakref.ref(batch)
    gc.disable()
    try:
        with torch.no_grad():
            model(batch)
        del batch
        assert freed() is None
    finally:
        gc.enable()


def test_an_id_out_of_range_is_reported_by_its_own_layer(client):
    twins = Twins(client, Model(column))
    twins.train(ids := draw(0))
    ids[3, 2] = IDS
    with fails(IndexError, "vectors.2", f"the id {IDS} is out of range"):
        twins.ours(ids)
    twins.train(draw(1))
    twins.check()


def test_inputs_that_hold_no_ids_are_left_alone(client):
    class Mixed(Model):
        def forward(self, others, batch):
            return self.loss(batch)

    twins, values = Twins(client, Mixed(column)), torch.rand(16)
    loop = [values, torch.eye(3).to_sparse(), torch.empty(4, device="meta"), torch.ones(2) * 1j]
    loop += [np.array(["a"]), np.full(16, np.inf), torch.tensor(1), torch.empty(0, 3), None, loop]
    for seed in range(3):
        twins.step(lambda model, seed=seed: model(loop, draw(seed)))
    assert len(values.resize_(1000)) == 1000
    twins.check()


def test_threads_score_their_own_batches(client):
    twins = Twins(client, Model(column))
    twins.train(draw(0))
    batches = [draw(seed) for seed in range(100)]
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(twins.ours.eval(), batches))
    torch.testing.assert_close(scores, [twins.plain(batch) for batch in batches])


def test_a_pickled_model_scores_as_the_original_does(client):
    twins = Twins(client, Model(column))
    twins.train(draw(0))
    torch.save(twins.ours, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for seed in range(2):
        torch.testing.assert_close(loaded(draw(seed)), twins.plain(draw(seed)))


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda rows: rows.sum(),
        lambda rows: (rows.permute(2, 0, 1).contiguous() * torch.arange(4)).sin().sum(),
        lambda rows: torch.cat([torch.ones(16, 2), rows.flatten(1)], 1).sin().sum(),
        lambda rows: rows.sgn().sum(),
    ],
    ids=["broadcast", "transposed", "narrowed", "zeros"],
)
def test_a_gradient_of_any_layout_is_summed_by_key(client, loss_of):
    twins = Twins(client, nn.Sequential(nn.Embedding(IDS, 5)))
    twins.step(lambda model: loss_of(model(draw(0))))
    twins.check()
