"""Jobs under a real Slurm, mpirun and torchrun, each over two hosts."""

import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest

from click_data import write_pair_job
from harness import PARASHARD, ROOT, wait_until
from shells import ENDLESS, IMPATIENT
from slurm import Slurm

# A global shuffle makes the trainers connect to each other too.
SETTINGS = ["train.mode=sync", "train.shuffle=global"]
TRAIN = [PARASHARD, "train", "job.toml", "--json", *(f"--set={one}" for one in SETTINGS)]

PEERS = """
import os, socket
import numpy as np
from parashard import distributed as dist

assert not [name for name in os.environ if name.startswith("PADDLE_") and name != "PADDLE_MASTER"]
rank, size = dist.get_rank(), dist.get_world_size()
dist.init_parallel_env()
dist.rpc.init_rpc(f"worker{rank}")
total = np.array([rank + 1])
dist.all_reduce(total)
hosts = [dist.rpc.rpc_sync(f"worker{other}", socket.gethostname) for other in range(size)]
dist.rpc.shutdown()
os.write(1, f"rank {rank} of {size}: {total[0]} {sorted(hosts)}\\n".encode())
"""


def torch_python():
    return os.environ["PARASHARD_TORCH_PYTHON"]


class Job:
    """The commands that together run an engine's tasks."""

    def __init__(self, *runs):
        self._runs = runs

    @property
    def stderr(self):
        return "".join(run.stderr for run in self._runs)

    def succeed(self):
        assert {run.wait() for run in self._runs} == {0}, self.stderr
        return "".join(run.stdout for run in self._runs)

    def fail(self):
        assert all(run.wait() for run in self._runs), self.stderr
        return self.stderr

    def await_log(self, text):
        wait_until(lambda: text in self.stderr or self._runs[0].process.poll() is not None)
        assert text in self.stderr


class Engine:
    """`start` runs `each` tasks on each of the two `nodes`."""

    def __init__(self, nodes, start):
        self.nodes = nodes
        self.start = start


def two_nodes(network):
    return [network.add(f"node0{i}", is_loopback_to_itself=True) for i in (1, 2)]


@pytest.fixture
def slurm(work, network):
    started = Slurm(work, network)
    yield started
    started.close()


@pytest.fixture
def srun(slurm):
    def start(*command, each=2, **variables):
        return Job(slurm.run("srun", "-N2", f"--ntasks-per-node={each}", *command, **variables))

    return Engine(slurm.nodes, start)


def mpirun_command():
    program = Path(os.environ["PARASHARD_CLUSTER_ENV"]) / "bin/mpirun"
    return [program, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]


@pytest.fixture
def mpirun(work, network):
    nodes = two_nodes(network)
    # It takes the place of ssh.
    agent = work.write("enter", f'#!/bin/sh\nshift\nexec {shlex.join(nodes[1].entry)} sh -c "$*"\n')
    agent.chmod(0o755)

    def start(*command, each=2, **variables):
        variables = {"PADDLE_MASTER": "node01:6170"} | variables
        flags = ["--prtemca", "plm_ssh_agent", agent, "-n", 2 * each]
        flags += ["--host", f"node01:{each},node02:{each}"]
        flags += [word for name in variables for word in ("-x", name)]
        return Job(nodes[0].run(*mpirun_command(), *flags, *command, **variables))

    return Engine(nodes, start)


def torchrun_command():
    return [Path(torch_python()).with_name("torchrun"), "--no-python"]


@pytest.fixture
def torchrun(network):
    nodes = two_nodes(network)

    def start(*command, each=2, **variables):
        flags = ["--nnodes=2", f"--nproc-per-node={each}", "--master-addr=node01"]
        return Job(
            *(
                node.run(*torchrun_command(), *flags, f"--node-rank={rank}", *command, **variables)
                for rank, node in enumerate(nodes)
            )
        )

    return Engine(nodes, start)


@pytest.fixture(params=["srun", "mpirun", "torchrun"])
def engine(request, work):
    write_pair_job(work)
    return request.getfixturevalue(request.param)


def local_result(work, trainers):
    return work.train(*SETTINGS, "checkpoint.dir=local", trainers=trainers)["test"]


def task_pid(work, rank):
    """That of the command that the engine has started, and not of its children."""
    names = ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
    (pid,) = [
        pid
        for pid, variables in work.processes().items()
        if any(variables.get(name) == str(rank) for name in names)
        and "TRAINING_ROLE" not in variables
        and Path(f"/proc/{pid}/comm").read_text() == "parashard\n"
    ]
    return pid


