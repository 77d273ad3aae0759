"""An explanation as text, in the manner of `kubectl describe`."""

from collections.abc import Iterator, Sequence
from typing import Final

from compatgate.cli.explain.report import Explanation, ImageReport, Need, SetReport
from compatgate.cli.render.output import Cell, bad, counted, doubtful, good, print_table, say, some, strong
from compatgate.cli.render.verdicts import group_rows

_VALUES_SHOWN: Final = 4


def print_report(report: Explanation, whole: bool) -> None:
    fields = {
        "Pod:": report.pod,
        "State:": report.state,
        "Profile:": report.profile,
        "Form:": report.form,
        "Tags:": ", ".join(report.tags),
    }
    print_table((), [(name, value) for name, value in fields.items() if value])
    say()
    conclusion, *circumstances = report.summary
    say(good(conclusion) if report.placeable else bad(conclusion))
    for line in circumstances:
        say(line)
    for image in report.images:
        _print_image(image, whole)
    if report.nodes:
        _heading("Nodes")
        rows = (
            row
            for each in report.nodes
            for row in group_rows(good("yes") if each.eligible else bad("no"), each.nodes, each.why, whole)
        )
        print_table(("FITS", "COUNT", "NODES", "WHY"), rows, indent=2)
    if report.thresholds:
        _heading("Threshold tolerations")
    for each in report.thresholds:
        say("  ", each.threshold)
        for text in [*(f"tolerates {t}" for t in each.tolerated), *each.notes] or [
            "no node has such a taint"
        ]:
            say("    ", text)
    if report.events:
        _heading("Events")
        events = ((doubtful(e.reason) if e.type == "Warning" else e.reason, e.note) for e in report.events)
        print_table((), events, indent=2)


def _heading(text: str) -> None:
    say()
    say(strong(text))


def _print_image(image: ImageReport, whole: bool) -> None:
    _heading(f"Image {image.image}")
    digests = [("Digest:", image.digest), *(("Artifact:", digest) for digest in image.artifacts)]
    print_table((), [(name, value) for name, value in digests if value], indent=2)
    for text in image.notes:
        say("  ", text)
    for claim in image.claims:
        say()
        say(f"  Source {claim.source} ({claim.origin}): met by {counted(claim.compatible, 'node')}")
        _print_sets(claim.sets, whole)


def _print_sets(sets: Sequence[SetReport], whole: bool) -> None:
    for each in sets:
        weight = f", weight {each.weight}" if each.weight else ""
        platforms = f", on {', '.join(each.platforms)}" if each.platforms else ""
        judged = counted(each.judged, "node")
        say(f"  Set {each.name}{weight}{platforms}: met by {each.matched:,} of {judged} with features")
        for rule in each.rules:
            say(f'    Rule "{rule.name}"{" (a helper)" * rule.helper}: met by {rule.matched:,}')
            for need in rule.needs:
                alternative = "" if need.alternative is None else f"alternative {need.alternative} "
                say(f"      {alternative}needs {need.needed}")
                print_table((), _need_rows(need, whole), indent=8)


def _need_rows(need: Need, whole: bool) -> Iterator[Sequence[Cell]]:
    for passed, mark in (True, good("yes")), (False, bad("no ")):
        values = [(having.has, having.nodes) for having in need.found if having.passed == passed]
        if not whole and len(values) > _VALUES_SHOWN:
            rest = values[_VALUES_SHOWN - 1 :]
            others = sorted(name for _, nodes in rest for name in nodes)
            values[_VALUES_SHOWN - 1 :] = [(f"{len(rest):,} other values", others)]
        for has, nodes in values:
            yield mark, has, ", ".join(nodes) if whole else some(nodes)
