"""`save` and `load` in object storage, also when the store fails at each step of a save."""

import collections
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import parashard as ps
from object_store import spoiling
from parashard.distributed import fleet
from processes import IMPATIENT, fails, run_job, start

URL = "s3://models/m"


def table_of(client, dim=2):
    return client.sparse_table("t", dim, ps.optim.SGD(lr=1), ps.init.Zeros())


def save(value, delta=False):
    with ps.local() as client:
        table_of(client).assign([7], [[value, value]])
        print(client.save(URL, delta))


def stored_value(work):
    return work.row(URL, 7, "t")["weights"][0]


def save_and_load_large_parts():
    keys = np.arange(60_000)
    rows = np.random.default_rng(0).random((len(keys), 400), np.float32)
    with ps.local() as client:
        table = table_of(client, 400)
        table.assign(keys, rows)
        assert client.save(URL) == f"{URL}/version-000001"
        rows[:10] = 5
        table.assign(keys[:10], rows[:10])
        client.save(URL + "/", delta=True)
    with ps.local(servers=3) as client:
        client.load(URL)
        assert np.array_equal(client.table("t").pull(keys), rows)
    # The SDK's threads are not in a child, which must exit all the same.
    if os.fork() == 0:
        sys.exit()
    assert os.wait()[1] == 0


def test_parts_of_several_uploads_and_their_delta_load_on_other_servers(work, store):
    start(work, save_and_load_large_parts).succeed()
    assert len(store.get("m/version-000001/table-0.shards-0000-0127")) > 10 << 20
    assert len(store.get("m/version-000002/table-0.shards-0000-0127")) < 20_000

    damaged = bytearray(store.get("m/version-000001/table-0.shards-0000-0127"))
    damaged[9 << 20] ^= 1
    store.put("m/version-000001/table-0.shards-0000-0127", bytes(damaged))
    assert f"{URL}/version-000001/table-0.shards-0000-0127" in work.checkpoint("verify", URL).fail()


def test_a_failed_upload_is_aborted(work, store):
    def spoil(_method, path, forward):
        return 500 if "partNumber=2" in path else forward()

    with spoiling(store, spoil) as proxy:
        error = start(work, save_and_load_large_parts, AWS_ENDPOINT_URL=proxy).fail()
    assert f"cannot write {URL}/version-000001/table-0" in error
    assert store.unfinished_uploads() == []
    assert store.objects() == ["m/version-000001.partial"]


def test_a_save_succeeds_though_replies_are_lost_and_puts_conflict(work, store):
    tries = collections.Counter()

    def spoil(method, path, forward):
        tries[method, path] += 1
        if path.endswith("/manifest") and method == "PUT" and tries[method, path] == 1:
            return 409
        status = forward()
        is_lost = tries[method, path] == (2 if path.endswith("/manifest") else 1)
        return None if is_lost and (method == "PUT" or "uploadId" in path) else status

    with spoiling(store, spoil) as proxy:
        start(work, save_and_load_large_parts, AWS_ENDPOINT_URL=proxy).succeed()
    assert tries["PUT", "/models/m/version-000001/manifest"] == 3
    assert store.versions("m") == [1, 2]


def test_a_late_upload_is_no_version(work, store):
    start(work, save, 1).succeed()
    store.put("m/version-000002/table-0.shards-0000-0127", b"late")
    assert stored_value(work) == 1
    assert start(work, save, 2).succeed() == f"{URL}/version-000003\n"
    assert work.checkpoint("verify", URL).succeed() == "version-000001  ok\nversion-000003  ok\n"


def test_a_save_that_was_abandoned_is_not_published(work, store):
    def spoil(method, path, forward):
        if method == "PUT" and path.endswith("shards-0512-0639"):
            store.put("m/version-000001.partial", b"abandoned")
        return forward()

    with spoiling(store, spoil) as proxy:
        assert "another job has taken over" in start(work, save, 1, AWS_ENDPOINT_URL=proxy).fail()
    assert store.versions("m") == []


@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("step", [".partial", "shards-0512-0639", "manifest"])
def test_a_store_that_goes_away_leaves_the_old_version_or_the_whole_new_one(
    work, store, step, arrives
):
    start(work, save, 1).succeed()
    outage = []

    def spoil(method, path, forward):
        if method == "PUT" and path.endswith(step) and not outage:
            outage.append(forward() if arrives else None)
        return 503 if outage else forward()

    with spoiling(store, spoil) as proxy:
        assert "FileError" in start(work, save, 2, AWS_ENDPOINT_URL=proxy, **IMPATIENT).fail()
    assert stored_value(work) == (2 if step == "manifest" and arrives else 1)
    work.checkpoint("verify", URL).succeed()

    # No number is used twice, and the lock that was left is taken over.
    saved = start(work, save, 3, **IMPATIENT).succeed()
    assert saved.endswith("2\n" if step == ".partial" and not arrives else "3\n")
    assert stored_value(work) == 3


def test_a_manifest_that_arrives_after_its_save_has_failed_finds_its_parts(work, store):
    late = []

    def spoil(method, path, forward):
        if method == "PUT" and path.endswith("/manifest"):
            late.append(forward)
            return 503
        return forward()

    with spoiling(store, spoil) as proxy:
        start(work, save, 1, AWS_ENDPOINT_URL=proxy).fail()
    assert "no finished checkpoint" in work.checkpoint("list", URL).fail()
    assert late[0]() == 200
    assert stored_value(work) == 1


def use_wrong_folders(address):
    with ps.connect([address]) as client:
        table_of(client)
        for folder in "s3://models/m2", "s3://models", "s3://models/o2":
            with fails(OSError, "outside the folders that this server may use"):
                client.save(folder)
        with fails(ValueError, "pathlib.Path"):
            client.save(Path(URL))
        with fails(FileNotFoundError, f"there is no finished checkpoint in {URL}"):
            client.load(URL)
        for folder in URL, "s3://models/o":
            client.save(folder)
    with fails(ValueError, "must be local"):
        ps.local(dir=URL)


def test_servers_use_only_the_urls_that_they_are_allowed(work, store):
    _, address = work.serve("--allow-dir", URL, PARASHARD_ALLOW_DIRS="other, s3://models/o/")
    start(work, use_wrong_folders, address).succeed()
    assert {key.split("/")[0] for key in store.objects()} == {"m", "o"}
    assert not (work.folder / "s3:").exists()


def serve_from_the_store():
    fleet.init()
    fleet.init_server(URL)
    fleet.run_server()


def go_on_and_save():
    fleet.init()
    fleet.init_worker()
    table = table_of(ps.connect())
    assert table.pull(7)[0] == 1
    fleet.barrier_worker()
    table.push([7], [[-1, -1]])
    fleet.save_persistables(URL)
    fleet.stop_worker()


def test_fleets_servers_start_from_the_store(work, store):
    start(work, save, 1).succeed()
    run_job(work, go_on_and_save, server=serve_from_the_store)
    assert store.versions("m") == [1, 2]
    assert stored_value(work) == 3
