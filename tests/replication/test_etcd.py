"""Clusters whose coordinator is in etcd, where no single process matters."""

from counters import Counters
from etcd_members import Etcd
from replicated import Cluster, shares


def test_the_coordinators_server_and_etcds_leader_die(work, etcd):
    cluster = Cluster(work, 3, etcd=etcd)
    counters = Counters(work, cluster.endpoints)
    first = cluster.at(etcd.coordinator())
    first.kill(loses_folder=True)
    counters.await_steps()
    assert etcd.coordinator() != first.address
    first.start()
    cluster.settle()

    etcd.kill(etcd.leader())
    next(one for one in cluster.servers if one is not first).kill(loses_folder=True)
    counters.await_steps()
    assert set(shares(cluster.settle()).values()) == {(12, 12)}
    counters.finish()


def test_training_goes_on_while_etcd_is_away_and_a_failover_waits_for_it(work, etcd):
    cluster = Cluster(work, 3, etcd=etcd)
    counters = Counters(work, cluster.endpoints)
    leader = cluster.at(etcd.coordinator())
    for index in range(3):
        etcd.kill(index)
    for server in cluster.servers:
        server.run.await_log("etcd")
    # These outlast the primaries' leases.
    counters.await_steps(300)
    next(one for one in cluster.servers if one is not leader).kill(loses_folder=True)
    leader.run.await_log("failovers and moves wait")
    for index in range(3):
        etcd.start(index)
    counters.finish()
    assert cluster.settle()["under_replicated"] == 0


def test_tls_and_a_password(work):
    etcd = Etcd(work, uses_tls=True)
    etcd.require_user("trainer", "s3cret-word")
    work.environment |= etcd.variables
    cluster = Cluster(work, 2, etcd=etcd)
    counters = Counters(work, cluster.endpoints)
    counters.finish()

    commands = [["serve", "--listen", "127.0.0.1:0"], ["status"], ["drain", cluster[0].address]]
    for command in commands:
        run = work.start(*command, "--coordinator", etcd.url, PARASHARD_ETCD_PASSWORD="wr0ng-word")
        assert "PARASHARD_ETCD_PASSWORD" in run.fail()
        assert "wr0ng-word" not in run.stderr
    stranger = {"PARASHARD_ETCD_CERT": "", "PARASHARD_ETCD_KEY": ""}
    assert (
        "PARASHARD_ETCD_CERT" in work.start("status", "--coordinator", etcd.url, **stranger).fail()
    )
