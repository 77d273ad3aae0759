"""Events in the order in which they last occurred."""

from collections.abc import Iterable

from compatgate.cli.explain.report import EventReport
from compatgate.objects import Json


def in_order(events: Iterable[Json]) -> list[EventReport]:
    """Report the events, with the one that occurred last at the end."""
    return [
        EventReport(event.get("type", ""), event.get("reason", ""), event.get("note", ""))
        for event in sorted(events, key=_last_seen)
    ]


def _last_seen(event: Json) -> str:
    return str(
        (event.get("series") or {}).get("lastObservedTime")
        or event.get("eventTime")
        or event.get("deprecatedLastTimestamp")
        or event.get("lastTimestamp")
        or event["metadata"]["creationTimestamp"]
    )
