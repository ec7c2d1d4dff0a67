"""A real etcd of three members, for a test's own use."""

import json
import os
from pathlib import Path

from harness import wait_until

ROOT_USER = "root:root-password"


def program(name):
    """etcdctl and openssl lie beside etcd."""
    return Path(os.environ["PARASHARD_ETCD"]).with_name(name)


class Etcd:
    """It runs on loopback, or on `host`, which is one of tests/cluster/hosts.py."""

    def __init__(self, work, host=None, uses_tls=False):
        self._work = work
        self._host = host or work
        address = host.address if host else "127.0.0.1"
        self._addresses = [f"{address}:{work.reserve_port()}" for _ in range(3)]
        self._peers = [f"http://127.0.0.1:{work.reserve_port()}" for _ in range(3)]
        self._urls = [f"http{'s' * uses_tls}://{one}" for one in self._addresses]
        self._server_flags, self._client_flags = [], []
        # What parashard needs in its environment.
        self.variables = {}
        if uses_tls:
            self._set_up_tls()
        self.url = f"etcd://{','.join(self._addresses)}/job"
        self.members = {}
        for index in range(3):
            self.start(index)
        self.await_health()

    def start(self, index):
        self.members[index] = self._host.run(
            program("etcd"),
            f"--name={index}",
            f"--data-dir=etcd/{index}",
            f"--listen-client-urls={self._urls[index]}",
            f"--advertise-client-urls={self._urls[index]}",
            f"--listen-peer-urls={self._peers[index]}",
            f"--initial-advertise-peer-urls={self._peers[index]}",
            "--initial-cluster=" + ",".join(f"{i}={url}" for i, url in enumerate(self._peers)),
            "--bcrypt-cost=4",
            *self._server_flags,
        )

    def kill(self, index):
        member = self.members.pop(index)
        member.process.kill()
        member.wait()

    def await_health(self):
        wait_until(lambda: self._control("endpoint", "health").wait() == 0)

    def leader(self):
        """The index of the member that leads etcd itself."""

        def find():
            run = self._control("endpoint", "status", "--write-out=json")
            run.wait()
            return [
                self._urls.index(one["Endpoint"])
                for one in json.loads(run.stdout or "null") or []
                if one["Status"].get("leader") == one["Status"]["header"]["member_id"]
            ]

        return wait_until(find)[0]

    def coordinator(self):
        """The address of the server that runs the job's coordinator."""
        read = ("get", "/parashard/job/leader", "--print-value-only")
        return wait_until(lambda: self._control(*read).succeed().strip())

    def require_user(self, user, password):
        """From now on etcd serves only this user, and only the job's keys."""
        for command in [
            f"user add {ROOT_USER}",
            "user grant-role root root",
            f"user add {user}:{password}",
            f"role add {user}",
            f"role grant-permission {user} --prefix readwrite /parashard/job/",
            f"user grant-role {user} {user}",
            "auth enable",
        ]:
            self._control(*command.split()).succeed()
        self._client_flags.append(f"--user={ROOT_USER}")
        self.await_health()
        self.variables |= {"PARASHARD_ETCD_USER": user, "PARASHARD_ETCD_PASSWORD": password}

    def _control(self, *arguments):
        urls = ",".join(self._urls[index] for index in self.members)
        flags = [f"--endpoints={urls}", "--command-timeout=20s", "--dial-timeout=20s"]
        return self._host.run(program("etcdctl"), *flags, *self._client_flags, *arguments)

    def _set_up_tls(self):
        signed = ["-addext", "subjectAltName=IP:127.0.0.1", "-CA", "ca.crt", "-CAkey", "ca.key"]
        # etcd's gateway refuses a client's certificate that has a common name.
        for name, subject, more in [
            ("ca", "/CN=ca", ["-addext", "basicConstraints=critical,CA:TRUE"]),
            ("server", "/CN=server", signed),
            ("client", "/O=client", signed),
        ]:
            self._work.run(
                *(program("openssl"), "req", "-x509", "-config", "/dev/null", "-noenc"),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", subject),
                *("-keyout", f"{name}.key", "-out", f"{name}.crt", *more),
            ).succeed()
        self._server_flags = ["--cert-file=server.crt", "--key-file=server.key"]
        self._server_flags += ["--trusted-ca-file=ca.crt", "--client-cert-auth"]
        self._client_flags = ["--cacert=ca.crt", "--cert=client.crt", "--key=client.key"]
        files = {"CACERT": "ca.crt", "CERT": "client.crt", "KEY": "client.key"}
        for name, file in files.items():
            self.variables[f"PARASHARD_ETCD_{name}"] = str(self._work.folder / file)
