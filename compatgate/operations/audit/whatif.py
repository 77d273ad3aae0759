"""The cluster as it would be with nodes taken away, or with their features changed."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

from compatgate.decision.cluster import ClusterView
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.node_features import FeatureReport
from compatgate.fleet.samples import PoolRecord, Sample
from compatgate.matching.cuda_drivers import least_cuda_of
from compatgate.matching.derived import X86_64_LEVELS, kernel_parts, x86_64_levels
from compatgate.matching.facts import GPU_NVIDIA, NODE_LABEL
from compatgate.matching.features import Elements, Features, read_features
from compatgate.names import ARCH_LABEL, OS_LABEL
from compatgate.objects import Key
from compatgate.operations.audit.replatform import (
    PLATFORM_LABELS,
    UNAME_SPELLINGS,
    NewCpu,
    with_architecture,
    with_system,
)
from compatgate.placement.nodes import Node
from compatgate.placement.selector import Selector, selector_text, selects
from compatgate.spec.vocabulary import CLOSED, FEATURES, Holds, values_of
from compatgate.text import closest

_DEVICE_FEATURES: Final = (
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

    def sets_label(self, label: str) -> bool:
        return (self.feature, self.element) == (NODE_LABEL, label) and not self.removes

    def __str__(self) -> str:
        value = "" if self.value is None else f"={self.value}"
        return f"--{'unset' if self.removes else 'set'} {self.feature}.{self.element}{value}"


def parse_edit(text: str, removes: bool) -> Edit:
    """Parse the argument of --set or --unset, or raise ValueError.

    An element's name may have dots, but a feature's has just one.
    """
    path, sign, value = (part.strip() for part in text.partition("="))
    parts = path.split(".", 2)
    if len(parts) < 3 or not all(parts):
        if removes:
            raise ValueError("expected FEATURE.ELEMENT, such as cpu.cpuid.AVX2")
        raise ValueError("expected FEATURE.ELEMENT=VALUE, such as kernel.version.full=6.8.0")
    feature = f"{parts[0]}.{parts[1]}".lower()
    element = parts[2]
    if feature not in FEATURES and (near := closest(feature, FEATURES, 0.85)):
        raise ValueError(f"there is no feature {feature}; did you mean {near}?")
    if removes and feature == GPU_NVIDIA:
        raise ValueError(
            f"{GPU_NVIDIA} follows from a node's driver; --set another version, or use --without"
        )
    holds = values_of(feature, element)
    if holds is Holds.NOTHING:
        if value.lower() not in ("", "true", "false"):
            raise ValueError(f"{path} is a flag, which a node has or lacks; it takes no value")
        return Edit(feature, element, None, removes or value.lower() == "false")
    if not (removes or sign) and feature in FEATURES:
        raise ValueError(f"{path} needs a value: {path}=VALUE")
    if feature == NODE_LABEL and element in PLATFORM_LABELS:
        _check_platform(element, value, removes)
    return Edit(feature, element, value if sign else None, removes)


def _check_platform(label: str, value: str, removes: bool) -> None:
    known = PLATFORM_LABELS[label]
    if removes:
        raise ValueError(f"every node has the label {label}; --set another value, or use --without")
    if value not in known:
        near = UNAME_SPELLINGS.get(value.lower()) or closest(value, known)
        advice = f"did you mean {near}?" if near else f"use one of {', '.join(known)}"
        raise ValueError(f"Kubernetes never sets {label} to {value!r}; {advice}")


@dataclass(frozen=True, slots=True)
class Alteration:
    without: Sequence[Selector] = ()
    """A node that any of these selects is taken away."""
    edits: Sequence[Edit] = ()
    on: Sequence[Selector] = ()
    """A node that any of these selects is edited. With no selector, every node is."""

    def __str__(self) -> str:
        without = [f"--without {selector_text(selector)}" for selector in self.without]
        on = [f"--on {selector_text(selector)}" for selector in self.on]
        return " ".join([*without, *map(str, self.edits), *on])


@dataclass(frozen=True, slots=True)
class Altered:
    cluster: ClusterView
    removed: int
    changed: int
    idle: list[Edit]
    """The edits that made no difference to any node."""
    replaced: frozenset[str]
    """The nodes that were given another platform."""
    assumed: str
    """What is assumed of their CPUs, if they have another architecture."""


def alter(cluster: ClusterView, alteration: Alteration) -> Altered:
    """Return a copy of the cluster with the alteration made."""
    fleet = Fleet(cluster.fleet.pools.labels, cluster.fleet.pools.ttl)
    removed = changed = 0
    effective: set[Edit] = set()
    replaced = set()
    architectures = [edit.value for edit in alteration.edits if edit.sets_label(ARCH_LABEL) and edit.value]
    cpu = NewCpu(architectures[-1], cluster.fleet) if architectures else None
    for name, node in cluster.fleet.nodes.items():
        if any(selects(selector, node.labels) for selector in alteration.without):
            removed += 1
            continue
        features = cluster.fleet.features(name)
        edits = _edits_for(node, alteration, cluster)
        new_node, new_features, effective_here = _apply_all(node, features, edits, cpu)
        effective |= effective_here
        if (new_node, new_features) != (node, features):
            changed += 1
        if new_node.platform != node.platform:
            replaced.add(name)
        fleet.set_node(Key("", name), None, new_node)
        if new_features is not None:
            fleet.set_report(Key("", name), None, FeatureReport.standing_for(name, new_features))
    idle = [edit for edit in dict.fromkeys(alteration.edits) if edit not in effective]
    with fleet.view() as view:
        for record in _empty_pools(cluster, alteration, cpu):
            view.pools.learn(record)
    altered = ClusterView(
        fleet,
        cluster.group,
        without_nfd=cluster.without_nfd,
        autoscaler=cluster.autoscaler,
        dra_resources=cluster.dra_resources,
    )
    assumed = cpu.described if cpu and replaced else ""
    return Altered(altered, removed, changed, idle, frozenset(replaced), assumed)


def _empty_pools(cluster: ClusterView, alteration: Alteration, cpu: NewCpu | None) -> Iterator[PoolRecord]:
    """Yield what is remembered of the pools that have no node, as it would be after the alteration."""
    for record in cluster.fleet.pools.empty(time.time()):
        samples = set()
        for sample in record.samples:
            node = sample.as_node()
            if not any(selects(selector, node.labels) for selector in alteration.without):
                edits = _edits_for(node, alteration, cluster)
                node, features, _ = _apply_all(node, sample.features or None, edits, cpu)
                samples.add(replace(Sample.of(node, features or Features({})), varied=sample.varied))
        yield replace(record, samples=frozenset(samples))


def _edits_for(node: Node, alteration: Alteration, cluster: ClusterView) -> Sequence[Edit]:
    """Return the edits that are meant for a node."""
    if alteration.on:
        selected = any(selects(selector, node.labels) for selector in alteration.on)
        return alteration.edits if selected else ()
    return [edit for edit in alteration.edits if _is_meant_for(node, edit, cluster)]


def _is_meant_for(node: Node, edit: Edit, cluster: ClusterView) -> bool:
    """Whether an edit that names no nodes applies to this one."""
    if edit.feature == GPU_NVIDIA:
        return cluster.fleet.facts(node.name).gpu is not None
    # Kubernetes runs Windows only on amd64.
    return not (edit.sets_label(ARCH_LABEL) and node.platform.startswith("windows/"))


def _apply_all(
    node: Node, features: Features | None, edits: Sequence[Edit], cpu: NewCpu | None
) -> tuple[Node, Features | None, set[Edit]]:
    """Return a node and its features after the edits, with the edits that made a difference."""
    effective = set()
    features_set: set[str] = set()
    # Another architecture comes first, so that the other edits describe the new CPU.
    for edit in sorted(edits, key=lambda edit: not edit.sets_label(ARCH_LABEL)):
        before = node, features
        if cpu and edit.sets_label(ARCH_LABEL):
            node, features = with_architecture(node, features, edit.value or "", cpu)
        elif edit.sets_label(OS_LABEL):
            node = with_system(node, edit.value or "")
        else:
            node, features = _apply(node, features, edit, same_device=edit.feature in features_set)
        if implied := _implied_cuda(edit, edits):
            node, features = _apply(node, features, implied, same_device=False)
        if (node, features) != before:
            effective.add(edit)
        if not edit.removes:
            features_set.add(edit.feature)
    return node, features, effective


def _implied_cuda(edit: Edit, edits: Sequence[Edit]) -> Edit | None:
    """Return the edit of the CUDA version that comes with another driver, unless that version is set too."""
    if (edit.feature, edit.element) != (GPU_NVIDIA, "driver"):
        return None
    if any((other.feature, other.element) == (GPU_NVIDIA, "cuda") for other in edits):
        return None
    cuda = least_cuda_of(edit.value or "")
    return Edit(GPU_NVIDIA, "cuda", cuda, removes=False) if cuda else None


def element_names(cluster: ClusterView, feature: str) -> set[str]:
    """Return the names of a feature's elements that some node publishes, or that it is known to have."""
    names = set(CLOSED.get(feature, ()))
    for node in cluster.fleet.nodes:
        if elements := cluster.fleet.facts(node).elements(feature):
            names.update(elements.flags or (), elements.attributes or (), *elements.instances)
    return names


