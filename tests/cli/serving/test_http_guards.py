"""What `serve --http` refuses, and how it starts and stops."""

import contextlib
import json
import os
import resource
import selectors
import signal
import socket
import struct
from pathlib import Path

import pytest

import parashard as ps
from click_data import write_pair_job
from harness import PATIENCE, Workspace, wait_until
from served_models import Server, tensor

INFER = "/v2/models/model/infer"
USER, ITEM = tensor("user", "BYTES", ["u1", "u2"]), tensor("item", "BYTES", ["i1", "i2"])
PRICE = tensor("price", "FP32", [1.5, 2])
GOOD = {"inputs": [USER, ITEM, PRICE]}

pytestmark = pytest.mark.xdist_group("http guards")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with contextlib.closing(Workspace(tmp_path_factory.mktemp("http"))) as work:
        write_pair_job(work)
        work.train(servers=1, trainers=1)
        yield work


@pytest.fixture(scope="module")
def server(trained):
    return Server(trained, "--follow", "model")


def with_price(**changes):
    return {"inputs": [USER, ITEM, PRICE | changes]}


def dial(server):
    host, port = server.address.split(":")
    return socket.create_connection((host, int(port)), timeout=120)


def begin_request(server, length):
    peer = dial(server)
    peer.sendall(f"POST {INFER} HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode())
    return peer


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("", 400, "the body is not valid JSON"),
        ('{"inputs": [', 400, "the body is not valid JSON"),
        (b'{"inputs": "\xff"}', 400, "UTF-8"),
        ("[]", 400, "the request: it must be a JSON object"),
        ({"instances": []}, 400, 'the request: it lacks "inputs"'),
        ({"inputs": []}, 400, "the request has no inputs"),
        ({"inputs": [USER, 3]}, 400, "input 1: it must be a JSON object"),
        ({"inputs": [USER, ITEM]}, 400, 'input "price": the model reads it, but the request lacks'),
        (with_price(name="prise"), 400, 'Is "prise" meant for it?'),
        ({"inputs": [USER, ITEM, PRICE, USER]}, 400, 'input "user": it is given twice'),
        (with_price(datatype="float"), 400, 'input "price": there is no datatype "float"'),
        (with_price(shape=[3]), 400, 'input "price": its shape has 3 values, but its data has 2'),
        (with_price(shape=[1]), 400, 'input "price": its shape has 1 value, but its data has more'),
        (with_price(shape=[-1]), 400, 'input "price": "shape" must be [rows]'),
        (with_price(shape=[]), 400, 'input "price": "shape" must be [rows]'),
        (with_price(shape=[1], data=[1]), 400, 'input "price": it has 1 row, but "user" has 2'),
        (with_price(shape=[2, 2], data=[1] * 4), 400, "reads 1 value of it in each row, not 2"),
        (with_price(data=[1, "2"]), 400, 'input "price": value 1 is the text "2"'),
        (with_price(datatype="INT64"), 400, 'input "price": value 0 is 1.5'),
        (with_price(data=[1, 1e39]), 400, 'row 1, column "price"'),
        (with_price(datatype="BYTES", data=["1", "x"]), 400, 'row 1, column "price": "x"'),
        (with_price(parameters={"shared_memory_region": "a"}), 400, "is not supported"),
        (GOOD | {"outputs": [{"name": "y"}]}, 400, 'output "y": the model has only score'),
        (GOOD | {"outputs": [{"name": "score"}] * 2}, 400, "it is asked for twice"),
        (GOOD | {"id": 7}, 400, '"id" must be a text'),
        (with_price(shape=[65537]), 413, "at most 65,536 rows"),
        (with_price(shape=[2, 2**63]), 413, "at most 1,048,576 values"),
        (with_price(shape=[2, 2**19]), 413, "at most 1,048,576 values"),
        pytest.param("[" * 99_999 + "]" * 99_999, 413, "nested over 16 deep", id="nested"),
    ],
)
def test_a_bad_request_gets_its_cause(server, body, status, message):
    got, reply = server.infer(body)
    assert got == status, reply
    assert message in reply["error"]
    assert server.infer(GOOD)[0] == 200


@pytest.mark.parametrize(
    ("data", "size", "message"),
    [
        (b"\2\0\0\0u1\2\0\0\0u2", 12, None),
        (b"\2\0\0\0u1\2\0\0\0u2", 13, "the body has only 12 bytes more"),
        (b"\2\0\0\0u1\2\0\0\0u2!", 12, "ends with 1 byte that no input has"),
        (b"\2\0\0\0u1\xff\xff\xff\xffu2", 12, "the length of value 1 runs past"),
        (b"\2\0\0\0u1", 6, "its shape has 2 values, but its data has 6 bytes"),
        (b"\2\0\0\0u1\2\0\0\0\xfc2", 12, 'input "user": value 1 is not UTF-8'),
    ],
)
def test_binary_data_is_checked(server, data, size, message):
    def binary(given, length):
        own = {key: value for key, value in given.items() if key != "data"}
        return own | {"parameters": {"binary_data_size": length}}

    halves = binary(PRICE | {"datatype": "FP16"}, 4)
    head = json.dumps({"inputs": [halves, ITEM, binary(USER, size)]}).encode()
    body = head + struct.pack("<2e", *PRICE["data"]) + data
    status, reply = server.infer(body, {"Inference-Header-Content-Length": len(head)})
    if message is None:
        assert (status, reply) == server.infer(GOOD)
    else:
        assert status == 400
        assert message in reply["error"]


