"""Deploys the chart, and watches its pods."""

import json
import re
import shutil
import sys
from pathlib import Path

from harness import ROOT
from release_image import DEPLOY

CHART = DEPLOY / "chart"
PADDLE_JOB = DEPLOY / "paddlejob.yaml"
JOB = '[data]\ntrain = ["logs"]\nlabel = "click"\n'
RESUMED = re.compile(r"resuming after \d+ epochs?")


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


def with_python(node, script):
    """The values for trainers that run `script`."""
    site = (ROOT / "bazel-bin/python/site").resolve()
    node.extra_mounts = [Path(sys.prefix), site]
    return {"command": [sys.executable, "-c", script]}, {"PYTHONPATH": str(site)}
