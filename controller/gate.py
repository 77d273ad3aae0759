"""Carries out what is decided about each gated pod."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from compatgate.decision.cluster import RecordFailure
from compatgate.decision.decide import decide
from compatgate.decision.needs import Needs, Pending
from compatgate.decision.obstacles import Waited, stale_caches
from compatgate.decision.outcomes import Hold, Release
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.table import NodeChange
from compatgate.image.answers import LookupFailure
from compatgate.kube.errors import ApiError, Conflict, Fenced, Forbidden, NotFound, Refused
from compatgate.kube.events import Event
from compatgate.kube.loop import Again, Done, Outcome
from compatgate.kube.queue import Priority
from compatgate.matching.requirement import Requirement
from compatgate.names import EventReason, State
from compatgate.objects import Json, Key, created_at, key_of
from compatgate.placement.patch import release_patch
from compatgate.placement.view import gated_view
from controller.dependencies import DependencyIndex
from controller.labels import NodeLabeller
from controller.needs import NeedsReader
from controller.reconciler import Context, Reconciler
from controller.search_writer import SearchWriter
from controller.searches import Searches

log = logging.getLogger(__name__)

# A wait that ends by itself within this time is not worth an event.
_QUIET_SECONDS = 5.0
# A new leader takes an older pod to have had its first answer from the last one.
_NEW_SECONDS = 60.0
# Held pods are woken by changes. They are also looked at on a timer, ever more rarely, which keeps their
# images "in use" for the look-up cache and the counts in their events current.
_SOONEST = 2.0
_LATEST = 20.0
# A release that has not been sent by then, as in a process that was frozen, is decided again.
_GOOD_FOR_SECONDS = 0.5
# So is one that has not been stored by then. The next try has no such limit, for a slow API server's sake.
_STORED_WITHIN_SECONDS = 2.0


@dataclass(slots=True)
class _Progress:
    """One gated pod's timers, by the monotonic clock. A restart loses them, which only starts them again."""

    uid: str
    first_seen: float
    born: float
    """When it was created, or was first seen if the clocks disagree."""
    as_of: float
    """The time as of which its images are judged: when it was first seen, or last about to be released."""
    answered: bool = False
    """Whether its last pass had every answer. Those answers then age while the pod waits."""
    failing_since: float | None = None
    """When its look-ups began to fail."""
    scanning_since: float | None = None
    pending_since: float | None = None
    """When it began to wait for compatgate itself."""
    erring_since: float | None = None
    """When its passes began to raise."""
    decided_at: float = 0.0
    held_for: EventReason | None = None
    """The reason that it was last given."""
    released_version: str = ""

    def waited(self, needs: Needs, now: float) -> Waited:
        """Start or stop the timers that these needs call for, and read them."""
        self.answered = not needs.problems_of(Pending)
        if needs.problems_of(LookupFailure):
            self.failing_since = self.failing_since or now
        elif self.answered:
            self.failing_since = None
        if needs.scanning and self.scanning_since is None:
            self.scanning_since = now
        return Waited(now - (self.failing_since or now), now - (self.scanning_since or now))


