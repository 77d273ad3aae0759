"""Nodes from files: NodeFeatures, Nodes, ResourceSlices, or what `nfd export features` prints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Final

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.documents import object_rules, parse_documents, read_file
from compatgate.cli.inputs.settings_objects import SettingsObjects
from compatgate.cli.inputs.shapes import shaped
from compatgate.cli.render.verdicts import DescribedNode
from compatgate.fleet.gpu_slices import GpuSlice, read_slice, with_slices
from compatgate.fleet.node_features import FeatureReport, merge_reports, rank_of, read_published
from compatgate.matching.derived import NO_GPU_VERSIONS, GpuVersions
from compatgate.matching.features import Features, FeatureStore
from compatgate.names import NFD_NODE_LABEL
from compatgate.objects import Json, Key
from compatgate.placement.nodes import Node, read_node

EXPORT_COMMAND: Final = "kubectl get nodes,nodefeatures -A -o yaml"

_RULES: Final = object_rules(1 << 30, tags=None)
# Its objects are merged first. Offline there is no configuration to name another.
_NFD_NAMESPACE: Final = "node-feature-discovery"
_KINDS: Final = {
    "flags": "{AVX2: {}}",
    "attributes": '{major: "6"}',
    "instances": "[{attributes: {vendor: 10de}}]",
}
_EXPECTED: Final = "expected NodeFeature objects, a list of them, or the output of `nfd export features`"
_ARCHITECTURES: Final = {"X86_64": "amd64", "ARM64": "arm64", "S390": "s390x", "PPC64": "ppc64le"}
_LABELS: Final = {"*": str}
_NODE: Final = {
    "metadata": {"name": str, "uid": str, "labels": _LABELS, "annotations": _LABELS},
    "spec": {"unschedulable": str, "taints": [dict.fromkeys(("key", "value", "effect"), str)]},
    "status": {
        "allocatable": _LABELS,
        "nodeInfo": dict.fromkeys(("operatingSystem", "architecture", "containerRuntimeVersion"), str),
    },
}


@dataclass(frozen=True, slots=True)
class SavedCluster:
    """What files say of a cluster's nodes and namespaces."""

    nodes: list[Node]
    features: Mapping[str, Features | None]
    """By node. It may name nodes that have no Node."""
    with_gpu_slices: frozenset[str]
    settings: SettingsObjects


def read_candidates(paths: Sequence[str], platform: str | None) -> list[DescribedNode]:
    """Return the nodes that the files describe, sorted by name.

    Bare features are a node named after their file. A Node lends its platform, labels and annotations.
    """
    contents = _FileContents(paths)
    features = contents.features_by_node()
    names = sorted({*features, *contents.nodes, *contents.slices})
    if not names:
        raise CommandError(f"{', '.join(paths)}: no node's features; {_EXPECTED}")
    given_platform = "/".join(platform.split("/")[:2]) if platform else ""
    described = []
    for name in names:
        node = contents.nodes.get(name)
        described.append(
            DescribedNode(
                name,
                given_platform or _platform(node, features.get(name)),
                features.get(name),
                node.labels if node else None,
                node is not None and node.cordoned,
                contents.gpu(name),
            )
        )
    return described


def read_saved_cluster(paths: Sequence[str]) -> SavedCluster:
    """Read files that stand in for a cluster. Without Nodes, no selector or toleration could be judged."""
    contents = _FileContents(paths)
    if not contents.nodes:
        raise CommandError(f"{', '.join(paths)}: no Node; expected what `{EXPORT_COMMAND}` prints")
    features = contents.features_by_node()
    nodes = [
        replace(node, platform=_platform(node, features.get(name)), gpu=contents.gpu(name))
        for name, node in contents.nodes.items()
    ]
    return SavedCluster(nodes, features, frozenset(contents.slices), contents.settings)


