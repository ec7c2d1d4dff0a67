"""What an operator sees of a cluster, and the settings that it refuses."""

import shutil

import numpy as np
import pytest

import parashard as ps
from click_data import write_pair_job
from counters import open_table
from harness import wait_until
from replicated import Cluster, Server, shares
from shells import ENDLESS, MEMBERS, Shells
from watching import Metrics

SERVING_SCRIPT = """
import time
from parashard.distributed import fleet

fleet.init()
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
time.sleep(60)
"""


def test_status_and_metrics_show_the_map_and_what_lacks_a_replica(work, connect):
    cluster = Cluster(work, 2, "--metrics", "127.0.0.1:0")
    with connect(cluster.endpoints) as client:
        open_table(client, 1).push(np.arange(1000), np.ones((1000, 1)))
    status = cluster.settle()
    addresses = {server.address for server in cluster.servers}
    assert shares(status) == dict.fromkeys(addresses, (8, 8))
    assert all(set(one["replicas"]) == addresses for one in status["partitions"])
    ranges = [one["shards"] for one in status["partitions"]]
    assert [shard for first, last in ranges for shard in range(first, last + 1)] == [*range(1024)]
    assert [one["replication_lag_records"] for one in status["servers"]] == [0, 0]

    cluster[1].kill()
    metrics = Metrics(cluster[0].run)
    wait_until(lambda: metrics.read()['server_partitions{role="primary"}'] == 16)
    wait_until(lambda: metrics.read()["cluster_under_replicated_partitions"] == 16)
    assert metrics.read()["cluster_map_version"] > status["map_version"]
    text = work.start("status", PARASHARD_COORDINATOR=cluster.url).succeed()
    assert "shards 0 to 63: 1 of 2 replicas" in text
    assert "16 partitions with 2 replicas, 16 under-replicated" in text
    assert f"has lost the server {cluster[1].address}" in cluster[0].run.stderr


def test_more_replicas_than_servers_are_refused(work):
    write_pair_job(work)
    serve = ["serve", "--listen", "127.0.0.1:0", "--replicas", 3]
    url = f"127.0.0.1:{work.reserve_port()}"
    too_few = "3 replicas need as many servers, but there are 2"
    assert too_few in work.start(*serve, "--coordinator", url, "--servers", 2).fail(2)
    assert too_few in work.start_training("server.replicas=3").fail(2)
    assert "--coordinator" in work.start(*serve).fail(2)
    with pytest.raises(ValueError, match=too_few):
        ps.local(servers=2, replicas=3)


def test_a_cluster_refuses_what_would_break_its_promise(work):
    cluster = Cluster(work, 2)
    cluster.settle()
    assert "Add a server first" in cluster.start_draining(cluster[1]).fail()
    other = work.start("serve", "--listen", "127.0.0.1:0", "--coordinator", cluster.url)
    assert "Give all servers the same --replicas" in other.fail()
    nobody = f"127.0.0.1:{work.reserve_port()}"
    assert "has no server" in work.start("drain", nobody, "--coordinator", cluster.url).fail()
    _, alone = work.serve()
    assert "was not started with --coordinator" in work.start("drain", alone).fail()


def test_servers_that_end_with_their_job_get_no_part_of_another_cluster(work, connect):
    cluster = Cluster(work, 2, replicas=1)
    keys = np.arange(1000)
    with connect(cluster.endpoints) as client:
        open_table(client, 1).push(keys, -np.ones((1000, 1)))
    before = cluster.settle()
    write_pair_job(work)
    script = work.write("serve.py", SERVING_SCRIPT)
    named = {"PARASHARD_COORDINATOR": cluster.url}
    run = work.launch("--server_num", 1, "--trainer_num", 1, script, **named)
    assert "this server ends with its job" in run.fail()
    work.start_training(servers=3, **named).fail()
    assert "Unset PARASHARD_COORDINATOR" in work.start("demo", **named).fail(2)
    assert cluster.status()["map_version"] == before["map_version"]
    with connect(cluster.endpoints) as client:
        assert (client.table("counts").pull(keys) == 1).all()


def test_a_copy_of_a_running_servers_folder_is_refused_but_the_folder_may_move(work, connect):
    cluster = Cluster(work, 2, replicas=1)
    keys = np.arange(1000)
    copy = Server(work, "copy")
    copy.flags = cluster[1].flags
    with connect(cluster.endpoints) as client:
        table = open_table(client, 1)
        table.push(keys, -np.ones((1000, 1)))
        cluster[1].freeze()
        shutil.copytree(cluster[1].folder, copy.folder)
        cluster[1].thaw()
        table.push(keys, -np.ones((1000, 1)))
        copy.start()
        assert f"a copy of that of {cluster[1].address}, which is running" in copy.run.fail()
        assert (table.pull(keys) == 2).all()

        cluster[1].kill()
        copy.folder = cluster[1].folder
        copy.start()
        assert (table.pull(keys) == 2).all()


def test_two_jobs_with_no_id_do_not_mix_their_servers(work, etcd):
    shells = [Shells(work, PARASHARD_COORDINATOR=etcd.url) for _ in range(2)]
    runs = [shells[0].start(member, ENDLESS) for member in MEMBERS]
    runs[2].await_log("samples/s")
    assert "this server ends with its job" in shells[1].start("server 0").fail()
