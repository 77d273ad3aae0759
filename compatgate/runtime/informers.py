"""Informers, as probes and metrics see them."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from prometheus_client import CollectorRegistry, Gauge

from compatgate.kube.informer import Informer


def caches_whole(informers: Iterable[Informer[Any]]) -> list[str]:
    return [
        f"{informer.name} have not been listed yet" for informer in informers if not informer.synced.is_set()
    ]


def export_informers(informers: Sequence[Informer[Any]], metrics: CollectorRegistry) -> None:
    purpose = "The resource version up to which a cache has been filled and acted on."
    version = Gauge("compatgate_informer_resource_version", purpose, ["resource"], registry=metrics)
    objects = Gauge("compatgate_informer_objects", "Objects in a cache.", ["resource"], registry=metrics)
    for informer in informers:
        version.labels(informer.name).set_function(partial(_version, informer))
        objects.labels(informer.name).set_function(informer.__len__)


def _version(informer: Informer[Any]) -> int:
    return int(informer.version) if informer.version.isdigit() else 0
