"""The first lines of an explanation: the decision in words, and what else bears on the pod."""

from collections.abc import Iterator, Sequence

from compatgate.cli.explain.circumstances import how_released, is_untouched, other_obstacles, why_untouched
from compatgate.cli.explain.events import in_order
from compatgate.cli.explain.facts import PodFacts
from compatgate.cli.explain.report import NodeGroup
from compatgate.cli.explain.reported import why_held
from compatgate.cli.explain.rights import may_differ_from_controller
from compatgate.cli.render.output import counted
from compatgate.decision import wording
from compatgate.decision.node_fit import CannotTell, Fails, node_fit
from compatgate.decision.outcomes import Hold, Release
from compatgate.decision.replacement import may_be_stranded, missed_nodes
from compatgate.names import (
    GATE,
    EventReason,
)
from compatgate.placement.refusals import refused_node
from compatgate.sources.claims import Defect
from compatgate.text import some


def summarize(
    facts: PodFacts, decided: Release | Hold | None, groups: Sequence[NodeGroup], now: float
) -> tuple[bool, list[str]]:
    """Return whether the pod is on a compatible node or may go to one, and the lines that say so.

    A bound pod has no `decided`.
    """
    placeable, conclusion = _unbound(facts, decided, groups) if decided else _bound(facts)
    if GATE in facts.pod.gates and may_differ_from_controller(facts.forbidden):
        conclusion = why_held(facts) or conclusion
    return placeable, [
        conclusion,
        *_left_over_features(facts, decided),
        *_stranded(facts, now),
        *why_untouched(facts, has_needs=bool(facts.needs.claims)),
        *how_released(facts),
        *_refused_bind(facts),
        *other_obstacles(facts),
    ]


def _bound(facts: PodFacts) -> tuple[bool, str]:
    """Return whether the pod is on a compatible node, and that in words."""
    node = facts.pod.node
    match node_fit(facts.needs, node, facts.cluster):
        case Fails() as failure:
            why = failure.verdict().reasons[0]
            return False, f"It is bound to {node}, which is not compatible with {failure.subject}: it {why}."
        case CannotTell(reason):
            return False, f"It is bound to {node}. compatgate cannot tell whether that fits, as {reason}."
    how = "which is compatible" if facts.needs.claims else "and needs nothing of it"
    return True, f"It is bound to {node}, {how}."


def _unbound(facts: PodFacts, decided: Release | Hold, groups: Sequence[NodeGroup]) -> tuple[bool, str]:
    """Return whether the pod is free to go to a compatible node, and that in words."""
    if unknown := _unknown_needs(facts):
        return False, unknown

    eligible = sorted(name for group in groups if group.eligible for name in group.nodes)
    where = f"{len(eligible):,} of {counted(len(facts.cluster.fleet.nodes), 'node')}"
    if eligible:
        where += f": {some(eligible)}"

    if is_untouched(facts.pod.body) and facts.needs.claims:
        return bool(eligible), _unrestricted(facts, bool(eligible), where)

    gated = GATE in facts.pod.gates
    if isinstance(decided, Hold) and not decided.has_place:
        _, note = decided.notes[0]
        # The table of nodes says more than the event that no node is compatible.
        note_says_more = decided.reason is not EventReason.NO_COMPATIBLE_NODES
        if gated and (eligible or note_says_more or decided.search):
            return False, f"It waits. {note}."
        if not gated and not groups and note_says_more:
            return False, f"A new pod would wait. {note}."
    elif gated:
        return False, _about_to_go(decided, where if eligible else "a node that an autoscaler adds")

    if eligible:
        return True, f"It may go to {where}."
    if facts.pod.steered_for and not gated:
        return False, "It waits for the autoscaler to add a node that fits."
    if images := _images_that_fit_no_node(facts):
        return False, f"It waits: no node is compatible with {some(images)}."
    return False, f"It waits: {_why_nowhere(facts)}."


