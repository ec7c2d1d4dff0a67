"""An optimizer's groups, rules and state reach the rows as they reach nn.Embedding's."""

import copy

import lightning
import pytest
import torch
from lightning.pytorch import callbacks, loggers
from torch import nn
from torch.optim import SGD, Adagrad, Adam, AdamW, lr_scheduler

import parashard as ps
from models import DIM, IDS, DeepFM, assert_close, batch_of, on_table, step, weights_of
from processes import fails


def new_model():
    torch.manual_seed(0)
    return DeepFM(nn.Embedding(IDS, 1 + DIM))


def full_batch(seed):
    """It has every id, as momentum moves a table's row only in steps that use it."""
    ids, labels = batch_of(seed, IDS)
    ids[:, 1] = torch.arange(IDS)
    return ids, labels


def wrap(dense, model):
    is_ours = any(isinstance(one, ps.torch.Embedding) for one in model.modules())
    return ps.torch.DistributedOptimizer(dense, model) if is_ours else dense


def train(model, *optimizers, after=lambda count: None):
    for count in range(4):
        step(model, full_batch(count), *optimizers)
        after(count)


def compare(client, habit, rule=None):
    plain, ours = new_model(), ps.torch.shard(new_model(), client, optimizer=rule)
    plain, ours = (habit(model) or model for model in (plain, ours))
    assert_close(weights_of(ours), weights_of(plain))
    assert not torch.equal(plain.embedding.weight, new_model().embedding.weight)


def split(model, rows, dense):
    return [
        {"params": model.embedding.parameters(), **rows},
        {"params": model.network.parameters(), **dense},
    ]


def folds(model):
    first = copy.deepcopy(model.state_dict())
    for _ in range(2):
        model.load_state_dict(first)
        train(model, wrap(Adagrad(model.parameters(), 0.1), model))


def a_copy_with_a_new_optimizer(model):
    train(model, wrap(Adam(model.parameters(), 0.01), model))
    other = copy.deepcopy(model)
    train(other, wrap(Adam(other.parameters(), 0.01), other))
    return other


def one_optimizer_wrapped_twice(model):
    dense = Adam(model.parameters(), 0.01)
    for _ in range(2):
        train(model, wrap(dense, model))


def resuming_by_the_inner_optimizer(model):
    dense = Adam(model.parameters(), 0.01)
    train(model, optimizer := wrap(dense, model))
    state = copy.deepcopy(dense.state_dict())
    dense = Adam(model.parameters(), 0.5)
    optimizer = wrap(dense, model)
    dense.load_state_dict(state)
    train(model, optimizer)


def thawing(model, is_inner=False):
    model.embedding.requires_grad_(False)
    dense = Adam(model.network.parameters(), 0.01)
    train(model, optimizer := wrap(dense, model))
    assert len(optimizer.param_groups) == 1
    model.requires_grad_()
    group = {"params": model.embedding.parameters(), "lr": 0.003, "betas": (0.5, 0.9)}
    (dense if is_inner else optimizer).add_param_group(group)
    train(model, optimizer)


def thawing_by_the_inner_optimizer(model):
    thawing(model, is_inner=True)


def keys_of_the_scripts_own(model):
    optimizer = wrap(SGD(split(model, {"scale": 3}, {"scale": 1}), 0.1), model)

    def schedule(count):
        for group in optimizer.param_groups:
            group["lr"] = group["scale"] / (5 + count)

    train(model, optimizer, after=schedule)


def a_peak_for_each_group(model):
    optimizer = wrap(Adam(split(model, {}, {})), model)
    cycle = lr_scheduler.OneCycleLR(optimizer, [0.05, 0.01], 8, cycle_momentum=False)
    train(model, optimizer, after=lambda _: cycle.step())


def two_stateless_optimizers_in_turn(model):
    optimizers = [wrap(SGD(model.parameters(), rate), model) for rate in (0.1, 0.3)]
    for optimizer in optimizers * 2:
        train(model, optimizer)


@pytest.mark.parametrize(
    "habit",
    [
        folds,
        a_copy_with_a_new_optimizer,
        one_optimizer_wrapped_twice,
        resuming_by_the_inner_optimizer,
        thawing,
        thawing_by_the_inner_optimizer,
        keys_of_the_scripts_own,
        a_peak_for_each_group,
        two_stateless_optimizers_in_turn,
    ],
)
def test_a_table_that_takes_the_dense_optimizers_rule(client, habit):
    compare(client, habit)


