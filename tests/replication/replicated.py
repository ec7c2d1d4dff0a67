"""Clusters of `parashard serve` processes, and the faults that befall them."""

import json
import shutil
import signal

from harness import freeze, wait_until


def thaw(run):
    run.process.send_signal(signal.SIGCONT)


class Server:
    """One address and one folder, and the process that has them at present."""

    def __init__(self, work, name, host=None):
        self.host = host or work
        self.address = f"{host.address if host else '127.0.0.1'}:{work.reserve_port()}"
        self.folder = work.folder / "state" / name
        self.flags = []
        self.run = None

    def start(self, waits=True):
        where = ["--listen", self.address, "--dir", self.folder]
        self.run = self.host.start("serve", *where, *self.flags)
        if waits:
            self.run.await_output("listening on")

    def kill(self, loses_folder=False):
        assert self.run.process.poll() is None, self.run.stderr
        self.run.process.kill()
        self.run.wait()
        self.run = None
        if loses_folder:
            shutil.rmtree(self.folder)

    def stop(self):
        self.run.process.terminate()
        self.run.succeed()
        self.run = None

    def freeze(self):
        freeze(self.run.process.pid)

    def thaw(self):
        thaw(self.run)


class Cluster:
    """Its coordinator is in `etcd`, or else embedded in the first server.

    `servers` is their number, or a list of Server. Commands run on `operator`, by default loopback.
    """

    def __init__(self, work, servers, *flags, etcd=None, replicas=2, operator=None):
        self._work = work
        self._operator = operator or work
        if isinstance(servers, int):
            servers = [Server(work, str(index)) for index in range(servers)]
        self.servers = servers
        self.url = etcd.url if etcd else servers[0].address
        self._flags = ["--coordinator", self.url, "--replicas", replicas]
        self._flags += ["--servers", len(servers), *flags]
        self._settled_version = 0
        for server in servers:
            server.flags = self._flags
            server.start(waits=False)
        for server in servers:
            server.run.await_output("listening on")

    def __getitem__(self, index):
        return self.servers[index]

    def at(self, address):
        (server,) = [one for one in self.servers if one.address == address]
        return server

    @property
    def endpoints(self):
        """What `parashard.connect` takes."""
        return [self.url]

    def add(self):
        server = Server(self._work, str(len(self.servers)))
        server.flags = self._flags
        server.start()
        self.servers.append(server)
        return server

    def start_draining(self, server):
        return self._operator.start("drain", server.address, "--coordinator", self.url)

    def status(self):
        """The command's JSON, or None if the coordinator is away."""
        run = self._operator.start("status", "--coordinator", self.url, "--json")
        run.wait()
        return json.loads(run.stdout or "null")

    def settle(self, has_changed=True):
        """Waits until the running servers hold every replica, and no partition moves.

        With `has_changed` it takes only a newer map than the last call's, which shows the fault.
        """
        running = [server for server in self.servers if server.run]

        def settled_status():
            for server in running:
                assert server.run.process.poll() is None, server.run.stderr
            status = self.status()
            is_settled = (
                status
                and status["partitions"]
                and status["map_version"] >= self._settled_version + has_changed
                and status["under_replicated"] == status["moving"] == 0
                and not any(one["error"] for one in status["servers"])
                and {one["endpoint"] for one in status["servers"]} == {s.address for s in running}
            )
            return status if is_settled else None

        status = wait_until(settled_status)
        self._settled_version = status["map_version"]
        return status


def shares(status):
    """How many partitions each server is the primary of, and a backup of, by its address."""
    return {one["endpoint"]: (one["primaries"], one["backups"]) for one in status["servers"]}
