"""A check, as text and as data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from compatgate.cli.check.judging import CheckResult
from compatgate.cli.render.claims import describe_claim
from compatgate.cli.render.output import Cell, bad, good, note, print_table, say
from compatgate.cli.render.verdicts import VerdictGroup, group, group_rows, in_order, share
from compatgate.image.answers import Artifact
from compatgate.objects import Json
from compatgate.sources.claims import Claim
from compatgate.text import some


def check_data(result: CheckResult) -> Json:
    subject = result.subject
    return {
        "subject": subject.name,
        "digest": subject.digest,
        "artifacts": _artifacts_data(subject.artifacts),
        "claims": [describe_claim(claim) for claim in subject.claims],
        "passed": not result.faults,
        "faults": result.faults,
        "compatible": result.fitting,
        "total": len(result.scores),
        "nodes": [_node_data(name, result) for name in result.scores],
    }


def print_check(result: CheckResult, whole: bool) -> None:
    say(f"{share(result.fitting, len(result.scores))} compatible with {result.subject.name}.")
    if result.scores:
        rows: list[Sequence[Cell]] = []
        for alike in _groups(result):
            rows += group_rows(
                good("yes") if alike.compatible else bad("no"), alike.nodes, alike.remarks, whole
            )
        say()
        print_table(("FITS", "COUNT", "NODES", "WHY"), rows)
    if cordoned := sorted(result.cordoned):
        note(f"Cordoned, and so not counted: {some(cordoned, len(cordoned) if whole else 5)}.")
    for fault in result.faults:
        note(bad("failed: "), fault)


def _artifacts_data(artifacts: Mapping[str, Artifact]) -> list[Json]:
    return [
        {
            "digest": artifact.digest,
            "specDigest": artifact.spec.digest,
            "platforms": sorted(platform for platform in artifacts if artifacts[platform] == artifact),
        }
        for artifact in dict.fromkeys(artifacts.values())
    ]


def _node_data(name: str, result: CheckResult) -> Json:
    score = result.scores[name]
    reasons = [
        {
            "rule": reason.rule,
            "needed": reason.needed,
            "has": reason.has,
            "text": str(reason),
            "source": claim.source,
            "origin": claim.origin,
        }
        for claim, verdicts in result.verdicts.items()
        for reason in verdicts[name].reasons
    ]
    return {
        "name": name,
        "cordoned": name in result.cordoned,
        "compatible": score is not None,
        "weight": score or 0,
        "reasons": reasons,
    }


def _groups(result: CheckResult) -> list[VerdictGroup]:
    """Group the nodes that fare alike. A node that fails gets remarks only on the claims it fails."""
    name_claims = len(result.verdicts) > 1 or not all(claim.is_implicit for claim in result.verdicts)
    remarks: defaultdict[str, list[str]] = defaultdict(list)
    for claim, verdicts in result.verdicts.items():
        for alike in group(verdicts):
            worded = [f"{claim}: {text}" for text in _remarks(claim, alike)] if name_claims else alike.remarks
            for name in alike.nodes:
                if not alike.compatible or result.scores[name] is not None:
                    remarks[name] += worded

    members: defaultdict[tuple[bool, int, tuple[str, ...]], list[str]] = defaultdict(list)
    for name, score in result.scores.items():
        members[score is not None, score or 0, tuple(remarks[name]) or ("nothing is required",)].append(name)
    return in_order(members)


def _remarks(claim: Claim, alike: VerdictGroup) -> Sequence[str]:
    if alike.compatible and claim.platform_only:
        return ["matches"]
    if alike.compatible and claim.requirement.inferred:
        return ["not known to fail"]
    return alike.remarks