@pytest.mark.parametrize("way", ["resume", "load"])
def test_a_resumed_table_goes_on_from_its_state(client, tmp_path, way):
    plain, first = new_model(), ps.torch.shard(new_model(), client)
    rows = Adagrad(plain.embedding.parameters(), 0.1)
    for _ in range(2):
        train(plain, rows)
    train(first, wrap(Adagrad(first.embedding.parameters(), 0.1), first))
    ps.torch.save(tmp_path / "model", first)
    with ps.connect(client.endpoints) as other:
        ours = ps.torch.shard(new_model(), other, resume=way == "resume")
        if way == "load":
            ps.torch.load(tmp_path / "model", ours)
        train(ours, wrap(Adagrad(ours.embedding.parameters(), 0.1), ours))
        assert_close(weights_of(ours), weights_of(plain))


def its_own_group_at_the_default_rate(model):
    train(model, wrap(SGD(split(model, {"lr": 0.5}, {"lr": 0.1}), 0.5), model))


def a_mixed_group(model):
    first, rest = model.network[0], model.network[1:]
    mixed = {"params": [*model.embedding.parameters(), *first.parameters()], "lr": 0.3}
    train(model, wrap(SGD([{"params": rest.parameters()}, mixed], 0.1), model))


def a_warm_up_from_zero(model):
    dense = SGD(model.parameters(), 0)
    train(model, wrap(dense, model), after=lambda count: dense.param_groups[0].update(lr=count / 8))


def all_groups_at_the_tables_rate(model):
    optimizer = wrap(SGD(model.parameters(), 0.001), model)
    for group in optimizer.param_groups:
        group["lr"] = 0.05
    train(model, optimizer)


def a_group_that_is_added(model):
    first = [*model.embedding.parameters(), *model.network[0].parameters()]
    optimizer = wrap(SGD(first, 0.05), model)
    optimizer.add_param_group({"params": model.network[1:].parameters()})
    optimizer.param_groups[-1]["lr"] = 0.5
    train(model, optimizer)


def two_optimizers(model, order=1):
    parts = [(model.embedding, 0.5), (model.network, 0.1)][::order]
    optimizers = [wrap(SGD(part.parameters(), rate), model) for part, rate in parts][::order]
    train(model, *reversed(optimizers))


def two_optimizers_with_the_tables_made_last(model):
    two_optimizers(model, -1)


@pytest.mark.parametrize(
    "habit",
    [
        its_own_group_at_the_default_rate,
        a_mixed_group,
        a_warm_up_from_zero,
        all_groups_at_the_tables_rate,
        a_group_that_is_added,
        two_optimizers,
        two_optimizers_with_the_tables_made_last,
    ],
)
def test_a_table_with_its_own_rule_learns_at_the_rate_that_is_asked_for(client, habit):
    compare(client, habit, ps.optim.SGD(0.05))


def test_a_table_that_thaws_in_no_group_shows_its_gradient_among_the_groups(client):
    model = on_table(client)
    model.embedding.requires_grad_(False)
    optimizer = wrap(SGD(model.network.parameters(), 0.1), model)
    model.requires_grad_()
    assert not optimizer.param_groups[-1]["params"]
    model(batch_of(0)).backward()
    assert optimizer.param_groups[-1]["params"][0] is model.embedding.weight


def test_under_a_momentum_cycle_the_rows_keep_their_betas(client):
    def habit(model):
        optimizer = wrap(Adam(split(model, {}, {})), model)
        cycle = lr_scheduler.OneCycleLR(optimizer, 0.02, 8)

        def hold_plain_rows():
            if isinstance(model.embedding, nn.Embedding):
                optimizer.param_groups[0]["betas"] = 0.9, 0.999

        hold_plain_rows()
        train(model, optimizer, after=lambda _: (cycle.step(), hold_plain_rows()))

    compare(client, habit)


