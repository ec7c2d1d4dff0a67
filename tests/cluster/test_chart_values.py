"""The manifests that the chart makes of its values."""

import json
import re

import pytest

import parashard
from deployment import (
    CHART,
    JOB,
    PADDLE_JOB,
    helm,
    try_out,
)
from harness import wait_until

ETCD = {"url": "etcd://etcd-0.etcd:2379,[fd00::1]:2379/clicks"}


def accepted(namespace, work, values):
    """The chart's objects by kind, as the API server would store them."""
    manifests = helm(namespace, work, "template", values=values).succeed()
    output = try_out(namespace, work, manifests).succeed()
    objects = json.loads("[" + output.replace("\n}\n{", "},{") + "]")
    return {entry["kind"]: entry for entry in objects}


def pod_of(workload):
    spec = workload["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


def test_the_chart_is_well_formed_and_all_name_this_version(namespace):
    namespace.helm("lint", "--strict", CHART).succeed()
    chart = namespace.helm("show", "chart", CHART).succeed()
    assert re.findall(r"^(?:appV|v)ersion: (.*)", chart, re.M) == [parashard.__version__] * 2
    assert f"image: parashard:{parashard.__version__}\n" in PADDLE_JOB.read_text()


def test_by_default_the_chart_has_only_servers(namespace, work):
    objects = accepted(namespace, work, {})
    assert set(objects) == {"PersistentVolumeClaim", "Secret", "Service", "StatefulSet"}
    _, server = pod_of(objects["StatefulSet"])
    assert "--memory=1GiB" in server["command"]
    assert server["resources"] == {"requests": {"cpu": "1", "memory": "1408Mi"}}


def test_serving_takes_a_users_token_certificate_and_module(namespace, work):
    serving = {"count": 2, "tokenSecretName": "own", "tlsSecretName": "tls", "module": "m.py:M"}
    objects = accepted(namespace, work, {"serving": serving, "secretName": "other"})
    assert "Secret" not in objects
    spec, container = pod_of(objects["Deployment"])
    assert {"--module=m.py:M", "--tls-key=/etc/serving-tls/tls.key"} <= set(container["command"])
    assert container["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    assert spec["volumes"][-1]["secret"]["secretName"] == "tls"
    token = {"secretKeyRef": {"name": "own", "key": "token"}}
    assert {"name": "PARASHARD_HTTP_TOKEN", "valueFrom": token} in container["env"]


def test_values_from_before_etcd_give_the_same_servers(namespace, work):
    """`helm upgrade --reuse-values` gives a chart none of its new defaults."""
    lacking = {"etcd": None, "servers": {"replicas": None, "antiAffinity": None}}
    old, new = (accepted(namespace, work, values)["StatefulSet"] for values in (lacking, {}))
    assert old["spec"] == new["spec"]
    lacking["etcd"] = ETCD
    assert "--replicas=1" in pod_of(accepted(namespace, work, lacking)["StatefulSet"])[1]["command"]


def test_servers_on_etcd_avoid_each_others_nodes(namespace, work):
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    own = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone]}}
    values = {"etcd": ETCD, "job": JOB, "pod": {"affinity": {"nodeAffinity": own}}}
    objects = accepted(namespace, work, values)
    servers = objects["StatefulSet"]["spec"]["selector"]
    term = {"labelSelector": servers, "topologyKey": "kubernetes.io/hostname"}
    preferred = [{"weight": 100, "podAffinityTerm": term}]
    assert pod_of(objects["StatefulSet"])[0]["affinity"] == {
        "nodeAffinity": own,
        "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred},
    }
    assert pod_of(objects["Job"])[0]["affinity"] == {"nodeAffinity": own}

    settings = {"antiAffinity": "required", "pod": {"terminationGracePeriodSeconds": 3600}}
    spec, _ = pod_of(accepted(namespace, work, {"etcd": ETCD, "servers": settings})["StatefulSet"])
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    assert spec["affinity"] == {"podAntiAffinity": required}
    assert spec["terminationGracePeriodSeconds"] == 3600


