"""Whatever a script does around its loop gives the rows what it gives nn.Embedding's."""

import copy
import functools
import warnings

import pytest
import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import lr_scheduler

import parashard as ps
from models import IDS, assert_close, batch_of, needs_torch, on_table, plain_twin, weights_of
from processes import fails


def twins(client, wraps=True, **options):
    """Gives a model on a table and its plain twin, each with SGD at one rate for all of it."""
    model = on_table(client, rule=ps.optim.SGD(0.5))
    twin, _ = plain_twin(model)
    dense = torch.optim.SGD(model.parameters(), 0.5, **options)
    return [
        (model, ps.torch.DistributedOptimizer(dense, model) if wraps else dense),
        (twin, torch.optim.SGD(twin.parameters(), 0.5, **options)),
    ]


def check(pairs, habit):
    """Whatever the habit gives must be equal too."""
    before = weights_of(pairs[1][0])
    results = [habit(model, optimizer) for model, optimizer in pairs]
    torch.testing.assert_close(*results)
    assert_close(*(weights_of(model) for model, _ in pairs))
    assert not torch.equal(weights_of(pairs[1][0]), before)


def clip_by_norm(model, _):
    return clip_grad_norm_(model.parameters(), 0.05)


def clip_in_one_launch(model, _):
    return clip_grad_norm_(model.parameters(), 0.05, foreach=True)


def clip_by_largest(model, _):
    return clip_grad_norm_(model.parameters(), 0.01, torch.inf)


def clip_by_value(model, _):
    clip_grad_value_(model.parameters(), 0.004)


def clip_and_add(model, _):
    clip_grad_norm_(model.parameters(), 0.05)
    model(batch_of(7)).backward()
    return clip_grad_norm_(model.parameters(), 0.1)


def halve_by_hand(model, _):
    for parameter in model.parameters():
        parameter.grad.data.mul_(0.5)
        parameter.grad /= 2
        parameter.grad = parameter.grad * 3


def start_again(zero):
    def habit(model, optimizer):
        zero(model, optimizer)
        model(batch_of(7)).backward()

    return habit


@pytest.mark.parametrize(
    "between",
    [
        clip_by_norm,
        pytest.param(clip_in_one_launch, marks=needs_torch("2.4")),
        clip_by_largest,
        clip_by_value,
        clip_and_add,
        halve_by_hand,
        start_again(lambda model, _: model.zero_grad()),
        start_again(lambda model, _: model.zero_grad(set_to_none=False)),
        start_again(lambda _, optimizer: getattr(optimizer, "_wrapped", optimizer).zero_grad()),
    ],
)
def test_what_happens_between_backward_and_step(client, between):
    def habit(model, optimizer):
        results = []
        for seed in range(3):
            optimizer.zero_grad()
            model(batch_of(seed)).backward()
            results.append(between(model, optimizer))
            optimizer.step()
        return results

    check(twins(client), habit)


def test_a_hook_before_the_step_may_clip(client):
    def habit(model, optimizer):
        optimizer.register_step_pre_hook(lambda *_: clip_by_value(model, None))
        model(batch_of(0)).backward()
        optimizer.step()

    check(twins(client), habit)


@needs_torch("2.4")
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("clips", [False, True])
def test_a_grad_scaler_unscales_the_rows_and_sees_their_overflow(client, fused, clips):
    def habit(model, optimizer):
        scaler = torch.amp.GradScaler("cpu")
        for seed in range(4):
            optimizer.zero_grad()
            only_in_rows = model.embedding(torch.tensor([3])).sum() * (1e38 if seed == 1 else 0)
            scaler.scale(model(batch_of(seed)) + only_in_rows).backward()
            if clips:
                scaler.unscale_(optimizer)
                clip_by_norm(model, optimizer)
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() == 2**15

    check(twins(client, fused=fused), habit)


def freeze_each(model):
    for parameter in model.parameters():
        parameter.requires_grad = False


@pytest.mark.parametrize("freeze", [lambda model: model.requires_grad_(False), freeze_each])
def test_freezing_and_thawing(client, freeze):
    def habit(model, optimizer):
        freeze(model)
        model.network.requires_grad_()
        for seed in range(2):
            model.zero_grad()
            model(batch_of(seed)).backward()
            assert (model.embedding.weight.grad is None) == (seed == 0)
            optimizer.step()
            model.requires_grad_()

    check(twins(client), habit)


def test_a_backward_pass_in_eval_mode_learns(client):
    pairs = twins(client)
    table = pairs[0][0].embedding.table
    table.assign(range(IDS), table.pull(range(IDS)))
    check(
        pairs, lambda model, optimizer: optimizer.step(lambda: model.eval()(batch_of(0)).backward())
    )


def test_gradients_of_the_dense_part_alone_leave_the_rows_alone(client):
    def habit(model, optimizer):
        torch.autograd.grad(model(batch_of(1)), list(model.network.parameters()))
        model(batch_of(2)).backward(inputs=list(model.network.parameters()))
        model(batch_of(0)).backward(inputs=list(model.parameters()))
        optimizer.step()

    check(twins(client), habit)


def test_a_model_in_double_precision_gets_such_rows(client):
    def habit(model, optimizer):
        ids, labels = batch_of(0)
        model.double()((ids, labels.double())).backward()
        clip_by_norm(model, optimizer)
        optimizer.step()
        return model.embedding(ids).dtype == torch.float64

    check(twins(client), habit)


def by_hand(optimizer):
    def halve():
        optimizer.param_groups[0]["lr"] /= 2

    return halve


