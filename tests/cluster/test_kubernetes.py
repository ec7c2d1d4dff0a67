"""The release archive, the Dockerfile, the chart and the PaddleJob of tools/deploy."""

import json
import os
import re
import shutil
import signal
import sys
import tarfile
from pathlib import Path

import pytest

import paddle_operator
import parashard
import pod_sandbox
from control_plane import ControlPlane, JobEtcd, Namespace
from counting import KEYS
from harness import PARASHARD, ROOT, Workspace, wait_until
from process_node import NODE, Node
from release_image import ARCHIVE, DEPLOY, Image

CHART = DEPLOY / "chart"
PADDLE_JOB = DEPLOY / "paddlejob.yaml"
JOB = '[data]\ntrain = ["logs"]\nlabel = "click"\n'
ETCD = {"url": "etcd://etcd-0.etcd:2379,[fd00::1]:2379/clicks"}
RESUMED = re.compile(r"resuming after \d+ epochs?")


@pytest.fixture(scope="module")
def shared_work(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("kubernetes"))
    yield workspace
    workspace.close()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="module")
def demo(image, shared_work):
    """Does as `docker run IMAGE demo`, and gives the demo's folder and its output."""
    scratch = shared_work.folder / "tmp"
    scratch.mkdir()
    scratch.chmod(0o1777)
    command = image.confine([*image.entry_point, "demo"], [(scratch, "/tmp", True)])
    return scratch / "parashard-demo", shared_work.run(*command).succeed()


@pytest.fixture(scope="module")
def sync_job(demo, shared_work):
    """The demo's job in sync mode, with checkpoints, and the scores of an undisturbed run."""
    job = (demo[0] / "job.toml").read_text().replace('"async"', '"sync"')
    # Long enough to be disturbed after its first checkpoint, also on a fast machine.
    job = job.replace("epochs = 3", "epochs = 20\nbatch_size = 1024") + "every_steps = 60\n"
    copy_data(demo, shared_work.folder)
    shared_work.write("job.toml", job)
    shared_work.train()
    return job, shared_work.predict("held-out.csv")


@pytest.fixture(scope="module")
def plane(shared_work):
    started = ControlPlane(shared_work)
    definition = shared_work.write("definition.json", json.dumps(paddle_operator.DEFINITION))
    started.run("kubectl", "create", "-f", definition).succeed()
    started.run("kubectl", "wait", "--for=condition=Established", "-f", definition).succeed()
    return started


@pytest.fixture
def namespace(plane):
    return Namespace(plane)


@pytest.fixture
def node(namespace, image, work):
    started = Node(namespace, image, work)
    with pod_sandbox.bridge():
        yield started
        started.close()


@pytest.fixture
def etcd(namespace, node, work):
    return JobEtcd(namespace, work, pod_sandbox.GATEWAY).values


def copy_data(demo, folder):
    shutil.copytree(demo[0] / "logs", folder / "logs")
    shutil.copy(demo[0] / "held-out.csv", folder)


def auc_in(output):
    return float(re.search(r"^test: .* AUC ([\d.]+)", output, re.M)[1])


def scores_of(work, text, folder):
    """Those that the model in `folder`, of the job `text`, gives the test data."""
    job = work.write("job.toml", text)
    run = work.start("predict", job, "--checkpoint", folder / "model", folder / "held-out.csv")
    return [float(line) for line in run.succeed().splitlines()]


def helm(namespace, work, *command, values, release="clicks"):
    file = work.write("values.json", json.dumps(values))
    return namespace.helm(*command, release, CHART, f"--values={file}")


def deploy(namespace, work, **values):
    helm(namespace, work, "upgrade", "--install", values=values).succeed()


def try_out(namespace, work, manifests):
    file = work.write("manifests.yaml", manifests)
    return namespace.kubectl("create", "--dry-run=server", "--output=json", f"--filename={file}")