def test_the_tasks_train_what_a_local_cluster_does(work, engine):
    job = engine.start(*TRAIN, "--server_num=2")
    assert json.loads(job.succeed())["test"] == local_result(work, 4)
    assert job.stderr.count("on 2 servers and 4 trainers") == 1
    assert work.versions() == work.versions("local") != []


def test_the_tasks_are_the_trainers_of_listed_servers(work, engine):
    listed = {"PADDLE_PSERVERS_IP_PORT_LIST": "node01:6000,node02:6000"}
    role = listed | {"TRAINING_ROLE": "PSERVER", "PADDLE_PORT": "6000", "PADDLE_TRAINERS_NUM": "4"}
    servers = [node.run(*TRAIN, POD_IP=node.name, **role) for node in engine.nodes]
    assert json.loads(engine.start(*TRAIN, **listed).succeed())["test"] == local_result(work, 4)
    assert [server.succeed() for server in servers] == ["", ""]


def test_collectives_and_rpc_find_their_ranks(work, engine):
    output = engine.start(sys.executable, work.write("peers.py", PEERS)).succeed()
    hosts = ["node01", "node01", "node02", "node02"]
    assert sorted(output.splitlines()) == [f"rank {rank} of 4: 10 {hosts}" for rank in range(4)]


def test_a_pytorch_script_trains_under_one_launcher_a_task(work, engine):
    script = [torch_python(), ROOT / "examples/deepfm.py"]
    job = engine.start(PARASHARD, "launch", "--server_num=1", "--trainer_num=1", *script, each=1)
    (auc,) = re.findall(r"test AUC (\S+)", job.succeed())
    assert float(auc) > 0.7
    logs = sorted(path.name for path in (work.folder / "log").iterdir())
    assert logs == ["serverlog.0", "serverlog.1", "workerlog.0", "workerlog.1"]


def test_a_pytorch_script_trains_as_the_tasks_themselves(work, engine):
    engine.nodes[1].start("serve", "--listen=node02:6000").await_output("listening")
    script = [torch_python(), ROOT / "examples/deepfm.py"]
    job = engine.start(*script, each=1, PADDLE_PSERVERS_IP_PORT_LIST="node02:6000")
    (auc,) = re.findall(r"test AUC (\S+)", job.succeed())
    assert float(auc) > 0.7


def test_a_script_with_no_servers_is_refused(engine):
    errors = engine.start(sys.executable, "-c", "import parashard; parashard.connect()").fail()
    assert "one of 4 ranks, but no servers are named" in errors


def test_a_killed_trainer_ends_the_job_with_its_name(work, engine):
    settings = [ENDLESS, "train.mode=sync", "train.max_restarts=0"]
    job = engine.start(*TRAIN, *(f"--set={setting}" for setting in settings))
    job.await_log("epoch 2/")
    os.kill(work.pid_of("trainer 3"), signal.SIGKILL)
    assert re.search(r"in task 3, trainer 3 \(pid \d+\) was killed by signal 9", job.fail())
    wait_until(lambda: not work.pid_of("trainer 0") and not work.pid_of("server 0"))


def test_a_killed_task_ends_the_job_with_its_name(work, srun):
    """mpirun and torchrun would end the job themselves, but srun leaves that to the tasks."""
    write_pair_job(work)
    job = srun.start(*TRAIN, f"--set={ENDLESS}", **IMPATIENT)
    job.await_log("epoch 2/")
    os.kill(task_pid(work, 2), signal.SIGKILL)
    errors = [line for line in job.fail().splitlines() if line.startswith("parashard:")]
    assert len(errors) == 3
    assert all(re.search("(task|trainer) 2 .*silent for 3 s", line) for line in errors), errors


def test_the_sbatch_example_trains(work, slurm):
    write_pair_job(work)
    path = f"{PARASHARD.parent}:{os.environ['PATH']}"
    script = ROOT / "tools/deploy/train.sbatch"
    batch = slurm.run("sbatch", "--wait", "--parsable", script, "job.toml", "--json", PATH=path)
    status = batch.wait()
    output = (work.folder / f"parashard-{batch.stdout.strip()}.out").read_text()
    assert status == 0, output
    assert "on 2 servers and 4 trainers" in output
    (result,) = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert result["train"]["samples"] == 2000
    assert work.versions() != []


