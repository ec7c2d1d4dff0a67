"""Servers and trainers on separate hosts, over an encrypted network that fails."""

import json
import time

import pytest

import counting
from click_data import write_pair_job
from counted_samples import COUNTED, finish_epoch_and_check, write_counted
from harness import PARASHARD, wait_until
from shells import ENDLESS, IMPATIENT, MEMBERS


def host_name(member):
    return member.replace(" ", "-")


def role_of(member, servers):
    kind, rank = member.split()
    job = {"PADDLE_PSERVERS_IP_PORT_LIST": ",".join(servers), "PADDLE_TRAINERS_NUM": "2"}
    if kind == "trainer":
        return job | {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": rank}
    host, _, port = servers[int(rank)].rpartition(":")
    return job | {"TRAINING_ROLE": "PSERVER", "POD_IP": host, "PADDLE_PORT": port}


class Counting:
    """The job of counting.py. By default each member is on a host of its own, known by name."""

    def __init__(
        self, work, hosts, servers=("server-0:6000", "server-1:6000"), log=False, **common
    ):
        self.work = work
        self.hosts = hosts
        self.runs = {}
        self._servers = servers
        self._arguments = [counting.__file__, *(["state"] if log else [])]
        self._common = common
        for member in MEMBERS:
            self.start(member)
        self.await_pushes()

    def start(self, member):
        variables = role_of(member, self._servers) | self._common
        self.runs[member] = self.hosts[member].python(*self._arguments, **variables)

    def pushes(self):
        files = [self.work.folder / f"pushes.{rank}" for rank in (0, 1)]
        return [file.stat().st_size if file.exists() else 0 for file in files]

    def await_pushes(self, more=20):
        """Of each trainer."""
        goals = [count + more for count in self.pushes()]

        def has_advanced():
            for member, run in self.runs.items():
                assert run.process.poll() is None, f"{member}: {run.stderr}"
            return all(count >= goal for count, goal in zip(self.pushes(), goals, strict=True))

        wait_until(has_advanced)

    def finish_exactly(self):
        self.await_pushes()
        self.work.write("stop", "")
        outputs = [self.runs[member].succeed() for member in MEMBERS]
        assert outputs == ["", "", *[f"{sum(self.pushes())}\n"] * 2]


@pytest.fixture
def hosts(network):
    return {member: network.add(host_name(member)) for member in MEMBERS}


@pytest.mark.parametrize("victim", ["server 0", "server 1", "trainer 1"])
def test_a_job_outlasts_a_partition(work, hosts, victim):
    job = Counting(work, hosts)
    hosts[victim].cut_off()
    before = job.pushes()[1]
    time.sleep(10)
    assert job.pushes()[1] <= before + counting.IN_FLIGHT, "the partition did not hold up the job"
    hosts[victim].plug_in()
    job.finish_exactly()


@pytest.mark.parametrize("victim", ["trainer 0", "trainer 1"])
def test_an_async_job_goes_on_without_a_trainer_that_is_cut_off(work, hosts, victim):
    write_counted(work)
    flags = [f"--set={setting}" for setting in (*COUNTED, ENDLESS)]
    servers = ["server-0:6000", "server-1:6000"]
    runs = {
        member: hosts[member].start("train", "job.toml", *flags, **role_of(member, servers))
        for member in MEMBERS
    }
    trainers = [runs["trainer 0"], runs["trainer 1"]]
    (survivor,) = (run for run in trainers if run is not runs[victim])
    trainers[0].await_log("samples/s")
    hosts[victim].cut_off()
    survivor.await_log("going on with 1 trainer ")
    survivor.await_log("samples/s")
    hosts[victim].plug_in()
    trainers[0].await_log("going on with 2 trainers")
    for run in trainers:
        run.process.terminate()
    finish_epoch_and_check(work, "".join(run.fail() for run in trainers), *COUNTED)


def test_a_job_outlasts_packet_loss(work, hosts):
    for host in hosts.values():
        host.lose_packets(percent=5)
    job = Counting(work, hosts)
    while min(host.packets_lost() for host in hosts.values()) < 100:
        job.await_pushes()
    job.finish_exactly()


@pytest.mark.parametrize("victim", ["server 0", "server 1"])
def test_a_server_comes_back_on_a_new_address(work, network, hosts, victim):
    job = Counting(work, hosts, log=True)
    # As with a deleted pod, not even the end of its connections gets out.
    hosts[victim].cut_off()
    job.runs[victim].process.kill()
    job.runs[victim].wait()
    hosts[victim] = network.add(host_name(victim))
    job.start(victim)
    job.finish_exactly()


def test_a_name_that_is_slow_to_resolve_holds_up_no_other_connection(work, network):
    host = network.add("alone")
    host.ask_a_silent_name_server()
    host.start("serve", "--listen", "alone:6000").await_output("listening on")
    run = host.start("status", "--json", "unpublished:6000", "alone:6000")
    run.fail()
    states = [report["state"] for report in json.loads(run.stdout)["servers"]]
    assert states == ["unreachable", "ready"]


def test_ranks_wait_for_the_name_of_rank_0(work, network):
    script = "import parashard.distributed as dist; dist.init_parallel_env(); dist.barrier()"
    job = {"PADDLE_MASTER": "first:6170", "PADDLE_TRAINERS_NUM": "2"}
    early = network.add("second").python("-c", script, PADDLE_TRAINER_ID="1", **job)
    early.await_log("cannot resolve first")
    network.add("first").python("-c", script, PADDLE_TRAINER_ID="0", **job).succeed()
    early.succeed()


@pytest.mark.parametrize(
    ("victim", "log"),
    [("server 0", False), ("server 1", False), ("server 1", True), ("trainer 1", False)],
)
def test_a_lasting_partition_ends_the_job_with_the_peers_name(work, hosts, victim, log):
    job = Counting(work, hosts, log=log, PARASHARD_RECOVERY_TIMEOUT="15", **IMPATIENT)
    hosts[victim].cut_off()
    last_lines = {member: run.fail().splitlines()[-1] for member, run in job.runs.items()}
    del last_lines[victim]
    assert all(victim in line for line in last_lines.values()), last_lines


@pytest.mark.parametrize(
    ("name", "bound"), [("localhost", "127.0.0.1"), ("alone", "10.77.0.1"), ("[::1]", "[::1]")]
)
def test_servers_may_be_known_by_name_or_by_ipv6(work, network, name, bound):
    host = network.add("alone")
    servers = [f"{name}:6000", f"{name}:6001"]
    job = Counting(work, dict.fromkeys(MEMBERS, host), servers, PARASHARD_TRANSPORT="tcp")
    assert {f"{bound}:6000", f"{bound}:6001"} <= host.listening()
    job.finish_exactly()


@pytest.mark.parametrize(
    ("listen", "bound"), [("0.0.0.0", "0.0.0.0:6000"), ("0.0.0.0:7000", "0.0.0.0:7000")]
)
def test_a_server_listens_on_one_address_and_is_known_by_another(work, hosts, listen, bound):
    servers = [hosts["server 0"], hosts["server 1"]]
    if listen == bound:
        for host in servers:
            host.forward_port(6000, 7000)
    job = Counting(work, hosts, PARASHARD_LISTEN=listen, PARASHARD_DATA_PORT="6001")
    assert [host.listening() - {"0.0.0.0:6001"} for host in servers] == [{bound}] * 2
    job.finish_exactly()


def test_launchers_on_three_hosts_outlast_a_partition_bit_for_bit(work, network):
    write_pair_job(work)
    settings = ["train.mode=sync", "train.epochs=300", "train.shuffle=global"]
    train = [PARASHARD, "train", "job.toml", "--json", *(f"--set={one}" for one in settings)]
    shares = [["--server_num=1", "--trainer_num=1"], ["--server_num=1"], ["--trainer_num=1"]]
    nodes = [network.add(f"node{rank}", is_loopback_to_itself=True) for rank in range(3)]
    runs = [
        node.start("launch", "--master=node0:6170", "--nnodes=3", f"--rank={rank}", *share, *train)
        for rank, (node, share) in enumerate(zip(nodes, shares, strict=True))
    ]
    runs[0].await_output("epoch 2/")
    nodes[1].cut_off()
    time.sleep(10)
    assert "epoch 300/" not in runs[0].stdout
    nodes[1].plug_in()
    outputs = [run.succeed() for run in runs]
    undisturbed = work.train(*settings, "checkpoint.dir=undisturbed")
    assert json.loads(outputs[0].splitlines()[-1])["test"] == undisturbed["test"]
    exported = []
    for folder in ("model", "undisturbed"):
        work.checkpoint("export", folder, f"{folder}.safetensors").succeed()
        exported.append((work.folder / f"{folder}.safetensors").read_bytes())
    assert exported[0] == exported[1]


def test_a_launcher_that_is_cut_off_ends_the_job_with_its_name(work, network):
    nodes = [network.add(f"node{rank}") for rank in range(2)]
    flags = ["--master=node0:6170", "--nnodes=2", "sh", "-c", "echo up; sleep 1000"]
    runs = [node.start("launch", *flags, **IMPATIENT) for node in nodes]
    for run in runs:
        run.await_output("up")
    nodes[1].cut_off()
    assert "node 1 " in runs[0].fail()
    assert "the master node" in runs[1].fail()
