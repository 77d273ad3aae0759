"""The little that is kept of each released pod."""

from dataclasses import dataclass
from sys import intern
from typing import Final
from weakref import WeakValueDictionary

from compatgate.cluster.references import labels_required_by
from compatgate.kube.informer import Selection
from compatgate.kube.resources import PODS
from compatgate.names import DRIFT_LABEL, STATE_LABEL, TOLERATIONS_ANNOTATION, State
from compatgate.objects import Json, annotations_of, labels_of
from compatgate.placement import pods
from compatgate.placement.constraints import Constraints, constraints_of
from compatgate.placement.forms import Form
from compatgate.placement.nodes import Toleration, tolerations_of
from compatgate.placement.receipt import Receipt, receipt_of

PLACED_PODS: Final = Selection(
    PODS,
    labels=f"{STATE_LABEL} in ({State.PLACED},{State.UNCONSTRAINED},{State.UNVERIFIED})",
    page_size=250,
    name="placed-pods",
)


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Unscheduled:
    """Of a pod that was released with a list of names, and that the scheduler has found no room for."""

    own: Constraints
    written: Constraints
    tolerations: tuple[Toleration, ...]


@dataclass(frozen=True, slots=True)
class PlacedPod:
    uid: str
    node: str
    """Empty until it is bound."""
    images: tuple[tuple[str, str], ...]
    """Each image that has a requirement, with the requirement's key."""
    labels: tuple[str, ...]
    """The keys of the requirements whose node labels its affinity names."""
    drifted: bool
    terminating: bool
    controller: str
    thresholds: str | None
    tolerations: tuple[Toleration, ...]
    """Kept only if it has thresholds."""
    unscheduled: Unscheduled | None


class PlacedReader:
    def __init__(self) -> None:
        # A list of names is large, and a workload's replicas all have the same one.
        self._shared: WeakValueDictionary[int, Unscheduled] = WeakValueDictionary()

    def __call__(self, pod: Json) -> PlacedPod | None:
        if pods.is_finished(pod) or (decision := receipt_of(pod)) is None:
            return None
        thresholds = annotations_of(pod).get(TOLERATIONS_ANNOTATION)
        images = tuple((intern(i.image), intern(i.requirement)) for i in decision.images if i.requirement)
        if not images and thresholds is None:
            return None
        return PlacedPod(
            uid=pod["metadata"]["uid"],
            node=intern(pod["spec"].get("nodeName", "")),
            images=images,
            labels=tuple(map(intern, sorted(labels_required_by(pod))))
            if decision.form is Form.NODE_LABEL
            else (),
            drifted=DRIFT_LABEL in labels_of(pod),
            terminating=pods.is_terminating(pod),
            controller=intern(pods.controller_kind(pod)),
            thresholds=None if thresholds is None else intern(thresholds),
            tolerations=() if thresholds is None else tolerations_of(pod),
            unscheduled=self._unscheduled(pod, decision),
        )

    def _unscheduled(self, pod: Json, decision: Receipt) -> Unscheduled | None:
        if decision.form is not Form.NAMES or not pods.is_unschedulable(pod):
            return None
        written = constraints_of(pod)
        fresh = Unscheduled(written.cut_to(decision.own_terms), written, tolerations_of(pod))
        shared = self._shared.setdefault(hash(fresh), fresh)
        return shared if shared == fresh else fresh