def _apply(
    node: Node, features: Features | None, edit: Edit, same_device: bool
) -> tuple[Node, Features | None]:
    if edit.feature == NODE_LABEL:
        return replace(node, labels=_attributes(dict(node.labels), edit)), features
    # One flag on a node that nothing describes would make it seem to lack all others.
    if features is None and edit.feature != GPU_NVIDIA:
        return node, None
    elements = features.elements(edit.feature) if features else None
    if elements is None and edit.removes:
        return node, features
    edited = _edit_feature(elements or Elements(), edit, same_device)
    return node, Features({**(features or {}), **edited})


def _edit_feature(elements: Elements, edit: Edit, same_device: bool) -> Features:
    """Return the one feature that an edit names, with the edit made to its elements."""
    flags = None if elements.flags is None else set(elements.flags)
    attributes = None if elements.attributes is None else dict(elements.attributes)
    instances = [dict(instance) for instance in elements.instances]
    if instances or edit.feature in _DEVICE_FEATURES:
        instances = _instances(instances, edit, same_device)
    elif edit.value is None and (not edit.removes or edit.element in (flags or ())):
        flags = _flags(flags or set(), edit)
    elif attributes is not None or not edit.removes:
        attributes = _attributes(attributes or {}, edit)
    parts = {
        "flags": None if flags is None else dict.fromkeys(flags),
        "attributes": attributes,
        "instances": [{"attributes": instance} for instance in instances],
    }
    return read_features({kind: {edit.feature: {"elements": part}} for kind, part in parts.items()})


