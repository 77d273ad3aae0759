"""A pod, parsed once."""

from dataclasses import dataclass, field

from compatgate.names import GATE, SKIP_LABEL, TAGS_ANNOTATION, TOLERATIONS_ANNOTATION, Autoscaler
from compatgate.objects import Json, Key, annotations_of, labels_of
from compatgate.placement import pods
from compatgate.placement.constraints import Constraints, constraints_of
from compatgate.placement.nodes import Toleration, tolerations_of
from compatgate.placement.platforms import without_platforms
from compatgate.placement.receipt import Receipt, receipt_of


@dataclass(frozen=True, slots=True, weakref_slot=True)
class PodView:
    """All that decisions read. The replicas of a workload have equal views."""

    containers: tuple[pods.Container, ...]
    pull_secrets: tuple[str, ...]
    tags: tuple[str, ...]
    own: Constraints
    """The constraints as they were before any release."""
    written: Constraints
    """The constraints as they are now."""
    tolerations: tuple[Toleration, ...]
    thresholds: str | None
    node: str
    gates: tuple[str, ...]
    daemon_set: Key | None
    skipped: bool
    body: Json = field(compare=False, repr=False)
    """What patches are made against."""
    steered_for: Autoscaler | None = None
    """The autoscaler that `written` was narrowed for, if any."""
    spread_over: tuple[str, ...] = ()
    """The topology keys that it must be spread over."""
    runtime_class: str = ""

    @property
    def searched(self) -> bool:
        """Whether it is still gated, and has been given lanes so that the autoscaler tries machines."""
        return self.steered_for is not None and GATE in self.gates

    @property
    def named_nodes(self) -> frozenset[str]:
        """The only nodes that it may go to, if it names them by `nodeName` or as a DaemonSet's pod does."""
        return frozenset([self.node]) if self.node else self.own.pinned or frozenset()

    @property
    def authored(self) -> Constraints:
        """`own`, without the platforms that the webhook added, for which it leaves no receipt."""
        platforms = pods.admitted_platforms(self.body)
        return without_platforms(self.own, platforms) if platforms else self.own

    @property
    def images(self) -> list[str]:
        return list(dict.fromkeys(container.image for container in self.containers))

    def never_pulls(self, image: str) -> bool:
        return all(container.never_pulls for container in self.containers if container.image == image)


def view_of(pod: Json, receipt: Receipt | None = None) -> PodView:
    """Parse a pod. With its `receipt`, a released pod's own constraints are told from those that we added."""
    spec = pod["spec"]
    annotations = annotations_of(pod)
    written = constraints_of(pod)
    return PodView(
        containers=tuple(pods.containers(pod)),
        pull_secrets=tuple(secret.get("name") or "" for secret in spec.get("imagePullSecrets") or ()),
        tags=tuple(filter(None, map(str.strip, annotations.get(TAGS_ANNOTATION, "").split(",")))),
        own=written.cut_to(receipt.own_terms) if receipt and receipt.requirements else written,
        written=written,
        tolerations=tolerations_of(pod),
        thresholds=annotations.get(TOLERATIONS_ANNOTATION),
        node=spec.get("nodeName") or "",
        gates=tuple(pods.gates(pod)),
        daemon_set=pods.daemon_set_of(pod),
        skipped=labels_of(pod).get(SKIP_LABEL) == "true",
        body=pod,
        steered_for=receipt.autoscaler if receipt else None,
        spread_over=tuple(
            constraint.get("topologyKey", "")
            for constraint in spec.get("topologySpreadConstraints") or ()
            if constraint.get("whenUnsatisfiable") == "DoNotSchedule"
        ),
        runtime_class=spec.get("runtimeClassName") or "",
    )


def gated_view(pod: Json) -> PodView:
    """Parse a gated pod. It has a receipt only if machines are being tried for it."""
    receipt = receipt_of(pod)
    return view_of(pod, receipt if receipt and receipt.autoscaler else None)