SCHEDULES = {
    "warm-up": lambda one: lr_scheduler.LambdaLR(one, lambda step: step / 4).step,
    "cosine": lambda one: lr_scheduler.CosineAnnealingLR(one, 4).step,
    "cycle": lambda one: lr_scheduler.OneCycleLR(one, 0.5, 8, cycle_momentum=False).step,
    "plateau": lambda one: functools.partial(
        lr_scheduler.ReduceLROnPlateau(one, patience=0).step, 1
    ),
    "by hand": by_hand,
}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("place", ["wrapper", "before wrapping", "inside"])
def test_a_schedule_reaches_the_rows(client, schedule, place):
    def habit(model, dense):
        def wrap():
            is_ours = isinstance(model.embedding, ps.torch.Embedding)
            return ps.torch.DistributedOptimizer(dense, model) if is_ours else dense

        optimizer = None if place == "before wrapping" else wrap()
        advance = SCHEDULES[schedule](optimizer if place == "wrapper" else dense)
        optimizer = optimizer or wrap()
        for seed in range(6):
            optimizer.zero_grad()
            model(batch_of(seed)).backward()
            optimizer.step()
            advance()

    check(twins(client, wraps=False), habit)


def test_each_rate_that_is_asked_for_counts(client):
    def rate_of_a_step(layer, optimizer):
        before = layer.table.pull(1)
        layer([1]).sum().backward()
        optimizer.step()
        return (before - layer.table.pull(1)).item()

    def layer_at(rate):
        table = client.sparse_table("t", 1, ps.optim.SGD(rate), ps.init.Zeros(), resume=True)
        return ps.torch.Embedding(table)

    layer, bias = layer_at(1), nn.Parameter(torch.zeros(1))
    optimizer = ps.torch.DistributedOptimizer(None, layer)
    optimizer.param_groups[-1]["lr"] = 0.5
    assert rate_of_a_step(layer, optimizer) == 0.5
    # A model that is only made, as for scoring, does not undo a schedule.
    other = layer_at(4)
    assert rate_of_a_step(layer, optimizer) == 0.5
    assert rate_of_a_step(layer, ps.torch.DistributedOptimizer(None, layer)) == 1
    optimizer = ps.torch.DistributedOptimizer(None, other)
    assert rate_of_a_step(other, optimizer) == 4
    other.table.set_lr(2)
    assert optimizer.param_groups[-1]["lr"] == rate_of_a_step(other, optimizer) == 2
    groups = [{"params": [bias]}, {"params": other.parameters(), "lr": 8}]
    assert (
        rate_of_a_step(other, ps.torch.DistributedOptimizer(torch.optim.SGD(groups, 1), other)) == 8
    )


def test_what_cannot_reach_the_rows_raises(client):
    model = on_table(client)
    plain = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.warns(RuntimeWarning, match="no DistributedOptimizer"):
        model(batch_of(0)).backward()
    with fails(Exception, "Table('features'"):
        plain.step()
    optimizer = ps.torch.DistributedOptimizer(plain, model)
    model(batch_of(0)).backward()
    with fails(RuntimeError, "tables would not learn"):
        plain.step()
    weight = model.embedding.weight
    for mistake, words in [
        (lambda: weight.grad[0].zero_(), "cannot be indexed"),
        (lambda: setattr(weight, "grad", torch.zeros(1)), "a row for each id of this step"),
        (lambda: weight.register_hook(print), "takes no hooks"),
        (lambda: sum(one.square().sum() for one in model.parameters()), "weight_decay"),
        (lambda: nn.init.normal_(weight), "its initializer"),
        (lambda: weight.data.zero_(), "takes any id"),
        (lambda: model.state_dict()["embedding.weight"].mul_(2), "takes any id"),
        (lambda: torch.autograd.grad(model(batch_of(0)), weight), "weight.grad"),
    ]:
        with fails(ValueError, words):
            mistake()
    with fails(RuntimeError, "cannot be swapped"):
        torch.func.functional_call(model, {"embedding.weight": torch.zeros(IDS, 5)}, (batch_of(0),))
    with torch.no_grad(), warnings.catch_warnings(), fails(RuntimeError, "a trace would hold"):
        warnings.simplefilter("ignore")
        torch.jit.trace(model.embedding, torch.tensor([1]))
    optimizer.step()


@needs_torch("2.4")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_model_trains_as_one_compiled_graph(client, backend):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.single = nn.Embedding(IDS, 4, padding_idx=1)
            modes = ("sum", "mean", "max") if backend == "aot_eager" else ()
            self.bags = nn.ModuleList(nn.EmbeddingBag(IDS, 4, mode=m, padding_idx=2) for m in modes)

        def forward(self, ids):
            total = self.single(ids).sum()
            for bag in self.bags:
                weights = ids / IDS if bag.mode == "sum" else None
                total = total + bag(ids, per_sample_weights=weights).sin().sum()
                total = total + bag(ids.flatten(), torch.tensor([0, 0, 5])).sin().sum()
            return total

    torch.compiler.reset()
    plain = Model()
    ours = ps.torch.shard(copy.deepcopy(plain), client)
    optimizer = ps.torch.DistributedOptimizer(torch.optim.SGD(ours.parameters(), 0.1), ours)
    compiled = torch.compile(ours, fullgraph=True, backend=backend)
    for model, steps in (compiled, optimizer), (plain, torch.optim.SGD(plain.parameters(), 0.1)):
        for seed, size in enumerate([16, 16, 16] if backend == "inductor" else [16, 9, 12]):
            model.zero_grad()
            model(batch_of(seed, size)[0]).backward()
            clip_grad_norm_(model.parameters(), 5)
            steps.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
