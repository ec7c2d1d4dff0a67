"""Stands in for the scheduler, a kubelet, the volumes and the DNS of one Kubernetes namespace.

It runs each pod's container as a plain process, with the command, variables, user, mounts and
preStop hook of the pod's spec, and reports the pod's state to the real controllers. It ignores
resources, affinity, seccomp and the image's name, and a failed liveness probe restarts nothing.
"""

import base64
import itertools
import os
import re
import signal
import time
from datetime import datetime, timezone

from harness import wait_until
from pod_sandbox import Sandbox

NODE = "processes"
_numbers = itertools.cycle(range(2, 255))


def _now():
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)


class Pod:
    def __init__(self, manifest):
        self.manifest = manifest
        self.name = manifest["metadata"]["name"]
        self.labels = manifest["metadata"]["labels"]
        self.spec = manifest["spec"]
        (self.container,) = self.spec["containers"]
        self.sandbox = Sandbox(next(_numbers), self.spec.get("hostname", self.name))
        self.runs = []
        self.variables = {}
        self.pre_stop = None
        self.is_stopping = False
        self.has_ended = False
        self.reported = None
        self._exits = {}

    @property
    def run(self):
        return self.runs[-1]

    def signal(self, number):
        return self.sandbox.signal(self.run, number)

    def has_paused(self):
        """A kubelet restarts a container at once, then after 10 seconds, then 20, and so on."""
        exited = self._exits.setdefault(self.run, time.monotonic())
        return len(self.runs) == 1 or time.monotonic() > exited + 10 * 2 ** (len(self.runs) - 2)

    def fetch(self, port, path):
        numbers = {entry["name"]: entry["containerPort"] for entry in self.container["ports"]}
        return self.sandbox.fetch(numbers.get(port, port), path)

    def passes(self, probe):
        target = self.container[probe]["httpGet"]
        reply = self.fetch(target["port"], target["path"])
        return reply is not None and reply[0] == 200

    def fields(self):
        """Those that a variable can take its value from."""
        annotations = self.manifest["metadata"].get("annotations", {})
        fields = {f"metadata.annotations['{key}']": text for key, text in annotations.items()}
        fields |= {f"metadata.labels['{key}']": text for key, text in self.labels.items()}
        fields |= {"metadata.name": self.name, "spec.nodeName": NODE}
        return fields | {"status.podIP": self.sandbox.address}

    def status(self):
        code = self.run.process.poll() if self.has_ended else None
        if code is None:
            phase, state = "Running", {"running": {}}
            is_ready = "readinessProbe" not in self.container or self.passes("readinessProbe")
        else:
            ending = {"exitCode": code if code >= 0 else 128 - code, "finishedAt": _now()}
            phase, state = "Failed" if code else "Succeeded", {"terminated": ending}
            is_ready = False
        return {
            "phase": phase,
            "podIP": self.sandbox.address,
            "podIPs": [{"ip": self.sandbox.address}],
            "conditions": [{"type": "Ready", "status": str(is_ready)}],
            "containerStatuses": [{"name": self.container["name"], "state": state}],
        }


