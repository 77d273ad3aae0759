"""A new spec over a fleet of full-size nodes, in process.

Times are CPU time, so that other work on the machine counts for little.

The result is the median of specs that the index has not seen. It fails if the index and a node-by-node
evaluation disagree.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, TypeVar

import orjson

from bench.fleet import generate
from bench.report import Report, Row, at_least, at_most
from compatgate import parse_spec
from compatgate.matching.evaluate import judge
from compatgate.matching.features import FeatureStore
from compatgate.matching.index import NodeIndex
from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.matching.selection import score_node

TARGET_MS: Final = {1_000: 5.0, 10_000: 20.0}
TARGET_SPEEDUP: Final = 100
"""At 10,000 nodes."""

_ROUNDS: Final = 15
_SPEC: Final = """
version: v1alpha1
compatibilities:
- weight: 80
  rules:
  - name: AVX-512
    matchFeatures:
    - feature: cpu.cpuid
      matchExpressions: {AVX512F: {op: Exists}, AVX512BW: {op: Exists}, AVX512VL: {op: Exists}}
  - &kernel
    name: kernel
    matchFeatures:
    - feature: kernel.version
      matchExpressions: {full: {op: Ge, value: ["5.ROUND"], type: version}}
    - feature: kernel.config
      matchExpressions: {BPF_SYSCALL: {op: In, value: ["y"]}, DEBUG_INFO_BTF: {op: In, value: ["y"]}}
    - feature: kernel.loadedmodule
      matchExpressions: {overlay: {op: Exists}}
  - &nic
    name: a fast NIC
    matchAny:
    - matchFeatures:
      - feature: pci.device
        matchExpressions: {class: {op: In, value: ["0200"]}, vendor: {op: In, value: ["15b3"]}}
    - matchFeatures:
      - feature: pci.device
        matchExpressions:
          vendor: {op: In, value: ["8086"]}
          device: {op: InRegexp, value: ["^15(92|ROUND)$"]}
- weight: 20
  rules:
  - name: AVX2
    matchFeatures:
    - feature: cpu.cpuid
      matchExpressions: {AVX2: {op: Exists}, FMA3: {op: Exists}}
  - *kernel
  - *nic
"""

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Figures:
    compatible: int
    new_spec_ms: float
    """The median over specs that the index has not seen, from a parsed spec to sets of node names."""
    first_spec_ms: float
    """The first spec after start-up, when nothing at all is warm."""
    node_by_node_ms: float
    """`judge` on every node, with its features already read."""
    scores_only_ms: float
    """Node by node too, but without wording any reason."""
    parse_ms: float
    causes_ms: float
    """The first wording of why the other nodes do not fit."""
    load_us_per_node: float
    """Storing and indexing a NodeFeature whose JSON is already decoded."""


def measure(nodes: int, seed: int = 0) -> Figures:
    index, names, load_ms = _load(nodes, seed)
    parses, matches = [], []
    for number in range(_ROUNDS + 1):
        spec, elapsed = _timed(parse_spec, _SPEC.replace("ROUND", str(number)))
        parses.append(elapsed)
        requirement = Requirement.of({ANY_PLATFORM: spec})
        match, elapsed = _timed(index.match, requirement)
        matches.append(elapsed)
    fleet = [(name, index.platform(name), index.features(name)) for name in names]
    judged, judge_ms = _timed(lambda: {n for n, p, f in fleet if judge(requirement, p, f).compatible})
    scored, score_ms = _timed(
        lambda: {n for n in names if score_node(requirement, index.facts(n)) is not None}
    )
    if not match.nodes == judged == scored:
        raise AssertionError("the index and node-by-node evaluation disagree")
    return Figures(
        compatible=len(match.nodes),
        new_spec_ms=statistics.median(matches[1:]),
        first_spec_ms=matches[0],
        node_by_node_ms=judge_ms,
        scores_only_ms=score_ms,
        parse_ms=statistics.median(parses),
        causes_ms=_timed(index.causes, requirement)[1],
        load_us_per_node=load_ms * 1000 / nodes,
    )


def _load(nodes: int, seed: int) -> tuple[NodeIndex, list[str], float]:
    index, store, names, total = NodeIndex(), FeatureStore(), [], 0.0
    for node in generate(nodes, seed):
        # Through JSON, as from a watch, so that nodes share no object beforehand.
        features, reading = _timed(store.read, orjson.loads(orjson.dumps(node.features)))
        total += reading + _timed(index.put, node.name, node.platform, features)[1]
        names.append(node.name)
    return index, names, total


def _timed(function: Callable[..., _T], *arguments: object) -> tuple[_T, float]:
    start = time.process_time()
    result = function(*arguments)
    return result, (time.process_time() - start) * 1000


def report() -> Report:
    rows: list[Row] = []
    for nodes, target in TARGET_MS.items():
        f = measure(nodes)
        rows += [
            at_most(f"new spec over {nodes:,} full-size nodes", f.new_spec_ms, target, "ms"),
            Row("  nodes that meet it", f"{f.compatible:,}"),
            Row("  the very first spec", f"{f.first_spec_ms:.1f} ms"),
            Row("  parsing it", f"{f.parse_ms:.1f} ms"),
            Row("  first wording why the other nodes do not fit", f"{f.causes_ms:.0f} ms"),
            Row("  storing a node", f"{f.load_us_per_node / 1000:.2f} ms"),
        ]
    speedups = {"node by node": f.node_by_node_ms, "node by node without reasons": f.scores_only_ms}
    rows += [
        at_least(f"  faster than {name}", elapsed / f.new_spec_ms, TARGET_SPEEDUP, "times", 0)
        for name, elapsed in speedups.items()
    ]
    return Report(rows)