def _flags(flags: set[str], edit: Edit) -> set[str]:
    """Return the flags after an edit, with the x86-64 levels that are gained or lost by it."""
    if not edit.removes:
        flags.add(edit.element)
        return flags.union(x86_64_levels(flags - X86_64_LEVELS.keys()))
    levels = list(X86_64_LEVELS)
    for index, level in enumerate(levels):
        if edit.element == level or edit.element in X86_64_LEVELS[level]:
            return flags - {edit.element, *levels[index:]}
    return flags - {edit.element}


def _matches(values: dict[str, str], edit: Edit) -> bool:
    """Whether the edit's element is among the values, with the edit's value if it gives one."""
    return edit.element in values and edit.value in (None, values[edit.element])


def _attributes(values: dict[str, str], edit: Edit) -> dict[str, str]:
    if edit.removes:
        if _matches(values, edit):
            del values[edit.element]
        return values
    if values.get(edit.element) == edit.value:
        return values
    values[edit.element] = edit.value or ""
    if edit.feature == "kernel.version" and edit.element == "full":
        values |= kernel_parts(values["full"])
    elif edit.feature == "kernel.version":
        values["full"] = ".".join(values.get(part, "0") for part in ("major", "minor", "revision"))
    return values


def _instances(instances: list[dict[str, str]], edit: Edit, same_device: bool) -> list[dict[str, str]]:
    """Return a feature's devices after an edit.

    All that is set of one feature describes one new device. Unsetting takes whole devices away.
    """
    if edit.removes:
        return [instance for instance in instances if not _matches(instance, edit)]
    last = instances.pop() if same_device and instances else {}
    return [*instances, last | {edit.element: edit.value or ""}]
