"""A cluster on etcd under load: a primary is cut off, and two hundred faults come in a row."""

import collections
import os
import random
import time

from counters import Counters
from etcd_members import Etcd
from harness import wait_until
from replicated import Cluster, Server

FAULTS = int(os.environ.get("PARASHARD_SOAK_FAULTS", "200"))
# Longer than the silence after which a server is replaced, and shorter.
LONG, SHORT = (5.5, 7), (0.1, 3)

# Each key has a thread, so the keys of a server that is in reach wait for no others.
READER = """
import concurrent.futures, pathlib, sys, time
import parashard as ps

table = ps.connect(sys.argv[1]).table("counts")

def read(key):
    table.pull([key])
    print("reading")
    while True:
        is_written = pathlib.Path("written").exists()
        row = table.pull([key])[0, 0]
        if is_written:
            return row
        time.sleep(0.02)

with concurrent.futures.ThreadPoolExecutor(32) as pool:
    print(*{f"row={row}" for row in pool.map(read, range(32))})
"""
WRITER = """
import sys
import parashard as ps

table = ps.connect(sys.argv[1]).sparse_table("counts", 1)
table.assign(range(32), [[float(sys.argv[2])]] * 32)
"""


class Site:
    """Servers on hosts of their own. etcd and the operator share another."""

    def __init__(self, work, network, count, *flags):
        self.control = network.add("control")
        self.hosts = [network.add(f"server{index}") for index in range(count)]
        self.etcd = Etcd(work, self.control)
        servers = [Server(work, host.name, host) for host in self.hosts]
        self.cluster = Cluster(work, servers, *flags, etcd=self.etcd, operator=self.control)

    def kill(self, server, _):
        server.kill(loses_folder=True)
        server.start()

    def freeze(self, server, seconds):
        server.freeze()
        time.sleep(seconds)
        server.thaw()

    def cut(self, server, seconds):
        server.host.cut_off()
        time.sleep(seconds)
        server.host.plug_in()


def test_a_deposed_primary_gives_no_stale_row(work, network):
    site = Site(work, network, 3)
    site.control.python("-c", WRITER, site.etcd.url, 1).succeed()
    # The reader is cut off with the primary, so it keeps its old map and goes on asking there.
    host = site.hosts[1]
    reader = host.python("-c", READER, site.etcd.url)
    wait_until(lambda: reader.stdout.count("reading") == 32)
    host.cut_off()
    site.control.python("-c", WRITER, site.etcd.url, 2).succeed()
    work.write("written", "")
    reader.await_log("waiting, as")
    host.plug_in()
    assert reader.succeed().splitlines()[-1] == "row=2.0"


def test_every_total_is_exact_after_two_hundred_faults(work, network):
    site = Site(work, network, 4)
    cluster, etcd = site.cluster, site.etcd
    # Two of the clients are cut off when their hosts' servers are.
    counters = Counters(work, cluster.endpoints, [site.control, *site.hosts[:2]], pause=0.02)
    cluster.settle()
    seed = int(os.environ.get("PARASHARD_SOAK_SEED", random.randrange(1 << 32)))
    print(f"PARASHARD_SOAK_SEED={seed}")
    draw = random.Random(seed)
    faults = collections.Counter()
    while faults.total() < FAULTS:
        # In a quarter of the rounds, etcd is electing a leader just when a server fails.
        lost_member = etcd.leader() if draw.random() < 0.25 else None
        server = draw.choice(cluster.servers)
        fault = draw.choice([site.kill, site.freeze, site.cut])
        seconds = draw.uniform(*draw.choice([LONG, SHORT]))
        is_coordinator = server.address == etcd.coordinator()
        print(
            faults.total(),
            fault.__name__,
            server.address,
            f"{seconds:.1f}",
            lost_member,
            is_coordinator,
        )
        if lost_member is not None:
            etcd.kill(lost_member)
            faults["etcd's leader"] += 1
        fault(server, seconds)
        faults[fault.__name__ + " of the coordinator" * is_coordinator] += 1
        if lost_member is not None:
            etcd.start(lost_member)
            etcd.await_health()
        counters.await_steps()
        # Two replicas outlast one fault at a time.
        status = cluster.settle(has_changed=fault == site.kill)
    counters.finish()
    print(dict(sorted(faults.items())), f"and {status['map_version']:,} versions of the map")
    print(f"{counters.steps.sum():,} pushes of {counters.counts.sum():,} keys")
