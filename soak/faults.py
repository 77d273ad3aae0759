"""What goes wrong with the servers, one fault at a time."""

import math
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from compatgate.kube.resources import NODE_FEATURES
from sandbox.processes import Process
from sandbox.registry_front import Front, error
from sandbox.stack import Sandbox
from sandbox.waiting import wait_for
from soak.pacing import persist


class Faults:
    def __init__(
        self, sandbox: Sandbox, front: Front, seed: int, done: Counter[str], unseen: Callable[[], None]
    ) -> None:
        """`unseen` changes the cluster, and is called when the leader is least likely to notice."""
        self.outages: list[tuple[float, float]] = []
        self.each_kind_done = threading.Event()
        self._sandbox = sandbox
        self._front = front
        self._done = done
        self._unseen = unseen
        self._random = random.Random(f"{seed}/faults")

    def inflict(self, stop: threading.Event, calm_seconds: float) -> None:
        """Every kind once, in a random order, and then again."""
        deck: list[tuple[str, Callable[[], None]]] = [
            ("leader kills", self._kill_leader),
            ("webhook kills", self._kill_webhook),
            ("API server restarts", self._restart_apiserver),
            ("leader freezes, within the lease", self._freeze_briefly),
            ("leader freezes, past the lease", self._freeze_until_replaced),
            ("registry faults", self._break_registry),
        ]
        while True:
            for name, fault in self._random.sample(deck, len(deck)):
                if stop.wait(calm_seconds):
                    return
                fault()
                self._done[name] += 1
            self.each_kind_done.set()

    def _kill_leader(self) -> None:
        leader = self._leader()
        with self._outage():
            leader.kill()
            leader.start()
        leader.wait_ready()

    def _kill_webhook(self) -> None:
        self._sandbox.product.webhook.kill()
        self._sandbox.product.webhook.start().wait_ready()

    def _restart_apiserver(self) -> None:
        with self._outage():
            self._sandbox.plane.apiserver.kill()
            self._sandbox.plane.apiserver.start()
            # It serves well before it calls itself ready, and those moments are the ones to test.
            persist(lambda: self._sandbox.client.request("GET", NODE_FEATURES.path()))
            self._unseen()

    def _freeze_briefly(self) -> None:
        with self._frozen(self._leader()):
            time.sleep(3)

    def _freeze_until_replaced(self) -> None:
        product, leader = self._sandbox.product, self._leader()
        holder = product.lease_holder()
        with self._frozen(leader):
            wait_for(lambda: product.lease_holder() != holder, "the standby to take over")
            time.sleep(1)

    def _break_registry(self) -> None:
        if status := self._random.choice((0, 429, 500, 503)):
            self._front.on("", error(status))
        else:
            self._front.hang("")
        time.sleep(5)
        self._front.mend()
        self._front.requests.clear()

    def _leader(self) -> Process:
        def leading() -> Process | None:
            replicas = self._sandbox.product.replicas("controller")
            return next((p for p in replicas if p.ops.metrics().get("compatgate_leader")), None)

        return wait_for(leading, "a leader")

    @contextmanager
    def _frozen(self, process: Process) -> Iterator[None]:
        with self._outage():
            process.signal(signal.SIGSTOP)
            self._unseen()
            yield
            process.signal(signal.SIGCONT)

    @contextmanager
    def _outage(self) -> Iterator[None]:
        began = time.time()
        self.outages.append((began, math.inf))
        yield
        self._leader()
        self.outages[-1] = began, time.time()
