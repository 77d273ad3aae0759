"""An audit as data, for `-o json` and `-o yaml`."""

from compatgate.cli.audit.running import AuditResult
from compatgate.cli.inputs.manifest_objects import NotJudged
from compatgate.objects import Json
from compatgate.operations.audit.assessment import Trouble
from compatgate.operations.audit.crashes import Crash
from compatgate.operations.audit.report import AuditRow


def audit_data(result: AuditResult, whole: bool) -> Json:
    report = result.report
    data = {
        "workloads": [_row(row, result) for row in report.rows],
        "notJudged": list(map(_not_judged, result.manifests.not_judged)),
        "summary": {status.value: count for status, count in report.counts.items()},
        "images": {
            "total": report.images.total,
            "noKnownNeeds": report.images.unclaimed,
            "lookupFailed": report.images.failed,
        },
        "crashes": list(map(_crash, report.crashes)),
        "nodes": {"total": len(result.context.cluster.fleet.nodes), "withoutFeatures": report.undescribed},
        "forbidden": result.refused,
    }
    if result.altered:
        data["blockingImages"] = dict(report.blocking_images)
        if whole:
            data["unchanged"] = [_row(row, result) for row in report.unchanged]
    return data


def _row(row: AuditRow, result: AuditResult) -> Json:
    now = row.now
    data = {
        **now.key._asdict(),
        "status": now.status.value,
        "fits": now.fits,
        "images": now.images,
        "reasons": [trouble.reason for trouble in now.troubles],
        "next": now.step,
        "findings": list(map(_finding, now.troubles)),
    }
    if now.origin:
        data |= {"file": now.origin.file, "line": now.origin.line}
    if now.key in result.not_judged:
        data["partlyJudged"] = True
    if now.policies:
        data["policies"] = now.policies
    if row.was:
        data["was"] = {"status": row.was.status.value, "fits": row.was.fits}
    return data


def _finding(trouble: Trouble) -> Json:
    data: Json = {
        "status": trouble.status.value,
        "reason": trouble.reason,
        "next": trouble.step,
        "images": trouble.images,
    }
    if trouble.place:
        data["file"], data["line"] = trouble.place
    return data


def _not_judged(part: NotJudged) -> Json:
    return {**part.key._asdict(), "reason": part.reason, "file": part.file, "line": part.line}


def _crash(crash: Crash) -> Json:
    return {
        "image": crash.image,
        "cause": crash.cause,
        "crashedOn": crash.crashed_on,
        "runsOn": crash.runs_on,
        "flags": crash.flags,
        "suspects": crash.suspects,
    }
