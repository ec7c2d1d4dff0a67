"""Slower cases of clusters with replicas: restarts, a full disk, large calls and long silences."""

import concurrent.futures
import json
import os
import resource
import signal
import time

import numpy as np
import pytest

import parashard as ps
from click_data import write_pair_job
from counters import Counters, open_table
from etcd_members import Etcd
from harness import freeze
from replicated import Cluster, shares, thaw

FORKING_CLIENT = """
import multiprocessing, sys
import parashard as ps

def add_one(table):
    table.push(range(1000), [[-1.0]] * 1000)

table = ps.connect(sys.argv[1]).sparse_table("counts", 1, ps.optim.SGD(lr=1), ps.init.Zeros())
add_one(table)
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(add_one, [table] * 4)
print(set(table.pull(range(1000)).ravel().tolist()))
"""


@pytest.fixture(autouse=True)
def _share_the_secret(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", work.environment["XDG_CONFIG_HOME"])


@pytest.mark.parametrize("durability", ["none", "fsync"])
def test_a_rolling_restart_under_load(work, durability):
    cluster = Cluster(work, 3, "--durability", durability, etcd=Etcd(work))
    counters = Counters(work, cluster.endpoints)
    cluster.settle()
    for server in cluster.servers:
        server.stop()
        counters.await_steps()
        server.start()
        assert set(shares(cluster.settle()).values()) == {(8, 8)}
    counters.finish()


def test_all_servers_stop_and_start_again(work):
    cluster = Cluster(work, 3, etcd=Etcd(work))
    counters = Counters(work, cluster.endpoints)
    cluster.settle()
    for server in cluster.servers:
        server.run.process.terminate()
    for server in cluster.servers:
        server.run.succeed()
    for server in cluster.servers:
        server.start()
    counters.finish()


def test_a_server_whose_disk_fails_is_replaced(work):
    cluster = Cluster(work, 3)
    counters = Counters(work, cluster.endpoints)
    resource.prlimit(cluster[1].run.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    assert "File too large" in cluster[1].run.fail()
    cluster[1].run = None
    assert set(shares(cluster.settle()).values()) == {(12, 12)}
    counters.finish()


def test_three_replicas_outlast_two_deaths_at_once(work):
    etcd = Etcd(work)
    cluster = Cluster(work, 4, etcd=etcd, replicas=3)
    counters = Counters(work, cluster.endpoints)
    first = cluster.at(etcd.coordinator())
    second = next(one for one in cluster.servers if one is not first)
    second.freeze()
    first.kill(loses_folder=True)
    counters.await_steps()
    second.kill(loses_folder=True)
    counters.finish()


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_large_pushes_and_a_shrink_across_failovers(work, transport, monkeypatch):
    work.environment["PARASHARD_TRANSPORT"] = transport
    monkeypatch.setenv("PARASHARD_TRANSPORT", transport)
    cluster = Cluster(work, 3, "--memory", "128MiB")
    keys = np.arange(1_000_000)
    gradients = np.full((len(keys), 64), -1, np.float32)
    with ps.connect(cluster.endpoints) as client, concurrent.futures.ThreadPoolExecutor() as pool:
        table = open_table(client, 64)
        table.push(keys[::2], gradients[::2])
        pushed = table.push_async(keys, gradients)
        cluster[1].kill(loses_folder=True)
        pushed.wait()
        cluster[1].start()
        cluster.settle()
        cluster[2].freeze()
        deleted = pool.submit(table.shrink, decay=1, min_score=0.15)
        cluster[2].kill(loses_folder=True)
        assert deleted.result() == len(table) == len(keys) // 2
        assert (table.pull(keys)[:, 0] == np.where(keys % 2, 0, 2)).all()


def test_a_machine_that_sleeps_loses_nothing(work):
    etcd = Etcd(work)
    cluster = Cluster(work, 3, etcd=etcd)
    counters = Counters(work, cluster.endpoints)
    runs = [*counters.runs, *(one.run for one in cluster.servers), *etcd.members.values()]
    for run in runs:
        freeze(run.process.pid)
    time.sleep(12)
    for run in runs:
        thaw(run)
    counters.finish()


def test_forked_children_use_their_parents_client(work):
    cluster = Cluster(work, 2, etcd=Etcd(work))
    assert work.python("-c", FORKING_CLIENT, cluster.url).succeed() == "{5.0}\n"


def test_a_server_says_that_its_coordinator_does_not_answer(work):
    nobody = f"127.0.0.1:{work.reserve_port()}"
    server, _ = work.serve("--coordinator", nobody)
    server.await_log(f"waiting to join the cluster: the coordinator ({nobody}) does not answer")


def test_a_job_on_etcd_needs_neither_its_coordinators_server_nor_server_0(work):
    etcd = Etcd(work)
    write_pair_job(work)
    job = ["train.mode=sync", "train.batch_size=24", "train.max_restarts=0", "train.epochs=30"]
    run = work.start_training(*job, "server.replicas=3", servers=3, PARASHARD_COORDINATOR=etcd.url)
    run.await_log("epoch 2/")
    port = etcd.coordinator().split(":")[1]
    victims = {pid for pid, own in work.processes().items() if own.get("PADDLE_PORT") == port}
    for pid in victims | {work.pid_of("server 0")}:
        os.kill(pid, signal.SIGKILL)
    result = json.loads(run.succeed())
    assert "others take over" in run.stderr
    assert result["test"] == work.train(*job, "checkpoint.dir=calm")["test"]
