"""`parashard drain` when it cannot succeed, and `--give-up`."""

import json
import shutil
import signal

import pytest

from harness import wait_until

FILL = 'ps.connect().sparse_table("items", 1).assign(range(500), [[1]] * 500)'
SUM = 'print(ps.connect().table("items").pull(range(500)).sum())'


class Cluster:
    """Three servers with one replica and a checkpoint. The first embeds the coordinator."""

    def __init__(self, work):
        self._work = work
        self.addresses = [f"127.0.0.1:{work.reserve_port()}" for _ in range(3)]
        work.environment["PARASHARD_COORDINATOR"] = self.addresses[0]
        self.runs = [self.start(index) for index in range(3)]
        self.python(FILL + '; ps.connect().save("model")').succeed()

    def start(self, index):
        flags = ["--listen", self.addresses[index], "--servers=3", f"--dir=state-{index}"]
        run = self._work.start("serve", *flags)
        run.await_output("listening")
        return run

    def python(self, code):
        return self._work.python("-c", f"import parashard as ps; {code}")

    def drain(self, index, *flags, **variables):
        return self._work.start("drain", self.addresses[index], *flags, **variables)

    def status(self):
        run = self._work.start("status", "--json")
        run.wait()
        return json.loads(run.stdout)

    def kill(self, index):
        self.runs[index].process.kill()
        self.runs[index].wait()


@pytest.fixture
def cluster(work):
    return Cluster(work)


def test_a_drain_of_a_server_that_is_down_loses_no_row(cluster):
    assert "is running" in cluster.drain(1, "--give-up").fail()
    cluster.kill(1)
    assert "--give-up" in cluster.drain(1).fail()
    cluster.addresses[1] = "127.0.0.1:0"
    cluster.start(1)
    assert cluster.python(SUM).succeed() == "500.0\n"


def test_lost_servers_are_given_up_one_by_one_also_behind_a_new_server(cluster, work):
    for index in 1, 2:
        cluster.kill(index)
        shutil.rmtree(work.folder / f"state-{index}")
    cluster.start(1)
    wait_until(lambda: cluster.status()["under_replicated"] == 16)
    for index in 1, 2:
        cluster.drain(index, "--give-up").succeed()
    assert cluster.python('ps.connect().load("model"); ' + SUM).succeed() == "500.0\n"
    assert not any(server["is_draining"] for server in cluster.status()["servers"])


def test_a_drain_ends_when_the_last_other_server_goes(cluster):
    cluster.drain(1).succeed()
    cluster.runs[2].process.send_signal(signal.SIGSTOP)
    assert "0 servers" in cluster.drain(0).fail()


def test_a_drain_ends_when_the_coordinator_stays_away(cluster, work):
    stored = work.folder / "state-0/coordinator-map"
    before = stored.read_bytes()
    cluster.runs[1].process.send_signal(signal.SIGSTOP)
    drain = cluster.drain(1, PARASHARD_PEER_TIMEOUT="1")
    wait_until(lambda: stored.read_bytes() != before)
    cluster.kill(0)
    assert "the drain cannot go on" in drain.fail()