def accepted(namespace, work, values):
    """The chart's objects by kind, as the API server would store them."""
    manifests = helm(namespace, work, "template", values=values).succeed()
    output = try_out(namespace, work, manifests).succeed()
    objects = json.loads("[" + output.replace("\n}\n{", "},{") + "]")
    return {entry["kind"]: entry for entry in objects}


def pod_of(workload):
    spec = workload["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


def await_outcome(namespace, node):
    """Gives the Job's last condition, such as Complete."""

    def outcome():
        (job,) = namespace.all("jobs", "batch")
        conditions = job["status"].get("conditions", [])
        return next((c for c in conditions if c["type"] in ("Complete", "Failed")), None)

    return node.wait_until(outcome)


def trainers(node, rank):
    key = "batch.kubernetes.io/job-completion-index"
    return [pod for pod in node.pods("clicks-trainer") if pod.labels[key] == str(rank)]


def await_checkpoint(node, folder):
    node.wait_until(lambda: any(folder.glob("model/version-??????")))


def test_the_archive_holds_the_command_its_libraries_and_their_licences():
    with tarfile.open(ARCHIVE) as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    assert {name.split("/")[1] for name in files} == {"bin", "lib", "licenses"}
    assert files["parashard/licenses/LICENSE"] == (ROOT / "LICENSE").read_bytes()
    listed = re.findall(r"^(\S+) \S+ \(", files["parashard/licenses/BUNDLED"].decode(), re.M)
    assert {"zeromq", "rocksdb", "libstdcxx", "cli11"} <= set(listed)
    assert all(any(f"/licenses/{package}/" in name for name in files) for package in listed)
    has_cuda = Path(f"{PARASHARD}.runfiles/parashard/gpu/cuda/libparashard_cuda.so").exists()
    assert ("parashard/bin/libparashard_cuda.so" in files) == has_cuda
    assert ("parashard/licenses/CUDA" in files) == has_cuda
    for path in os.environ["PARASHARD_ENV"], str(ROOT):
        assert [name for name, content in files.items() if path.encode() in content] == []


def test_the_image_runs_the_demo_without_root_on_glibc_2_28_alone(demo):
    folder, output = demo
    assert auc_in(output) > 0.75
    assert (folder / "model").stat().st_uid != 0


def test_the_archive_finds_its_cuda_library(image, demo, work):
    settings = ["train.use_ps_gpu=true", "train.device=cuda", "checkpoint.dir=''"]
    command = ["parashard", "train", "parashard-demo/job.toml", *(f"--set={s}" for s in settings)]
    errors = work.run(*image.confine(command, [(demo[0].parent, "/tmp", True)])).fail()
    has_cuda = any(image.root.glob("opt/parashard/bin/*.so"))
    assert ("NVIDIA driver" if has_cuda else "built without CUDA") in errors


def test_the_chart_is_well_formed_and_all_name_this_version(namespace):
    namespace.helm("lint", "--strict", CHART).succeed()
    chart = namespace.helm("show", "chart", CHART).succeed()
    assert re.findall(r"^(?:appV|v)ersion: (.*)", chart, re.M) == [parashard.__version__] * 2
    assert f"image: parashard:{parashard.__version__}\n" in PADDLE_JOB.read_text()


def test_by_default_the_chart_has_only_servers(namespace, work):
    objects = accepted(namespace, work, {})
    assert set(objects) == {"PersistentVolumeClaim", "Secret", "Service", "StatefulSet"}
    _, server = pod_of(objects["StatefulSet"])
    assert "--memory=1GiB" in server["command"]
    assert server["resources"] == {"requests": {"cpu": "1", "memory": "1408Mi"}}


def test_values_from_before_etcd_give_the_same_servers(namespace, work):
    """`helm upgrade --reuse-values` gives a chart none of its new defaults."""
    lacking = {"etcd": None, "servers": {"replicas": None, "antiAffinity": None}}
    old, new = (accepted(namespace, work, values)["StatefulSet"] for values in (lacking, {}))
    assert old["spec"] == new["spec"]
    lacking["etcd"] = ETCD
    assert "--replicas=1" in pod_of(accepted(namespace, work, lacking)["StatefulSet"])[1]["command"]


def test_servers_on_etcd_avoid_each_others_nodes(namespace, work):
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    own = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone]}}
    values = {"etcd": ETCD, "job": JOB, "pod": {"affinity": {"nodeAffinity": own}}}
    objects = accepted(namespace, work, values)
    servers = objects["StatefulSet"]["spec"]["selector"]
    term = {"labelSelector": servers, "topologyKey": "kubernetes.io/hostname"}
    preferred = [{"weight": 100, "podAffinityTerm": term}]
    assert pod_of(objects["StatefulSet"])[0]["affinity"] == {
        "nodeAffinity": own,
        "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred},
    }
    assert pod_of(objects["Job"])[0]["affinity"] == {"nodeAffinity": own}

    settings = {"antiAffinity": "required", "pod": {"terminationGracePeriodSeconds": 3600}}
    spec, _ = pod_of(accepted(namespace, work, {"etcd": ETCD, "servers": settings})["StatefulSet"])
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    assert spec["affinity"] == {"podAntiAffinity": required}
    assert spec["terminationGracePeriodSeconds"] == 3600


