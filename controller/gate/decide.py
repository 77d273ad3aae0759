"""What to do with a gated pod, given its images' answers and the state of the cluster."""

from collections.abc import Callable
from dataclasses import dataclass

from compatgate.cluster.profiles import UnknownProfile
from compatgate.config.model import Profile
from compatgate.decision.candidates import candidates_for, name_images
from compatgate.matching.requirement import Requirement
from compatgate.names import TOLERATIONS_ANNOTATION, EventReason, State
from compatgate.objects import Json, annotations_of
from compatgate.placement.affinity import Narrowing
from compatgate.placement.constraints import constraints_of
from compatgate.placement.nodes import tolerations_of
from compatgate.placement.patch import Change
from compatgate.placement.receipt import Receipt
from compatgate.placement.thresholds.parse import ThresholdError, read_thresholds
from compatgate.placement.thresholds.resolve import Additions, additions
from controller.caches import Caches
from controller.gate.images import Needs
from controller.gate.outcomes import Release, Wait
from controller.gate.placing import Placer

Follow = Callable[[tuple[Requirement, ...]], None]
"""Asks for the pod to be woken by a node that meets these. Called before any node can change."""

_MOST_CPU_SECONDS = 5
_STARTING = Wait.because(EventReason.CHECK_PENDING, "Waiting for compatgate to read the cluster's nodes")


@dataclass(frozen=True, slots=True)
class Decider:
    """Reads the caches and writes nothing. A pod that needs no node data never waits for the fleet's lock."""

    caches: Caches
    placer: Placer
    clock: Callable[[], float]

    def decide(
        self, pod: Json, needs: Needs, profile: Profile | UnknownProfile, follow: Follow
    ) -> Release | Wait:
        added = self._tolerations(pod, profile)
        if isinstance(added, Wait):
            return added
        if not needs.requirements or isinstance(profile, UnknownProfile):
            return _release(needs, added, Receipt(needs.checked), Narrowing(), None)
        if self.caches.features.absent:
            return self._without_nfd(needs)
        if not self.caches.nodes_known():
            return _STARTING
        with self.caches.fleet.lock:
            return self._place(pod, needs, added, profile, follow)

    def _place(
        self, pod: Json, needs: Needs, added: Additions, profile: Profile, follow: Follow
    ) -> Release | Wait:
        own, fleet = constraints_of(pod), self.caches.fleet
        for image, requirement in needs.requirements.items():
            if not fleet.affords(requirement, _MOST_CPU_SECONDS):
                return _too_costly(image)
        requirements = tuple(dict.fromkeys(needs.requirements.values()))
        candidates = candidates_for(fleet, requirements, own, self.caches.confinement(profile))
        placement = self.placer.place(candidates, profile, self.clock())
        if placement is None:
            follow(requirements)
            return Wait.because(EventReason.NO_COMPATIBLE_NODES, candidates.summary(needs.requirements))
        count = f"{len(candidates.compatible)} of {len(fleet.nodes)}"
        found = f"{count} nodes are compatible with {name_images(needs.requirements)}{placement.remark}"
        decision = Receipt(needs.checked, placement.form, placement.nodes, own.shape)
        return _release(needs, added, decision, placement.narrowing, found)

    def _tolerations(self, pod: Json, profile: Profile | UnknownProfile) -> Additions | Wait:
        if (text := annotations_of(pod).get(TOLERATIONS_ANNOTATION)) is None:
            return Additions()
        if isinstance(profile, UnknownProfile):
            return Wait.because(EventReason.UNKNOWN_PROFILE, profile.note)
        if not self.caches.nodes.synced.is_set():
            return _STARTING
        thresholds, fleet = read_thresholds(text), self.caches.fleet
        if isinstance(thresholds, ThresholdError):
            # It was edited after admission. A toleration only permits, so a bad one holds no pod.
            return Additions()
        with fleet.lock:
            return additions(thresholds, tolerations_of(pod), fleet.taints, profile.threshold_tolerations)

    def _without_nfd(self, needs: Needs) -> Wait:
        return Wait.because(
            EventReason.NO_COMPATIBLE_NODES,
            f"0/{len(self.caches.fleet.nodes)} nodes are compatible with {name_images(needs.requirements)}: "
            "no node has a NodeFeature, as Node Feature Discovery (NFD) is not installed",
        )


def _too_costly(image: str) -> Wait:
    return Wait.because(
        EventReason.INVALID_SPEC,
        f"The compatibility spec of {image} takes over {_MOST_CPU_SECONDS} s of CPU to check against this "
        "cluster. Attach one that does less with features that differ on every node, such as system.name",
    )


def _release(
    needs: Needs, added: Additions, decision: Receipt, narrowing: Narrowing, found: str | None
) -> Release:
    state = State.UNVERIFIED if needs.unverified else State.PLACED if found else State.UNCONSTRAINED
    notes = (*([(EventReason.COMPATIBLE_NODES_FOUND, found)] if found else []), *needs.unverified)
    change = Change(state, decision, narrowing, added.tolerations, needs.pins)
    return Release(change, notes, tuple(dict.fromkeys(needs.requirements.values())))
