"""An audit, as text."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Final

from compatgate.cli.audit import summary
from compatgate.cli.audit.running import AuditResult
from compatgate.cli.inputs.documents import dump_yaml
from compatgate.cli.render.output import (
    Cell,
    bad,
    counted,
    doubtful,
    good,
    print_source,
    print_table,
    say,
    strong,
)
from compatgate.operations.audit.assessment import Assessment, Trouble
from compatgate.operations.audit.grid import CRASHED, FAILS, FITS, kinds_of_node
from compatgate.operations.audit.report import AuditRow
from compatgate.text import some

_MOST_ROWS: Final = 20
_MOST_REASONS: Final = 3
_GRID_ROWS: Final = 12
_GRID_COLUMNS: Final = 8


def print_audit(result: AuditResult, whole: bool) -> None:
    report = result.report
    notable = [row for row in report.rows if row.now.troubles or row.changes]
    shown = notable
    if not whole:
        shown = notable[:_MOST_ROWS] + [row for row in notable[_MOST_ROWS:] if row.now.status.breaks]
    for row in shown:
        _print_row(row, whole)
    if len(shown) < len(notable):
        say(f"... and {len(notable) - len(shown):,} more; --all lists them.")
        say()
    for key, parts in result.not_judged.items():
        say(doubtful("Not judged"), "  ", strong(str(key)))
        for part in parts:
            say(f"  {part.file}:{part.line}: {part.reason}.")
        say()
    if whole:
        _print_the_rest(
            [row for row in report.rows if not (row.now.troubles or row.changes)] + report.unchanged
        )
    troubled = [row.now for row in shown if _fails_somewhere(row.now)]
    if troubled:
        _print_grid(troubled[:_GRID_ROWS], result)
    if blocking := report.blocking_images:
        print_table(("IMAGE IN THE WAY", "WORKLOADS"), [(image, f"{count:,}") for image, count in blocking])
        say()
    for sentence in summary.supposition(result):
        say(sentence)
    say(strong(summary.totals(result)))
    for sentence in summary.gaps(result):
        say(sentence)


def _fails_somewhere(row: Assessment) -> bool:
    return bool(row.troubles and (row.nodes.fail or row.misplaced or row.crashed_on))


def _print_row(row: AuditRow, whole: bool) -> None:
    standing = summary.standing(row)
    say(_status(row.now), "  ", strong(str(row.now.key)), f"  {standing}" if standing else "")
    for trouble in row.now.troubles if whole else row.now.troubles[:_MOST_REASONS]:
        say(f"  {_place(trouble)}{trouble.reason}.")
    if row.now.step:
        say(f"  Next: {row.now.step}.")
    for policy in row.now.policies:
        print_source(f"---\n{dump_yaml(policy)}")
    say()


def _place(trouble: Trouble) -> str:
    if trouble.place is None:
        return ""
    file, line = trouble.place
    return f"{file}:{line}: "


def _print_the_rest(rows: Sequence[AuditRow]) -> None:
    """Print a line for each workload of which there is nothing to say."""
    if rows:
        table = [
            (_status(row.now), str(row.now.key), f"{row.now.fits:,}", ", ".join(row.now.images))
            for row in rows
        ]
        print_table(("STATUS", "WORKLOAD", "FITS", "IMAGES"), table)
        say()


def _status(row: Assessment) -> Cell:
    if row.status.breaks:
        return bad(row.status.value)
    if row.troubles:
        return doubtful(row.status.value)
    return good(row.status.value)


def _print_grid(rows: Sequence[Assessment], result: AuditResult) -> None:
    kinds = kinds_of_node(rows, result.context.cluster.fleet.nodes.values())
    columns = dict(zip(ascii_uppercase, kinds[:_GRID_COLUMNS], strict=False))
    table = []
    for index, row in enumerate(rows):
        cells = [_grid_cell(kind.cells[index], kind.misplaced[index]) for kind in columns.values()]
        table.append((str(row.key), *cells))
    print_table(("WORKLOAD", *columns), table)
    say()
    for letter, kind in columns.items():
        size = counted(len(kind.nodes), "node")
        say(f"{letter}: {size}, {kind.platform or 'no platform'}: {some(kind.known_as)}")
    if rest := kinds[_GRID_COLUMNS:]:
        say(f"Not shown: {counted(sum(len(kind.nodes) for kind in rest), 'node')} of other kinds")
    say()


def _grid_cell(word: str, misplaced: int) -> Cell:
    if misplaced:
        return bad(f"{FAILS} ({counted(misplaced, 'pod')})")
    if word in (FAILS, CRASHED):
        return bad(word)
    return good(word) if word == FITS else word
