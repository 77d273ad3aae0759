"""Events on pods."""

from compatgate.kube.events.recorder import Recorder
from compatgate.kube.events.writing import NOTE_LIMIT, Event, create_event, write_event

__all__ = ["NOTE_LIMIT", "Event", "Recorder", "create_event", "write_event"]
