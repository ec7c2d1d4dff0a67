"""Jobs, followers and commands whose checkpoint folder is in object storage."""

import json
import os
import signal

import pytest

from click_data import write_pair_job
from harness import wait_until
from object_store import spoiling
from online_jobs import write_days
from shells import ENDLESS, IMPATIENT

URL = "s3://models/team a/clicks"
IN_S3 = f"checkpoint.dir={URL}"
FOLDER = "team a/clicks"
SYNC = ["train.mode=sync", "train.batch_size=24"]


def records(store, name="metrics.jsonl"):
    return [json.loads(line) for line in store.get(f"{FOLDER}/{name}").splitlines()]


def test_a_job_gives_the_model_that_it_would_on_a_disk(work, store):
    write_pair_job(work)
    job = [*SYNC, "train.epochs=3", "checkpoint.every_steps=20", "checkpoint.deltas=2"]
    on_disk = work.train(*job)
    result = work.train(*job, f"{IN_S3}//")
    assert (result["test"], result["checkpoint"]) == (on_disk["test"], URL)
    scores = work.predict("test.csv")
    assert work.predict("--checkpoint", URL, "test.csv") == scores

    # Old versions are pruned, and no marker, lock or probe is left.
    (events,) = (work.folder / "model").glob("events.*")
    events.rename(events.with_suffix(""))  # Only on a disk has it the time in its name.
    files = [path for path in (work.folder / "model").rglob("*") if path.is_file()]
    assert sorted(store.objects()) == sorted(
        f"{FOLDER}/{path.relative_to(work.folder / 'model')}" for path in files
    )
    assert records(store)[-1]["auc"] == result["test"]["auc"]
    assert f"{result['test']['auc']:.4f}" in store.get(f"{FOLDER}/report.html").decode()
    assert "already holds a model" in work.start_training(IN_S3).fail()

    for key in store.objects():
        work.write(f"copy/{key}", "").write_bytes(store.get(key))
    assert work.predict("--checkpoint", f"copy/{FOLDER}", "test.csv") == scores
    frozen = ["optimizer.sparse.lr=0", "optimizer.dense.lr=0", "checkpoint.dir=next"]
    work.train(f"checkpoint.init_from={URL}", *frozen)
    assert work.predict("--checkpoint", "next", "test.csv") == scores


def test_a_job_that_is_killed_during_a_save_resumes_exactly(work, store):
    write_pair_job(work)
    job = [*SYNC, "train.epochs=4", "checkpoint.every_steps=50", "checkpoint.keep=9"]
    calm = work.train(*job)
    victims = ["trainer 0"]
    markers = []

    def spoil(method, path, forward):
        if method == "PUT" and path.endswith("version-000003.partial") and not markers:
            markers.append(store.get(f"{FOLDER}/version-000002.partial"))
        if method == "PUT" and path.endswith("version-000002/manifest") and victims:
            os.kill(work.pid_of(victims.pop()), signal.SIGKILL)
            return None
        return forward()

    with spoiling(store, spoil) as proxy:
        run = work.start_training(*job, IN_S3, AWS_ENDPOINT_URL=proxy, **IMPATIENT)
        assert json.loads(run.succeed())["test"] == calm["test"]
    assert markers == [b"abandoned"]
    assert "is dead" in run.stderr
    assert "resuming after" in run.stderr
    assert store.versions(FOLDER) == [1, 3, 4, 5]
    assert store.objects(f"{FOLDER}/version-000002") == []
    assert work.predict("--checkpoint", URL, "test.csv") == work.predict("test.csv")


def test_a_live_job_keeps_its_folder_and_a_frozen_one_loses_it(work, store):
    write_pair_job(work)
    first = work.start_training(IN_S3, ENDLESS, "checkpoint.every_steps=200", **IMPATIENT)
    wait_until(lambda: store.versions(FOLDER))
    rival = work.start_training(IN_S3, resume=True, **IMPATIENT)
    assert "another job is training into" in rival.fail()

    frozen = [pid for pid, found in work.processes().items() if "MINIO_UPDATE" not in found]
    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)
    try:
        newest = max(store.versions(FOLDER))
        assert f"remove {URL}/.lock" in work.checkpoint("rollback", URL, newest).fail()
        second = work.start_training(IN_S3, ENDLESS, resume=True, **IMPATIENT)
        second.await_log("resuming after")
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)
    assert "another job" in first.fail()
    second.process.terminate()
    second.wait()
    assert "another job" not in second.stderr
    work.checkpoint("verify", URL).succeed()


