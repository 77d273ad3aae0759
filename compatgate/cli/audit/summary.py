"""The sentences that sum an audit up, for its text and for its page."""

from collections import Counter
from collections.abc import Iterator, Sequence

from compatgate.cli.audit.running import AuditResult
from compatgate.cli.render.output import counted
from compatgate.names import SourceName
from compatgate.operations.audit.report import AuditRow
from compatgate.text import some


def supposition(result: AuditResult) -> list[str]:
    """Say what change was tried, if any was."""
    altered = result.altered
    if altered is None:
        return []
    request = result.request
    flags = [str(request.alteration), *(f"--policy {file}" for file in request.choice.policy_files)]
    effects = [f"{counted(altered.removed, 'node')} taken away"] if altered.removed else []
    if altered.changed:
        effects.append(f"{counted(altered.changed, 'node')} changed")
    tried = f"Tried {' '.join(filter(None, flags))}"
    sentences = [f"{tried}, with {' and '.join(effects)}." if effects else f"{tried}."]
    if altered.assumed:
        sentences.append(f"The new machines are taken to have {altered.assumed}.")
    return sentences


def totals(result: AuditResult, by_status: bool = True) -> str:
    report = result.report
    judged = counted(report.judged, "workload")
    if not result.altered or result.manifests.pods:
        nodes = counted(len(result.context.cluster.fleet.nodes), "node")
        return f"{judged} on {nodes}{_breakdown(report.rows, by_status)}."
    changing = [row for row in report.rows if row.changes]
    sentence = f"Of {judged}, none would change."
    if changing:
        sentence = f"Of {judged}, {len(changing):,} would change{_breakdown(changing, by_status)}."
    if uncertain := len(report.rows) - len(changing):
        sentence += f" {counted(uncertain, 'workload')} could not be judged."
    return sentence


def _breakdown(rows: Sequence[AuditRow], wanted: bool) -> str:
    tally = Counter(row.now.status for row in rows)
    counts = ", ".join(f"{count:,} {status}" for status, count in tally.items())
    return f": {counts}" if counts and wanted else ""


def standing(row: AuditRow) -> str:
    """Say how many nodes a workload fits, and in a what-if how it fares today."""
    parts = [f"fits {counted(row.now.fits, 'node')}"] if row.now.certain else []
    if row.was and row.was.certain:
        parts.append(f"(today it is {row.was.status}, and fits {counted(row.was.fits, 'node')})")
    elif row.was and row.changes:
        parts.append(f"(today it is {row.was.status})")
    return "  ".join(parts)


def gaps(result: AuditResult) -> Iterator[str]:
    """Say what the audit could not know."""
    report, context, manifests = result.report, result.context, result.manifests
    if result.not_judged:
        yield f"{counted(len(result.not_judged), 'object')} could not be judged in full."
    if manifests.others:
        kinds = some([kind for kind, _ in manifests.others.most_common()], 8)
        objects = counted(manifests.others.total(), "object")
        yield f"Passed over {objects} in which no image is named: {kinds}."
    images = report.images
    total = counted(images.total, "image")
    if images.unclaimed:
        hint = ""
        if SourceName.BINARIES not in context.chosen:
            hint = " Add Binaries to --sources to read their programs."
        yield f"For {len(images.unclaimed):,} of {total}, nothing is known beyond the platform.{hint}"
    if images.failed:
        yield f"{len(images.failed):,} of {total} could not be looked up."
    if report.undescribed and not context.features_hidden:
        every = report.undescribed == len(context.cluster.fleet.nodes)
        which = "No node has a" if every else f"{counted(report.undescribed, 'node')} had no"
        needing = ""
        if report.needing_features:
            needing = f", for {counted(report.needing_features, 'workload')} with such needs"
        yield (
            f"{which} NodeFeature, so only platforms and labels are judged there. Node Feature "
            f"Discovery (NFD) would add CPU flags, kernels, modules and devices{needing}."
        )
