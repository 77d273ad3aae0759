"""Carries out what is decided about each gated pod."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from compatgate.cluster.profiles import NamespaceChoice
from compatgate.cluster.queries import queries_for
from compatgate.fleet.fleet import NodeChange
from compatgate.image.answers import Answer, Query, Unknown
from compatgate.kube.client import JSON_PATCH, Client
from compatgate.kube.errors import ApiError, Conflict, Forbidden, NotFound, Refused
from compatgate.kube.events import Event, Recorder
from compatgate.kube.loop import Again, Done, Loop, Outcome
from compatgate.kube.resources import PODS
from compatgate.matching.requirement import Requirement
from compatgate.names import EventReason, State
from compatgate.objects import Json, Key, created_at, key_of
from compatgate.placement.forms import Form
from compatgate.placement.patch import release_patch
from controller.caches import Caches
from controller.gate.decide import Decider
from controller.gate.images import assess
from controller.gate.outcomes import Release, Wait
from controller.requirements import Requirements
from controller.topics import Topics

log = logging.getLogger(__name__)

# A wait that ends by itself within this time is not worth an event.
_QUIET_SECONDS = 5.0
# Held pods are woken by changes. They are also looked at on a timer, ever more rarely, which keeps their
# images "in use" for the look-up cache and the counts in their events current.
_SOONEST, _LATEST = 2.0, 20.0


@dataclass(slots=True)
class _Progress:
    """Lost on a restart, which only makes timers start again."""

    uid: str
    since: float
    failing_since: float | None = None
    held_for: EventReason | None = None
    released_version: str = ""


class GateReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        look_up: Callable[[Query], Answer | None],
        decider: Decider,
        records: Requirements,
        recorder: Recorder,
        on_release: Callable[[State, float], None],
        workers: int,
    ) -> None:
        self.loop: Loop[Key] = Loop("gate", self.reconcile, workers)
        self._client = client
        self._caches = caches
        self._look_up = look_up
        self._decider = decider
        self._records = records
        self._recorder = recorder
        self._on_release = on_release
        self._progress: dict[Key, _Progress] = {}
        self._by_query: Topics[Query] = Topics()
        self._by_requirement: Topics[Requirement] = Topics()
        caches.gated.on_change(self._pod_changed)
        caches.profiles.informer.on_change(self._namespace_changed)
        caches.groups.on_change(lambda *_: self._wake_all_held())
        caches.fleet.on_change(self._node_changed)
        for informer in caches.about_nodes:
            informer.on_listed(self.resume)

    def reconcile(self, key: Key) -> Outcome:
        pod = self._caches.gated.get(key)
        if pod is None:
            return self._forget(key)
        progress = self._progress_of(key, pod)
        if progress.released_version == pod["metadata"]["resourceVersion"]:
            return Done()
        try:
            match self._decide(key, pod, progress):
                case Release() as release:
                    return self._release(pod, release, progress)
                case Wait() as wait:
                    return self._explain(pod, wait, progress)
        except Exception as error:
            if isinstance(error, Forbidden | Refused) or time.monotonic() - progress.since >= _QUIET_SECONDS:
                self._explain(pod, _failed(error), progress)
            raise

    def resume(self) -> None:
        for key in self._caches.gated.snapshot():
            self.loop.queue.add(key)

    def answer_changed(self, query: Query) -> None:
        for key in self._by_query.followers(query):
            self.loop.queue.add(key)

    def held(self) -> Counter[EventReason]:
        """Counted from the cache, so that it cannot go astray."""
        known = (self._progress.get(key) for key in self._caches.gated.snapshot())
        return Counter(progress.held_for for progress in known if progress and progress.held_for)

    def _decide(self, key: Key, pod: Json, progress: _Progress) -> Release | Wait:
        profile = self._caches.profiles.for_new_pod(key.namespace)
        queries = queries_for(pod, key.namespace)
        # Follow before reading, or a change that falls between the two would wake nobody.
        self._by_query.follow(key, queries)
        answers = {query.image: self._look_up(query) for query in queries}
        now = time.monotonic()
        failing = any(isinstance(answer, Unknown) for answer in answers.values())
        progress.failing_since = (progress.failing_since or now) if failing else None
        self._by_requirement.follow(key, ())
        needs = assess(pod, answers, profile, now - (progress.failing_since or now))
        if isinstance(needs, Wait):
            return needs
        return self._decider.decide(pod, needs, profile, partial(self._by_requirement.follow, key))

    def _release(self, pod: Json, release: Release, progress: _Progress) -> Outcome:
        key, change = key_of(pod), release.change
        try:
            self._record(release)
            self._client.submit("PATCH", PODS.path(*key), release_patch(pod, change), JSON_PATCH)
        except (Conflict, NotFound, Refused) as error:
            if isinstance(error, Refused) and self._is_current(pod):
                raise
            # The informer is about to bring the news; the timer is for when its watch has gone silent.
            return Again(_SOONEST)
        progress.released_version, progress.held_for = pod["metadata"]["resourceVersion"], None
        for reason, note in release.notes:
            self._recorder.record(Event(key, progress.uid, reason, note))
        self._on_release(change.state, max(0.0, time.time() - created_at(pod)))
        log.debug("released", extra={"pod": str(key), "state": change.state, "form": change.decision.form})
        return Done()

    def _is_current(self, pod: Json) -> bool:
        """A patch is applied before its version is checked, so a stale one can also fail as invalid."""
        namespace, name = key_of(pod)
        stored = self._client.find(PODS, name, namespace)
        return (
            stored is not None and stored["metadata"]["resourceVersion"] == pod["metadata"]["resourceVersion"]
        )

    def _record(self, release: Release) -> None:
        for requirement in release.requirements:
            try:
                self._records.ensure(requirement)
            except (Forbidden, Refused) as error:
                # Affinity keeps the promise by itself. The extender has only the record to go by.
                if release.change.decision.form is Form.EXTENDER:
                    raise
                log.warning(
                    "cannot record a requirement, so drift will go unseen", extra={"error": str(error)}
                )

    def _explain(self, pod: Json, wait: Wait, progress: _Progress) -> Outcome:
        key, waited = key_of(pod), time.monotonic() - progress.since
        if wait.reason is EventReason.CHECK_PENDING and waited < _QUIET_SECONDS:
            return Again(_QUIET_SECONDS - waited)
        if progress.held_for is not wait.reason:
            log.info("held", extra={"pod": str(key), "reason": wait.reason, "why": wait.notes[0][1]})
        progress.held_for = wait.reason
        self._recorder.report(
            "gate", *(Event(key, progress.uid, reason, note) for reason, note in wait.notes)
        )
        pause = min(max(_SOONEST, waited / 4), _LATEST)
        return Again(min(pause, wait.at_most or pause))

    def _progress_of(self, key: Key, pod: Json) -> _Progress:
        progress = self._progress.get(key)
        if progress is None or progress.uid != pod["metadata"]["uid"]:
            progress = self._progress[key] = _Progress(pod["metadata"]["uid"], time.monotonic())
        return progress

    def _forget(self, key: Key) -> Done:
        self._progress.pop(key, None)
        self._by_query.follow(key, ())
        self._by_requirement.follow(key, ())
        return Done()

    def _pod_changed(self, key: Key, _old: Json | None, new: Json | None) -> None:
        if new is None:
            self._forget(key)
        # A pass that is under way could undo the forgetting, and is then followed by one that does not.
        if new is not None or self.loop.queue.is_active(key):
            self.loop.queue.add(key)

    def _namespace_changed(
        self, namespace: Key, _old: NamespaceChoice | None, _new: NamespaceChoice | None
    ) -> None:
        for key in self._caches.gated.snapshot():
            if key.namespace == namespace.name:
                self.loop.queue.add(key)

    def _node_changed(self, change: NodeChange) -> None:
        """Wakes only the pods that this node could now take."""
        for requirement in self._by_requirement.followed():
            concerned = requirement.key in change.requirements or change.relabelled
            if concerned and self._caches.fleet.score(requirement, change.name) is not None:
                for key in self._by_requirement.followers(requirement):
                    self.loop.queue.add(key)

    def _wake_all_held(self) -> None:
        for requirement in self._by_requirement.followed():
            for key in self._by_requirement.followers(requirement):
                self.loop.queue.add(key)


def _failed(error: Exception) -> Wait:
    why = str(error) if isinstance(error, ApiError) else f"compatgate failed with {type(error).__name__}"
    return Wait.because(EventReason.PLACEMENT_REFUSED, f"Cannot release the pod, and will try again: {why}")
