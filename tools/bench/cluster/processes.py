"""A cluster of `parashard serve` processes on loopback, with its etcd."""

import contextlib
import ctypes
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

PATIENCE = 300


class Cluster(contextlib.ExitStack):
    """Its processes and folders end with it."""

    def __init__(self, parashard: str, folder: str, servers: int, flags: list[str]) -> None:
        super().__init__()
        self._parashard = parashard
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self.callback(shutil.rmtree, self._folder)
        self._etcd = [self._reserve_address() for _ in range(3)]
        self.url = f"etcd://{','.join(self._etcd)}/bench"
        self._flags = [f"--coordinator={self.url}", f"--servers={servers}", *flags]
        self._first_servers = servers
        self.servers: dict[str, subprocess.Popen[bytes]] = {}  # By address.

    def start(self) -> None:
        peers = [f"http://{self._reserve_address()}" for _ in self._etcd]
        for index, (address, peer) in enumerate(zip(self._etcd, peers, strict=True)):
            self._run(
                os.environ["PARASHARD_ETCD"],
                f"--name={index}",
                f"--data-dir={self._folder}/etcd-{index}",
                f"--listen-client-urls=http://{address}",
                f"--advertise-client-urls=http://{address}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                "--initial-cluster=" + ",".join(f"{i}={url}" for i, url in enumerate(peers)),
            )
        for _ in range(self._first_servers):
            self.add_server()
        self.settle()

    def add_server(self) -> str:
        address = self._reserve_address()
        where = [f"--listen={address}", f"--dir={self._folder / address}"]
        self.servers[address] = self._run(self._parashard, "serve", *where, *self._flags)
        return address

    def remove_server(self, address: str) -> None:
        process = self.servers.pop(address)
        process.kill()
        process.wait()
        shutil.rmtree(self._folder / address)

    def drain(self, address: str) -> None:
        command = [self._parashard, "drain", address, "--coordinator", self.url]
        subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE)

    def coordinator(self) -> str:
        """The address of the server that runs it."""
        etcdctl = Path(os.environ["PARASHARD_ETCD"]).with_name("etcdctl")
        read = ["get", "/parashard/bench/leader", "--print-value-only"]
        endpoints = f"--endpoints={','.join(self._etcd)}"
        return subprocess.check_output([str(etcdctl), endpoints, *read], text=True).strip()

    def settle(self) -> None:
        """Waits until the servers hold every replica, and no partition moves."""
        command = [self._parashard, "status", "--json", "--coordinator", self.url]
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            status: Any = json.loads(subprocess.run(command, capture_output=True).stdout or "null")
            if (
                status
                and status["partitions"]
                and status["under_replicated"] == status["moving"] == 0
                and {one["endpoint"] for one in status["servers"]} == set(self.servers)
            ):
                return
        raise TimeoutError("the cluster has not settled")

    def processor_time(self) -> float:
        """What all servers have used, in seconds."""
        total = 0.0
        for process in self.servers.values():
            clock = ctypes.c_int()
            if ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) != 0:
                raise ProcessLookupError("a server has ended")
            total += time.clock_gettime(clock.value)
        return total

    def await_idle(self) -> None:
        before = 0.0
        while (used := self.processor_time()) - before > 0.01:
            before = used
            time.sleep(0.1)

    def _reserve_address(self) -> str:
        """A server can bind it, but the kernel gives it to no one else."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"

    def _run(self, *command: str) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        process = self.enter_context(subprocess.Popen(command, stdout=quiet, stderr=quiet))
        self.callback(process.kill)
        return process
