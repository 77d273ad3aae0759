"""Whether the nodes of a group or a pool are alike, and which are not. No I/O."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from compatgate.cli.render.output import some
from compatgate.cli.render.verdicts import DescribedNode, group
from compatgate.matching.features import Elements, Features
from compatgate.matching.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Faction:
    nodes: list[str]
    remarks: list[str]


@dataclass(frozen=True, slots=True)
class Agreement:
    agree: bool
    compatible: int | None
    """How many of the nodes are, if an image was given."""
    parts: list[Faction]
    """The largest first."""


def on_verdicts(verdicts: Mapping[str, Verdict]) -> Agreement:
    """Nodes agree if they are all compatible, with one weight, or if none is."""
    groups = sorted(group(verdicts), key=lambda each: -len(each.nodes))
    return Agreement(
        agree=len({(each.compatible, each.weight) for each in groups}) <= 1,
        compatible=sum(verdict.compatible for verdict in verdicts.values()),
        parts=[Faction(list(each.nodes), list(each.remarks)) for each in groups],
    )


def on_features(candidates: Sequence[DescribedNode]) -> Agreement:
    kinds: defaultdict[Hashable, list[DescribedNode]] = defaultdict(list)
    for each in candidates:
        kinds[each.platform, each.features].append(each)
    ordered = sorted(kinds.values(), key=lambda alike: (alike[0].features is None, -len(alike)))
    parts = [
        Faction([each.name for each in alike], list(_differences(alike[0], ordered[0][0])))
        for alike in ordered
    ]
    return Agreement(len(parts) <= 1, None, parts)


def _differences(node: DescribedNode, usual: DescribedNode) -> Iterator[str]:
    if node.platform != usual.platform:
        yield f"is {node.platform or 'of unknown platform'}"
    if node.features is None:
        yield "has no NodeFeature"
        return
    ours, theirs = node.features, usual.features or Features({})
    for name in sorted({*ours, *theirs}):
        if name not in ours or name not in theirs:
            yield f"{'publishes' if name in ours else 'does not publish'} {name}"
        elif ours[name] != theirs[name]:
            changed = _changed_elements(
                ours.elements(name) or Elements(), theirs.elements(name) or Elements()
            )
            yield f"differs from {usual.name} in {name}" + (f": {some(changed, 4)}" if changed else "")


def _changed_elements(ours: Elements, theirs: Elements) -> list[str]:
    flags = set(ours.flags or ()) ^ set(theirs.flags or ())
    attributes = (ours.attributes or {}).items() ^ (theirs.attributes or {}).items()
    return sorted(flags | {name for name, _ in attributes})
