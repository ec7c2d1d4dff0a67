"""The chart's servers are scaled, restarted and reinstalled."""

import json
from pathlib import Path

from counting import KEYS
from deployment import (
    CHART,
    await_outcome,
    deploy,
    helm,
    with_python,
)


def live_servers(node):
    return [pod for pod in node.pods("clicks-server") if not pod.has_ended]


def await_rollout(namespace, node):
    def is_over():
        servers = namespace.get("statefulsets/clicks-server", "apps")
        status, count = servers["status"], servers["spec"]["replicas"]
        counts = [status.get(kind) for kind in ("replicas", "readyReplicas", "updatedReplicas")]
        is_current = status.get("observedGeneration") == servers["metadata"]["generation"]
        return is_current and counts == [count] * 3 and len(live_servers(node)) == count

    node.wait_until(is_over)


def status_of(node):
    run = node.execute(live_servers(node)[0], "parashard", "status", "--json")
    return json.loads(run.succeed())


class Counting:
    """The chart's servers under a trainer whose rows count its pushes."""

    def __init__(self, namespace, node, work, **values):
        self._namespace, self._node = namespace, node
        self._shared = node.volume("clicks-shared")
        own, env = with_python(node, Path(__file__).with_name("counting.py").read_text())
        deploy(namespace, work, trainers=own | {"count": 1}, env=env, **values)
        self.go_on()

    def pushes(self):
        progress = self._shared / "pushes.0"
        return progress.stat().st_size if progress.exists() else 0

    def go_on(self):
        await_rollout(self._namespace, self._node)
        before = self.pushes()
        self._node.wait_until(lambda: self.pushes() > before)

    def upgrade(self, setting):
        self._namespace.helm(
            "upgrade", "clicks", CHART, "--reuse-values", "--set", setting
        ).succeed()
        self.go_on()

    def finish(self):
        """Checks that the first trainer has had each of its pushes applied once."""
        (self._shared / "stop").touch()
        assert await_outcome(self._namespace, self._node)["type"] == "Complete"
        (trainer,) = self._node.pods("clicks-trainer")
        assert trainer.run.stdout == f"{self.pushes()}\n"


def test_servers_are_added_restarted_and_removed_under_load(namespace, node, work, etcd):
    # With one replica and no log, only the drain keeps the rows.
    counting = Counting(namespace, node, work, etcd=etcd, servers={"durability": "none"})
    counting.upgrade("servers.count=4")
    assert len(node.pods("clicks-server")) == 4
    assert [server["primaries"] for server in status_of(node)["servers"]] == [4] * 4
    counting.upgrade("servers.count=2")
    counting.upgrade("servers.memory=512MiB")
    counting.finish()
    stopped = [pod for pod in node.pods("clicks-server") if pod.has_ended]
    assert [(pod.pre_stop.wait(), pod.run.wait()) for pod in stopped] == [(0, 0)] * 4


def test_a_rolling_restart_with_no_room_to_drain_waits_for_the_copies(namespace, node, work, etcd):
    servers = {"replicas": 2, "durability": "none"}
    counting = Counting(namespace, node, work, etcd=etcd, servers=servers)
    old = live_servers(node)
    counting.upgrade("servers.memory=512MiB")
    counting.finish()
    assert all("Add a server" in pod.pre_stop.fail() for pod in old)


def test_the_budget_lets_one_server_be_evicted_at_a_time(namespace, node, work, etcd):
    counting = Counting(namespace, node, work, etcd=etcd, servers={"count": 3, "replicas": 2})
    node.wait_until(lambda: namespace.evict("clicks-server-0"))
    assert not namespace.evict("clicks-server-1")
    node.wait_until(lambda: namespace.evict("clicks-server-1"))
    old, new = node.pods("clicks-server-0")
    assert "holds no partitions" in old.pre_stop.succeed()
    assert new.passes("readinessProbe")
    node.wait_until(lambda: len(node.pods("clicks-server-1")) == 2)
    counting.go_on()
    counting.finish()


def uninstall(namespace, node):
    servers = live_servers(node)
    namespace.helm("uninstall", "clicks").succeed()
    node.wait_until(lambda: not namespace.all("pods"))
    assert [server.run.wait() for server in servers] == [0] * len(servers)


def test_the_tables_outlast_the_reinstalls_that_turn_on_etcd_and_replicas(
    namespace, node, work, etcd
):
    Counting(namespace, node, work, servers={"count": 3}).finish()
    for replicas in 1, 2:
        values = {"etcd": etcd, "servers": {"count": 3, "replicas": replicas}}
        assert "Uninstall the release" in helm(namespace, work, "upgrade", values=values).fail()
        uninstall(namespace, node)
        deploy(namespace, work, **values)
        await_rollout(namespace, node)
        node.wait_until(lambda: status_of(node)["moving"] == 0)
        status = status_of(node)
        assert (status["replicas"], status["under_replicated"]) == (replicas, 0)
        assert sum(t["rows"] for s in status["servers"] for t in s["tables"]) == len(KEYS)
