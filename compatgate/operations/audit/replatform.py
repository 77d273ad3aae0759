"""A node as it would be if a machine of another platform took its place."""

from dataclasses import replace
from typing import Final

from compatgate.fleet.table import NodeTable
from compatgate.matching.derived import X86_64_LEVELS
from compatgate.matching.features import Features, read_features
from compatgate.names import ARCH_LABEL, OS_LABEL
from compatgate.placement.nodes import Node

PLATFORM_LABELS: Final = {
    OS_LABEL: ("linux", "windows"),
    ARCH_LABEL: ("amd64", "arm64", "arm", "ppc64le", "s390x", "riscv64", "loong64", "386"),
}
"""The labels that make up a platform, each with the values that a kubelet gives it."""
UNAME_SPELLINGS: Final = {"aarch64": "arm64", "x86_64": "amd64", "x86-64": "amd64", "x64": "amd64"}

_NFD_CPU_LABELS: Final = "feature.node.kubernetes.io/cpu-"
# The oldest CPUs that clouds still sell widely.
_USUAL_CPUS: Final = {
    "arm64": (
        "a Neoverse N1, as in Graviton2 and Ampere Altra",
        "FP ASIMD EVTSTRM AES PMULL SHA1 SHA2 CRC32 ATOMICS FPHP ASIMDHP CPUID ASIMDRDM LRCPC DCPOP ASIMDDP",
    ),
    "amd64": (
        "an x86-64-v3 CPU",
        " ".join(["AESNI", "CLMUL", *(flag for level in list(X86_64_LEVELS.values())[:3] for flag in level)]),
    ),
}


class NewCpu:
    """The CPU that a new machine of an architecture is taken to have."""

    def __init__(self, architecture: str, fleet: NodeTable) -> None:
        self.flags: set[str] | None = None
        self.described = "unknown CPU flags"
        present = (name for name, node in fleet.nodes.items() if node.platform == f"linux/{architecture}")
        published = (fleet.facts(name).elements("cpu.cpuid") for name in present)
        if flag_sets := [set(cpu.flags) for cpu in published if cpu and cpu.flags]:
            self.flags = set.intersection(*flag_sets)
            self.described = f"the CPU flags that all of today's {architecture} nodes have"
        elif architecture in _USUAL_CPUS:
            model, flags = _USUAL_CPUS[architecture]
            self.flags = set(flags.split())
            self.described = f"the flags of {model}"


def with_system(node: Node, system: str) -> Node:
    architecture = node.platform.partition("/")[2]
    return _relabelled(node, OS_LABEL, system, f"{system}/{architecture}")


def with_architecture(
    node: Node, features: Features | None, architecture: str, cpu: NewCpu
) -> tuple[Node, Features | None]:
    """Return a node and its features with another CPU. Its kernel and its devices stay."""
    system, _, present = node.platform.partition("/")
    if present == architecture:
        return node, features
    labels = {key: value for key, value in node.labels.items() if not key.startswith(_NFD_CPU_LABELS)}
    node = _relabelled(replace(node, labels=labels), ARCH_LABEL, architecture, f"{system}/{architecture}")
    if features is None:
        return node, None
    kept = {name: feature for name, feature in features.items() if not name.startswith("cpu.")}
    if cpu.flags is not None:
        kept |= read_features({"flags": {"cpu.cpuid": {"elements": dict.fromkeys(cpu.flags)}}})
    return node, Features(kept)


def _relabelled(node: Node, label: str, value: str, platform: str) -> Node:
    labels = {**node.labels, label: value}
    if f"beta.{label}" in labels:
        labels[f"beta.{label}"] = value
    return replace(node, labels=labels, platform=platform)
