"""The chart's trainers, as pods fail."""

import re
import shutil
import signal

import pytest

from deployment import (
    CHART,
    JOB,
    RESUMED,
    auc_in,
    await_checkpoint,
    await_outcome,
    copy_data,
    deploy,
    scores_of,
    trainers,
    with_python,
)
from process_node import NODE


def test_the_chart_trains_the_demo_as_the_manual_says(namespace, node, demo, work):
    deploy(namespace, work)
    node.wait_until(lambda: sum(p.passes("readinessProbe") for p in node.pods("clicks")) == 2)
    servers = node.pods("clicks-server")
    assert all(server.passes("livenessProbe") for server in servers)
    shared = node.volume("clicks-shared")
    copy_data(demo, shared)

    job = f"--set-file=job={demo[0] / 'job.toml'}"
    namespace.helm("upgrade", "clicks", CHART, "--reuse-values", job).succeed()
    (first,) = node.wait_until(lambda: trainers(node, 0))
    node.wait_until(lambda: first.passes("livenessProbe"))
    for pod in first, *servers:
        port = int(pod.manifest["metadata"]["annotations"]["prometheus.io/port"])
        assert "# TYPE parashard_" in pod.fetch(port, "/metrics")[1]
    assert await_outcome(namespace, node)["type"] == "Complete"
    assert auc_in(first.run.stdout) > 0.75
    assert [len(pod.runs) for pod in node.pods("clicks")] == [1] * 4
    assert {path.stat().st_uid for path in (shared / "model").rglob("*")} == {65534}
    assert "embeddings" in node.execute(servers[0], "parashard", "status").succeed()

    namespace.helm("uninstall", "clicks").succeed()
    node.wait_until(lambda: all(server.has_ended for server in servers))
    assert [server.run.wait() for server in servers] == [0, 0]
    claim = namespace.get("persistentvolumeclaims/clicks-shared")
    assert "deletionTimestamp" not in claim["metadata"]


def test_the_chart_serves_a_model_behind_its_token(namespace, node, demo, work):
    deploy(namespace, work, serving={"count": 1}, servers={"count": 1})
    (pod,) = node.wait_until(lambda: node.pods("clicks-serving"))
    node.wait_until(lambda: pod.fetch("inference", "/v2/health/live"))
    assert not pod.passes("readinessProbe")
    shared = node.volume("clicks-shared")
    shutil.copytree(demo[0] / "model", shared / "draft").rename(shared / "model")
    node.wait_until(lambda: pod.passes("readinessProbe"))
    assert pod.fetch("inference", "/v2/models/model")[0] == 401
    token = {"Authorization": f"Bearer {pod.variables['PARASHARD_HTTP_TOKEN']}"}
    assert pod.sandbox.fetch(8000, "/v2/models/model", token)[0] == 200
    namespace.helm("uninstall", "clicks").succeed()
    node.wait_until(lambda: pod.has_ended)
    assert pod.run.wait() == 0


class Training:
    """The chart's job in sync mode, held just after its first checkpoint until `finish`."""

    def __init__(self, namespace, node, work, demo, sync_job, **values):
        self._namespace, self._node, self._work = namespace, node, work
        self._job, self._scores = sync_job
        self._shared = node.volume("clicks-shared")
        copy_data(demo, self._shared)
        self.deploy(**values)
        await_checkpoint(node, self._shared)
        self._held = node.pods("clicks-trainer")
        assert all(pod.signal(signal.SIGSTOP) for pod in self._held)

    def deploy(self, **values):
        deploy(self._namespace, self._work, job=self._job, **values)

    def evict(self, pod):
        self._namespace.call("DELETE", f"pods/{pod.name}")
        self._node.wait_until(lambda: pod.is_stopping)

    def finish(self):
        """Checks that it ends with the model of an undisturbed run."""
        for pod in self._held:
            pod.signal(signal.SIGCONT)
        assert await_outcome(self._namespace, self._node)["type"] == "Complete"
        assert scores_of(self._work, self._job, self._shared) == self._scores


@pytest.fixture
def training(namespace, node, work, demo, sync_job):
    return Training(namespace, node, work, demo, sync_job)


def test_the_trainers_outlast_a_killed_server_and_an_evicted_one(training, node):
    (killed,) = node.pods("clicks-server-1")
    assert killed.signal(signal.SIGKILL)
    training.evict(*node.pods("clicks-server-0"))
    training.finish()
    old, new = node.pods("clicks-server-0")
    assert old.run.wait() == 0
    assert new.sandbox.address != old.sandbox.address
    log = trainers(node, 0)[0].run.stderr
    assert set(re.findall(r"server (\d) .* was restarted", log)) == {"0", "1"}
    assert len(node.pods("clicks-trainer")) == 2


def check_resumed(node):
    assert RESUMED.search(trainers(node, 0)[-1].run.stderr)


def test_the_job_resumes_after_a_trainer_is_killed(training, node):
    assert trainers(node, 1)[0].signal(signal.SIGKILL)
    training.finish()
    check_resumed(node)
    assert [len(trainers(node, rank)) for rank in (0, 1)] == [1, 2]


