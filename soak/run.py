"""One run, from an empty sandbox to its history.

At the end every node is repaired, and the pods get a minute to find nodes. Then half of the amd64 nodes lose
all their CPU flags, so that their pods must be reported for drift.
"""

import random
import time
from collections import Counter, defaultdict
from typing import Final

from compatgate.kube.resources import EVENTS
from compatgate.objects import Json
from sandbox.errors import SandboxError
from sandbox.registry_front import Front
from sandbox.stack import Sandbox
from sandbox.waiting import wait_for
from soak.daemon_set import DaemonSet
from soak.faults import Faults, Targets
from soak.images import Images
from soak.machines import Machines
from soak.observer import OUR_EVENTS, Observer, Sighting, read_event
from soak.oracle.history import Event, History, PodStory
from soak.oracle.verdicts import judge, judge_daemon_set
from soak.pacing import Crew
from soak.policies import Policies
from soak.service import Service
from soak.workload import Workload, random_order

_SOURCES: Final = ["Artifact", "Policy", "Platform", "Catalog"]
VALUES: Final[Json] = {
    "config": {
        "profiles": [
            {"name": "default", "sources": _SOURCES},
            {"name": "labels", "sources": _SOURCES, "placement": "NodeLabel"},
        ]
    }
}
_CREATORS, _DELETERS = 8, 4
_SETTLE_SECONDS = 60.0


class Soak:
    def __init__(
        self, sandbox: Sandbox, front: Front, service: Service, seed: int, pods: int, per_second: float
    ) -> None:
        self.done: Counter[str] = Counter()
        self._client = sandbox.client
        # A long run needs the time between faults to get through its pods.
        self._calm = min(max(3, pods / 1000), 20)
        self._watchers = Crew()
        self._namespaces = [sandbox.namespace(profile=profile).name for profile in (None, None, "labels")]
        self._observer = Observer(sandbox.client, self._watchers)
        self._machines = Machines(sandbox.client, seed, self.done)
        policies = Policies(sandbox.client, tenant=self._namespaces[0])
        self._images = Images(sandbox, front, policies, self._namespaces, seed, self.done)
        sandbox.settle()
        sandbox.settle_policies()
        self._daemon_set = DaemonSet(sandbox, self._observer, self._namespaces[0], self._images.of_daemon_set)
        targets = Targets(front, service, self._machines, policies)
        self._faults = Faults(sandbox, targets, seed, self.done)
        chooser = random.Random(f"{seed}/pods")
        orders = [random_order(chooser, f"pod-{n}", self._images, self._namespaces) for n in range(pods)]
        self._workload = Workload(sandbox.client, self._observer, orders, per_second)

    def run(self) -> History:
        # 1. Make the pods while things go wrong.
        self._watchers.repeat(self._workload.lift_gates, 0.2)
        self._disturb()

        # 2. Mend the nodes. Every pod that could run must then get one, and none may count as drifted.
        self._machines.restore()
        self._daemon_set.restart_controller()
        self._daemon_set.finish_deletions()
        if self._settles():
            # 3. Spoil some for good. Their pods must then be reported.
            self._machines.spoil_half()
            self._settles()
        self._watchers.finish()
        self._observer.clock.tick()
        return self._history(self._observer.pods.copy(), self._listed_events())

    def _disturb(self) -> None:
        crew, workload = Crew(), self._workload
        for _ in range(_CREATORS):
            crew.start(workload.create_pods)
        crew.start(lambda: self._faults.inflict(crew.stop, self._calm))
        for _ in range(_DELETERS):
            crew.repeat(lambda: workload.retire(self._faults.outages), 0.5)
        crew.repeat(self._recreate_refused, 5)
        crew.repeat(self._machines.flip_flag, 0.5)
        crew.repeat(self._images.move_tag, 7)
        crew.repeat(self._images.attach_spec, 11)
        crew.repeat(lambda: self._machines.drain(workload.evict), 7)
        crew.repeat(self._machines.recreate, 2)
        crew.repeat(self._daemon_set.replace_oldest_pod, 3)
        while workload.remaining() or not self._faults.each_kind_done.is_set():
            crew.check()
            self._watchers.check()
            time.sleep(0.2)
        crew.finish()

    def _recreate_refused(self) -> None:
        self.done["refused pods made again, as told"] += self._workload.recreate_refused()

    def _settles(self) -> bool:
        """Wait until nothing is left that more time could mend, and return whether that came about."""
        try:
            wait_for(self._is_settled, "the last pods, events and labels", _SETTLE_SECONDS)
        except SandboxError:
            return False
        return True

    def _is_settled(self) -> bool:
        self._recreate_refused()
        # Judging takes CPU from the servers that it waits for.
        time.sleep(1)
        if self._workload.queued or not self._workload.sent.keys() <= self._observer.pods.keys():
            return False
        live = {name: seen for name, seen in self._observer.pods.copy().items() if not seen.deleted}
        events = {seen.uid: list(self._observer.events.get(seen.uid, {}).values()) for seen in live.values()}
        history = self._history(live, events)
        verdicts = [verdict for pod in history.pods for verdict in judge(history, pod)]
        return not any(verdict.may_mend for verdict in (*verdicts, *judge_daemon_set(history)))

    def _history(self, sightings: dict[str, Sighting], events: dict[str, list[Event]]) -> History:
        if unseen := self._workload.sent.keys() - self._observer.pods.keys():
            raise SandboxError(f"{len(unseen)} pods were made and never seen, such as {min(unseen)}")
        pods = [self._story(name, seen, events[seen.uid]) for name, seen in sightings.items()]
        hardware, needs = self._machines.hardware, self._images.needs
        return History(
            pods=pods,
            hardware=hardware,
            labels={name: self._observer.labels(name) for name in hardware},
            needs=needs,
            daemon_set_needs=needs[self._namespaces[0], self._images.of_daemon_set].values[-1],
            outages=self._faults.outages,
            check_outages=self._faults.check_outages,
            registry_outages=self._faults.registry_outages,
            ended=time.time(),
        )

    def _story(self, name: str, seen: Sighting, events: list[Event]) -> PodStory:
        clock = self._observer.clock
        return PodStory(
            name=name,
            namespace=seen.namespace,
            asked=seen.daemon_set_spec or self._workload.sent[name].spec,
            created=clock.sent(seen.created),
            of_daemon_set=seen.daemon_set_spec is not None,
            released=clock.sent(seen.released) if seen.released else None,
            given=seen.given,
            bound=clock.sent(seen.bound) if seen.bound else None,
            node=seen.node,
            deleted=clock.span(seen.deleted) if seen.deleted else None,
            events=events,
            drifted=self._observer.drifted(seen),
        )

    def _listed_events(self) -> dict[str, list[Event]]:
        by_pod = defaultdict(list)
        for namespace in self._namespaces:
            for body in self._client.items(EVENTS, namespace, fields=OUR_EVENTS, page_size=5000):
                by_pod[body["regarding"]["uid"]].append(read_event(body))
        return by_pod
