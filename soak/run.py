"""One run, from an empty sandbox to its history."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from compatgate.kube.resources import EVENTS
from compatgate.objects import Json, created_at
from sandbox.errors import SandboxError
from sandbox.registry_front import Front
from sandbox.stack import Sandbox
from sandbox.waiting import wait_for
from soak.faults import Faults
from soak.images import Images
from soak.machines import Machines
from soak.observer import OUR_EVENTS, Observer
from soak.oracle.history import History, PodStory
from soak.oracle.verdicts import Finding, judge
from soak.pacing import Crew
from soak.workload import Workload, random_order

_TTL, _LOOKUP_TIMEOUT = 2, 3
VALUES: Final[Json] = {
    "config": {
        "profiles": [{"name": "labels", "placement": "NodeLabel"}],
        # With the default cache, a run would hardly notice a moved tag or a failing registry.
        "registries": {"timeout": f"{_LOOKUP_TIMEOUT}s", "cache": {"ttl": f"{_TTL}s", "staleFor": "0s"}},
    }
}
_CREATORS, _DELETERS = 8, 4
_SETTLE_SECONDS = 60.0


class Soak:
    def __init__(self, sandbox: Sandbox, front: Front, seed: int, pods: int, per_second: float) -> None:
        self.done: Counter[str] = Counter()
        self._client = sandbox.client
        # A long run needs the time between faults to get through its pods.
        self._calm = min(max(3, pods / 1000), 20)
        self._watchers = Crew()
        standby = sandbox.product.start("controller", "controller-standby")
        self._namespaces = [sandbox.namespace(profile=profile).name for profile in (None, None, "labels")]
        # Nothing here needs it, and it would read every change to every pod.
        sandbox.processes["controller-manager"].kill()
        self._observer = Observer(sandbox.client, self._watchers)
        self._machines = Machines(sandbox.client, seed, self.done)
        self._images = Images(sandbox, front, seed, self.done)
        self._faults = Faults(sandbox, front, seed, self.done, self._machines.lose_flags)
        standby.wait_ready()
        sandbox.settle()
        chooser = random.Random(f"{seed}/pods")
        orders = [random_order(chooser, f"pod-{n}", self._images, self._namespaces) for n in range(pods)]
        self._workload = Workload(sandbox.client, self._observer, orders, per_second)

    def run(self) -> History:
        self._watchers.repeat(self._workload.lift_gates, 0.2)
        self._disturb()
        self._machines.restore()
        wait_for(lambda: not self._workload.queued, "the other gate to be lifted")
        wait_for(lambda: self._workload.sent.keys() <= self._observer.pods.keys(), "every pod to be seen")
        with suppress(SandboxError):
            wait_for(self._settled, "the last pods and events", _SETTLE_SECONDS)
        self._watchers.finish()
        self._observer.clock.tick()
        return self._history()

    def _disturb(self) -> None:
        crew, workload = Crew(), self._workload
        for _ in range(_CREATORS):
            crew.start(workload.create_pods)
        crew.start(lambda: self._faults.inflict(crew.stop, self._calm))
        for _ in range(_DELETERS):
            crew.repeat(lambda: workload.retire(self._faults.outages), 0.5)
        crew.repeat(self._machines.flip_flag, 0.5)
        crew.repeat(self._images.move_tag, 11)
        crew.repeat(lambda: self._machines.drain(workload.evict), 7)
        crew.repeat(self._machines.recreate, 2)
        while workload.remaining() or not self._faults.each_kind_done.is_set():
            crew.check()
            self._watchers.check()
            time.sleep(0.2)
        crew.finish()

    def _settled(self) -> bool:
        """Whether nothing is left that more time could mend."""
        time.sleep(1)
        history = self._history()
        findings = (found for pod in history.pods if not pod.deleted for found in judge(history, pod))
        return not any(
            kind is Finding.STRANDED or (kind is Finding.UNEXPLAINED and not why.startswith("held for"))
            for kind, why in findings
        )

    def _history(self) -> History:
        events, span = self._events(self._namespaces), self._observer.clock.span
        pods = [
            PodStory(
                name=name,
                asked=self._workload.sent[name].spec,
                created=span(seen.created),
                gated=seen.gated,
                released=self._observer.clock.sent(seen.released) if seen.released else None,
                given=seen.given,
                bound=span(seen.bound) if seen.bound else None,
                node=seen.node,
                deleted=span(seen.deleted) if seen.deleted else None,
                events=events[seen.uid],
            )
            for name, seen in self._observer.pods.copy().items()
        ]
        hardware = self._machines.hardware
        labels = {name: self._observer.labels(name) for name in hardware}
        tag_seconds = _TTL + _LOOKUP_TIMEOUT
        return History(
            pods, hardware, labels, self._images.needs, self._faults.outages, tag_seconds, time.time()
        )

    def _events(self, namespaces: Iterable[str]) -> dict[str, list[tuple[float, str]]]:
        by_pod = defaultdict(list)
        for namespace in namespaces:
            for event in self._client.items(EVENTS, namespace, fields=OUR_EVENTS, page_size=5000):
                by_pod[event["regarding"]["uid"]].append((created_at(event), event["reason"]))
        return by_pod
