"""A real Prometheus, which finds its targets as a ServiceMonitor asks."""

import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import yaml

from compatgate.kube.client import Client
from compatgate.kube.resources import Resource
from compatgate.objects import Json
from sandbox.control_plane import ControlPlane
from sandbox.endpoint import Endpoint
from sandbox.errors import SandboxError

_ENDPOINTS = Resource("v1", "endpoints")


class Prometheus:
    """Debian's build has no Kubernetes discovery, so the targets are listed once, at the start."""

    def __init__(self, plane: ControlPlane, client: Client, monitor: Json, rules: Path) -> None:
        scrape = {"job_name": "services", "static_configs": list(_targets(client, monitor))}
        configuration = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [str(rules)],
            "scrape_configs": [scrape],
        }
        path, address = plane.folder / "prometheus.yaml", plane.supervisor.ports.address()
        path.write_text(yaml.safe_dump(configuration))
        flags = [f"--web.listen-address={address}", f"--storage.tsdb.path={plane.folder / 'prometheus'}"]
        command = ["prometheus", f"--config.file={path}", *flags]
        self.process = plane.supervisor.add("prometheus", command, Endpoint(address, "/-/ready"))
        self.process.start().wait_ready()

    def get(self, path: str, **parameters: str) -> Json:
        status, body = self.process.ops.get(f"/api/v1/{path}?{urlencode(parameters)}")
        if status != 200:
            raise SandboxError(f"Prometheus refused {path} {parameters}: {body}")
        data: Json = json.loads(body)["data"]
        return data

    def series(self, query: str) -> list[Json]:
        """The labels of each series that a query gives now."""
        return [each["metric"] for each in self.get("query", query=query)["result"]]


def _targets(client: Client, monitor: Json) -> Iterator[Json]:
    selector = ",".join(f"{key}={value}" for key, value in monitor["spec"]["selector"]["matchLabels"].items())
    wanted = {each["port"] for each in monitor["spec"]["endpoints"]}
    for service in client.items(_ENDPOINTS, monitor["metadata"]["namespace"], selector):
        for subset in service["subsets"]:
            ports = [port["port"] for port in subset["ports"] if port["name"] in wanted]
            for address in subset["addresses"]:
                labels = {"job": service["metadata"]["name"], "pod": address["targetRef"]["name"]}
                yield {"targets": [f"{address['ip']}:{port}" for port in ports], "labels": labels}
