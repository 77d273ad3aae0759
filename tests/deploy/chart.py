"""Renders and installs the chart with the real helm."""

import json

import yaml

from sandbox.processes import run
from tools.generate import CHART


def render(binaries, values=None, namespace="compatgate-system", *flags):
    """The chart's objects by kind and name."""
    command = [binaries / "helm", "template", "compatgate", CHART, "-n", namespace, "-f", "-", *flags]
    documents = yaml.load_all(run(command, stdin=json.dumps(values or {})), yaml.CSafeLoader)
    return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}


def container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def kubeconfig_of(plane, account, namespace="compatgate-system"):
    token = plane.kubectl("create", "token", account, "-n", namespace).strip()
    return plane.write_kubeconfig(f"{namespace}-{account}", {"token": token})


IDENTITY = {"serviceAccountAnnotations": {"example.com/role": "reader"}}
EVERYTHING = {
    "image": {
        "repository": "registry.example/compatgate",
        "digest": f"sha256:{'a' * 64}",
        "pullSecrets": ["pull"],
    },
    "config": {
        "profiles": [{"name": "a", "onDrift": "Evict", "placement": "Extender", "sources": ["Binaries"]}],
        "registries": {"credentials": {"secrets": ["mirror"]}},
    },
    "webhook": IDENTITY,
    "controller": IDENTITY,
    "extender": {"enabled": True},
    "podAnnotations": {"example.com/owner": "platform"},
    "tolerations": [{"operator": "Exists"}],
    "extraEnv": [{"name": "NO_PROXY", "value": "10.0.0.0/8"}],
    "extraVolumes": [{"name": "providers", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "providers", "mountPath": "/providers"}],
    "initContainers": [{"name": "copy", "image": "registry.example/provider"}],
    "networkPolicy": {"enabled": True, "metricsFrom": [{"namespaceSelector": {}}]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "alerts": {"enabled": True},
    "dashboard": {"enabled": True},
}
