"""`serve --http` gives the scores of `predict`, from one version at a time."""

import contextlib
import json
import shutil
import signal
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, wait_until
from online_jobs import ONE_DAY, as_rows, click_log, deliver, version
from served_models import MODELS, Server, predict, request_for, tensor, train, write_csv


def close_to(expected):
    return pytest.approx(np.array(expected), rel=1e-6, abs=1e-6)


def as_texts(rows):
    return {"inputs": [tensor(name, "BYTES", [row[name] for row in rows]) for name in rows[0]]}


@pytest.mark.parametrize("model", MODELS)
def test_curl_gets_the_scores_of_predict(work, model):
    rows, expected = train(work, f"model.type={model}")
    server = Server(work, "--follow", "model")
    work.write("request.json", json.dumps(request_for(rows) | {"id": 'a"b'}))
    url = f"http://{server.address}/v2/models/model/infer"
    reply = json.loads(
        work.run("curl", "-sS", "--noproxy", "*", url, "-d", "@request.json").succeed()
    )
    (output,) = reply.pop("outputs")
    assert reply == {"model_name": "model", "model_version": "1", "id": 'a"b'}
    assert [output.pop("data")] == close_to(expected)
    assert output == {"name": "score", "datatype": "FP64", "shape": [len(rows)]}
    assert np.std(expected) > 0.01


def test_every_way_to_write_a_cell_gives_the_same_score(work):
    rows, expected = train(work)
    server = Server(work, "--follow", "model")

    def with_input(name, datatype, data, **more):
        others = [one for one in request_for(rows)["inputs"] if one["name"] != name.strip().lower()]
        return {"inputs": [tensor(name, datatype, data) | more, *others]}

    def column(name, convert, empty=None):
        return [convert(row[name]) if row[name] else empty for row in rows]

    tags = [(row["tags"].split("|") + [""] * 5)[:5] for row in rows]
    for request in [
        with_input("item", "INT64", column("item", int)),
        with_input("item", "FP64", column("item", float, float("nan"))),
        with_input("ts", "FP64", column("ts", float)),
        with_input("vip", "BOOL", column("vip", lambda cell: cell == "True")),
        with_input(" Price", "BYTES", column("price", str, "NaN")),
        with_input("age", "INT32", column("age", lambda cell: [int(cell)], [None]), shape=[300, 1]),
        with_input("tags", "BYTES", tags, shape=[300, 5]),
        with_input("unused", "BYTES", column("user", str)),
    ]:
        assert server.scores(request) == close_to(expected), request["inputs"][0]["name"]
    assert server.scores(request_for([])) == [[]]
    assert server.scores(request_for(rows * 8)) == close_to([expected[0] * 8])


def test_each_label_is_an_output(work):
    labels = ['data.label=["click", "buy"]', 'data.ignore=["spend"]']
    rows, expected = train(work, *labels)
    server = Server(work, "--follow", "model")
    assert server.scores(request_for(rows)) == close_to(expected)
    assert server.scores(request_for(rows) | {"outputs": [{"name": "buy"}]}) == close_to(
        expected[1:]
    )
    metadata = server.call("/v2/models/model")[1]
    assert [output["name"] for output in metadata["outputs"]] == ["click", "buy"]
    inputs = {one["name"]: one["datatype"] for one in metadata["inputs"]}
    assert inputs == {one["name"]: one["datatype"] for one in request_for(rows)["inputs"]}


def test_ids_that_are_numbers_come_as_a_line_of_libsvm_has_them(work):
    cells = [f"{i % 7}:1 {10 + i % 5}:{0.5 * (i % 9 + 1)}" for i in range(400)]
    work.write("train.txt", "".join(f"{i % 7 % 2} {cell}\n" for i, cell in enumerate(cells)))
    work.write("job.toml", '[data]\ntrain = ["train.txt"]\nformat = "libsvm"\nvalidation = 0\n')
    work.train(servers=1, trainers=1)
    server = Server(work, "--follow", "model")
    (name,) = (one["name"] for one in server.call("/v2/models/model")[1]["inputs"])
    assert server.scores({"inputs": [tensor(name, "BYTES", cells)]}) == close_to(
        predict(work, "train.txt")
    )


def test_a_field_may_be_left_out_but_not_misspelled(work):
    work.write("train.txt", "".join(f"{i % 2} 0:{i % 2}:1 1:{2 + i % 3}:1\n" for i in range(400)))
    work.write("one.txt", "0 0:1:1\n")
    work.write("job.toml", '[data]\ntrain = ["train.txt"]\nformat = "libffm"\nvalidation = 0\n')
    work.train(servers=1, trainers=1)
    server, first = Server(work, "--follow", "model"), tensor("0", "BYTES", ["1"])
    assert server.scores({"inputs": [first]}) == close_to(predict(work, "one.txt"))
    status, reply = server.infer({"inputs": [first, tensor("1x", "BYTES", ["2"])]})
    assert status == 400
    assert 'input "1x": the model does not read it, and the request lacks "1"' in reply["error"]


def test_a_model_of_the_first_release_is_served(work):
    stored = ROOT / "tests/stored/format-1/job"
    server = Server(work, "--follow", stored / "model")
    expected = list(map(float, (stored / "scores.txt").read_text().split()))
    assert server.scores(as_texts(as_rows((stored / "rows.csv").read_text()))) == close_to(
        [expected]
    )


