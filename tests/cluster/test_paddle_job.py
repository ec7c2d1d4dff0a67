"""The PaddleJob of tools/deploy."""

import json
import os
import signal

import paddle_operator
from deployment import (
    PADDLE_JOB,
    RESUMED,
    auc_in,
    await_checkpoint,
    copy_data,
    scores_of,
    try_out,
)


def test_the_api_server_rejects_a_spoilt_paddle_job(namespace, work):
    spoilt = PADDLE_JOB.read_text().replace("OnFailure", "Sometimes")
    assert 'Unsupported value: "Sometimes"' in try_out(namespace, work, spoilt).fail()


def start_paddle_job(namespace, node, demo, text):
    """Sets up what the example's comment asks for, with the job file `text`."""
    size = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"metadata": {"name": "parashard-shared"}, "spec": size}
    namespace.call("POST", "persistentvolumeclaims", claim)
    shared = node.volume("parashard-shared")
    copy_data(demo, shared)
    (shared / "job.toml").write_text(text)
    secret = f"--from-literal=secret={os.urandom(32).hex()}"
    namespace.kubectl("create", "secret", "generic", "parashard-secret", secret).succeed()
    job = json.loads(namespace.kubectl("create", "-f", PADDLE_JOB, "-o", "json").succeed())
    paddle_operator.create_replicas(namespace, job)
    return job


def await_success(namespace, node):
    node.wait_until(
        lambda: [p["status"]["phase"] for p in namespace.all("pods")] == ["Succeeded"] * 4
    )


def test_the_paddle_job_trains_the_demo(namespace, node, demo):
    start_paddle_job(namespace, node, demo, (demo[0] / "job.toml").read_text())
    await_success(namespace, node)
    assert [len(pod.runs) for pod in node.pods("parashard")] == [1] * 4
    output = "".join(pod.run.stdout for pod in node.pods("parashard-worker"))
    assert auc_in(output) > 0.75


def check_paddle_job_resumed(namespace, node, work, sync_job):
    await_success(namespace, node)
    assert any(RESUMED.search(pod.run.stdout) for pod in node.pods("parashard-worker"))
    assert scores_of(work, sync_job[0], node.volume("parashard-shared")) == sync_job[1]


def test_the_paddle_job_resumes_after_its_master_is_evicted(namespace, node, work, demo, sync_job):
    job = start_paddle_job(namespace, node, demo, sync_job[0])
    await_checkpoint(node, node.volume("parashard-shared"))
    namespace.call("DELETE", "pods/parashard-master-0")
    node.wait_until(lambda: not namespace.get("pods/parashard-master-0"))
    paddle_operator.create_replica(namespace, job, "Master", 0)
    check_paddle_job_resumed(namespace, node, work, sync_job)


def test_the_paddle_job_resumes_after_a_worker_is_killed(namespace, node, work, demo, sync_job):
    start_paddle_job(namespace, node, demo, sync_job[0])
    await_checkpoint(node, node.volume("parashard-shared"))
    assert node.pods("parashard-worker-1")[0].signal(signal.SIGKILL)
    check_paddle_job_resumed(namespace, node, work, sync_job)
