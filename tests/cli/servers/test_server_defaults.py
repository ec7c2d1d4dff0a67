"""What a server does when it is told nothing of folders and memory."""

import contextlib
import json
import os
import signal
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest

import parashard as ps
from click_data import write_pair_job
from harness import PARASHARD, wait_until


@pytest.fixture(autouse=True)
def same_secret(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])


def counter(client, dim=1):
    return client.sparse_table("t", dim, ps.optim.SGD(lr=1), ps.init.Zeros())


def serve_at(work, address, *flags, **variables):
    server = work.start("serve", "--listen", address, *flags, **variables)
    server.await_output("listening")
    return server


def count_once_and_kill(work, address, *flags):
    server = serve_at(work, address, *flags)
    with ps.connect([address]) as client:
        counter(client).push([1], [[-1]])
        total = counter(client).pull(1)[0]
    server.process.kill()
    server.wait()
    return total, server.stderr


def test_a_server_on_a_fixed_port_keeps_its_own_tables_in_a_private_folder(work):
    first, second = (f"127.0.0.1:{work.reserve_port()}" for _ in range(2))
    runs = [count_once_and_kill(work, address) for address in (first, second, first)]
    assert [total for total, _ in runs] == [1, 1, 2]
    parent = work.folder / ".state/parashard/servers"
    assert stat.S_IMODE(parent.stat().st_mode) == 0o700
    assert [str(folder) in runs[0][1] for folder in parent.iterdir()].count(True) == 1


def test_nothing_is_kept_with_durability_none_or_on_port_0(work):
    address = f"127.0.0.1:{work.reserve_port()}"
    assert [count_once_and_kill(work, address, "--durability=none")[0] for _ in range(2)] == [1, 1]
    work.serve()
    assert not (work.folder / ".state").exists()


def test_a_home_that_cannot_hold_the_tables_is_an_error_that_names_the_flags(work):
    address = f"127.0.0.1:{work.reserve_port()}"
    run = work.start("serve", "--listen", address, XDG_STATE_HOME=str(work.write("file", "")))
    assert "with --dir, or keep none with --durability none" in run.fail()


def test_a_table_that_one_server_has_lost_cannot_be_attached(work):
    kept, lost, fresh = (work.serve()[1] for _ in range(3))
    with ps.connect([kept, lost]) as client:
        counter(client)
    with ps.connect([kept, fresh]) as client, pytest.raises(LookupError, match="no table"):
        client.table("t")


def test_the_default_budget_is_within_the_machine(work):
    address = work.serve()[1]
    report = json.loads(work.start("status", "--json", address).succeed())["servers"][0]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert 16 << 20 <= report["memory_budget_bytes"] < machine / 2


def test_a_temporary_spill_goes_at_exit_or_after_a_kill_but_not_while_in_use(work):
    def start_spilling():
        server, address = work.serve("--memory=16MiB", TMPDIR=str(work.folder))
        with ps.connect([address]) as client:
            counter(client, 1024).push(np.arange(5000), np.ones((5000, 1024), np.float32))
        server.await_log("/spill\n")
        return server, Path(server.stderr.split()[-1]).parent

    killed, left = start_spilling()
    stopped, own = start_spilling()
    assert stat.S_IMODE(left.stat().st_mode) == 0o700
    killed.process.kill()
    killed.wait()
    work.serve(TMPDIR=str(work.folder))
    assert (left.exists(), own.exists()) == (False, True)
    stopped.process.terminate()
    stopped.succeed()
    assert not own.exists()


def test_a_server_that_runs_out_of_memory_names_its_setting(work):
    server, address = work.serve()
    with contextlib.suppress(ps.Error), ps.connect([address], timeout=3) as client:
        table = counter(client, 1024)
        pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[0])
        limit = pages * os.sysconf("SC_PAGESIZE") + (8 << 20)
        subprocess.run(["prlimit", f"--pid={server.process.pid}", f"--as={limit}"], check=True)
        for first in range(0, 200_000, 10):
            table.push(np.arange(first, first + 10), np.ones((10, 1024), np.float32))
    assert "out of memory. Lower the server's budget (--memory" in server.fail()


@pytest.mark.parametrize(
    ("member", "kills", "setting"),
    [("server 0", 1, "--memory"), ("trainer 0", 1, "data.window"), ("trainer 0", 0, None)],
)
def test_a_process_that_the_kernel_kills_for_memory_is_explained(work, member, kills, setting):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    fake_figures = "mount --bind vmstat /proc/vmstat"
    write_pair_job(work)
    work.write("vmstat", "oom_kill 0\n")
    if work.run(*private, fake_figures).wait() != 0:
        pytest.skip("the system allows no mount namespace")
    train = "train job.toml --set=train.epochs=1000000 --set=train.max_restarts=0"
    run = work.run(*private, f'{fake_figures}; exec "$0" {train}', PARASHARD)
    wait_until(lambda: work.pid_of("trainer 0"))
    work.write("vmstat", f"oom_kill {kills}\n")
    os.kill(wait_until(lambda: work.pid_of(member)), signal.SIGKILL)
    complaint = run.fail()
    assert ("the kernel ran out of memory" in complaint) == (setting is not None)
    assert (setting or "killed by signal 9") in complaint


def test_another_programs_save_leaves_a_jobs_model(work):
    write_pair_job(work)
    work.train()
    versions, scores = work.versions(), work.predict("test.csv")
    with ps.local() as client:
        client.load(work.folder / "model")
        with pytest.raises(ps.Error, match="Save to another folder"):
            client.save(work.folder / "model")
    assert (work.versions(), work.predict("test.csv")) == (versions, scores)
