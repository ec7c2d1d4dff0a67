"""Read-only servers that follow a checkpoint folder, and scoring from Python."""

import json
import shutil
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import parashard as ps
from harness import wait_until
from online_jobs import ONE_DAY, as_rows, click_log, deliver, version
from processes import fails

SAMPLE = click_log(3, 9, rows=200)


@pytest.fixture(autouse=True)
def _share_the_secret(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])


def start_followers(work, *folders, **variables):
    return [
        work.serve("--follow", folder, "--shard", f"{index}/{len(folders)}", **variables)
        for index, folder in enumerate(folders)
    ]


def follow(work, *folders, **variables):
    return [address for _, address in start_followers(work, *folders, **variables)]


def newest(client):
    with client.snapshot() as number:
        return number


def read_safetensors(path):
    data = path.read_bytes()
    (size,) = struct.unpack("<Q", data[:8])
    header = json.loads(data[8 : 8 + size])
    card = json.loads(header.pop("__metadata__")["model"])
    types = {"F32": np.float32, "U64": np.uint64}
    return card, {
        name: np.frombuffer(
            data[8 + size :][slice(*entry["data_offsets"])], types[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }


def deepfm_in_numpy(card, tensors, rows):
    by_key = dict(
        zip(tensors["embeddings.keys"].tolist(), tensors["embeddings.weights"], strict=True)
    )
    absent = np.zeros(1 + card["dim"])
    keys = [
        ps.hash([row[slot["name"]] for row in rows], slot["namespace"]) for slot in card["slots"]
    ]
    ids = np.array(
        [[by_key.get(key, absent) for key in row] for row in np.transpose(keys).tolist()]
    )
    x = np.array(
        [
            [(np.log1p(float(row[c["name"]])) - c["mean"]) / c["deviation"] for c in card["dense"]]
            for row in rows
        ]
    )
    x = np.clip(x, [c["low"] for c in card["dense"]], [c["high"] for c in card["dense"]])
    rest = iter(tensors["dense.weights"])

    def take(*shape):
        return np.fromiter(rest, np.float64, np.prod(shape)).reshape(shape)

    logit = take(1) + x @ take(x.shape[1]) + ids[:, :, 0].sum(1)
    vectors = np.concatenate([ids[:, :, 1:], x[:, :, None] * take(x.shape[1], card["dim"])], 1)
    logit += (vectors.sum(1) ** 2 - (vectors**2).sum(1)).sum(1) / 2
    hidden = np.concatenate([ids[:, :, 1:].reshape(len(rows), -1), x], 1)
    for width in card["hidden"]:
        hidden = np.maximum(hidden @ take(width, hidden.shape[1]).T + take(width), 0)
    return 1 / (1 + np.exp(-logit - hidden @ take(hidden.shape[1])))


def test_followers_predict_and_the_export_agree(work):
    deliver(work, *range(7))
    with ps.connect(follow(work, "model", "model")) as client:
        run = work.start_training("admission.count=3", "data.buckets=false")
        run.await_log("published version-000008")
        wait_until(lambda: newest(client) == 8)
        rows = [*as_rows(SAMPLE), {"user": "stranger", "item": "i0", "price": 3}]
        served = ps.Predictor(client).predict(rows)
        size = len(client.table("embeddings"))
    work.write("rows.csv", SAMPLE + "0,stranger,i0,3\n")
    work.checkpoint("export", "model", "model.safetensors").succeed()
    card, tensors = read_safetensors(work.folder / "model.safetensors")
    assert size == len(tensors["embeddings.keys"])
    assert np.array_equal(served, ps.Predictor(work.folder / "model").predict(rows))
    assert served == pytest.approx(work.predict("rows.csv"), abs=1e-7)
    assert served == pytest.approx(deepfm_in_numpy(card, tensors, rows), abs=1e-5)


def test_no_prediction_mixes_versions_with_a_lagging_follower_and_a_rollback(work):
    deliver(work, *range(8))
    two_days = ["online.last_day=20260302", "online.min_auc=0", "checkpoint.keep=9"]
    work.train(*two_days)
    work.checkpoint("rollback", "model", 7).succeed()
    work.train(*two_days, "online.skip=['20260302/2']", resume=True)
    rows = as_rows(SAMPLE)
    expected = {
        number: ps.Predictor(work.folder / version(number)).predict(rows).tobytes()
        for number in range(1, 14)
    }
    assert len(set(expected.values())) >= 11

    def publish(number, folder):
        target = work.folder / folder / f"version-{number:06}"
        shutil.copytree(work.folder / version(number), target.with_suffix(".partial")).rename(
            target
        )

    publish(1, "quick")
    publish(1, "slow")
    runs, addresses = zip(*start_followers(work, "quick", "slow", "quick"), strict=True)
    with ps.connect(list(addresses)) as client, ThreadPoolExecutor() as pool:
        predictor, seen, done = ps.Predictor(client), set(), threading.Event()

        def predict_all_along():
            while not done.is_set():
                assert predictor.predict(rows).tobytes() in expected.values()
                with client.snapshot() as number:
                    assert predictor.predict(rows).tobytes() == expected[number]
                seen.add(number)

        readers = [pool.submit(predict_all_along) for _ in range(2)]
        try:
            for number in range(2, 17):
                if number <= 13:
                    publish(number, "quick")
                    # Or they would go straight to a later one.
                    for quick in runs[::2]:
                        quick.await_log(f"serving version-{number:06}")
                if number > 4:
                    publish(number - 3, "slow")
                awaited = max(number - 3, 1)
                wait_until(lambda: awaited in seen or any(one.done() for one in readers))  # noqa: B023
        finally:
            done.set()
        for reader in readers:
            reader.result()
    assert seen == set(range(1, 14))


def test_any_tables_can_be_followed_and_a_snapshot_stays_what_it_was(work):
    keys = np.arange(3000)
    with ps.local(servers=2) as source, ps.connect(follow(work, *["tables"] * 3)) as client:
        items = source.sparse_table("items", dim=2, optimizer=ps.optim.SGD(lr=1))
        source.dense_table("bias", [1, 2, 3])
        items.assign(keys, np.ones((3000, 2)))
        source.save(work.folder / "tables")
        served = client.sparse_table("items", dim=2, optimizer=ps.optim.SGD(lr=1))
        assert client.dense_table("bias", [0, 0, 0]).pull().tolist() == [1, 2, 3]
        with client.snapshot() as number:
            items.push(keys[:2990], np.ones((2990, 2)), shows=np.full(2990, 10))
            assert items.shrink(decay=1) == 10
            source.save(work.folder / "tables", delta=True)
            with ps.connect(client.endpoints) as other:
                wait_until(lambda: newest(other) == 2)
            assert (number, len(served), served.pull(keys).min()) == (1, 3000, 1)
        assert np.array_equal(served.pull(keys), items.pull(keys))
        assert len(served) == 2990
        for change in [
            lambda: served.push([1], [[1, 1]]),
            lambda: served.assign([1], [[1, 1]]),
            served.shrink,
        ]:
            with fails(RuntimeError, "read-only"):
                change()
        with fails(RuntimeError, "no built-in model"):
            ps.Predictor(client).predict([])
        with fails(RuntimeError, "version-000002 holds no built-in model"):
            ps.Predictor(work.folder / "tables")
        with fails(RuntimeError, "--follow"):
            newest(source)
        with fails(RuntimeError, "in the order of --shard"):
            ps.connect(client.endpoints[::-1])
        with fails(ValueError, "some of the servers"):
            ps.connect([client.endpoints[0], work.serve()[1], client.endpoints[2]])


def test_a_version_that_is_gone_or_not_common_is_an_error(work):
    with ps.local() as source:
        table = source.sparse_table("items", dim=1)
        source.save(work.folder / "a")
        source.save(work.folder / "b")
        with (
            ps.connect(follow(work, "a", "b"), timeout=2) as client,
            fails(TimeoutError, "server 1 is at version 1"),
        ):
            newest(client)

        run, address = work.serve("--follow", "a", PARASHARD_PEER_TIMEOUT="1")
        with ps.connect([address]) as client, client.snapshot():
            served = client.table("items")
            for number in range(2, 20):
                table.assign([1], [[number]])
                source.save(work.folder / "a", delta=True)
                run.await_log(f"serving version-{number:06}")
            time.sleep(1.5)
            with fails(RuntimeError, "no longer holds the version"):
                served.pull([1])


def test_a_follower_outlasts_a_damaged_version_and_clients_its_restart(work):
    with ps.local() as source:
        table = source.sparse_table("items", dim=1)
        for value in (1, 2):
            table.assign([7], [[value]])
            source.save(work.folder / "saved")
    shutil.copytree(work.folder / "saved/version-000001", work.folder / "model/version-000001")
    address = f"127.0.0.1:{work.reserve_port()}"
    run = work.start("serve", "--listen", address, "--follow", "model")
    with ps.connect([address]) as client:
        served = client.table("items")
        parts = work.folder.glob("saved/version-000002/table-*")
        part = max(parts, key=lambda path: path.stat().st_size)
        whole = part.read_bytes()
        part.write_bytes(whole[:-1] + b"?")
        part.parent.rename(work.folder / version(2))
        run.await_log("cannot load the newest version")
        assert served.pull([7]).item() == 1
        with ps.connect(follow(work, "model")) as latecomer:
            assert newest(latecomer) == 1
        (work.folder / version(2) / part.name).write_bytes(whole)
        run.await_log("serving version-000002")
        run.process.kill()
        run.wait()
        work.start("serve", "--listen", address, "--follow", "model")
        assert served.pull([7]).item() == 2


@pytest.mark.parametrize(
    "flags",
    [["--shard", "0/2"], ["--follow", "m", "--shard", "2/2"], ["--follow", "m", "--dir", "d"]],
)
def test_wrong_flags_are_refused(work, flags):
    assert flags[-2] in work.start("serve", "--listen", "127.0.0.1:0", *flags).fail(2)


def test_rows_are_read_as_a_file_is(work):
    deliver(work, 0, 1, 2, 3)
    work.train(
        ONE_DAY,
        "data.column.item={separator='|', weight_separator=':', pooling='mean'}",
        servers=1,
        trainers=1,
    )
    predictor = ps.Predictor(work.folder / "model")
    same = [
        {"user": "u1", "item": "i200|i201", "price": "2.5"},
        {"Price ": np.float32(2.5), "USER": " u1", "item": ["i200", "i201"], "other": object()},
        {"user": np.str_("u1"), "item": {"i200": 1, "i201": 1}, "price": 2.5},
        {"user": b"u1", "item": np.array(["i200", "i201"]), "price": 2.5},
    ]
    assert len(set(predictor.predict(iter(same)))) == 1
    assert (
        len(
            set(
                predictor.predict(
                    [same[0] | {"price": empty} for empty in (None, np.nan, "", "NA")]
                )
            )
        )
        == 1
    )
    assert predictor.predict([]).shape == (0,)
    for kind, rows, complaint in [
        (
            ValueError,
            [same[0], {"user": "u1", "itme": "i1", "price": 1}],
            "row 1 lacks the column 'item'",
        ),
        (
            ValueError,
            [same[0] | {"price": "cheap"}],
            'row 0, column "price": "cheap" is not a number',
        ),
        (TypeError, [same[0] | {"user": object()}], "row 0, column 'user'"),
        (TypeError, same[0], "a list of dicts"),
    ]:
        with fails(kind, complaint):
            predictor.predict(rows)
    with fails(FileNotFoundError, "no finished checkpoint"):
        ps.Predictor(work.folder / "logs")


def test_rows_of_numeric_ids_and_wide_dense_slots(work):
    work.write("data.txt", "y:1 x:1 x:2 a:5 a:6 b:7\ny:0 x:0 x:9 a:5\n" * 50)
    work.write("job.toml", "[data]\ntrain='data.txt'\nformat='slot'\nlabel='y'\ndense=['x']\n")
    work.train(servers=1, trainers=1)
    scores = ps.Predictor(work.folder / "model").predict(
        [{"x": [1, 2], "a": [5, 6], "b": 7}, {"x": (0, 9), "a": "5"}]
    )
    assert scores == pytest.approx(work.predict("data.txt")[:2], abs=1e-7)