def test_the_metrics_count_requests_and_unknown_ids(work):
    rows, _ = train(work)
    port = work.reserve_port()
    server = Server(work, "--follow", "model", "--metrics", f"127.0.0.1:{port}")
    server.scores(request_for(rows))
    assert server.infer({})[0] == 400
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics") as reply:
        lines = reply.read().decode().splitlines()
    items = [int(row["item"]) for row in rows if row["item"]]
    assert {
        'parashard_http_requests_total{code="200"} 1',
        'parashard_http_requests_total{code="400"} 1',
        "parashard_http_request_seconds_count 2",
        "parashard_http_rows_total 300",
        "parashard_http_batches_total 1",
        "parashard_http_model_version 1",
        f'parashard_http_ids_total{{slot="item"}} {len(items)}',
        f'parashard_http_unknown_ids_total{{slot="item"}} {sum(item >= 30 for item in items)}',
    } <= set(lines)


class Load:
    """Clients that ask for the same rows until the end of a `with`. A failed request fails it."""

    def __init__(self, server, request, clients=4):
        self.replies = []
        self._stops = threading.Event()
        self._pool = ThreadPoolExecutor(clients)
        self._clients = [
            self._pool.submit(self._ask, server, json.dumps(request)) for _ in range(clients)
        ]

    def _ask(self, server, body):
        with contextlib.closing(server.connect()) as connection:
            while not self._stops.wait(0.002):
                status, reply = server.infer(body, connection=connection)
                assert status == 200, reply
                self.replies.append((int(reply["model_version"]), reply["outputs"][0]["data"]))

    def await_version(self, number):
        def has_come():
            for client in self._clients:
                assert not client.done(), client.exception()
            return self.replies and self.replies[-1][0] == number

        wait_until(has_come)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stops.set()
        self._pool.shutdown()
        for client in self._clients:
            client.result()


@pytest.fixture
def day(work):
    """Trains a day's versions. Gives a request of several batches, and each version's scores."""
    deliver(work, *range(4))
    work.train(ONE_DAY, servers=1, trainers=1)
    rows = as_rows(click_log(3, 9, rows=1100))
    write_csv(work, "new.csv", rows)
    names = work.versions()
    scores = [work.predict("new.csv", "--checkpoint", f"model/{name}") for name in names]
    assert len({tuple(some) for some in scores}) >= 4
    return as_texts(rows), dict(enumerate(scores, 1))


def start_followers(work, ports=(0, 0)):
    flags = [("--listen", f"127.0.0.1:{port}", "--shard", f"{i}/2") for i, port in enumerate(ports)]
    runs = [work.start("serve", "--follow", "model", *some) for some in flags]
    for run in runs:
        run.await_output("\n")
    return runs, ",".join(run.stdout.split()[-1] for run in runs)


@pytest.mark.parametrize("rows", ["in memory", "on disk", "on followers"])
def test_versions_change_under_load_and_no_reply_mixes_two(work, day, rows):
    request, expected = day
    if rows == "on followers":
        server = Server(work, "--followers", start_followers(work)[1])
        wait_until(server.version)
    else:
        server = Server(work, "--follow", "model", "--memory", "0" if rows == "on disk" else "1GiB")
    maps = Path(f"/proc/{server.run.process.pid}/maps")
    with Load(server, request) as load:
        for turn in range(12):
            old, new = 1 + turn % 4, len(expected) + 1
            work.checkpoint("rollback", "model", old).succeed()
            expected[new] = expected[old]
            load.await_version(new)
    for number, scores in load.replies:
        assert np.abs(np.array(scores) - expected[number]).max() < 1e-6
    files = [
        line
        for line in maps.read_text().splitlines()
        if "/tmp/parashard-" in line and "(deleted)" in line
    ]
    assert len(files) in ((1, 2) if rows == "on disk" else (0,))


def test_it_waits_for_its_first_version_and_outlasts_a_damaged_one(work, day):
    request, expected = day
    server = Server(work, "--follow", "published", "--listen", "127.0.0.1:0")
    assert server.run.stdout.startswith("listening on ")
    assert server.call("/v2/health/live")[0] == 200
    for status, reply in server.call("/v2/health/ready"), server.infer(request):
        assert (status, reply) == (503, {"error": "no version of the model has been loaded yet"})

    def publish(number, damages=False):
        draft = shutil.copytree(work.folder / version(number), work.folder / "draft")
        if damages:
            max(draft.glob("table-*"), key=lambda file: file.stat().st_size).write_bytes(b"")
        (work.folder / "published").mkdir(exist_ok=True)
        draft.rename(work.folder / "published" / Path(version(number)).name)

    publish(1)
    wait_until(lambda: server.call("/v2/models/model/ready")[0] == 200)
    publish(2, damages=True)
    server.run.await_log("cannot load the newest version")
    assert server.scores(request) == close_to([expected[1]])
    assert server.call("/v2/models/model/versions/1/infer", request)[0] == 200
    assert server.call("/v2/models/model/versions/2/infer", request)[0] == 404


def test_it_serves_again_once_a_lost_follower_is_back(work, day):
    request, expected = day
    ports = [work.reserve_port(), work.reserve_port()]
    runs, followers = start_followers(work, ports)
    server = Server(work, "--followers", followers)
    wait_until(server.version)
    runs[1].process.kill()
    runs[1].wait()
    assert server.infer(request)[0] == 503
    wait_until(lambda: server.call("/v2/health/ready")[0] == 503)
    work.start("serve", "--follow", "model", "--listen", f"127.0.0.1:{ports[1]}", "--shard", "1/2")
    wait_until(lambda: server.infer(request)[0] == 200)
    assert server.scores(request) == close_to([expected[len(expected)]])
    server.run.process.send_signal(signal.SIGTERM)
    server.run.succeed()


def test_it_stops_while_it_waits_for_followers(work):
    server = Server(work, "--followers", f"127.0.0.1:{work.reserve_port()}")
    assert server.call("/v2/health/ready")[0] == 503
    server.run.process.send_signal(signal.SIGTERM)
    server.run.succeed()
