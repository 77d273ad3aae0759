"""What the checks need to know. Each fact is read when first asked for, so one refusal hides little."""

from collections.abc import Iterator
from functools import cached_property

from compatgate.config.load import ConfigError, parse_config
from compatgate.config.model import Configuration
from compatgate.installation import CONFIG_MAP, DEPLOYMENTS, SERVING_SECRET, WEBHOOK, WEBHOOK_CONFIGURATION
from compatgate.kube.client import Client
from compatgate.kube.errors import ApiError, NotFound, Refused
from compatgate.kube.resources import (
    CONFIG_MAPS,
    EVENTS,
    LEASES,
    NAMESPACES,
    NODE_FEATURES,
    NODES,
    PODS,
    SECRETS,
    WEBHOOK_CONFIGURATIONS,
)
from compatgate.names import ENABLED_LABEL, LEASE_NAME, NFD_NODE_LABEL
from compatgate.objects import Json, labels_of

# A real NodeFeature is about 200 KB.
_FEATURES_PAGE = 50


class Installation:
    def __init__(self, client: Client, namespace: str) -> None:
        self.client = client
        self.namespace = namespace

    @cached_property
    def registration(self) -> Json | None:
        return self.client.find(WEBHOOK_CONFIGURATIONS, WEBHOOK_CONFIGURATION)

    @cached_property
    def config(self) -> Configuration | ConfigError | None:
        found = self.client.find(CONFIG_MAPS, CONFIG_MAP, self.namespace)
        try:
            return parse_config(found.get("data", {}).get("config.yaml", ""), CONFIG_MAP) if found else None
        except ConfigError as error:
            return error

    @cached_property
    def labelled_namespaces(self) -> list[Json]:
        return list(self.client.items(NAMESPACES, labels=ENABLED_LABEL))

    def deployment(self, name: str) -> Json | None:
        return self.client.find(DEPLOYMENTS, name, self.namespace)

    def lease(self) -> Json | None:
        return self.client.find(LEASES, LEASE_NAME, self.namespace)

    def serving_secret(self) -> tuple[str, Json | None]:
        """Its name, and the Secret."""
        webhook = self.deployment(WEBHOOK)
        volumes = webhook["spec"]["template"]["spec"].get("volumes", ()) if webhook else ()
        names = (each["secret"]["secretName"] for each in volumes if each["name"] == "tls")
        name = next(names, SERVING_SECRET)
        return name, self.client.find(SECRETS, name, self.namespace)

    def nodes(self) -> set[str]:
        return {node["metadata"]["name"] for node in self.client.items(NODES)}

    def described_nodes(self) -> set[tuple[str, str]] | None:
        """The namespace and the node of each NodeFeature. None if the cluster does not have that kind."""
        try:
            features = self.client.items(NODE_FEATURES, labels=NFD_NODE_LABEL, page_size=_FEATURES_PAGE)
            return {(each["metadata"]["namespace"], labels_of(each)[NFD_NODE_LABEL]) for each in features}
        except NotFound:
            return None

    def warnings(self, namespaces: set[str]) -> Iterator[Json]:
        for namespace in sorted(namespaces):
            yield from self.client.items(EVENTS, namespace, fields="type=Warning,regarding.kind=Pod")

    def trial_admission(self, namespace: str) -> ApiError | None:
        """What went wrong as the API server called the webhooks for a pod, if anything did.

        The pod has no containers, so no image is looked up, and validation, which comes later, refuses it.
        """
        pod = {"metadata": {"generateName": "compatgate-status-"}, "spec": {"containers": []}}
        try:
            self.client.request("POST", f"{PODS.path(namespace)}?dryRun=All", pod, timeout=40)
        except ApiError as error:
            return None if isinstance(error, Refused) and "spec.containers" in str(error) else error
        return None
