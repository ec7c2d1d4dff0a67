"""Servers of a cluster die or freeze under load, and every total stays exact."""

import numpy as np
import pytest

import parashard as ps
from counters import Counters, open_table
from replicated import Cluster, shares


@pytest.mark.parametrize(("durability", "transport"), [("log", "auto"), ("none", "tcp")])
def test_backups_take_over_and_the_lost_copies_are_rebuilt(work, durability, transport):
    work.environment["PARASHARD_TRANSPORT"] = transport
    cluster = Cluster(work, 3, "--durability", durability)
    counters = Counters(work, cluster.endpoints)
    cluster[1].kill(loses_folder=True)
    counters.await_steps()
    assert set(shares(cluster.settle()).values()) == {(12, 12)}
    # Some partitions now have no replica left that they began with.
    cluster[2].kill(loses_folder=True)
    counters.await_steps()
    cluster[1].start()
    assert set(shares(cluster.settle()).values()) == {(12, 12)}
    counters.finish()


def test_a_frozen_primary_is_deposed_and_joins_again(work):
    cluster = Cluster(work, 3)
    counters = Counters(work, cluster.endpoints)
    cluster[1].freeze()
    counters.await_steps(50)
    # It wakes with its old map, its old rows, and the requests that were sent to it.
    cluster[1].thaw()
    assert set(shares(cluster.settle()).values()) == {(8, 8)}
    counters.finish()


def test_the_embedded_coordinator_comes_back_with_its_server(work):
    cluster = Cluster(work, 3)
    counters = Counters(work, cluster.endpoints)
    cluster[0].kill()
    cluster[0].start()
    counters.await_steps()
    cluster.settle()
    for server in cluster.servers:
        server.kill()
    for server in cluster.servers:
        server.start(waits=False)
    counters.finish()


def test_with_every_copy_gone_clients_wait_and_then_fail_with_the_cause(work, connect):
    cluster = Cluster(work, 3, "--durability", "none")
    keys = np.arange(1000)
    with connect(cluster.endpoints, timeout=3) as client:
        table = open_table(client, 1)
        table.push(keys, -np.ones((1000, 1)))
        client.save("model")
        # With the coordinator frozen, no copy is rebuilt between the two deaths.
        cluster[0].freeze()
        for server in cluster[1:]:
            server.kill(loses_folder=True)
        cluster[0].thaw()
        with pytest.raises(
            ConnectionError, match=r"every replica of shards \d+ to \d+ is gone"
        ) as why:
            table.pull(keys)
        assert cluster[1].address in str(why.value)
        assert "has waited for" in str(why.value)

    # Empty servers take their places. The lost partitions refuse all use until a load.
    for server in cluster[1:]:
        server.start()
    with connect(cluster.endpoints) as client:
        with pytest.raises(ps.Error, match=r"[Ll]oad a checkpoint"):
            open_table(client, 1).pull(keys)
        client.load("model")
        assert (client.table("counts").pull(keys) == 1).all()


def test_clients_go_on_when_the_last_copy_comes_back(work):
    cluster = Cluster(work, 3)
    counters = Counters(work, cluster.endpoints)
    for server in cluster.servers:
        server.freeze()
    for server in cluster[1:]:
        server.kill()
    cluster[0].thaw()
    for server in cluster[1:]:
        server.start()
    counters.finish()
