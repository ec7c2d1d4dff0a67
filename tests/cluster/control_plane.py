"""A real Kubernetes control plane on loopback: etcd, the API server and the controllers."""

import contextlib
import http.client
import json
import os
import secrets
import ssl
from pathlib import Path

from harness import PATIENCE, wait_until

# With no scheduler and no kubelet, the others would have nothing to do, or would evict the pods.
CONTROLLERS = (
    "deployment,disruption,endpointslice,garbagecollector,job,pvc-protection,replicaset,"
    "serviceaccount,statefulset"
)


def tool(name):
    return Path(os.environ["PARASHARD_CLUSTER_ENV"], "bin", name)


class ControlPlane:
    """Its processes and files are those of the workspace `work`."""

    def __init__(self, work):
        self._work = work
        self._port = work.reserve_port()
        self._token = secrets.token_hex()
        self._certificate = work.folder / "certificates/apiserver.crt"
        work.environment["HOME"] = work.environment["XDG_CACHE_HOME"] = str(work.folder)
        work.environment["KUBECONFIG"] = str(self._write_config())
        server = self._start_api_server(self._start_etcd())
        wait_until(lambda: self._is_ready(server))
        flags = [f"--kubeconfig={work.environment['KUBECONFIG']}", f"--controllers={CONTROLLERS}"]
        self._start("kube-controller-manager", *flags, "--secure-port=0", "--leader-elect=false")

    def _start(self, name, *arguments):
        return self._work.run("setpriv", "--pdeathsig=KILL", tool(name), *arguments)

    def _write_config(self):
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self._certificate),
        }
        config = {
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": "tests", "user": {"token": self._token}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
            "current-context": "tests",
        }
        return self._work.write("kubeconfig", json.dumps(config))

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{self._work.reserve_port()}" for _ in range(2))
        self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        return clients

    def _start_api_server(self, etcd):
        self._work.write("tokens.csv", f"{self._token},tests,tests,system:masters\n")
        # The server makes this key for its certificate, before it reads the accounts' key.
        key = self._certificate.with_suffix(".key")
        return self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            f"--cert-dir={key.parent}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=tests",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )

    def _is_ready(self, server):
        assert server.process.poll() is None, server.stderr
        with contextlib.suppress(OSError):
            return self.request("GET", "/readyz")[0] == http.HTTPStatus.OK
        return False

    def request(self, method, path, body=None):
        trust = ssl.create_default_context(cafile=self._certificate)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        with contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", self._port, timeout=PATIENCE, context=trust)
        ) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()

    def call(self, method, path, body=None):
        """Gives the reply, or None if there is no such object."""
        status, text = self.request(method, path, body)
        if status == http.HTTPStatus.NOT_FOUND:
            return None
        assert status < 300, text
        return json.loads(text)

    def run(self, name, *arguments):
        return self._work.run(tool(name), *arguments)


class Namespace:
    """A new namespace that admits only pods of the "restricted" Pod Security level."""

    def __init__(self, plane):
        self.plane = plane
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        metadata = {"generateName": "test-", "labels": labels}
        made = plane.call("POST", "/api/v1/namespaces", {"metadata": metadata})
        self.name = made["metadata"]["name"]
        wait_until(lambda: self.get("serviceaccounts/default"))

    def call(self, method, path, body=None, group=None):
        api = f"/apis/{group}/v1" if group else "/api/v1"
        return self.plane.call(method, f"{api}/namespaces/{self.name}/{path}", body)

    def get(self, path, group=None):
        return self.call("GET", path, group=group)

    def all(self, kind, group=None):
        return self.get(kind, group)["items"]

    def evict(self, pod):
        """As `kubectl drain` does. Gives False if a disruption budget forbids it."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction"
        status, text = self.plane.request("POST", path, eviction)
        assert status in (http.HTTPStatus.CREATED, http.HTTPStatus.TOO_MANY_REQUESTS), text
        return status == http.HTTPStatus.CREATED

    def add_secret(self, name, texts):
        self.call("POST", "secrets", {"metadata": {"name": name}, "stringData": texts})

    def helm(self, *arguments):
        return self.plane.run("helm", f"--namespace={self.name}", *arguments)

    def kubectl(self, *arguments):
        """Warnings, such as those of Pod Security about a pod's template, make it fail."""
        flags = [f"--namespace={self.name}", "--warnings-as-errors"]
        return self.plane.run("kubectl", *flags, *arguments)


class JobEtcd:
    """An operator's etcd at `host`, which wants TLS, a client's certificate and a password.

    `values` are the chart's for it, and name Secrets that this adds to `namespace`.
    """

    # Neither a shell nor a kubelet may expand it.
    PASSWORD = "a $(HOME) 'b'"

    def __init__(self, namespace, work, host):
        self._work = work
        self._url = f"https://{host}:2379"
        self._make_certificate("ca", "-addext", "basicConstraints=critical,CA:TRUE")
        for name in "member", "client":
            signing = ["-CA", "ca.crt", "-CAkey", "ca.key"]
            self._make_certificate(name, *signing, "-addext", f"subjectAltName=IP:{host}")
        self._start()
        wait_until(lambda: self._control("endpoint", "health").wait() == 0)
        for command in (
            ["user", "add", "root:root"],
            ["user", "grant-role", "root", "root"],
            ["user", "add", f"clicks:{self.PASSWORD}"],
            ["role", "add", "clicks"],
            ["role", "grant-permission", "clicks", "--prefix", "readwrite", "/parashard/clicks/"],
            ["user", "grant-role", "clicks", "clicks"],
            ["auth", "enable"],
        ):
            self._control(*command).succeed()

        ca, certificate, key = (
            (work.folder / name).read_text() for name in ("ca.crt", "client.crt", "client.key")
        )
        namespace.add_secret("etcd-ca", {"ca.crt": ca})
        namespace.add_secret("etcd-client", {"tls.crt": certificate, "tls.key": key})
        namespace.add_secret("etcd-user", {"username": "clicks", "password": self.PASSWORD})
        self.values = {
            "url": f"etcd://{host}:2379/clicks",
            "caSecretName": "etcd-ca",
            "certificateSecretName": "etcd-client",
            "userSecretName": "etcd-user",
        }

    def _make_certificate(self, name, *flags):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        request = ["req", "-x509", "-config", os.devnull, "-subj", f"/O={name}"]
        self._work.run(tool("openssl"), *request, *key, *files, *flags).succeed()

    def _start(self):
        peers = f"http://127.0.0.1:{self._work.reserve_port()}"
        self._work.run(
            tool("etcd"),
            "--data-dir=etcd",
            f"--listen-client-urls={self._url}",
            f"--advertise-client-urls={self._url}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--cert-file=member.crt",
            "--key-file=member.key",
            "--trusted-ca-file=ca.crt",
            "--client-cert-auth",
            "--bcrypt-cost=4",
        )

    def _control(self, *arguments):
        tls = ["--cacert=ca.crt", "--cert=client.crt", "--key=client.key"]
        return self._work.run(tool("etcdctl"), f"--endpoints={self._url}", *tls, *arguments)