def test_the_job_resumes_after_a_trainer_is_evicted(training, node):
    training.evict(*trainers(node, 0))
    training.finish()
    check_resumed(node)
    assert [len(trainers(node, rank)) for rank in (0, 1)] == [2, 2]


def test_the_job_resumes_after_a_server_loses_its_volume(training, node):
    (server,) = node.pods("clicks-server-0")
    assert server.signal(signal.SIGKILL)
    server.run.wait()
    shutil.rmtree(node.volume("state-clicks-server-0"))
    training.finish()
    check_resumed(node)


def test_the_job_resumes_after_an_upgrade_replaces_all_pods(training, namespace, node):
    secret = namespace.get("secrets/clicks-secret")["data"]
    training.deploy(image="parashard:next")
    node.wait_until(lambda: all(trainers(node, rank)[0].is_stopping for rank in (0, 1)))
    training.finish()
    node.wait_until(lambda: len(node.pods("clicks-server")) == 4)
    check_resumed(node)
    assert namespace.get("secrets/clicks-secret")["data"] == secret


def test_with_replicas_the_job_goes_on_when_server_0_loses_its_volume(
    namespace, node, work, demo, sync_job, etcd
):
    training = Training(namespace, node, work, demo, sync_job, etcd=etcd, servers={"replicas": 2})
    (server,) = node.pods("clicks-server-0")
    assert server.variables["PARASHARD_MACHINE"] == NODE
    assert server.signal(signal.SIGKILL)
    server.run.wait()
    shutil.rmtree(node.volume("state-clicks-server-0"))
    training.finish()
    assert len(node.pods("clicks-trainer")) == 2
    assert not RESUMED.search(trainers(node, 0)[0].run.stderr)


def test_with_one_replica_the_job_resumes_once_a_lost_volume_is_given_up(
    namespace, node, work, demo, sync_job, etcd
):
    training = Training(namespace, node, work, demo, sync_job, etcd=etcd)
    first, lost = (node.pods(f"clicks-server-{index}")[0] for index in (0, 1))
    assert lost.signal(signal.SIGKILL)
    lost.run.wait()
    shutil.rmtree(node.volume("state-clicks-server-1"))
    node.wait_until(lambda: len(lost.runs) == 2 and "listening" in lost.run.stdout)
    address = f"clicks-server-1.clicks-server.{namespace.name}.svc:6000"
    node.wait_until(
        lambda: node.execute(first, "parashard", "drain", address, "--give-up").wait() == 0
    )
    training.finish()
    check_resumed(node)


def test_an_evicted_trainer_uses_up_no_restart(namespace, node, work):
    own, env = with_python(node, "import time; time.sleep(600)")
    settings = own | {"count": 1, "restarts": 0, "pod": {"terminationGracePeriodSeconds": 1}}
    deploy(namespace, work, trainers=settings, env=env)
    (first,) = node.wait_until(lambda: trainers(node, 0))
    assert namespace.evict(first.name)
    node.wait_until(lambda: len(trainers(node, 0)) == 2)


def test_a_wrong_job_file_fails_the_job_without_a_retry(namespace, node, work):
    deploy(namespace, work, job=JOB + "lable = 1\n")
    assert await_outcome(namespace, node)["reason"] == "PodFailurePolicy"
    assert any("lable" in pod.run.stderr for pod in node.pods("clicks-trainer"))
    assert len(node.pods("clicks-trainer")) == 2


def test_a_lasting_error_fails_the_job_after_its_restarts(namespace, node, work):
    deploy(namespace, work, job=JOB, trainers={"count": 1, "restarts": 1})
    assert await_outcome(namespace, node)["type"] == "Failed"
    assert ["logs" in pod.run.stderr for pod in trainers(node, 0)] == [True, True]


SCRIPT = """
import operator
import numpy as np
import parashard as ps
import parashard.distributed as dist

rank = dist.get_rank()
table = ps.connect().sparse_table(
    "items", dim=1, optimizer=ps.optim.SGD(lr=1), initializer=ps.init.Zeros()
)
table.push(np.array([7]), np.array([[-1.0 - rank]], np.float32))
dist.init_parallel_env()
total = np.array([10.0 + rank])
dist.all_reduce(total)
dist.rpc.init_rpc(f"trainer{rank}")
product = dist.rpc.rpc_sync(f"trainer{1 - rank}", operator.mul, (6, 7))
dist.rpc.shutdown()
print(table.pull(np.array([7])).item(), total.item(), product)
"""


def test_a_users_command_has_tables_collectives_and_rpc(namespace, node, work):
    own, env = with_python(node, SCRIPT)
    deploy(namespace, work, trainers=own, env=env)
    assert await_outcome(namespace, node)["type"] == "Complete"
    assert [pod.run.stdout for pod in node.pods("clicks-trainer")] == ["3.0 21.0 42\n"] * 2
