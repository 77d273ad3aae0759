"""Informers, as probes and metrics see them."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import orjson
from prometheus_client import CollectorRegistry, Gauge

from compatgate.kube.informer import Informer
from compatgate.objects import format_time
from compatgate.text import plain

_WORTH_TELLING_SECONDS = 5.0


def caches_whole(informers: Iterable[Informer[Any]]) -> list[str]:
    return [
        f"{informer.name} have not been listed yet" for informer in informers if not informer.synced.is_set()
    ]


def stale_caches(informers: Iterable[Informer[Any]]) -> str | None:
    """For the Lease, where `status` reads it: since when and why each lasting lapse has gone on."""
    lapses = {
        informer.name: plain(f"since {format_time(time.time() - stale.seconds)[:19]}Z: {stale.why}", 500)
        for informer in informers
        if (stale := informer.staleness()) and stale.seconds > _WORTH_TELLING_SECONDS
    }
    return orjson.dumps(lapses).decode() if lapses else None


def export_informers(informers: Sequence[Informer[Any]], metrics: CollectorRegistry) -> None:
    purpose = "The resource version up to which a cache has been filled and acted on."
    version = Gauge("compatgate_informer_resource_version", purpose, ["resource"], registry=metrics)
    objects = Gauge("compatgate_informer_objects", "Objects in a cache.", ["resource"], registry=metrics)
    purpose = "How long a cache has not been current; 0 while it is."
    stale = Gauge("compatgate_informer_stale_seconds", purpose, ["resource"], registry=metrics)
    for informer in informers:
        stale.labels(informer.name).set_function(partial(_stale_seconds, informer))
        version.labels(informer.name).set_function(partial(_version, informer))
        objects.labels(informer.name).set_function(informer.__len__)


def _stale_seconds(informer: Informer[Any]) -> float:
    return stale.seconds if (stale := informer.staleness()) else 0


def _version(informer: Informer[Any]) -> int:
    return int(informer.version) if informer.version.isdigit() else 0
