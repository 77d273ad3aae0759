"""Whether the nodes of a group or a pool are alike, and which are not. No I/O."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from compatgate.cli.render.verdicts import DescribedNode, group
from compatgate.matching.features import Elements, Features
from compatgate.matching.verdict import Verdict
from compatgate.text import some


@dataclass(frozen=True, slots=True)
class AlikeNodes:
    nodes: list[str]
    remarks: list[str]


@dataclass(frozen=True, slots=True)
class Agreement:
    agree: bool
    compatible: int | None
    """The number of compatible nodes, if an image was given."""
    parts: list[AlikeNodes]
    """The nodes that are alike, with the largest part first."""


def on_verdicts(verdicts: Mapping[str, Verdict]) -> Agreement:
    """Compare nodes by an image. They agree if they are all compatible, with one weight, or if none is."""
    groups = sorted(group(verdicts), key=lambda alike: -len(alike.nodes))
    return Agreement(
        agree=len({(alike.compatible, alike.weight) for alike in groups}) <= 1,
        compatible=sum(verdict.compatible for verdict in verdicts.values()),
        parts=[AlikeNodes(list(alike.nodes), list(alike.remarks)) for alike in groups],
    )


def on_features(candidates: Sequence[DescribedNode]) -> Agreement:
    """Compare nodes by their platforms and features, and say how each kind differs from the most common."""
    kinds: defaultdict[Hashable, list[DescribedNode]] = defaultdict(list)
    for node in candidates:
        kinds[node.platform, node.features].append(node)
    ordered = sorted(kinds.values(), key=lambda alike: (alike[0].features is None, -len(alike)))
    parts = []
    for alike in ordered:
        differences = _differences(alike[0], usual=ordered[0][0])
        parts.append(AlikeNodes([node.name for node in alike], list(differences)))
    return Agreement(len(parts) <= 1, None, parts)


def _differences(node: DescribedNode, usual: DescribedNode) -> Iterator[str]:
    if node.platform != usual.platform:
        yield f"is {node.platform or 'of unknown platform'}"
    if node.features is None:
        yield "has no NodeFeature"
        return
    ours = node.features
    theirs = usual.features or Features({})
    for name in sorted({*ours, *theirs}):
        if name not in theirs:
            yield f"publishes {name}"
        elif name not in ours:
            yield f"does not publish {name}"
        elif ours[name] != theirs[name]:
            changed = _changed_elements(
                ours.elements(name) or Elements(), theirs.elements(name) or Elements()
            )
            detail = f": {some(changed, 4)}" if changed else ""
            yield f"differs from {usual.name} in {name}{detail}"


def _changed_elements(ours: Elements, theirs: Elements) -> list[str]:
    flags = set(ours.flags or ()) ^ set(theirs.flags or ())
    attributes = (ours.attributes or {}).items() ^ (theirs.attributes or {}).items()
    return sorted(flags | {name for name, _ in attributes})
