"""Reports bound pods whose node fails them. It writes nothing but events, and a note on the Lease."""

import random
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from compatgate.cluster.failed_lookups import FailedLookup, as_note
from compatgate.cluster.profiles import NamespaceChoice
from compatgate.config.model import Profile
from compatgate.decision import wording
from compatgate.decision.needs import Needs, Pending, Unscanned
from compatgate.decision.node_fit import Fails, last_known_fit
from compatgate.decision.source_choice import choose_sources
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.table import NodeChange
from compatgate.image.answers import LookupFailure
from compatgate.kube.events import Event
from compatgate.kube.loop import Again, Done, Outcome
from compatgate.matching.cpu_budget import cpu_budget
from compatgate.names import FAILED_LOOKUPS_ANNOTATION, MISPLACED_ANNOTATION, EventReason
from compatgate.objects import Key
from compatgate.placement.view import PodView
from compatgate.policies.budget import MAX_POD_IMAGES
from compatgate.policies.model import PolicySet
from controller.audit.builds import keeping_builds, without_builds
from controller.audit.pods import AuditedPod
from controller.dependencies import DependencyIndex
from controller.needs import NeedsReader
from controller.reconciler import Context, Reconciler

_GATHER_SECONDS: Final = 1.0
_REMIND_SECONDS: Final = 300.0
_AWAIT_SECONDS: Final = 30.0
_RETRY_SECONDS: Final = 300.0
_WORDING_CPU_SECONDS: Final = 2.0
# Gated pods wait for their look-ups, and must not find a whole cluster's images ahead of them.
_READS_PER_SECOND: Final = 20


@dataclass(slots=True)
class _CachedNeeds:
    """What a group of pods was found to need. It is kept here, or its look-ups would be kept fresh."""

    basis: object
    """The profile, the policies and the stakes that it was resolved by."""
    due: float
    """When it is next resolved."""
    needs: Needs | None = None
    outdated: bool = False
    """Whether `needs` is of an earlier basis."""
    in_line: bool = False
    """Whether `due` is a turn that it was given under the rate limit."""
    failure: LookupFailure | None = None
    """A failure of its last look-ups for which a new pod would be held."""
    first_builds: dict[str, Needs] = field(default_factory=dict)
    """What each pod was last judged by, by uid. It has the builds that the pod's tags first pointed to."""


