"""An audit as a SARIF 2.1.0 log, which code hosts show beside the lines of a pull request."""

import re
from importlib.metadata import version
from pathlib import Path
from typing import Final
from urllib.parse import quote

from compatgate.cli.audit.running import AuditResult
from compatgate.cli.inputs.documents import STDIN_NAME
from compatgate.objects import Json
from compatgate.operations.audit.assessment import Trouble
from compatgate.operations.audit.status import Status
from compatgate.operations.audit.workloads import WorkloadKey
from compatgate.text import plain

_SCHEMA: Final = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_REMARK: Final = "Remark"
_NOT_JUDGED: Final = "NotJudged"
_RULES: Final = {
    **{status.value: status.meaning for status in Status if status is not Status.SAFE},
    _REMARK: "The workload is safe, with a reservation.",
    _NOT_JUDGED: "An object names an image outside a pod template.",
}


def sarif_log(result: AuditResult, bar: Status) -> Json:
    """Return a log with a result for each finding. Those that fail the audit are errors."""
    results = [
        _finding(row.now.key, trouble, bar) for row in result.report.rows for trouble in row.now.troubles
    ]
    for part in result.manifests.not_judged:
        text = f"{part.key} is not judged in full: {part.reason}."
        results.append(_result(_NOT_JUDGED, "note", text, part.key, (part.file, part.line)))
    rules = [{"id": name, "shortDescription": {"text": meaning}} for name, meaning in _RULES.items()]
    driver = {"name": "compatgate", "version": version("compatgate"), "rules": rules}
    return {
        "$schema": _SCHEMA,
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _finding(key: WorkloadKey, trouble: Trouble, bar: Status) -> Json:
    text = f"{key}: {trouble.reason}."
    if trouble.step:
        text += f" Next: {trouble.step}."
    if trouble.status is Status.SAFE:
        return _result(_REMARK, "note", text, key, trouble.place)
    level = "error" if trouble.status.reaches(bar) else "warning"
    return _result(trouble.status.value, level, text, key, trouble.place)


def _result(rule: str, level: str, text: str, key: WorkloadKey, place: tuple[str, int] | None) -> Json:
    logical = {"name": key.name, "fullyQualifiedName": "/".join(key), "kind": "resource"}
    location: Json = {"logicalLocations": [logical]}
    if place and place[0] != STDIN_NAME:
        file, line = place
        location["physicalLocation"] = {
            "artifactLocation": {"uri": _uri(file)},
            "region": {"startLine": line},
        }
    return {
        "ruleId": rule,
        "ruleIndex": list(_RULES).index(rule),
        "level": level,
        "message": {"text": _as_text(text)},
        "locations": [location],
    }


def _as_text(text: str) -> str:
    """Escape what SARIF would take for a link or a placeholder."""
    escaped = re.sub(r"[\\\[\]]", r"\\\g<0>", plain(text))
    return escaped.replace("{", "{{").replace("}", "}}")


def _uri(file: str) -> str:
    """Return a file's address from the working folder, which code hosts take for the repository's root."""
    path = Path(file).absolute()
    if path.is_relative_to(Path.cwd()):
        return quote(path.relative_to(Path.cwd()).as_posix(), errors="surrogateescape")
    return path.as_uri()
