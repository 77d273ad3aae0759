"""The order of starting and stopping."""

import logging
import threading
from collections.abc import Sequence
from typing import Any

from compatgate.kube.lease import Election
from compatgate.kube.loop import Loop
from controller.reconciler import Context

log = logging.getLogger(__name__)

_FINISH_SECONDS = 5.0
_LAST_EVENTS_SECONDS = 1.0
_TIDY_SECONDS = 60.0
_IDLE_REQUIREMENT_SECONDS = 600.0


def run(context: Context, election: Election, loops: Sequence[Loop[Any]], stop: threading.Event) -> None:
    """`loops` write to the cluster, so they work only on the leader. The caches stay current to the end."""
    caches, recorder = context.caches, context.recorder
    for informer in caches.running:
        informer.start(threading.Event())
    caches.fleet.start(threading.Event())
    for loop in (*loops, recorder.loop):
        loop.start(election.leading)
    # Pods without an artifact need nothing more than these, however long the nodes' features take.
    for first in (caches.profiles.informer, caches.gated):
        while not stop.is_set() and not first.synced.wait(0.1):
            pass
    if not stop.is_set():
        election.start()
    while not stop.wait(_TIDY_SECONDS):
        with caches.fleet.view() as fleet:
            fleet.forget_idle(_IDLE_REQUIREMENT_SECONDS, keep=set(context.records.all()))

    log.info("stopping")
    for loop in loops:
        loop.queue.close()
    for loop in loops:
        loop.stop(_FINISH_SECONDS)
    if not recorder.loop.queue.drain(_LAST_EVENTS_SECONDS):
        log.info("leaving some events to the next leader", extra={"events": len(recorder.loop.queue)})
    election.resign()
