"""A real containerd and kubelet, which touch no cgroup and no firewall."""

import json
from pathlib import Path
from typing import Final

import yaml

from sandbox.control_plane import ControlPlane
from sandbox.endpoint import Endpoint
from sandbox.node.supplies import Supplies
from sandbox.processes import Process, Supervisor

NODE: Final = "real"
ADDRESS: Final = "10.96.0.1"
"""The cluster IP of the Service `kubernetes`. With no kube-proxy, the API server itself listens there."""
ADDRESS_VARIABLE: Final = "COMPATGATE_NODE_ADDRESS"
"""Set only inside the node's namespaces."""
_SOCKET: Final = "/run/containerd/containerd.sock"


def start_containerd(supervisor: Supervisor, supplies: Supplies, registry: str, pause: str) -> Process:
    folder = supervisor.folder / "containerd"
    bridge = {
        "type": "bridge",
        "bridge": "pods",
        "isDefaultGateway": True,
        "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
    }
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    _write(folder / "cni" / "pods.conflist", json.dumps(network))
    _write(folder / "hosts" / registry / "hosts.toml", f'[host."http://{registry}"]')
    runtime = _write(folder / "crun", '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n')
    runtime.chmod(0o755)
    metrics = supervisor.ports.address()
    configuration = f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        metrics.address = "{metrics}"

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{pause}"
        disable_cgroup = true
        disable_apparmor = true
        restrict_oom_score_adj = true
        registry.config_path = "{folder / "hosts"}"
        cni.bin_dir = "{supplies.debian / "usr/lib/cni"}"
        cni.conf_dir = "{folder / "cni"}"

        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options.BinaryName = "{runtime}"
    """
    command = ["containerd", f"--config={_write(folder / 'config.toml', configuration)}"]
    return supervisor.add("containerd", command, Endpoint(metrics, "/v1/metrics")).start()


def start_kubelet(plane: ControlPlane, supplies: Supplies) -> Process:
    health = plane.supervisor.ports.address()
    configuration = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "address": ADDRESS,
        "port": plane.supervisor.ports.reserve(),
        "healthzPort": int(health.rpartition(":")[2]),
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failCgroupV1": False,
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "protectKernelDefaults": True,
        "oomScoreAdj": 0,
        "resolvConf": "",
        # Nothing answers there, but without one every pod gets a warning.
        "clusterDNS": [ADDRESS],
        "volumePluginDir": "/run/volume-plugins",
        "evictionHard": {"memory.available": "1Mi"},
    }
    path = _write(plane.folder / "kubelet.yaml", yaml.safe_dump(configuration))
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--hostname-override={NODE}", f"--node-ip={ADDRESS}"]
    command = [str(supplies.kubelet), f"--config={path}", *flags]
    return plane.supervisor.add("kubelet", command, Endpoint(health, "/healthz")).start()


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
