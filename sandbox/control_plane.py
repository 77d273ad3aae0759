"""A real etcd, API server, scheduler and controller manager on loopback, with no kubelet."""

import json
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Final

import yaml

from sandbox.binaries import version_of
from sandbox.endpoint import Endpoint
from sandbox.keys import write_key, write_loopback_certificate
from sandbox.ports import LOOPBACK
from sandbox.processes import Process, Supervisor, run
from sandbox.waiting import wait_for

NFD_NAMESPACE: Final = "node-feature-discovery"

_CONTROLLERS: Final = (
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "replicationcontroller-controller",
    "resourcequota-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "taint-eviction-controller",
    "validatingadmissionpolicy-status-controller",
)
_FLAGS_FROM_1_34: Final = (
    # It needs a newer etcd, and would say so in the log several times a second.
    "--feature-gates=SizeBasedListCostEstimate=false",
    "--feature-gates=MutatingAdmissionPolicy=true,ImageVolume=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


class ControlPlane:
    """Making one starts etcd and the API server; `wait_ready` waits for them. The rest is optional."""

    def __init__(
        self,
        supervisor: Supervisor,
        binaries: Path,
        apiserver_flags: Sequence[str] = (),
        address: str | None = None,
    ) -> None:
        self.supervisor = supervisor
        self.bin = binaries
        self.folder = supervisor.folder
        self.ca = self.folder / "control-plane.crt"
        self.key = self.folder / "control-plane.key"
        self.address = address or supervisor.ports.address()
        write_loopback_certificate(self.ca, self.key, self.address.rpartition(":")[0])
        self.url = f"https://{self.address}"
        self.token = secrets.token_urlsafe()
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
        self.version = version_of(binaries / "kube-apiserver", "--version")
        self.etcd = self._start_etcd().wait_ready()
        self.apiserver = self._start_apiserver(apiserver_flags)

    def wait_ready(self) -> None:
        self.apiserver.wait_ready()

    def restart_apiserver(self) -> None:
        """Abruptly: a graceful stop would wait a minute for the open watches."""
        self.apiserver.kill()
        self.apiserver.start().wait_ready()

    def start_scheduler(self, configuration: Mapping[str, Any] | None = None, qps: int = 200) -> Process:
        """Start it, or start it anew. `configuration` holds fields of a KubeSchedulerConfiguration."""
        document = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            **(configuration or {}),
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": qps, "burst": 2 * qps},
        }
        path = self.folder / "scheduler.yaml"
        path.write_text(yaml.safe_dump(document))
        ready_path = "/readyz" if self.version >= (1, 31) else "/healthz"
        return self._start_component("scheduler", ready_path, [f"--config={path}"])

    def start_controller_manager(self, qps: int = 100, more_controllers: Sequence[str] = ()) -> Process:
        controllers = [*_CONTROLLERS, *more_controllers]
        if self.version < (1, 34):
            # Taint eviction relies on an index that this one adds.
            controllers.append("node-lifecycle-controller")
        flags = [
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--root-ca-file={self.ca}",
            # No kubelet reports in, which would get every node tainted.
            "--node-monitor-grace-period=8760h",
            "--node-startup-grace-period=8760h",
            f"--kube-api-qps={qps}",
            f"--kube-api-burst={2 * qps}",
            "--leader-elect=false",
        ]
        return self._start_component("controller-manager", "/healthz", flags)

    def install_nfd_crds(self) -> None:
        self.kubectl(
            "apply", "--server-side", "--validate=false", "-f", Path(__file__).with_name("nfd-crds.yaml")
        )
        served = {"nodefeatures", "nodefeaturegroups"}

        def established() -> bool:
            crds = json.loads(
                self.kubectl("get", "--raw", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
            )
            return served <= {
                crd["spec"]["names"]["plural"]
                for crd in crds["items"]
                for condition in crd["status"].get("conditions") or ()
                if (condition["type"], condition["status"]) == ("Established", "True")
            }

        wait_for(established, "the NFD CRDs to be served")

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        """What kubectl prints, as the admin."""
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl-cache'}"]
        return run([self.bin / "kubectl", *options, *arguments], stdin=stdin, environment={"KUBERC": "off"})

    def write_kubeconfig(self, name: str, user: Mapping[str, str], server: str | None = None) -> Path:
        """`user` holds a `token` or a `tokenFile`. Another `server` must present the same certificate."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": dict(user)}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(document))
        return path

    def _start_etcd(self) -> Process:
        clients, peers = self.supervisor.ports.address(), self.supervisor.ports.address()
        command = [
            str(self.bin / "etcd"),
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls=http://{clients}",
            f"--advertise-client-urls=http://{clients}",
            f"--listen-peer-urls=http://{peers}",
            f"--initial-advertise-peer-urls=http://{peers}",
            f"--initial-cluster=default=http://{peers}",
            f"--quota-backend-bytes={8 << 30}",
            "--unsafe-no-fsync",
            # A lone member waits out one election before it leads.
            "--heartbeat-interval=20",
            "--election-timeout=200",
            "--logger=zap",
        ]
        return self.supervisor.add("etcd", command, Endpoint(clients, "/health")).start()

    def _start_apiserver(self, flags: Sequence[str]) -> Process:
        tokens, signing_key = self.folder / "tokens.csv", self.folder / "service-accounts.key"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        write_key(signing_key)
        command = [
            str(self.bin / "kube-apiserver"),
            *self._serving_flags(self.address),
            f"--etcd-servers=http://{self.etcd.ops.address}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            # So that a call to a Service, as after a `helm upgrade` by hand, stays on this machine.
            "--service-cluster-ip-range=127.96.0.0/16",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--allow-privileged",
            *(_FLAGS_FROM_1_34 if self.version >= (1, 34) else ()),
            *flags,
        ]
        return self.supervisor.add("apiserver", command, Endpoint(self.address, ca=self.ca)).start()

    def _start_component(self, name: str, ready_path: str, flags: Sequence[str]) -> Process:
        address = self.supervisor.ports.address()
        command = [
            str(self.bin / f"kube-{name}"),
            *self._serving_flags(address),
            "--authorization-always-allow-paths=/healthz,/readyz,/livez,/metrics",
            *flags,
        ]
        return self.supervisor.add(name, command, Endpoint(address, ready_path, self.ca)).start()

    def _serving_flags(self, address: str) -> list[str]:
        host, _, port = address.rpartition(":")
        return [
            f"--bind-address={host}",
            f"--secure-port={port}",
            f"--tls-cert-file={self.ca}",
            f"--tls-private-key-file={self.key}",
        ]
