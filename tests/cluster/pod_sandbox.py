"""The namespaces of one pod: a network of its own, on a bridge in the tests' own namespace."""

import contextlib
import http.client
import os
import subprocess
from pathlib import Path

from harness import PATIENCE, wait_until

_BRIDGE = "pods"
_SUBNET = "10.244.0"
# Where pods reach the tests' own processes.
GATEWAY = f"{_SUBNET}.1"
_GROUP = 7


def _ip(line, inside=()):
    subprocess.run([*inside, "ip", *line.split()], check=True)


def _only_child(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text()
    return int(children) if children else None


@contextlib.contextmanager
def bridge():
    _ip(f"link add {_BRIDGE} group {_GROUP} up type bridge")
    try:
        _ip(f"address add {GATEWAY}/24 dev {_BRIDGE}")
        yield
    finally:
        # A pod's link would otherwise last until its closed connections have timed out.
        _ip(f"link delete group {_GROUP}")


class Sandbox:
    """`number`, from 2 to 254, gives its address."""

    def __init__(self, number, host_name):
        self.address = f"{_SUBNET}.{number}"
        # All processes in the sandbox end with this one, and it ends with the tests at the latest.
        holding = ["unshare", "--net", "--uts", "--pid", "--fork", "cat"]
        self._holder = subprocess.Popen(holding, stdin=subprocess.PIPE)
        first = wait_until(lambda: _only_child(self._holder.pid))
        self.inside = ["nsenter", f"--target={first}", "--net", "--uts", "--pid"]
        _ip(f"link add pod{number} group {_GROUP} type veth peer eth0 netns {first}")
        _ip(f"link set pod{number} up master {_BRIDGE}")
        for line in "link set lo up", "link set eth0 up", f"address add {self.address}/24 dev eth0":
            _ip(line, self.inside)
        subprocess.run([*self.inside, "hostname", host_name], check=True)

    def signal(self, run, number):
        """Signals the confined process of a command line that begins with `inside`."""
        with contextlib.suppress(OSError):
            confining = _only_child(run.process.pid)
            if confined := confining and _only_child(confining):
                os.kill(confined, number)
                return True
        return False

    def fetch(self, port, path, headers=None):
        """The status and the text of an HTTP reply, or None if there is none."""
        connection = http.client.HTTPConnection(self.address, port, timeout=5)
        with contextlib.suppress(OSError), contextlib.closing(connection):
            connection.request("GET", path, headers=headers or {})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        return None

    def close(self):
        self._holder.stdin.close()
        self._holder.wait(PATIENCE)