def test_trainers_get_gpus_and_nodes_of_their_own(namespace, work):
    own = {"nodeSelector": {"pool": "gpu"}, "securityContext": {"runAsUser": 1000}}
    settings = {"count": 64, "gpu": True, "image": "parashard:cuda", "pod": own}
    values = {"job": JOB, "trainers": settings, "pod": {"imagePullSecrets": [{"name": "pull"}]}}
    objects = accepted(namespace, work, values)
    assert objects["ConfigMap"]["data"] == {"job.toml": JOB}
    assert objects["Job"]["spec"]["completions"] == 64
    spec, trainer = pod_of(objects["Job"])
    assert trainer["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert trainer["image"] == "parashard:cuda"
    assert spec["nodeSelector"] == {"pool": "gpu"}
    assert spec["securityContext"]["runAsUser"] == 1000
    servers, server = pod_of(objects["StatefulSet"])
    assert "limits" not in server["resources"]
    assert "nodeSelector" not in servers
    assert servers["securityContext"]["runAsUser"] == 65534
    assert servers["imagePullSecrets"] == spec["imagePullSecrets"] == [{"name": "pull"}]


def test_the_chart_takes_a_users_secret_claim_variables_and_sizes(namespace, work):
    token = {"secretKeyRef": {"name": "store", "key": "token"}}
    servers = {
        "count": 1024,
        "memory": "1TiB",
        "storage": {"size": "10Ti", "storageClass": "ssd"},
        "resources": {"requests": {"memory": "1100Gi"}},
    }
    values = {"secretName": "own", "shared": {"claimName": "data"}, "servers": servers}
    values |= {"env": {"TOKEN": token, "ROWS": 5_000_000}, "trainers": {"command": ["a", "b: c"]}}
    objects = accepted(namespace, work, values)
    assert set(objects) == {"Job", "Service", "StatefulSet"}
    spec, trainer = pod_of(objects["Job"])
    assert trainer["command"] == ["a", "b: c"]
    assert {"name": "TOKEN", "valueFrom": token} in trainer["env"]
    assert {"name": "ROWS", "value": "5000000"} in trainer["env"]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    assert volumes["secret"]["secret"]["secretName"] == "own"
    assert volumes["shared"]["persistentVolumeClaim"]["claimName"] == "data"
    assert pod_of(objects["StatefulSet"])[1]["resources"]["requests"]["memory"] == "1100Gi"
    (claim,) = objects["StatefulSet"]["spec"]["volumeClaimTemplates"]
    assert claim["spec"]["storageClassName"] == "ssd"


def test_the_longest_name_gives_valid_pods_and_a_longer_one_is_refused(namespace, work):
    values = {"job": JOB, "servers": {"count": 11}, "trainers": {"count": 11}}
    helm(namespace, work, "install", values=values, release="n" * 40).succeed()
    wait_until(lambda: len(namespace.all("pods")) == 22)
    assert "at most 39" in helm(namespace, work, "template", values={}, release="n" * 41).fail()


@pytest.mark.parametrize(
    ("values", "place"),
    [
        ({"server": {"count": 2}}, "'server' not allowed"),
        ({"servers": {"count": 0}}, "/servers/count"),
        ({"servers": {"durability": "always"}}, "/servers/durability"),
        ({"servers": {"memory": "8Gi"}}, "servers.memory must be"),
        ({"servers": {"memory": "1.5GiB"}}, "servers.memory must be"),
        ({"servers": {"memory": "8MiB"}}, "servers.memory must be"),
        ({"servers": {"pod": {"volumes": []}}}, "servers.pod.volumes is set by the chart"),
        ({"shared": {"size": "20GiB"}}, "/shared/size"),
        ({"trainers": {"command": "python train.py"}}, "/trainers/command"),
        ({"job": JOB, "env": {"PADDLE_TRAINER_ID": 0}}, "env.PADDLE_TRAINER_ID is set by"),
        ({"job": "job.toml"}, "--set-file job=job.toml"),
        ({"servers": {"replicas": 2}}, "servers.replicas above 1 needs etcd.url"),
        ({"servers": {"antiAffinity": "required"}}, "servers.antiAffinity needs etcd.url"),
        ({"etcd": ETCD, "servers": {"replicas": 3}}, "servers.count must be at least 3"),
        ({"etcd": ETCD, "servers": {"count": 6, "replicas": 6}}, "/servers/replicas"),
        ({"etcd": {"url": "https://etcd:2379/clicks"}}, "etcd.url must be"),
        ({"etcd": {"url": "etcd://etcd:2379"}}, "etcd.url must be"),
        ({"etcd": {"url": "etcd://etcd:2379/$(HOME)"}}, "etcd.url must be"),
        ({"etcd": {"userSecretName": "user"}}, "etcd.userSecretName needs etcd.url"),
        ({"env": {"PARASHARD_COORDINATOR": ETCD["url"]}}, "Set etcd.url instead"),
    ],
)
def test_a_bad_value_is_named(namespace, work, values, place):
    assert place in helm(namespace, work, "template", values=values).fail()


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [
        ("restartPolicy: Never", "restartPolicy: Always", "spec.template.spec.restartPolicy"),
        ("readinessProbe:", "readyProbe:", 'unknown field "spec.template.spec.containers[0].ready'),
        ("runAsNonRoot: true", "runAsNonRoot: false", 'violate PodSecurity "restricted'),
    ],
)
def test_the_api_server_rejects_a_spoilt_manifest(namespace, work, good, bad, complaint):
    manifests = helm(namespace, work, "template", values={"job": JOB}).succeed()
    assert complaint in try_out(namespace, work, manifests.replace(good, bad)).fail()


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


def with_python(node, script):
    """The values for trainers that run `script`."""
    site = (ROOT / "bazel-bin/python/site").resolve()
    node.extra_mounts = [Path(sys.prefix), site]
    return {"command": [sys.executable, "-c", script]}, {"PYTHONPATH": str(site)}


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


def test_an_evicted_trainer_uses_up_no_restart(namespace, node, work):
    own, env = with_python(node, "import time; time.sleep(600)")
    settings = own | {"count": 1, "restarts": 0, "pod": {"terminationGracePeriodSeconds": 1}}
    deploy(namespace, work, trainers=settings, env=env)
    (first,) = node.wait_until(lambda: trainers(node, 0))
    assert namespace.evict(first.name)
    node.wait_until(lambda: len(trainers(node, 0)) == 2)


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