class GateReconciler(Reconciler[Key]):
    def __init__(
        self,
        context: Context,
        labeller: NodeLabeller,
        needs: NeedsReader,
        searches: Searches,
        on_release: Callable[[State, float], None],
    ) -> None:
        super().__init__(context, "gate", context.settings.workers)
        # A pod that needs no node data goes whatever the caches' state, and any other is told why not.
        self.loop.ready = lambda: True
        self.labeller = labeller
        self.needs = needs
        self.searches = searches
        self.on_release = on_release
        self._progress: dict[Key, _Progress] = {}
        self._search_writer = SearchWriter(context)
        self._searching: set[Key] = set()
        self._by_lookup = needs.follower(self._wake)
        self._by_requirement: DependencyIndex[Requirement] = DependencyIndex()
        self._by_all_requirements: DependencyIndex[tuple[Requirement, ...]] = DependencyIndex()

    def watch(self) -> None:
        self.caches.gated.on_change(self.searches.pod_changed)
        self.caches.gated.on_change(self._pod_changed)
        for informer in self.caches.autoscalers.informers:
            informer.on_change(lambda *_: self.resume())
        self.caches.profiles.informer.on_change(lambda namespace, *_: self.resume(namespace.name))
        self.caches.groups.on_change(lambda *_: self.resume())
        self.caches.device_classes.on_change(lambda *_: self.resume())
        self.caches.policies.on_change(self.resume)
        self.caches.fleet.on_change(self._node_changed)
        super().watch()
        for informer in self.caches.about_nodes:
            informer.on_current(partial(self._cache_caught_up, informer is self.caches.nodes))
        self.caches.fleet.on_caught_up(self._wake_followers)
        self.records.on_written = self._wake_followers

    def reconcile(self, key: Key) -> Outcome:
        pod = self.caches.gated.get(key)
        if pod is None:
            return self._forget(key)
        progress = self._progress_of(key, pod)
        if progress.released_version == pod["metadata"]["resourceVersion"]:
            return Done()
        try:
            decided = self._decide_on_current_images(key, pod, progress)
            if isinstance(decided, Release):
                outcome = self._release(pod, decided, progress)
            else:
                outcome = self._hold(key, decided, progress)
                self._search_writer.carry_out(pod, decided)
        except Fenced:
            raise
        except Exception as error:
            self._report_error(key, error, progress)
            raise
        # Each new try of a release that fails waits for a recheck first, which does not end the trouble.
        if isinstance(decided, Release) or decided.reason is not EventReason.CHECK_PENDING:
            progress.erring_since = None
        return outcome

    def resume(self, namespace: str | None = None) -> None:
        self._wake(key for key in self.caches.gated.snapshot() if namespace in (None, key.namespace))

    def held(self) -> Counter[EventReason]:
        """Count the held pods by reason. The cache says which there are, so the count cannot go astray."""
        known = (self._progress.get(key) for key in self.caches.gated.snapshot())
        return Counter(progress.held_for for progress in known if progress and progress.held_for)

    def _decide_on_current_images(self, key: Key, body: Json, progress: _Progress) -> Release | Hold:
        """Decide. A pod that has been held has its images rechecked before it goes, and not meanwhile."""
        answers_have_aged = progress.answered
        decided = self._decide(key, body, progress)
        if isinstance(decided, Release) and answers_have_aged:
            progress.as_of = time.monotonic()
            return self._decide(key, body, progress)
        return decided

    def _decide(self, key: Key, body: Json, progress: _Progress) -> Release | Hold:
        """Decide, and ask for the records, the labels and the wake-ups that the decision names."""
        pod = gated_view(body)
        profile = self.caches.profiles.for_new_pod(key.namespace)
        needs = self.needs.read(key, pod, profile, self._by_lookup, progress.as_of)
        waited = progress.waited(needs, time.monotonic())
        # A record may be written between the decision's look at it and the hold.
        self._by_requirement.follow(key, needs.requirements)
        cluster = replace(
            self.caches.view(),
            recorded=partial(self._recorded, key.namespace),
            may_search=partial(self.searches.may_search, key),
            trusts_families=partial(self.searches.trusts_families, key.namespace),
        )
        with cluster:
            decided = decide(pod, needs, profile, cluster, time.time(), waited)
            progress.decided_at = time.monotonic()
            # A freeze just before that time was read leaves the caches stale. The time will show a later one.
            if isinstance(decided, Release) and decided.records:
                decided = stale_caches(pod, needs, cluster) or decided
            self._follow(key, decided.wake_on if isinstance(decided, Hold) else ())
            if isinstance(decided, Hold) and decided.search:
                self._searching.add(key)
            if decided.labels:
                self.labeller.want(cluster.fleet, decided.labels)
        for requirement in decided.records:
            self.records.ensure(requirement, key.namespace)
        return decided

    def _recorded(self, namespace: str, requirement: Requirement) -> bool | RecordFailure:
        state = self.records.state(requirement, namespace)
        if isinstance(state, ApiError):
            return RecordFailure(str(state), refused=isinstance(state, Forbidden | Refused))
        return state

    def _release(self, pod: Json, release: Release, progress: _Progress) -> Outcome:
        key, change = key_of(pod), release.change
        version = pod["metadata"]["resourceVersion"]
        by = progress.decided_at + _GOOD_FOR_SECONDS if release.records else math.inf
        expires_after = _STORED_WITHIN_SECONDS if release.records and progress.erring_since is None else None
        try:
            self.api.patch_pod(
                pod, release_patch(pod, change, time.time()), by=by, expires_after=expires_after
            )
        except (Conflict, NotFound, Refused) as error:
            # A patch is applied before its version is checked, so a stale one can also fail as invalid.
            stored = self.api.find_pod(key) if isinstance(error, Refused) else None
            if stored and stored["metadata"]["resourceVersion"] == version:
                raise
            # The informer is about to bring the news; the timer is for when its watch has gone silent.
            return Again(_SOONEST)
        notes = release.after_hold if progress.held_for else release.notes
        progress.released_version = version
        progress.held_for = None
        self.recorder.record(*(Event(key, progress.uid, reason, note) for reason, note in notes))
        self.on_release(change.state, max(0.0, time.time() - created_at(pod)))
        log.debug("released", extra={"pod": str(key), "state": change.state, "form": change.receipt.form})
        return Done()

    def _hold(self, key: Key, hold: Hold, progress: _Progress) -> Outcome:
        now = time.monotonic()
        if hold.reason is not EventReason.CHECK_PENDING:
            progress.pending_since = None
        else:
            if progress.pending_since is None:
                # A pod that has been told why it waits need not hear of each moment's lapse.
                progress.pending_since = now if progress.held_for else progress.first_seen
            quiet = progress.pending_since + _QUIET_SECONDS - now
            if quiet > 0:
                return Again(min(quiet, hold.at_most or math.inf))
        if progress.held_for is not hold.reason:
            log.info("held", extra={"pod": str(key), "reason": hold.reason, "why": hold.notes[0][1]})
        progress.held_for = hold.reason
        self.recorder.report("gate", *(Event(key, progress.uid, reason, note) for reason, note in hold.notes))
        pause = max(_SOONEST, (now - progress.born) / 4)
        return Again(min(pause, _LATEST, hold.at_most or math.inf))

    def _report_error(self, key: Key, error: Exception, progress: _Progress) -> None:
        """Tell the pod of a refusal at once, and of any other error if it lasts."""
        now = time.monotonic()
        if progress.erring_since is None:
            progress.erring_since = now
        if isinstance(error, Forbidden | Refused) or now - progress.erring_since >= _QUIET_SECONDS:
            why = (
                str(error)
                if isinstance(error, ApiError)
                else f"compatgate failed with {type(error).__name__}"
            )
            self._hold(key, Hold.refused(why), progress)

    def _progress_of(self, key: Key, pod: Json) -> _Progress:
        progress = self._progress.get(key)
        if progress is None or progress.uid != pod["metadata"]["uid"]:
            now = time.monotonic()
            born = now - max(0.0, time.time() - created_at(pod))
            progress = _Progress(pod["metadata"]["uid"], first_seen=now, born=born, as_of=now)
            self._progress[key] = progress
        return progress

    def _forget(self, key: Key) -> Done:
        self._progress.pop(key, None)
        self._searching.discard(key)
        self._by_lookup.follow(key, ())
        self._follow(key, ())
        return Done()

    def _follow(self, key: Key, requirements: tuple[Requirement, ...]) -> None:
        self._by_requirement.follow(key, requirements)
        self._by_all_requirements.follow(key, [requirements] if requirements else [])

    def _wake(self, keys: Iterable[Key]) -> None:
        """Queue pods. Those that have not had a first answer go before those that are held."""
        for key in keys:
            self.loop.queue.add(key, priority=Priority.URGENT if self._is_new(key) else Priority.NORMAL)

    def _is_new(self, key: Key) -> bool:
        progress = self._progress.get(key)
        if progress and progress.held_for:
            return False
        pod = self.caches.gated.get(key)
        return pod is not None and time.time() - created_at(pod) < _NEW_SECONDS

    def _cache_caught_up(self, of_nodes: bool) -> None:
        """Queue the pods that wait for a cache to be current, and those that a pass may be about to hold."""
        # A pod waits either for the Nodes alone, or for all that is known of them.
        if not of_nodes and not self.caches.nodes_current():
            return
        for key, progress in self._progress.copy().items():
            if progress.pending_since or self.loop.queue.is_active(key):
                self._wake([key])

    def _pod_changed(self, key: Key, _old: Json | None, new: Json | None) -> None:
        if new is None:
            self._forget(key)
        # A pass that is under way could undo the forgetting, and is then followed by one that does not.
        if new is not None or self.loop.queue.is_active(key):
            self._wake([key])

    def _node_changed(self, fleet: FleetView, change: NodeChange) -> None:
        """Wake the pods that this node could now take."""
        if change.rescored:
            return  # `on_caught_up` wakes those, once for all the nodes.
        if change.redescribed:
            # A node that fails rules its family out.
            self._wake(self._searching.copy())
        concerns_all = change.old != change.new or change.redescribed
        for requirements in self._by_all_requirements.followed():
            concerned = concerns_all or any(each.key in change.requirements for each in requirements)
            # Most nodes meet one requirement of any pod: its platform.
            if concerned and all(fleet.score(each, change.name) is not None for each in requirements):
                self._wake(self._by_all_requirements.followers(requirements))

    def _wake_followers(self, requirement: Requirement) -> None:
        self._wake(self._by_requirement.followers(requirement))
