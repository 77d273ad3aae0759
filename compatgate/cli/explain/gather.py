"""Reads all that bears on the pods of one namespace, from the cluster and the registries."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Self

from compatgate.cli.explain import rights
from compatgate.cli.explain.facts import NamespaceFacts, PodFacts
from compatgate.cli.inputs.devices import Devices
from compatgate.cli.inputs.facts import DirectFacts
from compatgate.cli.inputs.inventory import installed_config, read_cluster, recorded_scans
from compatgate.cli.inputs.registries import Finder
from compatgate.cli.options import Cluster, RegistryFlags
from compatgate.cluster.policies import list_policies
from compatgate.cluster.profiles import NamespaceChoice, chosen_profile, read_choice
from compatgate.cluster.requirement_records import REQUIREMENT_RECORDS
from compatgate.config.model import Configuration
from compatgate.decision.cluster import ClusterView
from compatgate.decision.needs import Needs
from compatgate.decision.node_fit import Fails, node_fit
from compatgate.decision.resolver import FactProvider, resolve_needs
from compatgate.decision.running import for_current_images, needs_since_release
from compatgate.fleet.fleet import Fleet
from compatgate.installation import CONFIG_MAP
from compatgate.kube.client import Client
from compatgate.kube.errors import Forbidden
from compatgate.kube.resources import CONFIG_MAPS, CORE_EVENTS, EVENTS, NAMESPACES, NODES, PODS
from compatgate.matching.requirement import Requirement
from compatgate.names import SourceName
from compatgate.objects import Json
from compatgate.operations.audit.crashes import Crash, CrashLog
from compatgate.placement.receipt import Receipt, receipt_of
from compatgate.placement.view import PodView, view_of
from compatgate.policies.model import Policy


class PodReader:
    """Reads what pods share only once, and goes without whatever the user may not read."""

    def __init__(self, cluster: Cluster, flags: RegistryFlags, allowed: rights.Rights) -> None:
        self._cluster = cluster
        self._flags = flags
        self._rights = allowed
        self._stack = ExitStack()
        self._record = cache(self._read_record)
        nodes = allowed.attempt("nodes", lambda: list(cluster.client.items(NODES)))
        self._config = self._read_config()
        self._choice = self._read_choice()
        self._profile = chosen_profile(self._config, cluster.namespace, self._choice or NamespaceChoice())
        self._view = None if nodes is None else self._read_view(nodes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._stack.close()

    def outline(self, body: Json) -> NamespaceFacts:
        """Return enough to tell a pod's status. They are `PodFacts` if the pod can be judged from here."""
        receipt = receipt_of(body)
        pod = view_of(body, receipt)
        if pod.searched:
            # It has not been released, so its needs are what its sources say now.
            receipt = None
        needs = self._needs(pod, receipt or Receipt())
        if self._view is None or needs is None:
            return NamespaceFacts(pod=pod, receipt=receipt, choice=self._choice)
        return PodFacts(
            pod=pod,
            receipt=receipt,
            choice=self._choice,
            profile=self._profile,
            needs=needs,
            cluster=self._view,
        )

    def completed(self, facts: NamespaceFacts) -> NamespaceFacts:
        """Add what only an explanation needs to a pod's outline."""
        body = facts.pod.body
        events = self._rights.attempt("events", partial(read_events, self._cluster.client, body))
        crashes = self._crashes(body)
        return replace(
            facts,
            events=events or (),
            crashes=crashes,
            known_cause=self._fails_now(facts.pod) if crashes else None,
            install_namespace=self._cluster.install_namespace,
            forbidden=tuple(self._rights.forbidden),
        )

    def _needs(self, pod: PodView, receipt: Receipt) -> Needs | None:
        """Return the pod's needs, or None if the user's rights do not reach far enough to judge it."""
        if self._view is None:
            return None
        namespace = self._cluster.namespace
        needs = needs_since_release(
            pod,
            receipt,
            namespace,
            self._record,
            lambda view: resolve_needs(view, namespace, self._profile.sources, self._provider_for(pod)),
        )
        if rights.RECORDS in self._rights.forbidden:
            found = {requirement.key for requirement in needs.requirements}
            if not found.issuperset(for_current_images(pod.body, receipt).requirements):
                return None
        return needs

    def _fails_now(self, pod: PodView) -> Fails | None:
        if self._view is None:
            return None
        needs = resolve_needs(pod, self._cluster.namespace, self._profile.sources, self._provider_for(pod))
        fit = node_fit(needs, pod.node, self._view)
        return fit if isinstance(fit, Fails) else None

    def _read_config(self) -> Configuration:
        cluster = self._cluster
        find = partial(cluster.client.find, CONFIG_MAPS, CONFIG_MAP, cluster.install_namespace)
        self._rights.attempt(rights.CONFIGURATION, find)
        if rights.CONFIGURATION in self._rights.forbidden:
            return Configuration()
        return installed_config(cluster)

    def _read_choice(self) -> NamespaceChoice | None:
        cluster = self._cluster
        found = self._rights.attempt(
            rights.NAMESPACE, lambda: cluster.client.find(NAMESPACES, cluster.namespace)
        )
        return read_choice(found, self._config, cluster.install_namespace) if found else None

    def _read_view(self, nodes: list[Json]) -> ClusterView | None:
        view = read_cluster(self._cluster, self._config, nodes, lambda what, _so: self._rights.refused(what))
        if "nodefeatures" in self._rights.forbidden:
            return None

        def members(name: str) -> frozenset[str] | None:
            return self._rights.attempt(rights.GROUPS, lambda: view.group(name))

        def is_recorded(requirement: Requirement) -> bool:
            record = self._record(requirement.key, self._cluster.namespace)
            return record is not None or rights.RECORDS in self._rights.forbidden

        for name in self._profile.node_feature_groups:
            members(name)
        return replace(view, group=members, recorded=is_recorded)

    def _read_record(self, key: str, namespace: str) -> Requirement | None:
        find = partial(REQUIREMENT_RECORDS.find, self._cluster.client, self._cluster.install_namespace, key)
        record = self._rights.attempt(rights.RECORDS, find)
        return record.requirement if record and record.serves(namespace) else None

    def _read_policies(self) -> list[Policy]:
        if SourceName.POLICY not in self._profile.sources:
            return []
        cluster = self._cluster
        return list_policies(
            cluster.client, cluster.namespace, lambda _kind: self._rights.refused(rights.POLICIES)
        )

    def _provider_for(self, pod: PodView) -> FactProvider:
        assert self._view is not None
        nodes = self._view.fleet.nodes
        platforms = {nodes[name].platform for name in pod.named_nodes if name in nodes}
        return replace(self._provider, node_platforms=lambda: platforms)

    @cached_property
    def _provider(self) -> FactProvider:
        assert self._view is not None
        finder = self._stack.enter_context(Finder(self._flags, self._config.registries))
        direct = DirectFacts(finder, recorded_scans(self._cluster))
        # The pod waits for the controller's scan, so one made here would not explain it.
        provider = direct.provider(
            self._read_policies(), self._view.stakes(), self._view.pullers(), may_scan=False
        )
        return replace(provider, read_claim=Devices(self._cluster.client).read_claim)

    def _crashes(self, body: Json) -> list[Crash]:
        """Return the pod's crashes, each compared with the namespace's other pods of the same image."""
        log = CrashLog()
        images = log.add(body)
        if not images:
            return []
        for sibling in self._siblings:
            log.add(sibling)
        node = body["spec"]["nodeName"]
        with self._view or ClusterView(Fleet()) as view:
            crashes = log.compare_nodes(view.fleet)
            return [crash for crash in crashes if crash.image in images and node in crash.crashed_on]

    @cached_property
    def _siblings(self) -> list[Json]:
        cluster = self._cluster
        return (
            self._rights.attempt("other pods", lambda: list(cluster.client.items(PODS, cluster.namespace)))
            or []
        )


def read_events(client: Client, obj: Json) -> list[Json]:
    """List an object's events, each with its text under `note`.

    Both APIs serve the same events, but the roles `view` and `edit` may grant reading only the older.
    """
    namespace, uid = obj["metadata"]["namespace"], obj["metadata"]["uid"]
    try:
        return list(client.items(EVENTS, namespace, fields=f"regarding.uid={uid}"))
    except Forbidden:
        events = client.items(CORE_EVENTS, namespace, fields=f"involvedObject.uid={uid}")
        return [event | {"note": event.get("message", "")} for event in events]