def _why_nowhere(facts: PodFacts) -> str:
    """Say why a pod may go to no node, though each of its images fits some."""
    fleet = facts.cluster.fleet
    authored = facts.pod.authored
    allowed = {name for name, node in fleet.nodes.items() if authored.admits(node)}
    if not fleet.nodes:
        return "the cluster has no nodes"
    if not allowed:
        return "its own nodeSelector or affinity matches no node"
    if allowed.isdisjoint(facts.cluster.candidates(facts.pod, facts.needs, facts.profile).compatible):
        if len(allowed) == len(fleet.nodes):
            return "no node is compatible with all of its images"
        return f"its own nodeSelector or affinity allows only incompatible nodes: {some(sorted(allowed))}"
    return f"it may go to 0 of {counted(len(fleet.nodes), 'node')}"


def _unrestricted(facts: PodFacts, has_place: bool, where: str) -> str:
    """Say where a pod fits that nothing keeps off the nodes that do not fit it."""
    fleet = facts.cluster.fleet
    compatible = facts.cluster.candidates(facts.pod, facts.needs, facts.profile).compatible
    open_to_it = (name for name, node in fleet.nodes.items() if facts.pod.written.admits(node))
    unfit = sorted(name for name in open_to_it if name not in compatible)
    if unfit:
        return f"It fits {where}. Nothing keeps it off those that do not fit: {some(unfit)}."
    return f"It may go to {where}." if has_place else f"It waits: {_why_nowhere(facts)}."


def _unknown_needs(facts: PodFacts) -> str | None:
    """Say why the pod's needs are not known, or return None if nothing keeps them from being judged."""
    gated = GATE in facts.pod.gates
    if gated:
        for _, defect in facts.needs.problems_of(Defect):
            return f"It waits. {wording.defect(defect)}."
    if unreadable := [image.image for image in facts.needs.images if not image.known]:
        opening = "It waits, and what" if gated else "What"
        return f"{opening} {some(unreadable)} needs could not be read."
    return None


def _images_that_fit_no_node(facts: PodFacts) -> list[str]:
    fleet = facts.cluster.fleet
    images = (image for image, claim in facts.needs.claims if not fleet.match(claim.requirement).nodes)
    return list(dict.fromkeys(images))


def _about_to_go(decided: Release | Hold, where: str) -> str:
    step = f" {decided.notes[0][1]}." if isinstance(decided, Hold) else ""
    return f"It is still gated, but could go to {where}.{step} If that lasts, run `compatgate status`."


def _left_over_features(facts: PodFacts, decided: Release | Hold | None) -> Iterator[str]:
    """Say why the controller may find no node where this command finds one."""
    if decided is None or GATE not in facts.pod.gates:
        return
    if isinstance(decided, Hold) and not decided.has_place:
        return
    events = in_order(facts.events)
    if (
        events
        and events[-1].reason == EventReason.NO_COMPATIBLE_NODES
        and "no NodeFeature" in events[-1].note
    ):
        yield (
            "The controller also leaves out a NodeFeature that an earlier Node of the same name left "
            "behind, which this command cannot always tell. Restart nfd-worker on such a node."
        )


def _stranded(facts: PodFacts, now: float) -> Iterator[str]:
    if facts.receipt and may_be_stranded(facts.pod.body, facts.receipt):
        missed = missed_nodes(facts.pod, facts.needs, facts.profile, facts.cluster, now)
        if missed and not isinstance(missed, Hold):
            yield f"It is stranded: it found no room, and only a new pod could use {some(missed)}."


def _refused_bind(facts: PodFacts) -> Iterator[str]:
    node = refused_node(facts.pod.body)
    if node and isinstance(node_fit(facts.needs, node, facts.cluster), Fails):
        yield (
            f"The scheduler keeps choosing {node}, which has come to fail the pod, and that bind is refused. "
            "Unless the pod is replaced in a moment, delete it and create it again."
        )
