"""`parashard launch`, on one node and on several."""

import json
import signal

import pytest

from click_data import write_pair_job
from harness import PARASHARD, wait_until
from shells import IMPATIENT

# Each process has a child of its own, and both ignore the polite signals.
STUBBORN = "trap '' INT TERM; sleep 1000 & touch up.$PADDLE_TRAINER_ID; "
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done; "


def launch(work, *flags, script="env", **variables):
    return work.start("launch", *flags, "sh", "-c", script, **variables)


def variables_in(work, log):
    return dict(line.split("=", 1) for line in work.log(log).splitlines() if "=" in line)


def two_nodes(work):
    return ["--master", f"127.0.0.1:{work.reserve_port()}", "--nnodes", 2]


def await_up(work, count):
    wait_until(lambda: len(list(work.folder.glob("up.*"))) == count)


def test_ranks_count_through_the_nodes_in_order(work):
    nodes = two_nodes(work)
    runs = [launch(work, *nodes, "--rank", 1, "--devices", "4,5"), launch(work, *nodes, "--rank=0")]
    outputs = [run.succeed() for run in runs]
    assert outputs == [work.log("workerlog.1"), work.log("workerlog.0")]
    ranks = [variables_in(work, f"workerlog.{rank}") for rank in range(3)]
    for name, values in {
        "PADDLE_TRAINER_ID": "012",
        "PADDLE_GLOBAL_RANK": "012",
        "PADDLE_TRAINERS_NUM": "333",
        "PADDLE_GLOBAL_SIZE": "333",
        "PADDLE_LOCAL_RANK": "001",
        "PADDLE_RANK_IN_NODE": "001",
        "PADDLE_LOCAL_SIZE": "122",
        "PADDLE_NNODES": "222",
        "FLAGS_selected_gpus": [None, "4", "5"],
        "PADDLE_CURRENT_ENDPOINT": ranks[0]["PADDLE_TRAINER_ENDPOINTS"].split(","),
        "PADDLE_MASTER_ENDPOINT": [ranks[0]["PADDLE_WORKER_ENDPOINT"]] * 3,
        "TRAINING_ROLE": [None] * 3,
    }.items():
        assert [rank.get(name) for rank in ranks] == list(values), name


@pytest.mark.parametrize("devices", ["7,4", "2,0"])
def test_devices_are_mapped_through_the_visible_ones(work, devices):
    launch(work, "--devices", devices, CUDA_VISIBLE_DEVICES="4,5,7").succeed()
    ranks = [variables_in(work, f"workerlog.{rank}") for rank in range(2)]
    assert [rank["FLAGS_selected_gpus"] for rank in ranks] == ["2", "0"]
    # NCCL must see the other ranks' GPUs.
    assert [rank["CUDA_VISIBLE_DEVICES"] for rank in ranks] == ["4,5,7"] * 2


def test_a_device_that_is_hidden_is_refused(work):
    errors = launch(work, "--devices", "4,6", CUDA_VISIBLE_DEVICES="4,5").fail(2)
    assert "--devices is 4,6, but CUDA_VISIBLE_DEVICES is 4,5" in errors


def test_arguments_after_the_program_are_its_own(work):
    work.write("show.py", "import sys, parashard; print(sys.argv[1:])")
    arguments = ["--nnodes", "9", "--", "[a,b]", "", "--help", "train", "two words"]
    assert work.launch("--log_dir=a/b", "show.py", *arguments).succeed() == f"{arguments}\n"
    assert (work.folder / "a/b/workerlog.0").read_text() == f"{arguments}\n"


def test_variables_alone_drive_a_job_whose_nodes_have_one_role_each(work):
    write_pair_job(work)
    job = {"PADDLE_MASTER": f"127.0.0.1:{work.reserve_port()}", "PADDLE_NNODES": "2"}
    command = ["launch", PARASHARD, "train", "job.toml", "--json"]
    trainers = work.start(*command, PADDLE_TRAINER_NUM="2", **job)
    servers = work.start(*command, PADDLE_SERVER_NUM="2", **job)
    assert json.loads(trainers.succeed().splitlines()[-1])["train"]["samples"] == 2000
    assert servers.succeed() == ""
    assert "server 1 is listening" in work.log("serverlog.1")


def test_a_node_starts_its_share_of_the_listed_endpoints(work):
    lists = [
        "--servers",
        "127.0.0.1:7001,127.0.0.2:7001",
        "--trainers",
        "127.0.0.1:7002,127.0.0.2:7002",
    ]
    launch(work, *lists, "--host", "127.0.0.2").succeed()
    assert sorted(path.name for path in work.folder.glob("log/*")) == ["serverlog.1", "workerlog.1"]
    server = variables_in(work, "serverlog.1")
    assert [server[name] for name in ("TRAINING_ROLE", "POD_IP", "PADDLE_PORT")] == [
        "PSERVER",
        "127.0.0.2",
        "7001",
    ]
    assert variables_in(work, "workerlog.1")["PADDLE_PSERVERS_IP_PORT_LIST"] == lists[1]


def test_servers_that_outstay_the_trainers_are_stopped(work):
    script = '[ "$TRAINING_ROLE" = TRAINER ] || sleep 1000'
    run = launch(work, "--run_mode", "ps", script=script, PARASHARD_PEER_TIMEOUT="0.5")
    run.succeed()
    assert "stopping the servers" in run.stderr


