import contextlib
import json

import pytest

import paddle_operator
import pod_sandbox
from control_plane import ControlPlane, JobEtcd, Namespace
from deployment import (
    copy_data,
)
from harness import Workspace
from hosts import Network
from process_node import Node
from release_image import Image


@pytest.fixture
def network(work):
    made = Network(work)
    yield made
    made.close()


@pytest.fixture(scope="session")
def shared_work(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("kubernetes"))
    yield workspace
    workspace.close()


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def demo(image, shared_work):
    """Does as `docker run IMAGE demo`, and gives the demo's folder and its output."""
    scratch = shared_work.folder / "tmp"
    scratch.mkdir()
    scratch.chmod(0o1777)
    command = image.confine([*image.entry_point, "demo"], [(scratch, "/tmp", True)])
    return scratch / "parashard-demo", shared_work.run(*command).succeed()


@pytest.fixture(scope="session")
def sync_job(demo, shared_work):
    """The demo's job in sync mode, with checkpoints, and the scores of an undisturbed run."""
    job = (demo[0] / "job.toml").read_text().replace('"async"', '"sync"')
    # Long enough to be disturbed after its first checkpoint, also on a fast machine.
    job = job.replace("epochs = 3", "epochs = 20\nbatch_size = 1024") + "every_steps = 60\n"
    job = job.replace("[data]", "[data]\nvalidation = 0")
    copy_data(demo, shared_work.folder)
    shared_work.write("job.toml", job)
    shared_work.train()
    return job, shared_work.predict("held-out.csv")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("control-plane"))
    with contextlib.closing(work):
        started = ControlPlane(work)
        definition = work.write("definition.json", json.dumps(paddle_operator.DEFINITION))
        started.run("kubectl", "create", "-f", definition).succeed()
        started.run("kubectl", "wait", "--for=condition=Established", "-f", definition).succeed()
        yield started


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
