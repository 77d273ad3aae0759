"""A local copy of one kind of object, kept current by listing and watching."""

import logging
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from compatgate.kube.backoff import backoff
from compatgate.kube.client import PAGE_SIZE, Client
from compatgate.kube.errors import ApiError, Gone, NotFound
from compatgate.kube.resources import Resource
from compatgate.objects import Json, Key, key_of

log = logging.getLogger(__name__)

T = TypeVar("T")

# Short watches bound how long a connection that has died in silence goes unnoticed.
_WATCH_SECONDS = (15, 25)
_ABSENT_KIND_POLL = 2.0
_STUCK_AFTER = 180.0


@dataclass(frozen=True, slots=True)
class Selection:
    resource: Resource
    namespace: str | None = None
    labels: str = ""
    fields: str = ""
    page_size: int = PAGE_SIZE
    optional: bool = False
    """A custom resource whose definition may not be installed yet."""
    name: str = ""
    """For logs and metrics, where the resource's own would be ambiguous."""


class Informer(Generic[T]):
    """Keeps what `convert` makes of each object, and nothing for which it returns None.

    Handlers get the key, the old value and the new, only when the two differ. They run on the informer's
    thread, after the copy has been updated.
    """

    def __init__(self, client: Client, selection: Selection, convert: Callable[[Json], T | None]) -> None:
        self.name = selection.name or selection.resource.plural
        self.synced = threading.Event()
        self.absent = False
        """The server does not have this kind. Stays true until a whole list has been read."""
        self._client = client
        self._selection = selection
        self._convert = convert
        self._handlers: list[Callable[[Key, T | None, T | None], None]] = []
        self._list_handlers: list[Callable[[], None]] = []
        self._items: dict[Key, T] = {}
        self.version = ""
        self._failures = 0
        self._beat = time.monotonic()

    def on_change(self, handler: Callable[[Key, T | None, T | None], None]) -> None:
        self._handlers.append(handler)

    def on_listed(self, handler: Callable[[], None]) -> None:
        """Called after each whole list, and when the kind turns out to be absent."""
        self._list_handlers.append(handler)

    def get(self, key: Key) -> T | None:
        return self._items.get(key)

    def __len__(self) -> int:
        return len(self._items)

    def snapshot(self) -> dict[Key, T]:
        return self._items.copy()

    def stuck(self) -> bool:
        return time.monotonic() - self._beat > _STUCK_AFTER

    def start(self, stop: threading.Event) -> None:
        threading.Thread(target=self._run, args=(stop,), name=f"watch-{self.name}", daemon=True).start()

    def _run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._beat = time.monotonic()
            try:
                if not self.version:
                    self._list()
                self._watch(stop)
            except Exception as error:
                stop.wait(self._recover(error))

    def _recover(self, error: Exception) -> float:
        if isinstance(error, NotFound) and self._selection.optional:
            self.version = ""
            if not self.absent:
                log.warning("the cluster does not have this kind; waiting for it", extra={"kind": self.name})
                self.absent = True
                self._finish_list(set())
            return _ABSENT_KIND_POLL
        self._failures += 1
        if isinstance(error, Gone) or "Too large resource version" in str(error):
            log.info("the watch has expired; listing again", extra={"kind": self.name})
            self.version = ""
        elif isinstance(error, ApiError):
            log.warning("cannot list or watch", extra={"kind": self.name, "error": str(error)})
        else:
            log.error("the informer failed; listing again", extra={"kind": self.name}, exc_info=error)
            self.version = ""
        return backoff(self._failures, first=0.2, most=8)

    def _list(self) -> None:
        s = self._selection
        seen: set[Key] = set()
        version = ""
        for page in self._client.pages(s.resource, s.namespace, s.labels, s.fields, s.page_size):
            version = page["metadata"]["resourceVersion"]
            for obj in page.pop("items") or ():
                seen.add(self._accept(obj))
        self.version = version
        self.absent = False
        self._finish_list(seen)

    def _finish_list(self, seen: set[Key]) -> None:
        for key in self._items.keys() - seen:
            self._store(key, None)
        self.synced.set()
        for handler in self._list_handlers:
            handler()

    def _watch(self, stop: threading.Event) -> None:
        s = self._selection
        started, before = time.monotonic(), self.version
        seconds = random.randint(*_WATCH_SECONDS)
        for kind, obj in self._client.watch(s.resource, s.namespace, s.labels, s.fields, before, seconds):
            if stop.is_set():
                return
            version = obj["metadata"]["resourceVersion"]
            if kind == "DELETED":
                self._store(key_of(obj), None)
            elif kind != "BOOKMARK":
                self._accept(obj)
            self.version, self._failures = version, 0
        if self.version == before and time.monotonic() - started < 1:
            raise ApiError("the watch ended at once")
        self._failures = 0

    def _accept(self, obj: Json) -> Key:
        key = key_of(obj)
        try:
            value = self._convert(obj)
        except Exception:
            # One strange object must not stop every other from being seen.
            log.exception("cannot read an object; ignoring it", extra={"kind": self.name, "key": str(key)})
            value = None
        obj["metadata"].pop("managedFields", None)
        self._store(key, value)
        return key

    def _store(self, key: Key, new: T | None) -> None:
        self._beat = time.monotonic()
        old = self._items.get(key)
        if new == old:
            return
        if new is None:
            del self._items[key]
        else:
            self._items[key] = new
        for handler in self._handlers:
            try:
                handler(key, old, new)
            except Exception:
                log.exception("a handler failed", extra={"kind": self.name, "key": str(key)})
