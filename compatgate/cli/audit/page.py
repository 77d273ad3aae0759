"""An audit as one HTML page, which loads nothing else."""

import hashlib
import time
from base64 import b64encode
from importlib.resources import files
from typing import Final

import jinja2
from markupsafe import Markup

from compatgate.cli.audit import summary
from compatgate.cli.audit.running import AuditResult
from compatgate.cli.inputs.documents import dump_yaml
from compatgate.cli.render.output import counted
from compatgate.operations.audit import grid
from compatgate.operations.audit.status import Status
from compatgate.text import plain, some

_MOST_COLUMNS: Final = 12
_CELLS: Final = {
    grid.FITS: ("fits", "fits"),
    grid.FAILS: ("fails", "fails"),
    grid.CRASHED: ("fails", "crashed"),
    grid.UNKNOWN: ("unknown", "unknown"),
    grid.UNUSED: ("unused", "\N{EN DASH}"),
}
"""The class and the words of each kind of cell."""


def audit_page(result: AuditResult, whole: bool) -> str:
    report = result.report
    rows = report.rows + report.unchanged if whole else report.rows
    kinds = grid.kinds_of_node([row.now for row in rows], result.context.cluster.fleet.nodes.values())
    if len(kinds) > _MOST_COLUMNS:
        kinds = [*kinds[: _MOST_COLUMNS - 1], grid.as_one(kinds[_MOST_COLUMNS - 1 :])]
    style, script = _resource("page.css"), _resource("page.js")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters |= {
        "counted": counted,
        "some": some,
        "standing": summary.standing,
        "yaml": _yaml_lines,
    }
    return environment.from_string(_resource("page.html")).render(
        rows=rows,
        kinds=kinds,
        cells=_CELLS,
        counts={status: sum(row.now.status is status for row in rows) for status in Status},
        headline=summary.totals(result, by_status=False),
        supposition=summary.supposition(result),
        gaps=list(summary.gaps(result)),
        refused=result.refused,
        blocking=report.blocking_images,
        not_judged=result.manifests.not_judged,
        partly_judged=result.not_judged,
        made=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(result.context.now)),
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'",
    )


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _printable(value: object) -> object:
    """Make control characters visible, such as those that reverse the text around them."""
    return plain(value) if type(value) is str else value


def _yaml_lines(data: object) -> list[str]:
    return dump_yaml(data).splitlines()


def _hash(source: str) -> str:
    """Name a script or a style in a Content Security Policy, so that the browser runs no other."""
    return f"sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
