"""Runs the built `parashard` as a user would, and keeps track of its processes."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
PARASHARD = ROOT / "bazel-bin/tools/cli/parashard"
IMPORTABLE = [
    "bazel-bin/python/site",
    "tests",
    "tests/distributed",
    "tests/object_storage",
    "tests/tables",
    "tests/pytorch",
    "tests/pytorch/gpu",
    "tests/pytorch/layers",
    "tests/pytorch/optimizers",
    "tests/pytorch/trainers",
]

# Only a hang takes this long.
PATIENCE = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def freeze(pid):
    """Returns once every thread has stopped, which takes a moment after the signal."""
    os.kill(pid, signal.SIGSTOP)

    def is_stopped(task):
        with contextlib.suppress(OSError):
            return "State:\tT" in (task / "status").read_text()
        return True

    wait_until(lambda: all(map(is_stopped, Path(f"/proc/{pid}/task").iterdir())))


class Run:
    """A process whose output goes to files, so that it can be read at any time."""

    def __init__(self, command, folder, environment, name):
        self._out = folder / f".{name}.out"
        self._err = folder / f".{name}.err"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    def wait(self):
        return self.process.wait(PATIENCE)

    def succeed(self):
        assert self.wait() == 0, self.stderr
        return self.stdout

    def fail(self, status=1):
        assert self.wait() == status, self.stderr
        return self.stderr

    def await_output(self, text):
        wait_until(lambda: text in self.stdout or self.process.poll() is not None)
        assert text in self.stdout, self.stderr

    def await_sleep(self):
        status = Path(f"/proc/{self.process.pid}/status")
        wait_until(lambda: "State:\tS" in status.read_text())

    def await_log_or_end(self, text):
        wait_until(lambda: text in self.stderr or self.process.poll() is not None)

    def await_log(self, text):
        self.await_log_or_end(text)
        assert text in self.stderr


class Workspace:
    """A folder to work in, with a secret of its own."""

    def __init__(self, folder):
        self.folder = folder
        engines = ("SLURM_", "OMPI_", "PMIX_", "TORCHELASTIC_")
        foreign = ("PADDLE_", "PARASHARD_", "TRAINING_ROLE", "POD_IP", "AWS_", *engines)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.environment["XDG_CONFIG_HOME"] = str(folder / ".config")
        self.environment["XDG_STATE_HOME"] = str(folder / ".state")
        self.environment["PYTHONPATH"] = ":".join(str(ROOT / path) for path in IMPORTABLE)
        # As the installed command has it.
        self.environment["_PARASHARD_PYTHON"] = sys.executable
        self.environment["OPENBLAS_NUM_THREADS"] = "1"
        self.environment["OMP_NUM_THREADS"] = "1"
        self.environment["AWS_EC2_METADATA_DISABLED"] = "true"
        self._runs = []
        self._ports = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *command, **variables):
        self._runs.append(Run(command, self.folder, self.environment | variables, len(self._runs)))
        return self._runs[-1]

    def start(self, *arguments, file_limit=None, **variables):
        limit = ["prlimit", f"--fsize={file_limit}"] if file_limit else []
        return self.run(*limit, PARASHARD, *arguments, **variables)

    def python(self, *arguments, python=sys.executable, **variables):
        return self.run(python, "-u", *arguments, **variables)

    def launch(self, *arguments, **variables):
        return self.python("-m", "parashard.distributed.launch", *arguments, **variables)

    def serve(self, *arguments, **variables):
        """Gives a server's process and its address."""
        run = self.start("serve", "--listen", "127.0.0.1:0", *arguments, **variables)
        run.await_output("\n")
        return run, run.stdout.split()[-1]

    def row(self, folder, key, table):
        return json.loads(self.checkpoint("get", folder, key, "--table", table).succeed())

    def log(self, name):
        return (self.folder / "log" / name).read_text()

    def start_training(self, *settings, servers=2, trainers=2, resume=False, **variables):
        flags = ["--server_num", servers, "--trainer_num", trainers, "--json"]
        flags += [f"--set={setting}" for setting in settings]
        flags += ["--resume"] if resume else []
        return self.start("train", "job.toml", *flags, **variables)

    def train(self, *settings, **options):
        return json.loads(self.start_training(*settings, **options).succeed())

    def predict(self, *arguments):
        output = self.start("predict", "job.toml", *arguments).succeed()
        return [float(line) for line in output.splitlines()]

    def reserve_port(self, port=0):
        """A port that a server can bind, but that the kernel gives to no one else."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._ports.append(holder)
        holder.bind(("127.0.0.1", port))
        return holder.getsockname()[1]

    def reserve_ports(self, count):
        """The first of `count` ports in a row."""
        while True:
            taken = {holder.getsockname()[1] for holder in self._ports}
            first = self.reserve_port()
            rest = range(first + 1, first + count)
            with contextlib.suppress(OSError, OverflowError):
                if taken.isdisjoint(rest) and all(self.reserve_port(port) for port in rest):
                    return first

    def processes(self):
        """The environments of all live processes that began here, by process id."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                entries = path.read_bytes().decode(errors="replace").split("\0")
                if f"XDG_CONFIG_HOME={self.environment['XDG_CONFIG_HOME']}" in entries:
                    found[int(path.parent.name)] = dict(
                        e.split("=", 1) for e in entries if "=" in e
                    )
        return found

    def pid_of(self, member):
        """The process id of "server 1" or "trainer 0" in a local cluster, or None."""
        for pid, variables in self.processes().items():
            if variables.get("TRAINING_ROLE") == "PSERVER":
                address = f"{variables['POD_IP']}:{variables['PADDLE_PORT']}"
                index = variables["PADDLE_PSERVERS_IP_PORT_LIST"].split(",").index(address)
                name = f"server {index}"
            else:
                name = f"trainer {variables.get('PADDLE_TRAINER_ID')}"
            if name == member:
                return pid
        return None

    def checkpoint(self, *arguments):
        return self.start("checkpoint", *arguments)

    def versions(self, folder="model"):
        return sorted(path.name for path in (self.folder / folder).glob("version-??????"))

    def close(self):
        for run in self._runs:
            run.process.kill()
            run.process.wait()
        for holder in self._ports:
            holder.close()
