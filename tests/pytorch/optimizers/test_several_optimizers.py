"""Trainers whose scripts have two optimizers, or do something that not all of them do."""

import logging
import time

import torch
from torch import nn
from torch.optim import SGD, Adagrad

import parashard as ps
from models import DIM, IDS, DeepFM, assert_close, batch_of, step, weights_of
from parashard.torch._sync import _stalls
from parashard.torch._sync._averaging import Intent
from processes import fails, run_job


def twins():
    models = []
    for _ in range(2):
        torch.manual_seed(0)
        models.append(DeepFM(nn.Embedding(IDS, 1 + DIM)))
    return models[0], ps.torch.shard(models[1])


def mean_loss(plain):
    return lambda seed: (plain(batch_of(2 * seed)) + plain(batch_of(2 * seed + 1))) / 2


def train_with_two_optimizers():
    rank = ps.distributed.get_rank()
    for wraps_both in False, True:
        plain, ours = twins()
        rows = ps.torch.DistributedOptimizer(Adagrad(ours.embedding.parameters(), 0.1, eps=1), ours)
        dense = SGD(ours.network.parameters(), 0.1)
        dense = ps.torch.DistributedOptimizer(dense, ours) if wraps_both else dense
        alone = [
            Adagrad(plain.embedding.parameters(), 0.1, eps=1),
            SGD(plain.network.parameters(), 0.1),
        ]
        for seed in range(4):
            step(ours, batch_of(2 * seed + rank), dense, rows)
            step(mean_loss(plain), seed, *alone)
        assert_close(weights_of(ours), weights_of(plain))
    for mode in "async", "geo":
        _, ours = twins()
        rows = ps.torch.DistributedOptimizer(SGD(ours.embedding.parameters(), 0.1), ours, mode)
        dense = SGD(ours.network.parameters(), 0.1)
        with fails(RuntimeError, "wrap each of a model's optimizers"):
            step(ours, batch_of(rank), dense, rows)
        step(ours, batch_of(rank), ps.torch.DistributedOptimizer(dense, ours, mode), rows)


def test_a_second_dense_optimizer_keeps_the_trainers_together_or_raises(work):
    run_job(work, train_with_two_optimizers)


def thaw_and_ask_for_a_gradient_alone():
    rank = ps.distributed.get_rank()
    plain, ours = twins()
    for model in plain, ours:
        model.embedding.requires_grad_(False)
    optimizer = ps.torch.DistributedOptimizer(Adagrad(ours.network.parameters(), 0.1, eps=1), ours)
    alone = SGD(plain.embedding.parameters(), 0), Adagrad(plain.network.parameters(), 0.1, eps=1)
    for seed in range(4):
        if seed == 2:
            for model in plain, ours:
                model.requires_grad_()
            optimizer.add_param_group({"params": ours.embedding.parameters(), "lr": 0.3})
            alone = Adagrad(plain.embedding.parameters(), 0.3, eps=1), alone[1]
        step(ours, batch_of(2 * seed + rank), optimizer)
        step(mean_loss(plain), seed, *alone)
        if rank == 0:
            weights = ((one(batch_of(9)), one.network[0].weight) for one in (ours, plain))
            assert_close(*(torch.autograd.grad(*pair)[0] for pair in weights))
        ps.distributed.barrier()
    assert_close(weights_of(ours), weights_of(plain))


def test_a_table_thaws_on_all_trainers_and_one_alone_may_call_autograd_grad(work):
    run_job(work, thaw_and_ask_for_a_gradient_alone)


def read_a_gradient_alone():
    """Trainer 1 stays away until trainer 0 has said why it waits."""
    rank = ps.distributed.get_rank()
    plain, ours = twins()
    optimizer = ps.torch.DistributedOptimizer(SGD(ours.parameters(), 0.1), ours)
    signal = ps.connect().sparse_table("signal", 1)
    _stalls._CAUSES[Intent.SUM_ROWS] = 0, _stalls._CAUSES[Intent.SUM_ROWS][1]
    messages = []

    class Handler(logging.Handler):
        def emit(self, record):
            messages.append(record.getMessage())
            with ps.connect(signal._client.endpoints) as client:
                client.table("signal").assign([1], [[1]])

    logging.getLogger("parashard").addHandler(Handler())
    ours(batch_of(rank)).backward()
    mean_loss(plain)(0).backward()
    if rank == 0:
        assert_close(*(one.embedding.weight.grad.norm() for one in (ours, plain)))
        assert "Read the gradients on all trainers" in messages[0]
    while not len(signal):
        time.sleep(0.05)
    optimizer.step()


def test_a_trainer_that_waits_to_read_a_gradient_says_so(work):
    run_job(work, read_a_gradient_alone)