def test_other_paths_methods_and_encodings(server):
    assert server.call("/v2")[1]["extensions"] == ["binary_tensor_data"]
    assert server.call("/v2/models/other")[0] == server.call("/predict", GOOD)[0] == 404
    assert server.call(INFER)[0] == server.call("/v2/models/model", GOOD)[0] == 405
    for headers in [
        {"Content-Encoding": "gzip"},
        {"Content-Type": "multipart/form-data; boundary=x"},
        {"Inference-Header-Content-Length": "many"},
        {"Inference-Header-Content-Length": "99999"},
    ]:
        assert server.infer(GOOD, headers)[0] == 400
    assert server.infer(GOOD, {"Origin": "http://127.0.0.1"})[0] == 403


def test_a_large_body_is_refused_before_it_is_sent(server):
    with begin_request(server, (16 << 20) + 1) as peer:
        assert b"413" in peer.recv(20)
    status, reply = server.infer(iter([b" " * (1 << 20)] * 16 + [b" "]))
    assert (status, reply["error"]) == (413, "a request's body may have at most 16 MiB")


@pytest.mark.parametrize(
    ("count", "size", "what"), [(257, 0, b"256 requests"), (9, 15 << 20, b"128 MiB")]
)
def test_one_request_more_than_may_wait_is_refused(trained, count, size, what):
    server = Server(trained, "--follow", "model")
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(begin_request(server, size + 1)) for _ in range(count)]
        for peer in peers:
            peer.sendall(b" " * size)
        with selectors.DefaultSelector() as selector:
            for peer in peers:
                selector.register(peer, selectors.EVENT_READ)
            reply = selector.select(PATIENCE)[0][0].fileobj.recv(999)
        assert b" 503 " in reply
        assert what in reply
        assert server.call("/v2/health/live")[0] == 200
    wait_until(lambda: server.infer(GOOD)[0] == 200)


def test_a_connection_beyond_the_limit_is_closed(trained):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server = Server(trained, "--follow", "model")
    with contextlib.ExitStack() as peers:
        for _ in range(1024):
            peers.enter_context(dial(server))
        assert peers.enter_context(dial(server)).recv(1) == b""


def test_a_pool_of_connections_leaves_room_for_others(trained):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server = Server(trained, "--follow", "model")
    with contextlib.ExitStack() as stack:
        pool = [stack.enter_context(contextlib.closing(server.connect())) for _ in range(1100)]
        assert {server.infer(GOOD, connection=one)[0] for one in pool} == {200}
        assert sum(one.sock is not None for one in pool) == 896
        assert server.call("/v2/health/ready")[0] == 200


def test_a_token_is_needed_beyond_loopback_and_then_for_all_but_health(trained):
    refusal = trained.start("serve", "--follow", "model", "--http", "0.0.0.0:0").fail(2)
    assert "PARASHARD_HTTP_TOKEN" in refusal
    server = Server(trained, "--follow", "model", PARASHARD_HTTP_TOKEN="sesame\n")
    for path in "/v2/health/live", "/v2/health/ready", "/v2/models/model/ready":
        assert server.call(path)[0] == 200
    for path in "/v2", "/v2/models/model", "/other":
        assert server.call(path)[0] == 401
    for wrong in "", "sesame", "Bearer ", "Bearer sesam", "Bearer sesame2", "Basic sesame":
        assert server.infer(GOOD, {"Authorization": wrong})[0] == 401
    assert server.infer(GOOD, {"Authorization": "bearer sesame"})[0] == 200


def test_tls(trained):
    openssl = Path(os.environ["PARASHARD_ETCD"]).with_name("openssl")
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    trained.run(openssl, *make.split(), "-keyout", "key.pem", "-out", "cert.pem").succeed()
    server = Server(trained, "--follow", "model", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
    curl = ["curl", "-sS", "--noproxy", "*", "--cacert", "cert.pem", "-d", json.dumps(GOOD)]
    reply = json.loads(trained.run(*curl, f"https://{server.address}{INFER}").succeed())
    assert len(reply["outputs"][0]["data"]) == 2
    assert trained.run(*curl, f"http://{server.address}{INFER}").wait() != 0

    serve = ["serve", "--follow", "model", "--http", "127.0.0.1:0", "--tls-cert", "cert.pem"]
    assert "--tls-key" in trained.start(*serve).fail(2)
    assert "cannot read none.pem" in trained.start(*serve, "--tls-key", "none.pem").fail()
    assert "its own key" in trained.start(*serve, "--tls-key", "cert.pem").fail()


def test_sigterm_closes_the_port_and_answers_what_has_begun(trained):
    server = Server(trained, "--follow", "model")
    body = json.dumps(GOOD).encode()

    def is_closed():
        with contextlib.suppress(ConnectionError), dial(server):
            return False
        return True

    with dial(server) as peer, contextlib.closing(server.connect()) as idle:
        assert server.infer(GOOD, connection=idle)[0] == 200
        head = (
            f"POST {INFER} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        peer.sendall(head.encode())
        assert b"100 Continue" in peer.recv(999)
        server.run.process.send_signal(signal.SIGTERM)
        wait_until(is_closed)
        peer.sendall(body)
        reply = b"".join(iter(lambda: peer.recv(9999), b""))
        assert b"200 OK" in reply
        assert b"Connection: close" in reply
        server.run.succeed()


def test_flags_and_folders_that_cannot_serve(trained, monkeypatch):
    serve = ["serve", "--http", "127.0.0.1:0"]
    assert "--follow DIR" in trained.start(*serve).fail(2)
    assert "--shard" in trained.start(*serve, "--follow", "model", "--shard", "0/2").fail(2)
    monkeypatch.setenv("XDG_CONFIG_HOME", trained.environment["XDG_CONFIG_HOME"])
    with ps.local() as client:
        client.sparse_table("items", 4)
        client.save(trained.folder / "tables")
    assert "holds no built-in model" in trained.start(*serve, "--follow", "tables").fail()