class Node:
    """It works only inside `wait_until`. `extra_mounts` are folders that every container sees."""

    def __init__(self, namespace, image, work):
        self.extra_mounts = []
        self._namespace = namespace
        self._image = image
        self._work = work
        self._pods = {}
        namespace.plane.call("POST", "/api/v1/nodes", {"metadata": {"name": NODE}})

    def pods(self, prefix):
        """All that have ever been here and whose names begin so, the oldest first."""
        return [pod for pod in self._pods.values() if pod.name.startswith(prefix)]

    def volume(self, claim):
        """As a new ext4 volume would be."""
        folder = self._work.folder / "claims" / claim
        (folder / "lost+found").mkdir(0o700, parents=True, exist_ok=True)
        return folder

    def wait_until(self, condition):
        def work_and_look():
            time.sleep(0.1)
            for manifest in self._namespace.all("pods"):
                self._tend(manifest)
            self._publish_names()
            return condition()

        return wait_until(work_and_look)

    def _tend(self, manifest):
        metadata = manifest["metadata"]
        path = f"pods/{metadata['name']}"
        if metadata["uid"] not in self._pods:
            if "deletionTimestamp" in metadata:
                return
            binding = {"metadata": {"name": metadata["name"]}, "target": {"name": NODE}}
            self._namespace.call("POST", f"{path}/binding", binding)
            self._pods[metadata["uid"]] = Pod(manifest)
            self._start(self._pods[metadata["uid"]])
        pod = self._pods[metadata["uid"]]
        if pod.has_ended:
            if metadata.get("deletionGracePeriodSeconds"):
                self._namespace.call("DELETE", f"{path}?gracePeriodSeconds=0")
            return
        is_deleted = "deletionTimestamp" in metadata
        if is_deleted and _now() > metadata["deletionTimestamp"]:
            pod.signal(signal.SIGKILL)
        elif is_deleted and not pod.is_stopping and self._has_run_pre_stop(pod):
            pod.is_stopping = pod.signal(signal.SIGTERM)
        if (code := pod.run.process.poll()) is not None:
            restarts = {"Always": True, "OnFailure": code != 0, "Never": False}
            pod.has_ended = is_deleted or not restarts[pod.spec["restartPolicy"]]
            if pod.has_ended:
                pod.sandbox.close()
            elif pod.has_paused():
                self._start(pod)
        if (status := pod.status()) != pod.reported:
            # The API server's own conditions stay, such as that of an eviction.
            others = [c for c in manifest["status"].get("conditions", []) if c["type"] != "Ready"]
            whole = status | {"conditions": others + status["conditions"]}
            self._namespace.call("PATCH", f"{path}/status", {"status": whole})
            pod.reported = status

    def _has_run_pre_stop(self, pod):
        """A kubelet goes on once the hook has ended, whatever its status."""
        hook = pod.container.get("lifecycle", {}).get("preStop")
        if hook and not pod.pre_stop:
            pod.pre_stop = self.execute(pod, *hook["exec"]["command"])
        return not hook or pod.pre_stop.process.poll() is not None

    def _start(self, pod):
        pod.variables = {}
        for entry in pod.container["env"]:
            pod.variables[entry["name"]] = self._value_of(pod, entry)
        command = [_expand(word, pod.variables) for word in pod.container["command"]]
        pod.runs.append(self.execute(pod, *command))

    def _value_of(self, pod, variable):
        match variable.get("valueFrom"):
            case {"fieldRef": {"fieldPath": path}}:
                return pod.fields()[path]
            case {"configMapKeyRef": {"name": name, "key": key}}:
                return self._files_of({"configMap": {"name": name}})[key].decode()
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self._files_of({"secret": {"secretName": name}})[key].decode()
        return _expand(variable["value"], pod.variables)

    def execute(self, pod, *command):
        """Starts a process as the pod's container would."""
        volumes = {volume["name"]: self._provide(pod, volume) for volume in pod.spec["volumes"]}
        mounts = [
            (volumes[m["name"]] / m.get("subPath", ""), m["mountPath"], not m.get("readOnly"))
            for m in pod.container["volumeMounts"]
        ]
        security = pod.spec["securityContext"]
        confined = self._image.confine(
            command,
            mounts + [(folder, folder, False) for folder in self.extra_mounts],
            pod.variables,
            user=(security["runAsUser"], security["runAsGroup"]),
            folder=pod.container.get("workingDir"),
        )
        return self._work.run(*pod.sandbox.inside, *confined)

    def _provide(self, pod, volume):
        if claim := volume.get("persistentVolumeClaim"):
            assert self._namespace.get(f"persistentvolumeclaims/{claim['claimName']}")
            folder = self.volume(claim["claimName"])
        else:
            folder = self._work.folder / "pods" / pod.manifest["metadata"]["uid"] / volume["name"]
            if folder.exists():
                return folder
            folder.mkdir(parents=True)
            for name, content in self._files_of(volume).items():
                (folder / name).write_bytes(content)
        os.chown(folder, 0, pod.spec["securityContext"]["fsGroup"])
        folder.chmod(0o2775)
        return folder

    def _files_of(self, volume):
        if "secret" in volume:
            secret = self._namespace.get(f"secrets/{volume['secret']['secretName']}")
            paths = {item["key"]: item["path"] for item in volume["secret"].get("items", [])}
            return {
                path: base64.b64decode(secret["data"][key])
                for key, path in (paths or {key: key for key in secret["data"]}).items()
            }
        if "configMap" in volume:
            texts = self._namespace.get(f"configmaps/{volume['configMap']['name']}")
            return {name: text.encode() for name, text in texts["data"].items()}
        assert "emptyDir" in volume
        return {}

    def _publish_names(self):
        """Those that cluster DNS gives the ready endpoints of headless Services."""
        names = {}
        for group in self._namespace.all("endpointslices", "discovery.k8s.io"):
            service = group["metadata"]["labels"]["kubernetes.io/service-name"]
            for endpoint in group["endpoints"] or []:
                if endpoint["conditions"]["ready"]:
                    host = [endpoint["hostname"]] if "hostname" in endpoint else []
                    own = ".".join([*host, service, self._namespace.name, "svc"])
                    names.setdefault(endpoint["addresses"][0], []).extend([own, service])
        self._image.write_hosts(names)

    def close(self):
        for pod in self._pods.values():
            pod.sandbox.close()
            # pytest shows this if the test has failed.
            for run in filter(None, [*pod.runs, pod.pre_stop]):
                print(f"--- {pod.name}, status {run.wait()}\n{run.stdout}{run.stderr}")
        self._namespace.plane.call("DELETE", f"/api/v1/nodes/{NODE}")
