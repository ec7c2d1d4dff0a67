"""Metrics, health endpoints and `parashard status`."""

import json
import signal
import socket
import time

import numpy as np
import pytest

import parashard as ps
from click_data import write_pair_job
from harness import PARASHARD, wait_until
from shells import ENDLESS, IMPATIENT, MEMBERS, Shells
from watching import Metrics, status

ANY_PORT = "127.0.0.1:0"


@pytest.fixture(autouse=True)
def same_secret(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])


def test_a_server_tells_of_its_tiers_its_requests_and_its_disk(work):
    flags = ["--dir", "state", "--memory", "16MiB", "--metrics", ANY_PORT]
    server, address = work.serve(*flags, **IMPATIENT)
    metrics = Metrics(server)
    with ps.connect([address]) as client:
        table = client.sparse_table('it"ems', dim=256)
        for keys in np.arange(30_000).reshape(30, -1):
            table.push(keys, np.ones((1000, 256), np.float32))
        table.pull(np.arange(1000))
        with pytest.raises(ps.Error):
            client.table("absent").pull([1])
        before_save = time.time()
        client.save(work.folder / "model")
        wait_until(lambda: "server_checkpoint_timestamp_seconds" in metrics.read())
        [report] = status(work, address)
        text = work.start("status", address).succeed()
    values = metrics.read()

    in_memory = values[r'server_rows{table="it\"ems",tier="memory"}']
    assert 0 < in_memory < 16_000
    assert values[r'server_rows{table="it\"ems",tier="disk"}'] == 30_000 - in_memory
    assert values[r'server_moved_rows_total{operation="pull",table="it\"ems"}'] == 1000
    assert values['server_request_seconds_count{operation="push"}'] == 30
    assert values["server_received_bytes_total"] > 30_000 * 1024
    assert 1000 * 1024 < values["server_sent_bytes_total"] < 1100 * 1024
    assert values["server_disk_lookups_total"] >= 1000
    wait_until(lambda: metrics.read()['server_disk_bytes{kind="spill"}'] > 10 << 20)
    assert values['server_disk_bytes{kind="log"}'] > 0
    assert before_save <= values["server_checkpoint_timestamp_seconds"] <= time.time()

    assert (report["endpoint"], report["state"], report["error"]) == (address, "ready", None)
    assert (report["clients"], report["memory_budget_bytes"]) == (1, 16 << 20)
    assert report["hit_rate"] == pytest.approx(1 - values["server_disk_lookups_total"] / 31_000)
    [listed] = report["tables"]
    assert (listed["name"], listed["dim"], listed["rows"]) == ('it"ems', 256, 30_000)
    assert (listed["rows_in_memory"], listed["pushed_rows_per_second"]) == (in_memory, 0)
    assert text.startswith(f"server 0 ({address}): ready\n")
    assert "dim 256, rows 30,000" in text
    assert "budget 16 MiB" in text


def test_a_job_shows_its_rates_and_who_waits_for_whom(work):
    shells = Shells(work, PARASHARD_METRICS=ANY_PORT)
    runs = {member: shells.start(member, ENDLESS, "train.mode=sync") for member in MEMBERS[:3]}

    def waits():
        return status(work, **shells.variables)[0]["waits"]

    runs["server 1"].await_log("listening on")
    wait_until(lambda: "the job: waiting for trainer 1 to start" in waits())
    runs["trainer 1"] = shells.start("trainer 1", ENDLESS, "train.mode=sync")
    runs["trainer 0"].await_log("epoch 2/")
    for report in status(work, **shells.variables):
        assert report["requests_per_second"] > 0
        assert sum(table["pushed_rows_per_second"] for table in report["tables"]) > 0

    trainer = Metrics(runs["trainer 0"])
    assert trainer.get("/readyz") == trainer.get("/healthz") == (200, "ready\n")
    runs["trainer 1"].process.send_signal(signal.SIGSTOP)
    wait_until(lambda: any(w.startswith("trainer 0: waiting for trainer 1 to ") for w in waits()))
    values = trainer.read()
    assert 0.4 < values['trainer_auc{event="epoch"}'] < 1
    assert 0 < values['trainer_loss{event="epoch"}'] < 0.8
    assert values['trainer_calibration{event="epoch"}'] == pytest.approx(1, abs=0.2)
    # Its thousand rows make 33 steps.
    assert values["trainer_steps_total"] >= 33
    assert values["trainer_samples_total"] / values["trainer_steps_total"] == pytest.approx(
        1000 / 33, 0.02
    )
    assert values['trainer_request_seconds_count{operation="push"}'] >= 8
    assert values['trainer_request_errors_total{operation="pull"}'] == 0


