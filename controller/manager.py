"""The order of starting and stopping."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from compatgate.kube.events import Recorder
from compatgate.kube.lease import Election
from compatgate.kube.loop import Loop
from controller.caches import Caches
from controller.extender.verbs import Extender

log = logging.getLogger(__name__)

_FINISH_SECONDS = 5.0
_TIDY_SECONDS = 60.0
_IDLE_REQUIREMENT_SECONDS = 600.0


@dataclass(frozen=True, slots=True)
class Manager:
    caches: Caches
    election: Election
    loops: Sequence[Loop[Any]]
    """They write to the cluster, so they work only on the leader."""
    recorder: Recorder
    recorded: Callable[[], set[str]]
    extender: Extender

    def run(self, stop: threading.Event) -> None:
        exited = threading.Event()
        for informer in self.caches.all:
            informer.start(exited)
        self.recorder.loop.start()
        for loop in self.loops:
            loop.start(self.election.leading)
        # Pods without an artifact need nothing more than these, however long the nodes' features take.
        for first in (self.caches.profiles.informer, self.caches.gated):
            while not stop.is_set() and not first.synced.wait(0.1):
                pass
        if not stop.is_set():
            self.election.start()
        while not stop.wait(_TIDY_SECONDS):
            with self.caches.fleet.view() as fleet:
                fleet.forget_idle(_IDLE_REQUIREMENT_SECONDS, keep=self.recorded())

        log.info("stopping")
        for loop in self.loops:
            loop.queue.close()
        for loop in self.loops:
            loop.stop(_FINISH_SECONDS)
        self.election.resign()
        if not self.recorder.loop.queue.drain(_FINISH_SECONDS):
            log.warning("some events were not written", extra={"events": len(self.recorder.loop.queue)})
        if self.extender.in_use:
            # Schedulers go on calling until they have heard that this replica is no longer ready.
            time.sleep(_FINISH_SECONDS)
        exited.set()
