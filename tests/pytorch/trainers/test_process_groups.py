"""Ranks that PyTorch or Lightning has started, against DistributedDataParallel."""

import contextlib
import copy
import signal
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as td
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import parashard as ps
from harness import ROOT
from models import DeepFM, assert_close, batch_of, on_table, plain_twin, step, weights_of
from parashard._collectives import _operations
from processes import IMPATIENT, fails, run_job, start, strike_self

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


def join_group(rank):
    td.init_process_group("gloo", Path("store").resolve().as_uri(), rank=rank, world_size=2)


def spawn(name, *arguments):
    torch.multiprocessing.spawn(globals()[name], arguments, nprocs=2)


def train_with_everything(model, optimizer, no_sync, rank):
    """AMP, accumulation, clipping and a warm-up, with one overflow, in the rows of rank 1 alone."""
    scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda count: min(count / 4, 1))
    layer = getattr(model, "module", model).embedding
    norms = []
    for index in range(8):
        model.zero_grad()
        for part in range(3):
            overflows = (index, part, rank) == (2, 1, 1)
            spoil = layer.register_forward_hook(
                lambda _, __, rows, by=1e38**overflows: (
                    rows.register_hook(lambda g: g * by * by) and None
                )
            )
            # The second of three passes is averaged too.
            with no_sync() if part == 0 else contextlib.nullcontext():
                with torch.autocast("cpu", torch.bfloat16, enabled=index == 7):
                    loss = model(batch_of(100 * index + 10 * part + rank, 6))
                scaler.scale(loss).backward()
            spoil.remove()
        scaler.unscale_(optimizer)
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), 0.3))
        scaler.step(optimizer)
        scaler.update()
        warm_up.step()
    assert scaler.get_scale() == 512
    assert min(norms[:2]) > 0.3
    return torch.stack(norms[:2] + norms[3:])


def match_ddp(rank):
    join_group(rank)
    for wraps in False, True:
        model = on_table(ps.connect(), name=f"table-{wraps}", seed=rank)
        twin, _ = plain_twin(model)
        ddp = DistributedDataParallel(twin)
        settings = {"lr": 0.1, "initial_accumulator_value": 0.01}
        expected = train_with_everything(
            ddp, torch.optim.Adagrad(ddp.parameters(), **settings), ddp.no_sync, rank
        )
        ours = DistributedDataParallel(model, gradient_as_bucket_view=True) if wraps else model
        optimizer = ps.torch.DistributedOptimizer(
            torch.optim.Adagrad(ours.parameters(), **settings), ours
        )
        norms = train_with_everything(ours, optimizer, (ours if wraps else optimizer).no_sync, rank)
        assert_close(norms, expected)
        assert_close(weights_of(model), weights_of(twin))
    ps.torch.save("model", ours, optimizer)
    step(ours, batch_of(rank), optimizer)
    ps.torch.load("model", model, optimizer)
    assert_close(weights_of(model), weights_of(twin))
    td.destroy_process_group()


def test_amp_clipping_accumulation_and_a_warm_up_equal_ddp(work):
    start(work, spawn, "match_ddp", **LOOPBACK).succeed()


def accumulate_unevenly():
    """Trainers take different numbers of backward passes and steps, and clip."""
    rank = ps.distributed.get_rank()
    model = on_table(ps.connect(), rule=ps.optim.SGD(0.5))
    twin, _ = plain_twin(model)
    optimizer = ps.torch.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.5), model)
    alone = torch.optim.SGD(twin.parameters(), 0.5)
    schedules = [torch.optim.lr_scheduler.ExponentialLR(one, 0.8) for one in (optimizer, alone)]
    # For each step, each trainer's number of passes, and who reads the gradients and how.
    steps = [((1, 2, 3), "none"), ((2, 2, 2), "clip"), ((1, 1, 1), "first"), ((0, 2, 2), "clip")]
    steps += [((0, 0, 3), "clip")]
    with optimizer.join():
        for index, (passes, reader) in enumerate(steps):
            for one in model, twin:
                one.zero_grad()
            for other, count in enumerate(passes):
                for seed in range(100 * index + 10 * other, 100 * index + 10 * other + count):
                    (twin(batch_of(seed)) / 3).backward()
                    if other == rank:
                        model(batch_of(seed)).backward()
            for one in [twin, model] if passes[rank] else [twin]:
                if reader == "clip":
                    nn.utils.clip_grad_norm_(one.parameters(), 0.05)
            if reader == "first" and rank == 0:
                assert_close(*(one.embedding.weight.grad.norm() for one in (model, twin)))
            for one, schedule in zip([optimizer, alone], schedules, strict=True):
                if passes[rank] or one is alone:
                    one.step()
                    schedule.step()
    assert_close(weights_of(model), weights_of(twin))
    assert optimizer.param_groups[-1]["lr"] == pytest.approx(0.5 * 0.8**5)


def test_trainers_may_differ_in_their_passes_and_in_what_they_read(work):
    run_job(work, accumulate_unevenly, trainers=3, servers=1)