def test_trainers_get_gpus_and_nodes_of_their_own(namespace, work):
    own = {"nodeSelector": {"pool": "gpu"}, "securityContext": {"runAsUser": 1000}}
    settings = {"count": 64, "gpu": True, "image": "parashard:cuda", "pod": own}
    values = {"job": JOB, "trainers": settings, "pod": {"imagePullSecrets": [{"name": "pull"}]}}
    objects = accepted(namespace, work, values)
    assert objects["ConfigMap"]["data"] == {"job.toml": JOB}
    assert objects["Job"]["spec"]["completions"] == 64
    spec, trainer = pod_of(objects["Job"])
    assert trainer["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert trainer["image"] == "parashard:cuda"
    assert spec["nodeSelector"] == {"pool": "gpu"}
    assert spec["securityContext"]["runAsUser"] == 1000
    servers, server = pod_of(objects["StatefulSet"])
    assert "limits" not in server["resources"]
    assert "nodeSelector" not in servers
    assert servers["securityContext"]["runAsUser"] == 65534
    assert servers["imagePullSecrets"] == spec["imagePullSecrets"] == [{"name": "pull"}]


def test_the_chart_takes_a_users_secret_claim_variables_and_sizes(namespace, work):
    token = {"secretKeyRef": {"name": "store", "key": "token"}}
    servers = {
        "count": 1024,
        "memory": "1TiB",
        "storage": {"size": "10Ti", "storageClass": "ssd"},
        "resources": {"requests": {"memory": "1100Gi"}},
    }
    values = {"secretName": "own", "shared": {"claimName": "data"}, "servers": servers}
    values |= {"env": {"TOKEN": token, "ROWS": 5_000_000}, "trainers": {"command": ["a", "b: c"]}}
    objects = accepted(namespace, work, values)
    assert set(objects) == {"Job", "Service", "StatefulSet"}
    spec, trainer = pod_of(objects["Job"])
    assert trainer["command"] == ["a", "b: c"]
    assert {"name": "TOKEN", "valueFrom": token} in trainer["env"]
    assert {"name": "ROWS", "value": "5000000"} in trainer["env"]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    assert volumes["secret"]["secret"]["secretName"] == "own"
    assert volumes["shared"]["persistentVolumeClaim"]["claimName"] == "data"
    assert pod_of(objects["StatefulSet"])[1]["resources"]["requests"]["memory"] == "1100Gi"
    (claim,) = objects["StatefulSet"]["spec"]["volumeClaimTemplates"]
    assert claim["spec"]["storageClassName"] == "ssd"


def test_the_longest_name_gives_valid_pods_and_a_longer_one_is_refused(namespace, work):
    values = {"job": JOB, "servers": {"count": 11}, "trainers": {"count": 11}}
    helm(namespace, work, "install", values=values, release="n" * 40).succeed()
    wait_until(lambda: len(namespace.all("pods")) == 22)
    assert "at most 39" in helm(namespace, work, "template", values={}, release="n" * 41).fail()


@pytest.mark.parametrize(
    ("values", "place"),
    [
        ({"server": {"count": 2}}, "'server' not allowed"),
        ({"servers": {"count": 0}}, "/servers/count"),
        ({"servers": {"durability": "always"}}, "/servers/durability"),
        ({"servers": {"memory": "8Gi"}}, "servers.memory must be"),
        ({"servers": {"memory": "1.5GiB"}}, "servers.memory must be"),
        ({"servers": {"memory": "8MiB"}}, "servers.memory must be"),
        ({"servers": {"pod": {"volumes": []}}}, "servers.pod.volumes is set by the chart"),
        ({"shared": {"size": "20GiB"}}, "/shared/size"),
        ({"trainers": {"command": "python train.py"}}, "/trainers/command"),
        ({"job": JOB, "env": {"PADDLE_TRAINER_ID": 0}}, "env.PADDLE_TRAINER_ID is set by"),
        ({"job": "job.toml"}, "--set-file job=job.toml"),
        ({"servers": {"replicas": 2}}, "servers.replicas above 1 needs etcd.url"),
        ({"servers": {"antiAffinity": "required"}}, "servers.antiAffinity needs etcd.url"),
        ({"etcd": ETCD, "servers": {"replicas": 3}}, "servers.count must be at least 3"),
        ({"etcd": ETCD, "servers": {"count": 6, "replicas": 6}}, "/servers/replicas"),
        ({"etcd": {"url": "https://etcd:2379/clicks"}}, "etcd.url must be"),
        ({"etcd": {"url": "etcd://etcd:2379"}}, "etcd.url must be"),
        ({"etcd": {"url": "etcd://etcd:2379/$(HOME)"}}, "etcd.url must be"),
        ({"etcd": {"userSecretName": "user"}}, "etcd.userSecretName needs etcd.url"),
        ({"env": {"PARASHARD_COORDINATOR": ETCD["url"]}}, "Set etcd.url instead"),
    ],
)
def test_a_bad_value_is_named(namespace, work, values, place):
    assert place in helm(namespace, work, "template", values=values).fail()


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [
        ("restartPolicy: Never", "restartPolicy: Always", "spec.template.spec.restartPolicy"),
        ("readinessProbe:", "readyProbe:", 'unknown field "spec.template.spec.containers[0].ready'),
        ("runAsNonRoot: true", "runAsNonRoot: false", 'violate PodSecurity "restricted'),
    ],
)
def test_the_api_server_rejects_a_spoilt_manifest(namespace, work, good, bad, complaint):
    manifests = helm(namespace, work, "template", values={"job": JOB}).succeed()
    assert complaint in try_out(namespace, work, manifests.replace(good, bad)).fail()
