"""The records of requirements. Writes happen in the background, so that a slow one holds up no other."""

import logging
import threading
import time
from collections.abc import Callable

from compatgate.cluster.records import RequirementRecord, read_requirement_record, requirement_record_name
from compatgate.kube.errors import ApiError, Forbidden, Refused
from compatgate.kube.loop import Done, Loop, Outcome
from compatgate.matching.requirement import Requirement
from compatgate.objects import Key
from controller.api import Api
from controller.caches import Caches

log = logging.getLogger(__name__)

# Until the informer shows our own write, or our own deletion, we go by what we did.
_ECHO_SECONDS = 5.0
_REFUSAL_SECONDS, _FAILURE_SECONDS = 30.0, 1.0


class Records:
    def __init__(self, api: Api, caches: Caches) -> None:
        self.loop: Loop[str] = Loop("records", self.reconcile, workers=8)
        self.on_written: Callable[[Requirement], None] = lambda _requirement: None
        """Also called if the write failed."""
        self._api = api
        self._caches = caches
        self._lock = threading.Lock()
        self._wanted: dict[str, RequirementRecord | None] = {}
        self._echoes: dict[str, tuple[RequirementRecord | None, float]] = {}
        self._faults: dict[str, tuple[ApiError, float]] = {}
        self._used: dict[str, float] = {}

    def get(self, key: str) -> Requirement | None:
        record = self._record(key)
        return record.requirement if record else None

    def fetch(self, key: str) -> Requirement | None:
        """Also asks the API server, for a record that another replica wrote a moment ago."""
        if requirement := self.get(key):
            return requirement
        found = self._api.find_record(requirement_record_name(key))
        return read_requirement_record(found).requirement if found else None

    def all(self) -> dict[str, RequirementRecord]:
        return {record.requirement.key: record for record in self._caches.requirements.snapshot().values()}

    def ensure(self, requirement: Requirement, labelled: bool = False) -> bool | ApiError:
        """Whether it is stored, or why it could not be. If it is not, a write is under way."""
        key, now = requirement.key, time.monotonic()
        with self._lock:
            self._used[key] = time.time()
            stored = self._record(key)
            if stored and self._wanted.get(key, stored) and stored.labelled >= labelled:
                return True
            if (fault := self._faults.get(key)) and fault[1] > now:
                return fault[0]
            wanted = self._wanted.get(key)
            self._want(key, RequirementRecord(requirement, labelled or bool(wanted and wanted.labelled)))
            return False

    def in_use(self, key: str) -> bool:
        """Whether a pod has been released with it lately, and may not be in the cache yet."""
        return time.time() - self._used.get(key, 0) < _REFUSAL_SECONDS

    def restore(self, record: RequirementRecord) -> None:
        """Write again what someone else has deleted."""
        key = record.requirement.key
        with self._lock:
            echo = self._echoes.get(key)
            if self._wanted.get(key, record) and not (echo and echo[0] is None):
                self._echoes[key] = record, time.monotonic() + _ECHO_SECONDS
                self._want(key, self._wanted.get(key) or record)

    def unlabel(self, requirement: Requirement) -> None:
        with self._lock:
            self._want(requirement.key, RequirementRecord(requirement))

    def delete_unless_used(self, key: str, since: float) -> None:
        with self._lock:
            if self._used.get(key, since) <= since:
                self._used.pop(key, None)
                self._want(key, None)

    def reconcile(self, key: str) -> Outcome:
        if key not in self._wanted:
            return Done()
        record, fault = self._wanted[key], None
        try:
            if record:
                self._api.put_record(record.body())
            else:
                self._api.delete_record(requirement_record_name(key))
        except ApiError as error:
            fault = error
            log.warning("cannot write a requirement's record", extra={"record": key, "error": str(error)})
        with self._lock:
            now = time.monotonic()
            self._echoes = {key: entry for key, entry in self._echoes.items() if entry[1] > now}
            self._faults = {key: entry for key, entry in self._faults.items() if entry[1] > now}
            if fault:
                refused = isinstance(fault, Forbidden | Refused)
                self._faults[key] = (
                    fault,
                    now + max(fault.retry_after, _REFUSAL_SECONDS if refused else _FAILURE_SECONDS),
                )
            else:
                self._echoes[key] = record, now + _ECHO_SECONDS
            if self._wanted[key] == record:
                del self._wanted[key]
        if record:
            self.on_written(record.requirement)
        return Done()

    def _want(self, key: str, record: RequirementRecord | None) -> None:
        self._wanted[key] = record
        self.loop.queue.add(key)

    def _record(self, key: str) -> RequirementRecord | None:
        record, until = self._echoes.get(key, (None, 0.0))
        if until > time.monotonic():
            return record
        return self._caches.requirements.get(Key(self._caches.namespace, requirement_record_name(key)))
