"""A whole audit: every workload's row, or the rows that a change would alter."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from compatgate.decision.needs import ImageNeeds
from compatgate.decision.resolver import resolve_needs
from compatgate.image.answers import Answer, LookupFailure, Query
from compatgate.image.scans import ScanRequest
from compatgate.operations.audit.assessment import Assessment
from compatgate.operations.audit.context import AuditContext
from compatgate.operations.audit.crashes import Crash, CrashLog
from compatgate.operations.audit.judging import assess
from compatgate.operations.audit.status import Status
from compatgate.operations.audit.troubles import left_behind, reads_features
from compatgate.operations.audit.workloads import Workload


@dataclass(frozen=True, slots=True)
class AuditRow:
    now: Assessment
    was: Assessment | None
    """The assessment before the change, if one is being tried."""
    moves: bool = True
    """False if it could not use some node once that had another platform."""

    @property
    def changes(self) -> bool:
        """Whether the change matters to the workload.

        A workload that is misplaced already can still lose its last node, or have more pods fail.
        """
        if self.was is None:
            return False
        before = {trouble.status for trouble in self.was.troubles}
        new = {trouble.status for trouble in self.now.troubles} - before - {Status.SAFE}
        more_misplaced = self.now.misplaced - self.was.misplaced
        return self.was.status != self.now.status or bool(new or more_misplaced) or not self.moves

    @property
    def improves(self) -> bool:
        return self.was is not None and self.moves and self.now.status.rank > self.was.status.rank


@dataclass(frozen=True, slots=True)
class ImageTally:
    total: int
    unclaimed: list[str]
    """The images of whose needs nothing is known, beyond their platforms."""
    failed: list[str]


@dataclass(frozen=True, slots=True)
class AuditReport:
    rows: list[AuditRow]
    """The rows that count, the worst first."""
    unchanged: list[AuditRow]
    """The other rows: the workloads that a change would leave as they are."""
    images: ImageTally
    crashes: list[Crash]
    undescribed: int
    """The number of nodes with no NodeFeature."""
    needing_features: int
    """The number of workloads with needs that only a NodeFeature can show a node to meet."""

    @property
    def judged(self) -> int:
        return len(self.rows) + len(self.unchanged)

    @property
    def counts(self) -> dict[Status, int]:
        counted = Counter(row.now.status for row in self.rows)
        return {status: counted[status] for status in Status}

    @property
    def blocking_images(self) -> list[tuple[str, int]]:
        """The images that stand in a change's way, each with its number of workloads, the most first."""
        hurt = (row for row in self.rows if row.changes and not row.improves)
        return Counter(image for row in hurt for image in row.now.failing_images).most_common()

    def fails(self, bar: Status) -> bool:
        return any(row.now.status.reaches(bar) for row in self.rows)


def fetch_ahead(
    workloads: Sequence[Workload],
    contexts: Sequence[AuditContext],
    scan_all: Callable[[Sequence[ScanRequest]], None],
) -> None:
    """Fetch all that an audit will ask for. Images are fetched together, and not one workload at a time."""
    queries: list[Query] = []
    requests: list[ScanRequest] = []

    def collect(asked: Sequence[Query]) -> dict[Query, Answer]:
        queries.extend(asked)
        return {}

    for context in contexts:
        _resolve_all(workloads, context, look_up=collect)
    contexts[0].facts.look_up(queries)
    for context in contexts:
        _resolve_all(workloads, context, scan=requests.append)
    scan_all(requests)


def _resolve_all(workloads: Sequence[Workload], context: AuditContext, **stand_ins: Any) -> None:
    """Run the resolver only to see what it asks of these parts of the provider."""
    for workload in workloads:
        provider = replace(context.facts_on(context.platforms_of(workload)), **stand_ins)
        for view in workload.views():
            resolve_needs(view, workload.key.namespace, context.chosen, provider)


def audit(
    workloads: Sequence[Workload],
    log: CrashLog,
    present: AuditContext,
    changed: AuditContext | None,
    every_row: bool,
) -> AuditReport:
    """Assess every workload in the present cluster and, if one is given, in the changed one.

    With `changed`, only the workloads that would or might fare differently count, unless `every_row` is set.
    """
    crashes = list(log.compare_nodes(present.cluster.fleet))
    rows = []
    for workload in workloads:
        own_crashes = [crash for crash in crashes if crash.image in workload.crashed]
        today = assess(workload, own_crashes, present)
        if changed:
            rows.append(_compared(today, assess(workload, own_crashes, changed), changed))
        else:
            rows.append(AuditRow(today, None))
    rows.sort(key=lambda row: (row.now.status.rank, -row.now.misplaced.total(), not row.now.troubles))
    counting: list[AuditRow] = []
    unchanged: list[AuditRow] = []
    for row in rows:
        if every_row or row.was is None or row.changes or not row.now.certain:
            counting.append(row)
        else:
            unchanged.append(row)
    fleet = (changed or present).cluster.fleet
    undescribed = {name for name in fleet.nodes if fleet.features(name) is None}
    images: list[ImageNeeds] = []
    for row in rows:
        for needs in row.now.needs:
            images += needs.images
    return AuditReport(
        rows=counting,
        unchanged=unchanged,
        images=_tally(images),
        crashes=crashes,
        undescribed=len(undescribed),
        needing_features=sum(_needs_features_of(undescribed, row.now) for row in rows),
    )


def _needs_features_of(nodes: set[str], row: Assessment) -> bool:
    may_use_one = not (nodes.isdisjoint(row.nodes.fit) and nodes.isdisjoint(row.nodes.unknown))
    return may_use_one and any(map(reads_features, row.needs))


def _compared(was: Assessment, now: Assessment, changed: AuditContext) -> AuditRow:
    """Return a workload's row in a what-if, and tell a workload that loses replaced nodes why."""
    lost = (was.nodes.fit & changed.replaced) - now.nodes.fit - now.nodes.unknown
    if lost and not now.failing_images:
        has_others = bool(now.nodes.fit or now.nodes.unknown)
        now.add([replace(left_behind(now.needs, lost, has_others, changed), origin=now.origin)])
    return AuditRow(now, was, moves=not lost and now.nodes.fail.isdisjoint(changed.replaced))


def _tally(images: list[ImageNeeds]) -> ImageTally:
    """Count the distinct images. A running digest counts as the image that it was pulled for."""
    tagged = {needs.image for needs in images if "@" not in needs.image}
    names, failed, claimed = set(), set(), set()
    for needs in images:
        without_digest = needs.image.partition("@")[0]
        name = without_digest if without_digest in tagged else needs.image
        names.add(name)
        if needs.problems_of(LookupFailure):
            failed.add(name)
        if needs.artifacts or any(not claim.platform_only for claim in needs.claims):
            claimed.add(name)
    return ImageTally(len(names), sorted(names - claimed - failed), sorted(failed))
