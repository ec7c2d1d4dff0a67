"""Runs the built `parashard` as a user would, and keeps track of its processes."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

PARASHARD = Path(__file__).parents[2] / "bazel-bin/tools/cli/parashard"

# Only a hang takes this long.
PATIENCE = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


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

    def await_log(self, text):
        wait_until(lambda: text in self.stderr or self.process.poll() is not None)
        assert text in self.stderr


class Workspace:
    """A folder to work in, with a secret of its own."""

    def __init__(self, folder):
        self.folder = folder
        foreign = ("PADDLE_", "PARASHARD_", "TRAINING_ROLE", "POD_IP")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.environment["XDG_CONFIG_HOME"] = str(folder / ".config")
        self._runs = []
        self._ports = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def start(self, *arguments, file_limit=None, **variables):
        limit = ["prlimit", f"--fsize={file_limit}"] if file_limit else []
        run = Run(
            [*limit, PARASHARD, *arguments],
            self.folder,
            self.environment | variables,
            len(self._runs),
        )
        self._runs.append(run)
        return run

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

    def reserve_port(self):
        """A port that a server can bind, but that the kernel gives to no one else."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self._ports.append(holder)
        return holder.getsockname()[1]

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
