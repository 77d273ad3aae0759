"""A new rule on `node.label`, in the controller's own caches, on a replayed fleet.

Each node has about 90 labels, several of them its own, and a GPU node has GPU Feature Discovery's too.
"""

import importlib
import os
import statistics
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from bench.cluster import memory_mib, node_object
from bench.fleet import FleetNode, generate
from bench.memory import Replay, in_fresh_process
from bench.report import Report, Row, at_most
from compatgate import parse_spec
from compatgate.config.model import Configuration
from compatgate.kube.resources import NODE_FEATURES, NODES
from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.names import DEFAULT_NAMESPACE, HOSTNAME_LABEL
from compatgate.objects import Json
from controller.caches import Caches
from sandbox import objects

_NODES, _ROUNDS = 10_000, 15
_ZONE = "topology.kubernetes.io/zone"


class LabelFigures(NamedTuple):
    new_rule_ms: float
    peak_mib: float
    compatible: int


def _gfd(node: FleetNode) -> dict[str, str]:
    if not node.kind.endswith("gpu"):
        return {}
    labels = {f"gpu.detail-{n}": str(n) for n in range(25)} | {"cuda.runtime-version.full": "12.8"}
    return {f"nvidia.com/{key}": value for key, value in (labels | {"gfd.timestamp": node.name}).items()}


def _node(number: int, node: FleetNode) -> Json:
    body = node_object(node, nfd_labels=True)
    own = {f"example.com/id-{n}": f"{node.name}-{n}" for n in range(3)}
    shared = {f"example.com/setting-{n}": "on" for n in range(20)}
    body["metadata"]["labels"] |= own | shared | _gfd(node) | {_ZONE: f"zone-{number % 3}"}
    return body


def _reports(count: int) -> Iterator[Json]:
    for node in generate(count):
        yield objects.node_feature(node.name, node.features)
        if labels := _gfd(node):
            yield objects.node_feature(node.name, {}, f"gfd-{node.name}") | {"spec": {"labels": labels}}


def _rule(number: int) -> Requirement:
    expressions = {
        _ZONE: {"op": "In", "value": ["zone-0", "zone-1"]},
        HOSTNAME_LABEL: {"op": "NotIn", "value": [f"node-{3 * number:05}"]},
    }
    rule = {"name": "where", "matchFeatures": [{"feature": "node.label", "matchExpressions": expressions}]}
    return Requirement.of({ANY_PLATFORM: parse_spec(objects.spec({"rules": [rule]}))})


def measure(count: int) -> LabelFigures:
    importlib.import_module("controller.main")
    nodes = (_node(number, node) for number, node in enumerate(generate(count)))
    caches = Caches(
        Replay({NODES: nodes, NODE_FEATURES: _reports(count)}), Configuration(), DEFAULT_NAMESPACE
    )
    for informer in (caches.nodes, caches.features):
        informer.start(threading.Event())
        informer.synced.wait()
    times = []
    for requirement in map(_rule, range(_ROUNDS)):
        with caches.fleet.view() as fleet:
            start = time.thread_time()
            found = fleet.match(requirement).nodes
            # A rule that was left to the backlog has missed any target.
            times.append((time.thread_time() - start) * 1000 if fleet.current(requirement) else float("inf"))
        if times[-1] < float("inf") and len(found) != count - count // 3 - 1:
            raise AssertionError("the rule chose the wrong nodes")
    return LabelFigures(statistics.median(times), memory_mib(os.getpid()), len(found))


def report() -> Report:
    figures = in_fresh_process(measure, _NODES)
    return Report(
        [
            at_most(f"new rule on node.label over {_NODES:,} nodes", figures.new_rule_ms, 20, "ms"),
            Row("  nodes that meet it", f"{figures.compatible:,}"),
            at_most("  controller peak memory, replayed", figures.peak_mib, 400, "MiB", 0),
        ]
    )
