"""Servers join and are drained under load, and all state moves with its partition."""

import numpy as np
import pytest

import parashard as ps
from counters import Counters
from harness import wait_until
from parashard.distributed import CountFilterEntry
from replicated import Cluster, shares
from watching import Metrics

SMALL = ["--memory", "16MiB"]
COLD_KEYS = np.arange(150_000)


def cold_rows():
    """They take 38 MB, so most are spilled."""
    return (COLD_KEYS[:, None] + np.arange(64)).astype(np.float32)


def size_of(version):
    return sum(part.stat().st_size for part in version.glob("table-*"))


@pytest.mark.parametrize("replicas", [1, 2])
def test_spilled_rows_admission_counts_and_the_delta_chain_move(work, connect, replicas):
    cluster = Cluster(work, 2, *SMALL, replicas=replicas)
    counters = Counters(work, cluster.endpoints)
    with connect(cluster.endpoints) as client:
        cold = client.sparse_table("cold", 64)
        cold.assign(COLD_KEYS, cold_rows())
        rare = client.sparse_table("rare", 1, admission=CountFilterEntry(3))
        for keys in (np.arange(2000), np.arange(1000)):
            rare.push(keys, np.ones((len(keys), 1)))
        client.save("model")
        cold.assign(COLD_KEYS[:100], -cold_rows()[:100])

        added = [cluster.add(), cluster.add()]
        assert set(shares(cluster.settle()).values()) == {(4, 4 * (replicas - 1))}
        for server in cluster[:2]:
            assert "holds no partitions" in cluster.start_draining(server).succeed()
        cluster[1].kill(loses_folder=True)
        status = cluster.settle()
        assert shares(status)[cluster[0].address] == (0, 0)
        for report in status["servers"]:
            if report["endpoint"] in [server.address for server in added]:
                assert report["spill_bytes"] > 0
        counters.finish()

        # Only the keys that had been seen twice are admitted by one more push.
        assert len(rare) == 0
        rare.push(np.arange(2000), np.ones((2000, 1)))
        assert len(rare) == 1000
        client.save("model", delta=True)
    base, delta = (work.folder / "model" / name for name in work.versions())
    assert size_of(delta) < size_of(base) / 10
    expected = cold_rows()
    expected[:100] *= -1
    with ps.local() as restored:
        restored.load("model")
        counters.check(restored)
        assert (restored.table("cold").pull(COLD_KEYS) == expected).all()


@pytest.mark.parametrize("victim", ["sender", "receiver"])
@pytest.mark.parametrize("replicas", [1, 2])
def test_a_kill_in_the_middle_of_a_move_loses_nothing(work, connect, replicas, victim):
    cluster = Cluster(work, 2, *SMALL, "--metrics", "127.0.0.1:0", replicas=replicas)
    counters = Counters(work, cluster.endpoints)
    with connect(cluster.endpoints) as client:
        cold = client.sparse_table("cold", 64)
        cold.assign(COLD_KEYS, cold_rows())
        receiver = cluster.add()
        wait_until(lambda: any(one.is_dir() for one in receiver.folder.iterdir()))
        receiver.freeze()
        metrics = Metrics(cluster[0].run)
        wait_until(lambda: metrics.read().get("cluster_moving_partitions"))
        killed = receiver if victim == "receiver" else cluster[1]
        # A sole copy must keep its folder.
        killed.kill(loses_folder=replicas > 1)
        killed.start()
        receiver.thaw()
        assert {primaries for primaries, _ in shares(cluster.settle()).values()} == {5, 6}
        counters.finish()
        assert (cold.pull(COLD_KEYS) == cold_rows()).all()