class MisplacedReconciler(Reconciler[Key]):
    """Each of the queue's keys stands for a group: all the pods of one namespace that have the same view."""

    def __init__(self, context: Context, needs: NeedsReader) -> None:
        super().__init__(context, "audit")
        self._needs = needs
        self._pods = self.caches.audited.informer
        self._by_lookup = needs.follower(self._answered)
        self._members: DependencyIndex[Key] = DependencyIndex()
        self._by_node: DependencyIndex[str] = DependencyIndex()
        self._cached: dict[Key, _CachedNeeds] = {}
        self._misplaced: dict[Key, int] = {}
        self._failed: dict[Key, set[FailedLookup]] = {}
        self._noted: dict[Key, set[FailedLookup]] = {}
        """The failures that `_note` was made from. Only the Lease's thread uses the two."""
        self._note: str | None = None
        self._news: set[Key] = set()
        self._last_turn = 0.0

    def watch(self) -> None:
        self._pods.on_change(self._pod_changed)
        self.caches.fleet.on_change(self._node_changed)
        self.caches.profiles.informer.on_change(self._namespace_changed)
        self.caches.policies.on_change(self._policies_changed)
        super().watch()

    def reconcile(self, key: Key) -> Outcome:
        pods = {}
        for member in self._members.followers(key):
            pod = self._pods.get(member)
            if pod and _group(member, pod) == key:
                pods[member] = pod
        if not pods:
            self._forget(key)
            return Done()
        cached = self._needs_of(key, next(iter(pods.values())).view, {pod.node for pod in pods.values()})
        misplaced = self._misplaced[key] = self._report(key, pods, cached)
        self._report_unscanned(pods, cached.needs or Needs())
        self._note_failure(key, pods, cached.failure)
        wait = cached.due - time.monotonic()
        if wait <= 0:
            wait = _AWAIT_SECONDS
        return Again(min(wait, _REMIND_SECONDS) if misplaced else wait)

    def resume(self) -> None:
        self._wake({*self._members.followed(), *self._cached.copy()}, _GATHER_SECONDS)

    def count(self) -> int:
        return sum(self._misplaced.copy().values())

    def lease_note(self) -> dict[str, str | None]:
        """Return the Lease's annotations, from which `status` learns what the audit has found."""
        failed = self._failed.copy()
        if failed != self._noted:
            self._note = as_note(set().union(*failed.values()))
            self._noted = failed
        misplaced = self.count()
        return {
            FAILED_LOOKUPS_ANNOTATION: self._note,
            MISPLACED_ANNOTATION: str(misplaced) if misplaced else None,
        }

    def _needs_of(self, key: Key, view: PodView, nodes: set[str]) -> _CachedNeeds:
        """Return what the group needs, and resolve that again if it is due and its turn has come."""
        now = time.monotonic()
        profile = self.caches.profiles.for_placed_pod(key.namespace)
        with self.caches.policies.for_pod(key.namespace) as policies:
            chosen = [
                choose_sources(view, image, key.namespace, profile.sources, policies or PolicySet())
                for image in view.images[:MAX_POD_IMAGES]
            ]
        basis = (profile, chosen, self._needs.stakes())
        cached = self._cached.setdefault(key, _CachedNeeds(basis, now))
        if cached.basis != basis:
            cached.basis = basis
            cached.outdated = True
            # What an earlier build needs by the new sources is not known.
            cached.first_builds = {uid: without_builds(each) for uid, each in cached.first_builds.items()}
            self._news.add(key)
        if key in self._news:
            self._news.discard(key)
            if not cached.in_line:
                cached.due = now
        if not cached.in_line and now >= cached.due:
            cached.due = self._last_turn = max(now, self._last_turn + 1 / _READS_PER_SECOND)
            cached.in_line = True
        if cached.in_line and now >= cached.due:
            needs = self._needs.read(key, view, profile, self._by_lookup, nodes=nodes)
            if not needs.problems_of(Pending):
                cached.failure = _holding_failure(view, needs, profile)
            self._take_in(key, cached, needs, now)
        return cached

    def _take_in(self, key: Key, cached: _CachedNeeds, needs: Needs, now: float) -> None:
        if needs.problems_of(Pending):
            cached.needs = cached.needs or needs
            return
        pause = self.settings.audit_interval
        if needs.known and not needs.problems_of(Unscanned):
            self._by_lookup.follow(key, ())
        else:
            pause = min(pause, _RETRY_SECONDS)
        if cached.needs and not cached.outdated:
            needs = _through_outages(needs, cached.needs)
        cached.needs = needs
        cached.outdated = False
        cached.due = now + pause * random.uniform(0.75, 1)
        cached.in_line = False

    def _report(self, key: Key, pods: dict[Key, AuditedPod], cached: _CachedNeeds) -> int:
        """Write an event for each pod whose node fails, and return how many there are."""
        needs = cached.needs or Needs()
        by_needs = _judged_by(pods, needs, cached.first_builds)
        cached.first_builds = {pod.uid: each for each, members in by_needs for pod in members.values()}
        has_claims = any(each.claims for each, _ in by_needs)
        self._by_node.follow(key, {pod.node for pod in pods.values()} if has_claims else ())
        return sum(self._report_by(key, members, each) for each, members in by_needs if each.claims)

    def _report_by(self, key: Key, pods: dict[Key, AuditedPod], needs: Needs) -> int:
        nodes = {pod.node for pod in pods.values()}
        with self.caches.view() as cluster:
            if cluster.awaited(needs):
                # The lapse may be over before this pass is, and its end wakes nobody.
                self._wake([key], _GATHER_SECONDS)
                return 0
            fits = {node: last_known_fit(needs, node, cluster) for node in nodes}
        with cpu_budget(_WORDING_CPU_SECONDS):
            notes = {
                node: f"Node {node} does not meet {fit}"
                for node, fit in fits.items()
                if isinstance(fit, Fails)
            }
        misplaced = {member: pod for member, pod in pods.items() if pod.node in notes}
        for member, pod in misplaced.items():
            self.recorder.report(
                "audit", Event(member, pod.uid, EventReason.INCOMPATIBLE_NODE, notes[pod.node])
            )
        return len(misplaced)

    def _report_unscanned(self, pods: dict[Key, AuditedPod], needs: Needs) -> None:
        """Tell the pods that went round the gate, as by `nodeName`, that their binaries are not read."""
        notes = wording.unscanned(needs, could_wait=False)
        for member, pod in pods.items():
            if notes and pod.passed_unverified:
                events = (Event(member, pod.uid, EventReason.BINARIES_NOT_READ, note) for note in notes)
                self.recorder.report("audit", *events)

    def _note_failure(self, key: Key, pods: dict[Key, AuditedPod], failure: LookupFailure | None) -> None:
        if failure is None:
            self._failed.pop(key, None)
            return
        workloads = {f"{key.namespace}/{pod.workload}" for pod in pods.values()}
        self._failed[key] = {FailedLookup(name, failure.detail, failure.remedy) for name in workloads}

    def _forget(self, key: Key) -> None:
        self._by_lookup.follow(key, ())
        self._by_node.follow(key, ())
        self._news.discard(key)
        self._cached.pop(key, None)
        self._misplaced.pop(key, None)
        self._failed.pop(key, None)

    def _wake(self, keys: Iterable[Key], delay: float = 0.0) -> None:
        for key in keys:
            self.loop.queue.add(key, delay)

    def _answered(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._news.add(key)
            self.loop.queue.add(key)

    def _pod_changed(self, key: Key, old: AuditedPod | None, new: AuditedPod | None) -> None:
        self._members.follow(key, [_group(key, new)] if new else [])
        if new and new.passed_unverified and old is None:
            # Its node may call for a read that the group's other nodes did not.
            self._news.add(_group(key, new))
        self._wake((_group(key, pod) for pod in (old, new) if pod), _GATHER_SECONDS)

    def _node_changed(self, _fleet: FleetView, change: NodeChange) -> None:
        if change.requirements or change.redescribed:
            self._wake(self._by_node.followers(change.name), _GATHER_SECONDS)

    def _policies_changed(self, namespace: str | None) -> None:
        groups = self._members.followed()
        self._wake((group for group in groups if namespace in (None, group.namespace)), _GATHER_SECONDS)

    def _namespace_changed(self, key: Key, old: NamespaceChoice | None, new: NamespaceChoice | None) -> None:
        if old and new:
            self._wake(group for group in self._members.followed() if group.namespace == key.name)


def _holding_failure(view: PodView, needs: Needs, profile: Profile) -> LookupFailure | None:
    if profile.on_lookup_failure == "Release":
        return None
    failures = needs.problems_of(LookupFailure)
    return next((failure for image, failure in failures if not view.never_pulls(image.image)), None)


def _judged_by(
    pods: dict[Key, AuditedPod], needs: Needs, first_builds: dict[str, Needs]
) -> list[tuple[Needs, dict[Key, AuditedPod]]]:
    """Sort a group's pods by the needs that each is judged by, which differ once a tag has moved."""
    alike: dict[tuple[bool, Needs], dict[Key, AuditedPod]] = {}
    for member, pod in pods.items():
        earlier = first_builds.get(pod.uid, needs)
        alike.setdefault((pod.placed_at_admission, earlier), {})[member] = pod
    # The webhook found that such a pod's builds need only a platform, so any other need is a later build's.
    return [
        (without_builds(needs) if admitted else keeping_builds(needs, earlier), members)
        for (admitted, earlier), members in alike.items()
    ]


def _through_outages(needs: Needs, earlier: Needs) -> Needs:
    """Keep what was known of an image whose look-up now fails: that does not make a misplaced pod right."""
    known = {image.image: image for image in earlier.images if image.known}
    return Needs(
        tuple(
            known.get(image.image, image) if image.problems_of(LookupFailure) else image
            for image in needs.images
        )
    )


def _group(key: Key, pod: AuditedPod) -> Key:
    return Key(key.namespace, f"{hash(pod.view):x}")
