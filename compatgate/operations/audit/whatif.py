"""The cluster as it would be with nodes taken away, or with their features changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

from compatgate.decision.cluster import ClusterView
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.node_features import FeatureReport
from compatgate.matching.derived import X86_64_LEVELS, kernel_parts, x86_64_levels
from compatgate.matching.facts import GPU_NVIDIA, NODE_LABEL
from compatgate.matching.features import Elements, Features, read_features
from compatgate.objects import Key
from compatgate.placement.nodes import Node
from compatgate.placement.selector import Selector, selects
from compatgate.spec.vocabulary import CLOSED, FEATURES, Holds, values_of
from compatgate.text import closest

_LISTS: Final = (
    "pci.device",
    "usb.device",
    "storage.block",
    "network.device",
    "network.virtual",
    "memory.nv",
)


@dataclass(frozen=True, slots=True)
class Edit:
    feature: str
    element: str
    value: str | None
    removes: bool

    def __str__(self) -> str:
        value = "" if self.value is None else f"={self.value}"
        return f"--{'unset' if self.removes else 'set'} {self.feature}.{self.element}{value}"


def parse_edit(text: str, removes: bool) -> Edit:
    """Raises ValueError. An element's name may have dots, but a feature's has just one."""
    path, sign, value = (part.strip() for part in text.partition("="))
    parts = path.split(".", 2)
    if len(parts) < 3 or not all(parts):
        example = "cpu.cpuid.AVX2" if removes else "kernel.version.full=6.8.0"
        raise ValueError(f"expected FEATURE.ELEMENT{'' if removes else '=VALUE'}, such as {example}")
    feature, element = f"{parts[0]}.{parts[1]}".lower(), parts[2]
    if feature not in FEATURES and (near := closest(feature, FEATURES, 0.85)):
        raise ValueError(f"there is no feature {feature}; did you mean {near}?")
    if removes and feature == GPU_NVIDIA:
        raise ValueError(
            f"{GPU_NVIDIA} follows from a node's labels; --set another version, or use --without"
        )
    holds = values_of(feature, element)
    if holds is Holds.NOTHING:
        if value.lower() not in ("", "true", "false"):
            raise ValueError(f"{path} is a flag, which a node has or lacks; it takes no value")
        return Edit(feature, element, None, removes or value.lower() == "false")
    if not (removes or sign) and feature in FEATURES:
        raise ValueError(f"{path} needs a value: {path}=VALUE")
    return Edit(feature, element, value if sign else None, removes)


@dataclass(frozen=True, slots=True)
class Alteration:
    without: Sequence[Selector] = ()
    """A node that any of these selects is taken away."""
    edits: Sequence[Edit] = ()
    on: Sequence[Selector] = ()
    """The nodes to edit, likewise. Empty for all."""


@dataclass(frozen=True, slots=True)
class Altered:
    cluster: ClusterView
    removed: int
    changed: int
    idle: list[Edit]
    """Those that made no difference to any node."""


def alter(cluster: ClusterView, alteration: Alteration) -> Altered:
    before, fleet = cluster.fleet, Fleet()
    removed, changed, idle = 0, 0, dict.fromkeys(alteration.edits)
    for name, node in before.nodes.items():
        if any(selects(each, node.labels) for each in alteration.without):
            removed += 1
            continue
        state = original = node, before.features(name)
        if not alteration.on or any(selects(each, node.labels) for each in alteration.on):
            started: set[str] = set()
            for edit in alteration.edits:
                # A driver's version is not meant for the nodes that have no GPU, unless they are named.
                if edit.feature == GPU_NVIDIA and not alteration.on and not before.facts(name).gpu:
                    continue
                earlier, state = state, _edited(*state, edit, edit.feature in started)
                started |= set() if edit.removes else {edit.feature}
                if state != earlier:
                    idle.pop(edit, None)
        changed += state != original
        fleet.set_node(Key("", name), None, state[0])
        if state[1] is not None:
            fleet.set_report(Key("", name), None, FeatureReport(name, (False, name, ""), state[1], True))
    view = ClusterView(fleet, cluster.group, without_nfd=cluster.without_nfd)
    return Altered(view, removed, changed, list(idle))


def element_names(cluster: ClusterView, feature: str) -> set[str]:
    """Those that some node publishes, or that the feature is known to have."""
    names = set(CLOSED.get(feature, ()))
    for node in cluster.fleet.nodes:
        if had := cluster.fleet.facts(node).elements(feature):
            names.update(had.flags or (), had.attributes or (), *had.instances)
    return names


def _edited(node: Node, features: Features | None, edit: Edit, started: bool) -> tuple[Node, Features | None]:
    if edit.feature == NODE_LABEL:
        return replace(node, labels=_attributes(dict(node.labels), edit)), features
    # One flag on a node that nothing describes would make it seem to lack all others.
    if features is None and edit.feature != GPU_NVIDIA:
        return node, None
    had = features.elements(edit.feature) if features else None
    if had is None and edit.removes:
        return node, features
    had = had or Elements()
    flags = None if had.flags is None else set(had.flags)
    attributes = None if had.attributes is None else dict(had.attributes)
    instances = [dict(each) for each in had.instances]
    if instances or edit.feature in _LISTS:
        instances = _instances(instances, edit, started)
    elif edit.value is None and (not edit.removes or edit.element in (flags or ())):
        flags = _flags(flags or set(), edit)
    elif attributes is not None or not edit.removes:
        attributes = _attributes(attributes or {}, edit)
    parts = {
        "flags": None if flags is None else dict.fromkeys(flags),
        "attributes": attributes,
        "instances": [{"attributes": each} for each in instances],
    }
    fresh = read_features({kind: {edit.feature: {"elements": each}} for kind, each in parts.items()})
    return node, Features({**(features or {}), **fresh})


def _flags(flags: set[str], edit: Edit) -> set[str]:
    if not edit.removes:
        flags.add(edit.element)
        return flags.union(x86_64_levels(flags - X86_64_LEVELS.keys()))
    levels = list(X86_64_LEVELS)
    lost = (n for n, level in enumerate(levels) if edit.element in (level, *X86_64_LEVELS[level]))
    return flags - {edit.element, *levels[next(lost, len(levels)) :]}


def _attributes(values: dict[str, str], edit: Edit) -> dict[str, str]:
    if edit.removes:
        return {k: v for k, v in values.items() if k != edit.element or edit.value not in (None, v)}
    if values.get(edit.element) == edit.value:
        return values
    values[edit.element] = edit.value or ""
    if edit.feature == "kernel.version" and edit.element == "full":
        values |= kernel_parts(values["full"])
    elif edit.feature == "kernel.version":
        values["full"] = ".".join(values.get(part, "0") for part in ("major", "minor", "revision"))
    return values


def _instances(instances: list[dict[str, str]], edit: Edit, started: bool) -> list[dict[str, str]]:
    """All that is set of one feature describes one new device. Unsetting takes whole devices away."""
    if edit.removes:
        return [
            each
            for each in instances
            if edit.element not in each or edit.value not in (None, each[edit.element])
        ]
    last = instances.pop() if started and instances else {}
    return [*instances, last | {edit.element: edit.value or ""}]
