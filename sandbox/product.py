"""compatgate in the sandbox: the real chart, with its three programs as local processes."""

import base64
import sysconfig
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Final

from compatgate.installation import CONFIG_ANNOTATION, CONTROLLER, SERVING_SECRET, WEBHOOK_CONFIGURATION
from compatgate.kube.client import Client
from compatgate.kube.resources import (
    LEASES,
    REGISTRATIONS,
    SECRETS,
    WEBHOOK_CONFIGURATIONS,
    Resource,
)
from compatgate.names import DEFAULT_NAMESPACE, LEASE_NAME
from compatgate.objects import Json
from sandbox.configuration import with_loopback_registries
from sandbox.control_plane import ControlPlane
from sandbox.endpoint import Endpoint
from sandbox.helm import Helm
from sandbox.namespace import SERVICE_ACCOUNTS
from sandbox.ports import LOOPBACK
from sandbox.processes import Process
from sandbox.projection import SecretVolume

DEPLOYMENTS: Final = Resource("apps/v1", "deployments")
PROGRAMS: Final = ("certs", "webhook", "controller")
_TOKEN_SECONDS: Final = 365 * 24 * 3600


class Product:
    """Runs each program as its Deployment says, but with local paths and addresses."""

    def __init__(self, plane: ControlPlane, client: Client, image: str, programs: Path | None = None) -> None:
        """`image` is the repository that the Deployments name. Nothing pulls it."""
        self.programs = programs or Path(sysconfig.get_path("scripts"))
        """Where the programs are. A change takes effect at their next `start`."""
        self.values: Json = {}
        self._image = image
        self._plane = plane
        self._client = client
        self._supervisor = plane.supervisor
        self._running_as: dict[str, str] = {}
        port = self._supervisor.ports.reserve()
        self.webhook_address = f"{LOOPBACK}:{port}"
        bind_check_port = self._supervisor.ports.reserve()
        self.bind_check_address = f"{LOOPBACK}:{bind_check_port}"
        self.helm = Helm(plane, (port, bind_check_port))
        self.config_file = plane.folder / "config.yaml"
        self.cert_dir = plane.folder / "tls"
        self.cert_dir.mkdir()
        self._volume = SecretVolume(self.cert_dir, self._tls_data)

    def close(self) -> None:
        self._volume.close()

    @property
    def webhook(self) -> Process:
        return self._supervisor.processes["webhook"]

    @property
    def controller(self) -> Process:
        return self._supervisor.processes["controller"]

    @property
    def certs(self) -> Process:
        return self._supervisor.processes["certs"]

    def replicas(self, program: str) -> list[Process]:
        """The processes of one program that run now."""
        names = (name for name, its in self._running_as.items() if its == program)
        return [process for name in names if (process := self._supervisor.processes[name]).running]

    def upgrade(self, values: Json) -> None:
        """`helm upgrade --install` with exactly these values, then one fresh process of each program."""
        self.apply(values)
        self.restart()

    def apply(self, values: Json) -> None:
        """The first half of `upgrade`: the running programs are left alone."""
        config = with_loopback_registries(values.get("config") or {})
        needed = any(profile.get("placement") == "Extender" for profile in config.get("profiles") or ())
        defaults = {"extender": {"enabled": needed}, "image": {"repository": self._image}}
        self.helm.upgrade(defaults | values | {"config": config})
        self.values = values
        template = self._client.get(DEPLOYMENTS, CONTROLLER, DEFAULT_NAMESPACE)["spec"]["template"]
        self.config_file.write_text(template["metadata"]["annotations"][CONFIG_ANNOTATION])

    def restart(self, programs: Collection[str] = PROGRAMS) -> None:
        """Replace whatever runs of these programs by one process of each that the chart deploys."""
        for program in programs:
            for process in self.replicas(program):
                process.kill()
        if "controller" in programs:
            self.free_lease()
        started = [self.start(program) for program in programs if self._deployment(program)]
        for process in started:
            process.wait_ready()
        self.settle_paths()

    def settle_paths(self) -> None:
        """Wait until each running server that follows a registration has seen its secret path."""
        for server in (*self.replicas("webhook"), *self.replicas("controller")):
            for kind in REGISTRATIONS:
                server.wait_for(partial(self._has_seen, server, kind), f"{server.name} to see its path")

    def start(self, program: str, name: str | None = None, flags: Mapping[str, str] | None = None) -> Process:
        """Start `certs`, `webhook` or `controller`, without waiting until it is ready.

        With a `name`, it is a further replica. `flags` are laid over the chart's.
        """
        name = name or program
        template = self._client.get(DEPLOYMENTS, f"compatgate-{program}", DEFAULT_NAMESPACE)["spec"][
            "template"
        ]
        container = template["spec"]["containers"][0]
        executable, *arguments = container["command"] + container.get("args", [])
        shipped = dict(argument.partition("=")[::2] for argument in arguments)
        chosen = {flag: self._local(flag, value) for flag, value in shipped.items()}
        if name == "webhook":
            chosen["--address"] = self.webhook_address
        if name == "controller" and "--bind-check-address" in chosen:
            chosen["--bind-check-address"] = self.bind_check_address
        if program == "controller":
            # There are no endpoints for it to be taken out of.
            chosen["--drain-seconds"] = "0"
        token = self.write_token(template["spec"]["serviceAccountName"])
        chosen["--kubeconfig"] = str(self._plane.write_kubeconfig(name, {"tokenFile": str(token)}))
        chosen |= flags or {}
        command = [f"{flag}={value}" if value else flag for flag, value in chosen.items()]
        ops = Endpoint(chosen["--ops-address"])
        process = self._supervisor.add(name, [self.programs / Path(executable).name, *command], ops)
        literals = {entry["name"]: entry["value"] for entry in container.get("env", ()) if "value" in entry}
        process.environment = literals | {"POD_NAMESPACE": DEFAULT_NAMESPACE}
        self._running_as[name] = program
        return process.start()

    def extender_flags(self) -> dict[str, str]:
        """Flags with which a controller serves the scheduler extender, on a free port."""
        return {"--extender-address": self._supervisor.ports.address(), "--cert-dir": str(self.cert_dir)}

    def write_token(self, account: str) -> Path:
        """Put a fresh token of one of the chart's ServiceAccounts into the file that its programs read."""
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
        answer = self._client.request(
            "POST", SERVICE_ACCOUNTS.path(DEFAULT_NAMESPACE, account, "token"), request
        )
        pending = self._plane.folder / f"{account}.token.new"
        pending.write_text(answer["status"]["token"])
        return pending.replace(pending.with_suffix(""))

    def ca_bundle(self) -> bytes:
        """What the API server trusts the webhook by, as PEM."""
        webhook = self._client.get(WEBHOOK_CONFIGURATIONS, WEBHOOK_CONFIGURATION)["webhooks"][0]
        return base64.b64decode(webhook["clientConfig"].get("caBundle", ""))

    def lease_holder(self) -> str:
        lease = self._client.find(LEASES, LEASE_NAME, DEFAULT_NAMESPACE)
        return str(lease["spec"].get("holderIdentity", "")) if lease else ""

    def free_lease(self) -> None:
        """Spare the next controller the wait for a killed leader's Lease to expire."""
        if self.lease_holder():
            self._client.patch(LEASES, LEASE_NAME, {"spec": {"holderIdentity": ""}}, DEFAULT_NAMESPACE)

    def _has_seen(self, server: Process, kind: Resource) -> bool:
        registration = self._client.find(kind, WEBHOOK_CONFIGURATION)
        seen = server.ops.metrics().get("compatgate_informer_resource_version", resource=kind.plural)
        return (
            registration is None or seen is None or seen >= int(registration["metadata"]["resourceVersion"])
        )

    def _deployment(self, program: str) -> Json | None:
        return self._client.find(DEPLOYMENTS, f"compatgate-{program}", DEFAULT_NAMESPACE)

    def _local(self, flag: str, value: str) -> str:
        if flag.endswith("address"):
            return self._supervisor.ports.address()
        return {"--config": str(self.config_file), "--cert-dir": str(self.cert_dir)}.get(flag, value)

    def _tls_data(self) -> Json | None:
        name = self.values.get("certs", {}).get("secretName", SERVING_SECRET)
        secret = self._client.find(SECRETS, name, DEFAULT_NAMESPACE)
        return secret.get("data") if secret else None
