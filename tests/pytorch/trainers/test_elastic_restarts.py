"""A script under torchrun's elastic restarts, on servers that keep running."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
import torch

import parashard as ps
from harness import wait_until
from models import assert_close, batch_of, on_table, step, weights_of
from parashard import distributed as dist
from processes import IMPATIENT, strike_self

STEPS = 12
SAVES_EVERY = 4


@pytest.fixture(autouse=True)
def short_peer_timeout(work):
    """Each attempt waits so long for the attempt before."""
    work.environment |= IMPATIENT


def new_model(client, mode="sync"):
    model = on_table(client)
    dense = torch.optim.Adam(model.parameters(), 0.01)
    return model, ps.torch.DistributedOptimizer(dense, model, mode)


def train(mode, before_step):
    """As the manual's script. The ranks split each batch, so their number changes no result."""
    model, optimizer = new_model(ps.connect(), mode)
    try:
        done = ps.torch.load("model", model, optimizer)
    except FileNotFoundError:
        model.embedding.reset_parameters()
        done = 0
    rank, size = dist.get_rank(), dist.get_world_size()
    if rank == 0:
        with Path("starts").open("a") as starts:
            starts.write(f"{size} ranks from step {done}\n")
    for index in range(done, STEPS):
        before_step(index)
        step(model, [part[rank::size] for part in batch_of(index)], optimizer)
        if (index + 1) % SAVES_EVERY == 0:
            ps.torch.save("model", model, optimizer, extra=index + 1)


def train_and_be_killed(mode):
    """Rank 1 dies before the first checkpoint, and rank 0 after it."""
    victim = {"0": (1, 2), "1": (0, 6)}.get(os.environ["TORCHELASTIC_RESTART_COUNT"])
    train(mode, lambda index: victim == (dist.get_rank(), index) and strike_self("SIGKILL"))


def train_and_pause():
    """Waits before step N for as long as the file `pause-N` exists."""

    def pause(index):
        while Path(f"pause-{index}").exists():
            Path(f"paused-{index}").touch()
            time.sleep(0.05)

    train("sync", pause)


def torchrun(work, flags, call, **variables):
    code = f"import {__name__}; {__name__}.{call}"
    command = ["--local-addr=127.0.0.1", "--max-restarts=2", "--no-python", sys.executable]
    return work.python("-m", "torch.distributed.run", *flags, *command, "-c", code, **variables)


def start_listed(work):
    return {"PADDLE_PSERVERS_IP_PORT_LIST": ",".join(work.serve()[1] for _ in range(2))}


def start_replicated(work):
    first = f"127.0.0.1:{work.reserve_port()}"
    for address in first, "127.0.0.1:0":
        flags = ["--coordinator", first, "--replicas=2", "--durability=none"]
        work.start("serve", "--listen", address, *flags).await_output("listening")
    return {"PARASHARD_COORDINATOR": first}


def starts(work):
    return (work.folder / "starts").read_text().splitlines()


def check_equals_an_undisturbed_run(work, client):
    expected, optimizer = new_model(client)
    expected.embedding.reset_parameters()
    for index in range(STEPS):
        step(expected, batch_of(index), optimizer)
    saved = on_table(client, name="saved")
    assert ps.torch.load(work.folder / "model", saved) == STEPS
    assert_close(weights_of(saved), weights_of(expected))


@pytest.mark.parametrize(
    ("mode", "start_servers"),
    [("sync", start_listed), ("sync", start_replicated), ("async", start_listed)],
)
def test_a_script_resumes_after_its_workers_are_killed(work, client, mode, start_servers):
    flags = [f"--rdzv-endpoint=127.0.0.1:{work.reserve_port()}", "--nproc-per-node=2"]
    torchrun(work, flags, f"train_and_be_killed({mode!r})", **start_servers(work)).succeed()
    assert starts(work) == [f"2 ranks from step {done}" for done in (0, 0, 4)]
    assert len(work.versions()) == STEPS // SAVES_EVERY
    if mode == "sync":
        check_equals_an_undisturbed_run(work, client)


@pytest.mark.parametrize("start_servers", [start_listed, start_replicated])
def test_a_script_resumes_after_a_node_joins_and_after_it_leaves(work, client, start_servers):
    # With a shared store, torchrun never tells a node that joins later where rank 0 is.
    servers = start_servers(work) | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    flags = ["--nnodes=1:2", "--rdzv-backend=c10d", "--rdzv-id=clicks"]
    flags.append(f"--rdzv-endpoint=127.0.0.1:{work.reserve_port()}")

    def start_node(is_host):
        settings = f"--rdzv-conf=is_host={is_host},last_call_timeout=1"
        return torchrun(work, [*flags, settings], "train_and_pause()", **servers)

    def await_pause(index):
        wait_until(lambda: first.process.poll() or (work.folder / f"paused-{index}").exists())
        assert first.process.poll() is None, first.stderr

    pauses = [work.write(f"pause-{index}", "") for index in (6, 10)]
    first = start_node(is_host=True)
    await_pause(6)
    second = start_node(is_host=False)
    wait_until(lambda: first.process.poll() or len(starts(work)) == 2)
    pauses[0].unlink()
    await_pause(10)
    second.process.send_signal(signal.SIGTERM)
    second.wait()
    pauses[1].unlink()
    first.succeed()
    assert starts(work) == ["1 ranks from step 0", "2 ranks from step 4", "1 ranks from step 8"]
    check_equals_an_undisturbed_run(work, client)
