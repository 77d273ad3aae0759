"""Workloads from files, such as what `helm template` or `kustomize build` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.documents import object_rules, parse_trees, read_file
from compatgate.cli.inputs.manifest_objects import NotJudged, WrittenPod, kind_of, read_object
from compatgate.cli.inputs.pod_templates import child
from compatgate.cli.inputs.policies import policies_among
from compatgate.cli.inputs.settings_objects import SettingsObjects
from compatgate.names import CLUSTER_POLICY_KIND, POLICY_KIND
from compatgate.policies.model import Policy
from compatgate.safe_yaml.loader import STANDARD_TAGS
from compatgate.safe_yaml.nodes import Mapping, Node, YamlError
from compatgate.safe_yaml.nodes import Sequence as YamlList
from compatgate.safe_yaml.values import as_tagged, to_python

_RULES: Final = object_rules(64 << 20, STANDARD_TAGS)
_SUFFIXES: Final = (".yaml", ".yml", ".json")


@dataclass(slots=True)
class Manifests:
    pods: list[WrittenPod] = field(default_factory=list)
    not_judged: list[NotJudged] = field(default_factory=list)
    policies: list[Policy] = field(default_factory=list)
    settings: SettingsObjects = field(default_factory=SettingsObjects)
    others: Counter[str] = field(default_factory=Counter)
    """The number of objects of each kind that name no image."""


def read_manifests(paths: Sequence[str], namespace: str, skipped: Sequence[str] = ()) -> Manifests:
    """Read files and folders, except the `skipped` files. `namespace` is for the objects that name none."""
    manifests = Manifests()
    seen = {Path(path).resolve() for path in skipped if path != "-"}
    for path in (path for given in paths for path in _files(given)):
        if (resolved := Path(path).resolve()) not in seen:
            seen.add(resolved)
            _read(path, namespace, manifests)
    return manifests


def _files(path: str) -> list[str]:
    if path == "-" or not Path(path).is_dir():
        return [path]
    return sorted(map(str, _files_under(Path(path), set())))


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield a folder's manifests. Links are followed, but to no folder twice."""
    visited.add(folder.resolve())
    if (folder / "Chart.yaml").is_file():
        raise CommandError(
            f"{folder} is a Helm chart", f"render it first: helm template {folder} > rendered.yaml"
        )
    for entry in sorted(folder.iterdir()):
        if entry.is_dir():
            if entry.resolve() not in visited:
                yield from _files_under(entry, visited)
        elif entry.suffix.lower() in _SUFFIXES:
            yield entry


def _read(path: str, namespace: str, manifests: Manifests) -> None:
    file = read_file(path, _RULES.max_size)
    policies: list[Node] = []
    for root in parse_trees(file, _RULES):
        try:
            to_python(root, as_tagged)  # kubectl would refuse a value that does not fit its tag.
        except YamlError as error:
            raise CommandError(error.in_file(file.name)) from None
        for obj in _objects(root, file.name):
            if kind_of(obj) in (POLICY_KIND, CLUSTER_POLICY_KIND):
                policies.append(obj)
                continue
            if SettingsObjects.takes(kind_of(obj)):
                _add_setting(obj, file.name, namespace, manifests.settings)
                continue
            found = read_object(obj, file.name, namespace)
            manifests.pods += [each for each in found if isinstance(each, WrittenPod)]
            manifests.not_judged += [each for each in found if isinstance(each, NotJudged)]
            if not found:
                manifests.others[kind_of(obj)] += 1
    if policies:
        manifests.policies += policies_among(policies, file.name, namespace)


def _add_setting(obj: Mapping, file: str, namespace: str, settings: SettingsObjects) -> None:
    try:
        settings.add(kind_of(obj), to_python(obj, as_tagged), namespace)
    except ValueError as fault:
        raise CommandError(f"{file}:{obj.line}: {kind_of(obj)}: {fault}") from None


def _objects(root: Node, file: str) -> Iterator[Mapping]:
    """Yield the objects in a document. What Helm prints before its first document is passed over."""
    items = child(root, "items") or root
    for obj in items.items if isinstance(items, YamlList) else [root]:
        if not isinstance(obj, Mapping):
            continue
        if kind_of(obj):
            yield obj
        elif not {"apiversion", "metadata", "spec"}.isdisjoint(map(str.lower, obj.entries)):
            fields = ", ".join(obj.entries)
            raise CommandError(f"{file}:{obj.line}: an object has no kind; its fields are {fields}")