@pytest.mark.parametrize("rule", [None, ps.optim.AdamW()])
def test_a_setting_that_the_rows_cannot_follow_is_refused(client, rule):
    model = ps.torch.shard(new_model(), client, optimizer=rule)
    train(model, optimizer := wrap(AdamW(model.parameters()), model))
    before = weights_of(model)
    for group in optimizer.param_groups:
        group["weight_decay"] = 1
    with fails(ValueError, "weight_decay", "from 0.01 to 1"):
        train(model, optimizer)
    assert torch.equal(weights_of(model), before)


def test_steps_that_would_miss_the_rows_rule_or_state_are_refused(client):
    model = ps.torch.shard(new_model(), client)
    earlier, later = (wrap(Adam(model.parameters()), model) for _ in range(2))
    train(model, later)
    with fails(RuntimeError, "a later optimizer has taken over"):
        train(model, earlier)
    lr_scheduler.OneCycleLR(optimizer := wrap(SGD(model.parameters(), 0.1), model), 0.1, 8)
    with fails(ValueError, "cycle_momentum=False"):
        train(model, optimizer)
    model.embedding.requires_grad_(False)
    optimizer = wrap(Adam(model.network.parameters()), model)
    with fails(ValueError, "lacks the weight"):
        train(model.requires_grad_(), optimizer)


def test_gradients_do_not_pile_up_for_an_optimizer_that_never_steps(client):
    model = on_table(client)
    _, dense = (wrap(SGD(one.parameters(), 0.1), model) for one in model.children())
    for _ in range(25):
        train(model, dense)
    with fails(RuntimeError, "piled up", "freeze the layer"):
        train(model, dense)


def test_a_kept_gradient_is_never_taken_for_a_later_one(client):
    layer = ps.torch.shard(nn.Embedding(IDS, 2), client)
    optimizer = wrap(SGD(layer.parameters(), 1), layer)
    weight, before = layer.weight, layer.weight.detach().clone()
    layer([1, 2]).sum().backward()
    kept, clone = weight.grad, weight.grad.clone()
    optimizer.zero_grad()
    layer([2, 3]).sum().backward()
    with fails(RuntimeError, "dropped by zero_grad()"):
        kept.norm()
    for mistake in lambda: weight.grad + clone, lambda: setattr(weight, "grad", clone):
        with fails(ValueError, "other ids"):
            mistake()
    optimizer.zero_grad()
    layer([2, 1]).sum().backward()
    weight.grad += clone
    optimizer.step()
    assert_close((before - weight.detach())[:4, 0], [0, 2, 2, 0])


class Module(lightning.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def training_step(self, seed, _):
        return self.model(full_batch(int(seed)))

    def configure_optimizers(self):
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return wrap(Adam([{"params": learning, "name": "first"}], 0.01), self)


class Thawing(callbacks.BaseFinetuning):
    def __init__(self, part):
        super().__init__()
        self.part = part

    def freeze_before_training(self, module):
        self.freeze(module.model.get_submodule(self.part))

    def finetune_function(self, module, epoch, optimizer):
        if epoch == 1:
            self.unfreeze_and_add_param_group(module.model.get_submodule(self.part), optimizer)


def fit(model, part, folder, epochs, checkpoint=None):
    monitor = callbacks.LearningRateMonitor(log_momentum=True, log_weight_decay=True)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        callbacks=[Thawing(part), monitor],
        logger=loggers.CSVLogger(folder),
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Module(model), torch.utils.data.DataLoader(range(3)), ckpt_path=checkpoint)
    return trainer.checkpoint_callback.best_model_path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("part", "rule"),
    [("embedding", None), ("network.0", None), ("network.0", ps.optim.Adam(0.01))],
)
def test_lightning_fine_tunes_and_resumes(client, tmp_path, part, rule):
    def habit(model):
        checkpoint = fit(model, part, tmp_path, 3)
        fit(model, part, tmp_path, 4, checkpoint)

    compare(client, habit, rule)


@pytest.mark.filterwarnings("ignore")
def test_lightning_thaws_a_dense_layer_beside_a_table_that_takes_any_id(client, tmp_path):
    model = on_table(client, rule=ps.optim.Adam(0.01))
    rows = torch.from_numpy(model.embedding.table.pull(range(IDS)))
    twin = copy.deepcopy(model, {id(model.embedding): nn.Embedding.from_pretrained(rows, False)})
    for one in model, twin:
        fit(one, "network.0", tmp_path, 2)
    assert_close(weights_of(model), weights_of(twin))