def count_exchanges():
    model = on_table(ps.connect())
    optimizer = ps.torch.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.1), model)
    calls = []
    reduce = _operations.all_reduce
    _operations.all_reduce = lambda values: (calls.append(len(values) > 100), reduce(values))
    _operations.all_gather = _operations.broadcast = _operations.barrier = None
    # Whether each pass is inside no_sync, and whether each all-reduce has the gradients.
    for passes, expected in [
        ([False], [True, False]),
        ([True, False], [True, False]),
        ([True], [True]),
        ([True, True], [True]),
    ]:
        calls.clear()
        for seed in range(3):
            model.zero_grad()
            for defers in passes:
                with optimizer.no_sync() if defers else contextlib.nullcontext():
                    model(batch_of(seed)).backward()
            optimizer.step()
        assert calls == expected * 3


def test_a_step_that_is_not_clipped_averages_once_and_gathers_no_rows(work):
    run_job(work, count_exchanges, servers=1)


def log_a_gradient_on_one_trainer():
    rank = ps.distributed.get_rank()
    model = on_table(ps.connect())
    twin, _ = plain_twin(model)
    optimizer = ps.torch.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.1), model)
    model(batch_of(rank)).backward()
    if rank == 0:
        ((twin(batch_of(0)) + twin(batch_of(1))) / 2).backward()
        assert_close(model.network[0].weight.grad, twin.network[0].weight.grad)
    ps.distributed.barrier()
    optimizer.step()


def test_one_trainer_reads_the_averaged_dense_gradient_while_the_other_waits_elsewhere(work):
    run_job(work, log_a_gradient_on_one_trainer, servers=1)


def connect_before_the_group(rank):
    torch.manual_seed(rank)
    model = DeepFM(ps.torch.Embedding(ps.connect().sparse_table("features", 5)))
    model.embedding.table.assign([1], torch.full((1, 5), 7.0 + rank))
    early = ps.torch.DistributedOptimizer(None, model)
    join_group(rank)
    with fails(RuntimeError, "has 2 ranks", "after init_process_group"):
        early.step()
    optimizer = ps.torch.DistributedOptimizer(None, model)
    with fails(RuntimeError, "is a copy"):
        ps.torch.DistributedOptimizer(None, copy.deepcopy(model))
    assert model.embedding([1]).tolist() == [[7] * 5]
    step(lambda ids: model.embedding(ids).sum(), [10 + rank], optimizer)
    assert len(model.embedding.table) == 3
    later = ps.connect().sparse_table("later", 2)
    td.barrier()
    values = [None, None]
    td.all_gather_object(values, [model.embedding([99]).tolist(), later.pull([5]).tolist()])
    assert values[0] == values[1]
    if rank == 1:
        # The server outlasts rank 0.
        with contextlib.suppress(RuntimeError):
            td.barrier()
        assert len(later) == 0


def test_tables_from_before_the_process_group_are_shared_too(work):
    start(work, spawn, "connect_before_the_group", **LOOPBACK).succeed()


def step_the_parents_model(rank, model, store):
    td.init_process_group("gloo", Path(store).resolve().as_uri(), rank=rank, world_size=2)
    # Lightning does this to end the sharing of memory.
    model.weight.data = model.weight.data.clone()
    step(lambda ids: -model(ids).sum(), [rank], ps.torch.DistributedOptimizer(None, model))
    assert model([0, 1]).tolist() == [[int(store) / 2]] * 2


def hand_a_model_to_ranks_twice():
    table = ps.connect().sparse_table("t", 1, ps.optim.SGD(1), ps.init.Zeros())
    model = ps.torch.Embedding(table)
    for store in "12":
        spawn("step_the_parents_model", model, store)
        model.load_state_dict(model.state_dict())
    assert table.pull([0, 1]).tolist() == [[1]] * 2


def test_a_model_that_is_handed_to_ranks_shares_its_tables(work):
    start(work, hand_a_model_to_ranks_twice, **LOOPBACK).succeed()


EXAMPLE = ROOT / "examples/lightning_clicks.py"


def losses_of(run):
    return [float(word) for word in run.succeed().split()[-2:]]


def train_until_killed():
    import lightning

    sys.path.append(str(EXAMPLE.parent))
    import lightning_clicks

    class Kill(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step != 39:
                return
            # A rank that died with its share of the step unsent would make the other fail first.
            try:
                trainer.strategy.barrier()
            finally:
                strike_self("SIGKILL")

    lightning_clicks.main([Kill()])


def test_lightning_resumes_after_a_kill_and_ends_as_if_undisturbed(work):
    def end_of(run):
        losses = losses_of(run)
        (work.folder / "checkpoints").rename(folder := work.folder / f"done-{run.process.pid}")
        return losses, torch.load(folder / "last.ckpt")["state_dict"]

    expected = end_of(work.python(EXAMPLE, **LOOPBACK))
    assert expected[0][1] <= expected[0][0] < 0.62
    script = work.write("killed.py", f"import {__name__}; {__name__}.train_until_killed()")
    work.python(script, **LOOPBACK, **IMPATIENT).fail(-signal.SIGKILL)
    assert torch.load(work.folder / "checkpoints/last.ckpt")["global_step"] == 32
    torch.testing.assert_close(end_of(work.python(EXAMPLE, **LOOPBACK)), expected)
    launched = work.launch("--server_num", 2, "--trainer_num", 2, EXAMPLE, **LOOPBACK)
    torch.testing.assert_close(end_of(launched), expected)