def test_a_follower_serves_the_daily_loop_and_a_rollback(work, store):
    job = write_days(work, 60, 60)
    follower, _ = work.serve("--follow", URL)
    work.train(*job, "checkpoint.keep=9")
    work.train(*job, "checkpoint.keep=9", IN_S3, "online.last_day=20260301")
    work.train(*job, "checkpoint.keep=9", IN_S3, "checkpoint.every_seconds=1e-6", resume=True)
    assert store.versions(FOLDER) == [1, 2, 3, 4]
    assert store.objects(f"{FOLDER}/in-progress") == []
    follower.await_log("serving version-000004")
    for number in 3, 4:
        name = f"version-{number:06}"
        assert work.predict("--checkpoint", f"{URL}/{name}/", "test.csv") == work.predict(
            "--checkpoint", f"model/{name}", "test.csv"
        )

    work.checkpoint("rollback", URL, 2).succeed()
    follower.await_log("serving version-000005")
    assert "builds on version-000002" in work.checkpoint("list", URL).succeed()
    work.checkpoint("export", URL, "a.safetensors").succeed()
    work.checkpoint("export", "model/version-000002", "b.safetensors").succeed()
    exports = [(work.folder / f"{name}.safetensors").read_bytes() for name in "ab"]
    assert exports[0][-1000:] == exports[1][-1000:]


def test_a_long_log_of_metrics_is_rotated_and_loses_no_line(work, store):
    write_pair_job(work)
    work.train(IN_S3)
    old = [{"event": "progress", "reason": "x" * 1000, "samples": n} for n in range(5000)]
    lines = [json.dumps(record) + "\n" for record in old + records(store)]
    store.put(f"{FOLDER}/metrics.jsonl", "".join(lines))
    work.train(IN_S3, "train.epochs=2", resume=True)
    older, newer = records(store, "metrics-000001.jsonl"), records(store)
    assert 2000 < len(newer) < 3000
    assert (older + newer)[:5000] == old


def test_paddles_tables_are_imported(work, store):
    work.write("paddle/000/part-000-00000", "7 1 2 0.3 40 3 0.25 -1.5 2\n")
    work.checkpoint("import-paddle", "paddle", URL, "--dim=2", "--rule=naive").succeed()
    assert work.row(URL, 7, "000")["weights"] == [0.25, -1.5, 2]
    assert len(store.objects()) == 2


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("checkpoint.dir=s3:/models/m", "lacks a slash"),
        ("checkpoint.dir=gs://models/m", "of the form s3://BUCKET/FOLDER"),
        ("checkpoint.init_from=s3a://models/m", "of the form s3://BUCKET/FOLDER"),
        ("checkpoint.dir=s3:///m", "followed by a bucket's name"),
        ("checkpoint.dir=s3://127.0.0.1:9/m", "goes in AWS_ENDPOINT_URL"),
        ("checkpoint.dir=s3://models/a/../b", "which object storage cannot follow"),
        ("server.dir=s3://models/m", "must be a local folder"),
    ],
)
def test_a_folder_that_is_no_such_url_is_refused(work, setting, cause):
    write_pair_job(work)
    error = work.start_training(setting).fail(2)
    assert setting.partition("=")[0] in error
    assert cause in error


def test_a_store_that_is_unusable_ends_the_job_before_it_trains(work, store):
    write_pair_job(work)

    def error(folder=URL, **variables):
        text = work.start_training(f"checkpoint.dir={folder}", **variables).fail()
        assert "epoch" not in text
        return text

    assert "there is no bucket modles" in error("s3://modles/m")
    assert "Check the AWS credentials" in error(AWS_SECRET_ACCESS_KEY="wrong")
    closed = f"http://127.0.0.1:{work.reserve_port()}"
    assert "no connection to the store" in error(AWS_ENDPOINT_URL=closed)

    def ignore_conditions(_method, _path, forward):
        status = forward()
        return 200 if status == 412 else status

    with spoiling(store, ignore_conditions) as proxy:
        assert "ignores the condition If-None-Match" in error(AWS_ENDPOINT_URL=proxy)
    assert store.objects() == []
