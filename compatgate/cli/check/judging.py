"""Puts the nodes in a fleet, and asks of each what the controller would ask."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from compatgate.cli.check.subjects import Subject
from compatgate.cli.errors import CommandError
from compatgate.cli.render.output import counted, progress
from compatgate.cli.render.verdicts import DescribedNode
from compatgate.decision.cluster import ClusterView
from compatgate.decision.needs import ImageNeeds, Needs
from compatgate.decision.node_fit import Fits, describe_nodes, node_fit
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.node_features import FeatureReport
from compatgate.fleet.table import MOST_CPU_SECONDS
from compatgate.matching.verdict import Verdict
from compatgate.objects import Key
from compatgate.placement.nodes import Node
from compatgate.sources.claims import Claim
from compatgate.text import some


@dataclass(frozen=True, slots=True)
class Bar:
    """What it takes to pass."""

    min_nodes: int
    all_nodes: bool
    require_artifact: bool


@dataclass(frozen=True, slots=True)
class CheckResult:
    subject: Subject
    scores: Mapping[str, int | None]
    """Each node's score, or None if the controller would send no pod there."""
    verdicts: Mapping[Claim, Mapping[str, Verdict]]
    """The words for that, claim by claim."""
    cordoned: Set[str]
    faults: Sequence[str]
    """Why the check fails."""

    @property
    def fitting(self) -> int:
        return sum(score is not None for score in self.scores.values())


def check_nodes(subject: Subject, nodes: Sequence[DescribedNode], bar: Bar) -> CheckResult:
    claims = tuple(subject.claims_on(nodes))
    needs = Needs((ImageNeeds(subject.name, claims=claims),))
    scores = {}
    with progress(f"Checking {counted(len(nodes), 'node')}"), ClusterView(_fleet_of(nodes)) as cluster:
        if not all(map(cluster.fleet.affords, needs.requirements)):
            from compatgate.decision.wording import too_costly  # It brings in pydantic, which is slow.

            raise CommandError(too_costly(subject.name, MOST_CPU_SECONDS))
        for node in nodes:
            fit = node_fit(needs, node.name, cluster)
            scores[node.name] = fit.score if isinstance(fit, Fits) else None
        verdicts = {claim: describe_nodes(claim.requirement, cluster.fleet) for claim in claims}
    counting = {node.name: scores[node.name] for node in nodes if not node.cordoned}
    cordoned = scores.keys() - counting.keys()
    return CheckResult(subject, scores, verdicts, cordoned, list(_faults(subject, counting, bar)))


def _fleet_of(nodes: Sequence[DescribedNode]) -> Fleet:
    fleet = Fleet()
    for name, platform, features, labels, _, gpu in nodes:
        key = Key("", name)
        if features is not None:
            fleet.set_report(key, None, FeatureReport.standing_for(name, features))
        fleet.set_node(
            key, None, Node(name, labels or {}, platform=platform, labels_known=labels is not None, gpu=gpu)
        )
    return fleet


def _faults(subject: Subject, scores: Mapping[str, int | None], bar: Bar) -> Iterator[str]:
    failing = [name for name, score in scores.items() if score is None]
    fitting = len(scores) - len(failing)
    if fitting < bar.min_nodes:
        yield f"{counted(bar.min_nodes, 'uncordoned node')} must fit, and {fitting or 'none'} can"
    if bar.all_nodes and failing:
        yield f"--all-nodes: {some(failing)} cannot run it"
    yield from subject.faults
    if bar.require_artifact and not subject.artifacts:
        yield "--require-artifact: the image has none; if it is a copy, see `compatgate copy`"