def test_a_script_has_one_endpoint_which_its_children_leave_to_it(work):
    work.write(
        "script.py",
        """
import multiprocessing, sys, time
import parashard as ps

def use():
    with ps.local() as client:
        client.sparse_table("t", dim=1).push([1], [[1.0]])

if __name__ == "__main__":
    clients = [ps.local(servers=2), ps.local()]
    for client in clients:
        client.sparse_table("t", dim=1).pull([1])
    for method in "fork", "spawn":
        child = multiprocessing.get_context(method).Process(target=use)
        child.start()
        child.join()
        assert child.exitcode == 0
    print("done")
    time.sleep(300)
""",
    )
    run = work.python("script.py", PARASHARD_METRICS=f"127.0.0.1:{work.reserve_port()}")
    run.await_output("done")
    assert run.stderr.count("metrics are at") == run.stderr.count("cannot serve metrics on") == 1
    values = Metrics(run).read()
    assert values['trainer_request_seconds_count{operation="pull"}'] == 2
    assert 'trainer_request_seconds_count{operation="push"}' not in values


def test_a_follower_tells_of_its_version(work):
    follower, address = work.serve("--follow", "model", "--metrics", ANY_PORT)
    metrics = Metrics(follower)
    assert metrics.get("/readyz") == (503, "starting\n")
    write_pair_job(work)
    work.train(servers=1, trainers=1)
    wait_until(lambda: "server_version" in metrics.read() and metrics.read()["ready"] == 1)
    [report] = status(work, address)
    assert (report["state"], report["version"]) == ("ready", 1)
    assert 89 in [table["rows"] for table in report["tables"]]


def test_status_names_each_server_that_it_cannot_ask(work):
    _, well = work.serve()
    _, foreign = work.serve(PARASHARD_SECRET="another")
    absent = f"127.0.0.1:{work.reserve_port()}"
    run = work.start("status", "--json", well, foreign, absent)
    run.fail()
    reports = json.loads(run.stdout)["servers"]
    assert [report["state"] for report in reports] == ["ready", "unreachable", "unreachable"]
    assert "another secret" in reports[1]["error"]
    assert "did not answer within 5 s" in reports[2]["error"]
    assert "PADDLE_PSERVERS_IP_PORT_LIST" in work.start("status").fail(2)
    assert '"nowhere" is not HOST:PORT' in work.start("status", "nowhere").fail(2)


def test_the_endpoint_outlasts_idle_and_senseless_peers(work):
    server, _ = work.serve("--metrics", ANY_PORT)
    metrics = Metrics(server)
    host, port = metrics.address.split(":")
    peers = [socket.create_connection((host, port)) for _ in range(12)]
    peers[0].sendall(bytes(range(256)) * 8)
    peers[1].sendall(b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n")
    assert metrics.get("/readyz") == (200, "ready\n")
    assert metrics.get("/other")[0] == 404
    for peer in peers:
        peer.close()


def test_a_peer_that_trickles_its_request_is_cut_off(work):
    server, _ = work.serve("--metrics", ANY_PORT)

    def is_cut_off():
        try:
            peer.send(b"x")
        except ConnectionError:
            return True
        time.sleep(0.2)
        return False

    with socket.create_connection(Metrics(server).address.split(":")) as peer:
        peer.send(b"GET /")
        wait_until(is_cut_off)


def test_a_bad_or_busy_address_is_named(work):
    server, _ = work.serve("--metrics", ANY_PORT)
    taken = Metrics(server).address
    serve = ["serve", "--listen", ANY_PORT]
    complaint = work.start(*serve, "--metrics", taken).fail()
    assert f"cannot serve metrics on {taken}: Address already in use" in complaint
    assert '--metrics: "9100" is not HOST:PORT' in work.start(*serve, "--metrics", "9100").fail(2)
    assert "PARASHARD_METRICS" in work.start(*serve, PARASHARD_METRICS="9100").fail(2)


def test_a_server_turns_away_clients_beyond_its_descriptors(work):
    command = ["prlimit", "--nofile=128", PARASHARD, "serve"]
    server = work.run(*command, "--listen", ANY_PORT, PARASHARD_TRANSPORT="tcp")
    server.await_output("\n")
    address = server.stdout.split()[-1]
    host, port = address.split(":")
    strangers = [socket.create_connection((host, port)) for _ in range(200)]
    clients = []

    def connect_for_ever():
        while True:
            clients.append(ps.connect([address]))
            clients[-1].sparse_table("t", dim=1, optimizer=ps.optim.SGD(lr=1)).push([1], [[-1.0]])
            time.sleep(0.03)

    with pytest.raises(ps.Error, match=r"takes no more clients.*ulimit"):
        connect_for_ever()
    assert 30 < len(clients) < 40
    assert clients[0].table("t").pull([1]).round().item() == len(clients)
    for resource in clients + strangers:
        resource.close()
