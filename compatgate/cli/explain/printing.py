"""An explanation as text, in the manner of `kubectl describe`."""

from collections.abc import Iterator, Sequence
from typing import Final

from compatgate.cli.explain.report import (
    ClaimReport,
    EventReport,
    Explanation,
    ImageReport,
    Need,
    NodeGroup,
    ReceiptReport,
    SetReport,
    ThresholdReport,
    WorkloadExplanation,
)
from compatgate.cli.explain.rights import listed, may_differ_from_controller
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
from compatgate.cli.render.verdicts import group_rows
from compatgate.text import some

_VALUES_SHOWN: Final = 4
_PODS_SHOWN: Final = 10


def print_workload(report: WorkloadExplanation, whole: bool) -> None:
    say(strong(f"{report.kind} {report.workload}"))
    say()
    _print_summary(report.summary, report.placeable)
    if report.pods:
        say()
        shown = report.pods if whole else report.pods[:_PODS_SHOWN]
        print_table(("POD", "STATUS", "NODE"), [(pod.name, pod.status, pod.node or "") for pod in shown], 2)
        if len(shown) < len(report.pods):
            say(f"  and {len(report.pods) - len(shown):,} more (see --all)")
    # A refused pod is tried again and again, each time under a new name.
    latest = {event.reason: event for event in report.events}
    events = report.events if whole else list(latest.values())
    if events:
        _print_events(events)
    for explanation in report.explained:
        say()
        _print_pod(explanation, whole)
    _print_forbidden(report.forbidden, report.explained)


def print_report(report: Explanation, whole: bool) -> None:
    _print_pod(report, whole)
    _print_forbidden(report.forbidden, [report])


def _print_pod(report: Explanation, whole: bool) -> None:
    fields = {
        "Pod:": report.pod,
        "Status:": report.status,
        "State:": report.state,
        "Profile:": report.profile,
        "Form:": report.form,
        "Tags:": ", ".join(report.tags),
    }
    print_table((), [(name, value) for name, value in fields.items() if value])
    say()
    _print_summary(report.summary, report.placeable)
    for crash in report.crashes:
        if crash.policy:
            _heading("This policy would keep new pods off such nodes. It is a guess, so read it first")
            print_source(dump_yaml(crash.policy))
    if report.receipt and (not report.judged or may_differ_from_controller(report.forbidden)):
        _print_receipt(report.receipt)
    for image in report.images:
        _print_image(image, whole)
    if report.nodes:
        _print_nodes(report.nodes, whole)
    if report.thresholds:
        _print_thresholds(report.thresholds)
    if report.events:
        _print_events(report.events)


def _print_summary(summary: Sequence[str], placeable: bool) -> None:
    conclusion, *circumstances = summary
    say(good(conclusion) if placeable else bad(conclusion))
    for line in circumstances:
        say(line)


def _print_forbidden(forbidden: Sequence[str], explained: Sequence[Explanation]) -> None:
    if not forbidden or (not explained and "events" not in forbidden):
        return
    say()
    if explained and not any(report.judged for report in explained):
        say(f"This is only what the pod shows, as you may not read {listed(forbidden)}.")
    else:
        say(f"This may be incomplete, as you may not read {listed(forbidden)}.")


def _print_receipt(receipt: ReceiptReport) -> None:
    _heading("Checked at release")
    if receipt.nodes is not None:
        say(f"  It fitted {counted(receipt.nodes, 'node')} then.")
    for image in receipt.images:
        say("  ", image.image, " (unverified)" if image.unverified else "")
        rows = [("Digest:", image.digest)] if image.digest else []
        rows += [("Source:", claim) for claim in image.claims]
        print_table((), rows, indent=4)


def _print_nodes(groups: Sequence[NodeGroup], whole: bool) -> None:
    _heading("Nodes")
    rows = []
    for group in groups:
        rows += group_rows(good("yes") if group.eligible else bad("no"), group.nodes, group.why, whole)
    print_table(("FITS", "COUNT", "NODES", "WHY"), rows, indent=2)


def _print_thresholds(reports: Sequence[ThresholdReport]) -> None:
    _heading("Threshold tolerations")
    for report in reports:
        say("  ", report.threshold)
        lines = [f"tolerates {taint}" for taint in report.tolerated] + report.notes
        for line in lines or ["no node has such a taint"]:
            say("    ", line)


def _print_events(events: Sequence[EventReport]) -> None:
    _heading("Events")
    rows = [
        (doubtful(event.reason) if event.type == "Warning" else event.reason, event.note) for event in events
    ]
    print_table((), rows, indent=2)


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
        _print_claim(claim, whole)


def _print_claim(claim: ClaimReport, whole: bool) -> None:
    source = f"  Source {claim.source} ({claim.origin})"
    if (
        claim.exempt
        and not claim.unchecked
        and claim.sets
        and not any(report.judged for report in claim.sets)
    ):
        platforms = sorted({platform for report in claim.sets for platform in report.platforms})
        nodes = counted(claim.exempt, "node")
        say(f"{source}: is only for {_platforms(platforms)}, and asks nothing of {nodes}")
        return
    rest = f", and asks nothing of {counted(claim.exempt, 'other')}" if claim.exempt else ""
    if claim.unchecked:
        rest += f". It cannot be checked on {counted(claim.unchecked, 'node')}, for lack of features"
    say(f"{source}: met by {counted(claim.compatible - claim.exempt - claim.unchecked, 'node')}{rest}")
    _print_sets(claim.sets, whole)


def _platforms(platforms: Sequence[str]) -> str:
    return ", ".join(platform.removeprefix("*/") for platform in platforms)


def _print_sets(sets: Sequence[SetReport], whole: bool) -> None:
    for report in sets:
        weight = f", weight {report.weight}" if report.weight else ""
        platforms = f", on {_platforms(report.platforms)}" if report.platforms else ""
        heading = f"  Set {report.name}{weight}{platforms}"
        if not report.judged:
            say(f"{heading}: there is no node with features to try it on")
            continue
        say(f"{heading}: met by {report.matched:,} of {counted(report.judged, 'node')} with features")
        for rule in report.rules:
            helper = " (a helper)" if rule.helper else ""
            say(f'    Rule "{rule.name}"{helper}: met by {rule.matched:,}')
            for need in rule.needs:
                alternative = "" if need.alternative is None else f"alternative {need.alternative} "
                say(f"      {alternative}needs {need.needed}")
                print_table((), _need_rows(need, whole), indent=8)


def _need_rows(need: Need, whole: bool) -> Iterator[Sequence[Cell]]:
    """Yield a row for each value that the nodes have. Unless `whole`, the rarest values share a row."""
    for passed, mark in (True, good("yes")), (False, bad("no ")):
        values = [(value.has, value.nodes) for value in need.found if value.passed == passed]
        if not whole and len(values) > _VALUES_SHOWN:
            rest = values[_VALUES_SHOWN - 1 :]
            others = sorted(name for _, nodes in rest for name in nodes)
            values[_VALUES_SHOWN - 1 :] = [(f"{len(rest):,} other values", others)]
        for has, nodes in values:
            yield mark, has, ", ".join(nodes) if whole else some(nodes)
