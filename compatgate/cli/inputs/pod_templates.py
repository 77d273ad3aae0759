"""Finds the pod templates in an object of any kind, and the images that it names in other ways."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Final

from compatgate.safe_yaml.nodes import Mapping, Node, Scalar, Sequence, dotted, is_null

Path = tuple[str | int, ...]

# Operators name an image in `image`, `imageName`, `baseImage` and so on. Others choose
# one by a model or a chart.
_NAMES_AN_IMAGE: Final = re.compile(
    r"images?|image(Name|Ref|Repository|CatalogRef)|[a-z][A-Za-z]*Images?|modelFormat|storageUri|chart(Ref)?"
)
_SCHEDULING: Final = ("nodeSelector", "affinity", "tolerations", "runtimeClassName")


@dataclass(frozen=True, slots=True)
class WrittenTemplate:
    path: Path
    line: int
    spec: Mapping
    metadata: Node | None


@dataclass(frozen=True, slots=True)
class OtherImage:
    """A field that chooses an image, outside any pod template."""

    path: Path
    line: int

    def __str__(self) -> str:
        if self.path[-1] in ("chart", "chartRef"):
            return f"{dotted(self.path)} names a chart, whose pods can be judged once it is rendered"
        return f"{dotted(self.path)} chooses an image outside a pod template"


@dataclass(slots=True)
class ObjectContents:
    templates: list[WrittenTemplate] = field(default_factory=list)
    other_images: list[OtherImage] = field(default_factory=list)


def search(obj: Mapping) -> ObjectContents:
    """Walk a custom object, where a pod's spec may lie at any depth, with or without a template around it."""
    found = ObjectContents()
    # Aliases share their nodes, and each is walked once.
    walked: set[Node] = set()

    def walk(node: Node, path: Path, line: int, around: dict[str, tuple[Scalar, Node]]) -> None:
        if isinstance(node, Scalar) or node in walked:
            return
        walked.add(node)
        if isinstance(node, Sequence):
            for position, item in enumerate(node.items):
                walk(item, (*path, position), item.line, around)
            return
        spec = child(node, "spec")
        if isinstance(spec, Mapping) and _is_pod_spec(spec) and path:
            found.templates.append(WrittenTemplate(path, line, spec, child(node, "metadata")))
            walked.add(spec)
        elif _is_pod_spec(node):
            # Containers with no template, as in an Argo Workflow, are scheduled by the fields around them.
            found.templates.append(
                WrittenTemplate(path, line, replace(node, entries=around | node.entries), None)
            )
        around = around | {name: node.entries[name] for name in _SCHEDULING if name in node.entries}
        for name, (key, value) in node.entries.items():
            if name == "metadata" or (not path and name == "status"):
                continue
            if name in ("containers", "initContainers", "volumes") and _is_pod_spec(node):
                continue
            if _NAMES_AN_IMAGE.fullmatch(name) and _could_name_an_image(value):
                found.other_images.append(OtherImage((*path, name), key.line))
            else:
                walk(value, (*path, name), key.line, around)

    walk(obj, (), obj.line, {})
    return found


def template_at(obj: Mapping, path: tuple[str, ...]) -> Node | None:
    """Return the template of a built-in kind, whose place is known."""
    node: Node | None = obj
    for name in path:
        node = child(node, name)
    return node


def image_lines(spec: Node | None) -> Iterator[tuple[str, int]]:
    """Yield each image of a pod's spec, with the line that names it."""
    for group in ("containers", "initContainers", "volumes"):
        items = child(spec, group)
        for item in items.items if isinstance(items, Sequence) else ():
            image = child(item, "image")
            if group == "volumes":
                image = child(image, "reference")
            if isinstance(image, Scalar):
                yield image.text, image.line


def child(node: Node | None, name: str) -> Node | None:
    if isinstance(node, Mapping) and name in node.entries:
        _, value = node.entries[name]
        return value
    return None


def _is_pod_spec(node: Mapping) -> bool:
    containers = child(node, "containers")
    if not isinstance(containers, Sequence) or not containers.items:
        return False
    return all(isinstance(container, Mapping) for container in containers.items)


def _could_name_an_image(value: Node) -> bool:
    return not isinstance(value, Scalar) or not (is_null(value) or value.text.lower() in ("true", "false"))
