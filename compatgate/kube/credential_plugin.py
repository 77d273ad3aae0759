"""Runs a kubeconfig's credential plugin. The official client hides its prompts, and ignores its failure."""

import base64
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Final

import orjson

from compatgate.kube.errors import BadKubeconfig
from compatgate.kube.kubeconfig import KubeContext
from compatgate.objects import Json

_OWN_CREDENTIALS: Final = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
_CLUSTER_FIELDS: Final = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)


def with_plugin_credentials(context: KubeContext) -> KubeContext:
    """Return the context with what its plugin gives, if it has one, in place of the plugin."""
    user = {field: value for field, value in context.user.items() if field != "exec"}
    plugin = context.user.get("exec")
    if not plugin or any(user.get(field) for field in _OWN_CREDENTIALS):
        return replace(context, user=user)
    status = _run(plugin, context.cluster)
    if status.get("token"):
        user["token"] = status["token"]
    if status.get("clientCertificateData") and status.get("clientKeyData"):
        user["client-certificate-data"] = _base64(status["clientCertificateData"].encode())
        user["client-key-data"] = _base64(status["clientKeyData"].encode())
    if not any(user.get(field) for field in _OWN_CREDENTIALS):
        raise BadKubeconfig(f"the credential plugin {plugin['command']} gave no token and no certificate")
    return replace(context, user=user)


def _run(plugin: Json, cluster: Json) -> Json:
    """Return the status of the plugin's answer. Its prompts and errors go straight to the user."""
    name = plugin["command"]
    program = shutil.which(name)
    if program is None and os.sep in name and Path(name).exists():
        raise BadKubeconfig(f"the credential plugin {name} is not executable")
    if program is None:
        hint = f". {plugin['installHint']}" if plugin.get("installHint") else ""
        raise BadKubeconfig(f"the credential plugin {name} is not installed{hint}")
    mode = plugin.get("interactiveMode", "IfAvailable")
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise BadKubeconfig(f"the credential plugin {name} needs a terminal")

    spec: Json = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {entry["name"]: str(entry["value"]) for entry in plugin.get("env") or ()}
    environment["KUBERNETES_EXEC_INFO"] = orjson.dumps(request).decode()
    done = subprocess.run(
        [program, *map(str, plugin.get("args") or ())],
        stdin=None if interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=environment,
        check=False,
    )
    if done.returncode:
        raise BadKubeconfig(f"the credential plugin {name} failed with exit code {done.returncode}")
    try:
        return dict(orjson.loads(done.stdout)["status"])
    except (ValueError, KeyError, TypeError):
        raise BadKubeconfig(f"the credential plugin {name} did not print an ExecCredential") from None


def _cluster_info(cluster: Json) -> Json:
    info: Json = {field: cluster[field] for field in _CLUSTER_FIELDS if field in cluster}
    if cluster.get("certificate-authority"):
        info["certificate-authority-data"] = _base64(Path(cluster["certificate-authority"]).read_bytes())
    for extension in cluster.get("extensions") or ():
        if extension["name"] == "client.authentication.k8s.io/exec":
            info["config"] = extension["extension"]
    return info


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