@pytest.mark.parametrize(
    "gpus", ["--gpus-per-node=2", "--gpus-per-task=1", "--gres=gpu:2 --gpu-bind=single:1"]
)
def test_the_sbatch_example_lets_each_task_see_its_nodes_gpus_and_take_its_own(work, slurm, gpus):
    write_pair_job(work)
    path = f"{PARASHARD.parent}:{os.environ['PATH']}"
    settings = [f"--set={one}" for one in (ENDLESS, "train.use_ps_gpu=true", "train.device=cpu")]
    script = [ROOT / "tools/deploy/train.sbatch", "job.toml", *settings]
    slurm.run("sbatch", *gpus.split(), *script, PATH=path).succeed()

    def trainers():
        return sorted(
            (one["SLURM_PROCID"], one["CUDA_VISIBLE_DEVICES"], one["FLAGS_selected_gpus"])
            for one in work.processes().values()
            if one.get("TRAINING_ROLE") == "TRAINER"
        )

    wait_until(lambda: len(trainers()) == 4)
    assert trainers() == [(str(task), "0,1", str(task % 2)) for task in range(4)]


def test_a_launcher_that_is_bound_to_one_gpu_takes_that_one(work, srun):
    show = "echo $SLURM_GPUS_ON_NODE $CUDA_VISIBLE_DEVICES $FLAGS_selected_gpus"
    command = [PARASHARD, "launch", "--devices=0,1", "sh", "-c", show]
    srun.start("--gpus-per-task=1", *command).succeed()
    logs = [work.log(f"workerlog.{rank}") for rank in range(4)]
    assert logs == ["2 0 0\n", "2 1 0\n"] * 2


def test_a_batch_script_is_not_a_task(work, slurm):
    write_pair_job(work)
    command = shlex.join(map(str, [*TRAIN, "--trainer_num=3"]))
    files = ["--output=result", "--error=errors"]
    slurm.run("sbatch", "--wait", "-N2", "-n4", *files, "--wrap", command).succeed()
    assert json.loads((work.folder / "result").read_text())["test"] == local_result(work, 3)


def test_the_tasks_of_a_step_can_be_jobs_of_their_own(work, srun):
    write_pair_job(work)
    script = shlex.join(map(str, TRAIN)) + " --set checkpoint.dir=model-$SLURM_PROCID"
    output = srun.start("sh", "-c", script, each=1, PARASHARD_ENGINE="none").succeed()
    assert [json.loads(line)["test"] for line in output.splitlines()] == [local_result(work, 1)] * 2


def test_the_tasks_of_a_step_can_run_one_job_after_another(work, srun):
    write_pair_job(work)
    script = f"for i in 1 2 3; do {shlex.join(map(str, TRAIN))} --set checkpoint.dir=m$i; done"
    output = srun.start("sh", "-ec", script).succeed()
    assert [json.loads(line)["test"] for line in output.splitlines()] == [local_result(work, 4)] * 3


def test_torchrun_inside_a_slurm_step_gives_the_ranks(work, srun):
    write_pair_job(work)
    flags = ["--nnodes=2", "--nproc-per-node=2", "--master-addr=node01"]
    script = f"{shlex.join(map(str, torchrun_command() + flags))} --node-rank=$SLURM_PROCID "
    job = srun.start("sh", "-c", script + shlex.join(map(str, TRAIN)), each=1)
    assert json.loads(job.succeed())["test"] == local_result(work, 4)


def test_mpirun_over_several_hosts_asks_for_the_master(work, mpirun):
    write_pair_job(work)
    assert "Set PADDLE_MASTER to its host" in mpirun.start(*TRAIN, PADDLE_MASTER="").fail()


@pytest.mark.parametrize("name", ["mpirun", "torchrun"])
def test_jobs_on_one_host_need_no_variable_and_run_side_by_side(work, network, name):
    write_pair_job(work)
    host = network.add("alone")
    command = {
        "mpirun": [*mpirun_command(), "-n", 2],
        "torchrun": [*torchrun_command(), "--standalone", "--nproc-per-node=2"],
    }[name]
    runs = [host.run(*command, *TRAIN, f"--set=checkpoint.dir={folder}") for folder in "ab"]
    assert [json.loads(run.succeed())["test"] for run in runs] == [local_result(work, 2)] * 2
