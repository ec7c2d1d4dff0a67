"""Saves and loads across failovers, and servers' folders that become a cluster."""

import concurrent.futures
import os
import shutil
from pathlib import Path

import numpy as np

import parashard as ps
from counters import open_table
from harness import ROOT, wait_until
from replicated import Cluster, Server, shares

KEYS = np.arange(200_000)


def add_one(table):
    table.push(KEYS, np.full((len(KEYS), table.dim), -1, np.float32))


def lose_during(cluster, server, call, watched):
    """Replaces `server` once `call` has made a file under `watched`. Gives the call's result."""

    def files():
        return {Path(parent, name) for parent, _, names in os.walk(watched) for name in names}

    with concurrent.futures.ThreadPoolExecutor() as pool:

        def is_held_up():
            before, outcome = files(), pool.submit(call)
            wait_until(lambda: files() - before or outcome.done())
            server.freeze()
            if concurrent.futures.wait([outcome], timeout=1).not_done:
                return outcome
            outcome.result()
            server.thaw()
            return None

        outcome = wait_until(is_held_up)
        server.kill(loses_folder=True)
        result = outcome.result()
    server.start()
    cluster.settle()
    return result


def test_saves_and_loads_outlast_failovers(work, connect):
    cluster = Cluster(work, 3)
    model = work.folder / "model"
    with connect(cluster.endpoints) as client:
        table = open_table(client, 64)
        add_one(table)
        base = lose_during(cluster, cluster[1], lambda: client.save(model), model)
        add_one(table)
        client.save(model, delta=True)
        add_one(table)
        lose_during(cluster, cluster[2], lambda: client.load(model), cluster[2].folder)
        assert (table.pull(KEYS) == 2).all()

        # The backups load it too.
        client.load(base)
        cluster[1].kill(loses_folder=True)
        assert (table.pull(KEYS) == 1).all()
        assert len(table) == len(KEYS)
    work.checkpoint("verify", "model").succeed()


def test_the_folders_of_listed_servers_become_a_cluster(work, connect):
    servers = [Server(work, name) for name in "ab"]
    for server in servers:
        server.start()
    endpoints = [server.address for server in servers]
    with connect(endpoints) as client:
        add_one(open_table(client, 4))
    for server in servers:
        server.kill()

    cluster = Cluster(work, servers)
    assert set(shares(cluster.settle()).values()) == {(8, 8)}
    cluster[1].kill(loses_folder=True)
    # The list that its clients had still leads to it.
    with connect(endpoints) as client:
        table = client.table("counts")
        add_one(table)
        assert (table.pull(KEYS) == 2).all()

    cluster[0].kill()
    alone = work.start("serve", "--listen", cluster[0].address, "--dir", cluster[0].folder)
    assert "holds replicas of a cluster" in alone.fail()


def test_a_folder_of_format_1_becomes_a_cluster(work, connect):
    stored = ROOT / "tests/stored/format-1"
    servers = [Server(work, name) for name in ("empty", "old")]
    shutil.copytree(stored / "server", servers[1].folder)
    cluster = Cluster(work, servers)
    cluster.settle()
    cluster[1].kill(loses_folder=True)
    keys = np.arange(400)
    with connect(cluster.endpoints) as client, ps.local() as expected:
        expected.load(stored / "checkpoint")
        assert len(client.table("counts")) == len(expected.table("counts")) == 200
        assert (client.table("counts").pull(keys) == expected.table("counts").pull(keys)).all()
        assert (client.table("dense").pull() == expected.table("dense").pull()).all()


def test_folders_of_two_lists_are_refused(work, connect):
    servers = [Server(work, name) for name in "ab"]
    for server in servers:
        server.start()
        with connect([server.address]) as client:
            add_one(open_table(client, 1))
        server.kill()
        server.flags = ["--coordinator", servers[0].address, "--replicas", 2]
    for server in servers:
        server.start()
    wait_until(lambda: any(server.run.process.poll() for server in servers))
    assert "Only the folders of one list" in "".join(server.run.stderr for server in servers)
