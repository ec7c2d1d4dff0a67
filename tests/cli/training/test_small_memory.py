"""Jobs whose data does not fit in the memory that their cgroup allows."""

import json
import subprocess

import pytest

from click_data import HEADER, JOB, pair_rows
from harness import PARASHARD

# Shows the command that follows a cgroup limit of $1 bytes, which nothing enforces.
LIMITED = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
LIMITED += [
    """for folder in $(awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts); do
         mount -t tmpfs none "$folder"; echo "$1" > "$folder/memory.max"
       done; shift; exec "$@" """,
    "limited",
]
# A trainer of two then has room for 3 MiB, which is about 50,000 of these samples.
LIMIT = 30 << 20
ROWS = 400_000


@pytest.fixture(scope="module")
def rows():
    probe = [*LIMITED, "1", "sh", "-c", "grep -rqs --include=memory.max ^1$ /sys/fs/cgroup"]
    if subprocess.run(["sh", "-c", '"$@"', "probe", *probe]).returncode != 0:
        pytest.skip("this system allows no user namespaces, or has no cgroups")
    return pair_rows(ROWS, 0)


def start(work, *settings):
    flags = ["--trainer_num=2", "--json", "--resume", *(f"--set={one}" for one in settings)]
    return work.run(*LIMITED, LIMIT, PARASHARD, "train", "job.toml", *flags)


def write_job(work, rows):
    work.write("train.csv", HEADER + "".join(rows))
    work.write("test.csv", HEADER + "".join(pair_rows(1000, 1)))
    work.write("job.toml", JOB + '[train]\nmode = "sync"\n')


def test_training_data_is_streamed_and_resumes_with_more_memory(work, rows):
    write_job(work, rows)
    run = start(work, "checkpoint.every_steps=1000")
    result = json.loads(run.succeed())
    assert "the training data needs more than 3" in run.stderr
    assert result["train"]["samples"] == ROWS
    assert result["test"]["auc"] > 0.85

    (work.folder / "model" / work.versions()[-1]).rename(work.folder / "last")
    assert work.train(resume=True)["test"] == result["test"]


def test_test_data_alone_may_be_too_large(work, rows):
    write_job(work, rows)
    run = start(work, "data.train=test.csv", "data.test=train.csv")
    assert json.loads(run.succeed())["test"]["samples"] == ROWS
    assert "the test data needs more than" in run.stderr


def test_data_that_is_sorted_by_label_is_refused(work, rows):
    write_job(work, sorted(rows))
    assert "seems sorted by label" in start(work).fail()