class _FileContents:
    """Collects what the files say about each node."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.nodes: dict[str, Node] = {}
        self.slices: dict[str, list[GpuSlice]] = {}
        self.settings = SettingsObjects()
        self._store = FeatureStore()
        self._reports: dict[str, dict[Key, FeatureReport]] = {}
        self._unnamed: list[tuple[str, Features]] = []
        for path in dict.fromkeys(paths):
            self._read(path)

    def features_by_node(self) -> dict[str, Features | None]:
        nodes = {node: merge_reports(reports.values()) for node, reports in self._reports.items()}
        for place, features in self._unnamed:
            short = place if "#" in place else PurePath(place).stem
            nodes[place if short in nodes else short] = features
        return nodes

    def gpu(self, name: str) -> GpuVersions:
        slices = self.slices.get(name, ())
        if node := self.nodes.get(name):
            return with_slices(node.gpu, slices, node.uid)
        return with_slices(NO_GPU_VERSIONS, slices, "")

    def _read(self, path: str) -> None:
        file = read_file(path, _RULES.max_size)
        documents = parse_documents(file, _RULES)
        objects = [obj for document in documents for obj in _objects(document, file.name)]
        for number, obj in enumerate(objects, 1):
            place = f"{file.name}#{number}" if len(objects) > 1 else file.name
            try:
                self._add(obj, file.name, place)
            except ValueError as fault:
                name = _text(_mapping(obj, "metadata"), "name") or f"(object {number})"
                raise CommandError(f"{file.name}: {obj.get('kind')} {name}: {fault}") from None

    def _add(self, obj: Json, file_name: str, place: str) -> None:
        metadata = _mapping(obj, "metadata")
        name = _text(metadata, "name")
        labels = _mapping(metadata, "labels")
        if obj.get("kind") == "Node":
            if not name:
                raise ValueError("it has no metadata.name")
            self.nodes[name] = _node(shaped(obj, _NODE))
        elif SettingsObjects.takes(obj.get("kind")):
            self.settings.add(obj["kind"], obj)
        elif obj.get("kind") == "ResourceSlice":
            if gpu_slice := read_slice(obj):
                self.slices.setdefault(gpu_slice.node, []).append(gpu_slice)
        elif node := _text(labels, NFD_NODE_LABEL) or name:
            key = Key(_text(metadata, "namespace"), name)
            spec = _mapping(obj, "spec") | {"features": _features(obj, file_name)}
            published = read_published(spec, name == node, self._store)
            report = FeatureReport(node, rank_of(key, _NFD_NAMESPACE), *published)
            self._reports.setdefault(node, {})[key] = report
        else:
            self._unnamed.append((place, self._store.read(_features(obj, file_name))))


def _node(parts: Json) -> Node:
    """Read a Node that may lack what the API server would have filled in."""
    metadata = {"uid": "", "creationTimestamp": "1970-01-01T00:00:00Z"} | parts["metadata"]
    spec = parts.get("spec", {})
    taints = [{"key": "", "effect": ""} | taint for taint in spec.get("taints", ())]
    cordoned = spec.get("unschedulable", "").lower() == "true"
    return read_node(parts | {"metadata": metadata, "spec": {"taints": taints, "unschedulable": cordoned}})


def _objects(document: Any, name: str) -> Iterator[Json]:
    if isinstance(document, dict) and "items" in document:
        document = [] if _is_null(document["items"]) else document["items"]
    candidates = document if isinstance(document, list) else [document]
    for obj in candidates:
        if not isinstance(obj, dict):
            raise CommandError(f"{name}: {_EXPECTED}")
        yield obj


def _features(obj: Json, name: str) -> Json:
    """Return the features in a NodeFeature, in its spec, or in bare features."""
    kind = obj.get("kind")
    if kind not in (None, "NodeFeature"):
        raise CommandError(f"{name}: holds a {str(kind)[:80]}; {_EXPECTED}")
    spec = _mapping(obj, "spec") or obj
    features = _mapping(spec, "features") or obj
    if features.keys() & _KINDS.keys():
        _check_shapes(features, name)
        return features
    if kind is None:
        raise CommandError(f"{name}: {_EXPECTED}")
    return {}


def _check_shapes(features: Json, name: str) -> None:
    """Refuse a feature of the wrong shape, which would read as one that the node lacks."""
    for kind, example in _KINDS.items():
        if not _is_null(features.get(kind)) and not isinstance(features[kind], dict):
            raise CommandError(f"{name}: {kind} should map each feature to {{elements: {example}}}")
        for feature, body in _mapping(features, kind).items():
            if not _is_null(body) and not _is_shaped(kind, body):
                raise CommandError(f"{name}: {kind}.{feature[:80]} should look like {{elements: {example}}}")


def _is_shaped(kind: str, body: object) -> bool:
    if not isinstance(body, dict) or body.keys() - {"elements"}:
        return False
    if _is_null(elements := body.get("elements")):
        return True
    if kind != "instances":
        return isinstance(elements, dict)
    return isinstance(elements, list) and all(
        isinstance(instance, dict) and instance.keys() <= {"attributes"} for instance in elements
    )


def _is_null(value: object) -> bool:
    return value in (None, "", "null", "~")


def _mapping(obj: Json, key: str) -> Json:
    return value if isinstance(value := obj.get(key), dict) else {}


def _text(obj: Json, key: str) -> str:
    return value if isinstance(value := obj.get(key), str) else ""


def _platform(node: Node | None, features: Features | None) -> str:
    """Return a node's platform by its Node, or else by its kernel's configuration. Empty if unknown."""
    if node and node.platform:
        return node.platform
    config = features.elements("kernel.config") if features else None
    if not config or not config.attributes:
        return ""
    options = config.attributes
    return next((f"linux/{name}" for option, name in _ARCHITECTURES.items() if option in options), "")