@pytest.mark.parametrize("ending", ["success", "failure", "SIGINT", "SIGTERM", "SIGKILL"])
def test_no_child_outlives_the_launcher(work, ending):
    last = {"success": "exit 0", "failure": "[ $PADDLE_TRAINER_ID = 0 ] && wait; echo boom; exit 3"}
    script = STUBBORN + UNTIL_GO + last.get(ending, "")
    run = launch(work, "--nproc_per_node", 2, script=script, PARASHARD_GRACE_PERIOD="0.5")
    await_up(work, 2)
    assert len(work.processes()) >= 5
    if ending in last:
        work.write("go", "")
    else:
        run.process.send_signal(signal.Signals[ending])
    assert run.wait() == {"success": 0, "SIGKILL": -signal.SIGKILL}.get(ending, 1)
    if ending == "failure":
        assert run.stderr.startswith("the end of log/workerlog.1:\nboom\nparashard: rank 1 (pid ")
        assert run.stderr.endswith("exited with status 3\n")
    wait_until(lambda: work.processes() == {})


def test_a_program_that_leaves_its_process_group_dies_with_the_launcher(work):
    run = work.start("launch", "timeout", 1000, "sh", "-c", "touch up.0; sleep 1000")
    await_up(work, 1)
    run.process.kill()
    wait_until(lambda: work.processes() == {})


def test_a_node_of_listed_servers_restarts_them(work):
    lists = ["--servers", "127.0.0.1:7001", "--trainers", "127.0.0.2:7002", "--host", "127.0.0.1"]
    run = launch(work, *lists, "--max_restart", 1, script="[ -e ran ] || ! touch ran")
    run.succeed()
    assert "restarting the job" in run.stderr


# Rank 1 fails in its first two runs, once rank 0 is running.
FLAKY = """
echo run >> runs.$PADDLE_TRAINER_ID
[ $(wc -l < runs.$PADDLE_TRAINER_ID) = 3 ] && exit 0
[ $PADDLE_TRAINER_ID = 0 ] && sleep 1000
until cmp -s runs.0 runs.1; do sleep 0.02; done
exit 7
"""


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("most", [1, 2])
def test_all_nodes_restart_together_a_bounded_number_of_times(work, nodes, most):
    flags = two_nodes(work) if nodes == 2 else ["--nproc_per_node", 2]
    for run in [launch(work, *flags, "--max_restart", most, script=FLAKY) for _ in range(nodes)]:
        assert run.wait() == (0 if most == 2 else 1), run.stderr
        assert run.stderr.count("exited with status 7; restarting the job") == most
        assert ("has had its 1 restart (--max_restart)" in run.stderr) == (most == 1)
    assert (work.folder / "runs.0").read_text() == "run\n" * (most + 1)


@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("victim", [0, 1])
def test_a_lost_launcher_ends_the_job_on_the_other_node(work, blow, victim):
    nodes = [*two_nodes(work), "--max_restart", 5]
    script = "touch up.$PADDLE_TRAINER_ID; sleep 1000"
    runs = [launch(work, *nodes, "--rank", 0, script=script, **IMPATIENT)]
    runs[0].await_log("waiting for node 1 to start")
    runs.append(launch(work, *nodes, "--rank", 1, script=script, **IMPATIENT))
    await_up(work, 2)
    runs.pop(victim).process.send_signal(blow)
    error = runs[0].fail()
    assert ("silent for 3 s" if blow == signal.SIGKILL else "stopped by signal 15") in error
    assert (
        "the master node" if (victim, blow) == (0, signal.SIGKILL) else f"node {victim}"
    ) in error
    wait_until(lambda: work.processes() == {})


def test_a_node_that_never_comes_or_has_the_same_rank_is_named(work):
    run = launch(work, *two_nodes(work), "--rank", 0, PARASHARD_RECOVERY_TIMEOUT="1")
    assert "node 1 did not arrive within 1 s" in run.fail()
    nodes = two_nodes(work)
    for run in [launch(work, *nodes, "--rank", 1) for _ in range(2)]:
        assert "two processes have rank 1" in run.fail(2)


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        ([], {}, "no program"),
        (["absent.py"], {}, "cannot read absent.py"),
        (["--nnodes", 2, "true"], {}, "--master"),
        (["--rank", 1, "true"], {}, "--rank"),
        (["--run_mode", "mpi", "true"], {}, "ps, collective or rpc"),
        (["--run_mode", "rpc", "--server_num", 1, "true"], {}, "--server_num is for ps mode"),
        (["--server_num", 1, "--servers", "127.0.0.1:1", "true"], {}, "Use one"),
        (["--trainer_num", 0, "true"], {}, "no trainer"),
        (["--nproc", 2, "true"], {}, "--nproc"),
        (["true"], {"PADDLE_NPROC_PER_NODE": "two"}, "PADDLE_NPROC_PER_NODE"),
    ],
)
def test_a_wrong_call_is_named_and_starts_nothing(work, arguments, variables, words):
    assert words in work.start("launch", *arguments, **variables).fail(2)
    assert not (work.folder / "log").exists()


def test_the_trainer_that_raised_is_blamed_though_the_others_exit_first(work):
    script = """
import atexit, os, time
atexit.register(lambda: time.sleep(1) if os.environ.get("PADDLE_TRAINER_ID") == "1" else None)
import parashard as ps
ps.connect().sparse_table("items", 1)
if os.environ["PADDLE_TRAINER_ID"] == "1":
    raise KeyError("the real cause")
time.sleep(60)
"""
    error = work.launch("--server_num", 2, "--trainer_num", 2, work.write("job.py", script)).fail()
    assert "the real cause" in error
    assert error.splitlines()[-1].startswith("parashard: trainer 1 ")
