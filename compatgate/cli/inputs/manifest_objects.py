"""What one object of a manifest would run."""

from dataclasses import dataclass
from typing import Final

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.pod_templates import WrittenTemplate, child, image_lines, search, template_at
from compatgate.cli.inputs.shapes import shaped
from compatgate.objects import Json
from compatgate.operations.audit.workloads import WorkloadKey, WrittenAt
from compatgate.placement.constraints import REQUIRED
from compatgate.placement.pods import CONTAINER_GROUPS
from compatgate.safe_yaml.nodes import Mapping, Node, Scalar, dotted
from compatgate.safe_yaml.values import as_tagged, to_python

_TEMPLATE_PATHS: Final[dict[str, tuple[str, ...]]] = {
    "Pod": (),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    **dict.fromkeys(
        ("Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet", "ReplicationController"),
        ("spec", "template"),
    ),
}
_BY_FOLDED: Final = {kind.lower(): kind for kind in _TEMPLATE_PATHS}
# These hold data, schemas or patterns, which can look like a pod's spec and are never run.
_RUN_NOTHING: Final = frozenset({"ConfigMap", "Secret", "Node", "Kustomization", "Component"})
_GROUPS_THAT_RUN_NOTHING: Final = (
    "apiextensions.k8s.io",
    "admissionregistration.k8s.io",
    "compatgate.io",
    "gatekeeper.sh",
    "kyverno.io",
    "nfd.k8s-sigs.io",
    "policy.sigstore.dev",
)
_METADATA: Final = dict.fromkeys(("name", "generateName", "namespace"), str)
_CLAUSES: Final = [{"key": str, "operator": str, "values": [str]}]
_CONTAINERS: Final = [
    {
        **dict.fromkeys(("name", "image", "imagePullPolicy", "workingDir"), str),
        "command": [str],
        "args": [str],
        "volumeMounts": [{"mountPath": str}],
        "env": [{"name": str, "value": str, "valueFrom": {"fieldRef": {"fieldPath": str}}}],
        "envFrom": [{"prefix": str}],
        "resources": {"limits": {"*": str}, "claims": [{"name": str, "request": str}]},
    }
]
# The parts of a pod that are read.
_POD: Final = {
    "metadata": {"labels": {"*": str}, "annotations": {"*": str}},
    "spec": {
        "containers": _CONTAINERS,
        "initContainers": _CONTAINERS,
        "volumes": [{"image": {"reference": str, "pullPolicy": str}}],
        "resourceClaims": [dict.fromkeys(("name", "resourceClaimName", "resourceClaimTemplateName"), str)],
        "nodeName": str,
        "runtimeClassName": str,
        "serviceAccountName": str,
        "imagePullSecrets": [{"name": str}],
        "nodeSelector": {"*": str},
        "tolerations": [dict.fromkeys(("key", "operator", "value", "effect"), str)],
        "affinity": {
            "nodeAffinity": {
                REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": _CLAUSES, "matchFields": _CLAUSES}]}
            }
        },
    },
}


@dataclass(frozen=True, slots=True)
class WrittenPod:
    key: WorkloadKey
    template: Json
    origin: WrittenAt


@dataclass(frozen=True, slots=True)
class NotJudged:
    """A part of an object that would run an image, in a way that cannot be judged."""

    key: WorkloadKey
    file: str
    line: int
    reason: str


def kind_of(obj: Mapping) -> str:
    kind = _text(child(obj, "kind"))
    return _BY_FOLDED.get(kind.lower(), kind)


def read_object(obj: Mapping, file: str, namespace: str) -> list[WrittenPod | NotJudged]:
    """Return the pods that an object would run. `namespace` is for an object that names none."""
    kind = kind_of(obj)
    group = _text(child(obj, "apiVersion")).rpartition("/")[0]
    if kind in _RUN_NOTHING or group.endswith(_GROUPS_THAT_RUN_NOTHING):
        return []
    built_in = kind in _TEMPLATE_PATHS and "." not in group
    contents = None if built_in else search(obj)
    if contents and not (contents.templates or contents.other_images):
        return []

    subject = kind
    try:
        metadata = shaped(_value(child(obj, "metadata")), _METADATA, "metadata")
        name = metadata.get("name") or metadata.get("generateName")
        if not name:
            raise ValueError("it has no metadata.name")
        subject = f"{kind} {name}"
        key = WorkloadKey(metadata.get("namespace") or namespace, kind, name)
        if contents is None:
            return [_built_in_pod(obj, key, file)]
        several = len(contents.templates) > 1
        found = [
            each for template in contents.templates for each in _custom_pod(template, key, file, several)
        ]
    except ValueError as fault:
        raise CommandError(f"{file}:{obj.line}: {subject}: {fault}") from None
    return found + [NotJudged(key, file, other.line, str(other)) for other in contents.other_images]


def _built_in_pod(obj: Mapping, key: WorkloadKey, file: str) -> WrittenPod:
    template = template_at(obj, _TEMPLATE_PATHS[key.kind])
    pod = {"metadata": {}, "spec": {}} | shaped(_value(template), _POD)
    if not pod["spec"].get("containers"):
        raise ValueError("it has no containers; check the indentation")
    if not all(
        container.get("image") for group in CONTAINER_GROUPS for container in pod["spec"].get(group, ())
    ):
        raise ValueError("a container has no image")
    return WrittenPod(key, pod, WrittenAt(file, obj.line, tuple(image_lines(child(template, "spec")))))


def _custom_pod(
    template: WrittenTemplate, key: WorkloadKey, file: str, several: bool
) -> list[WrittenPod | NotJudged]:
    """Return a custom object's pod, without the containers whose image an operator fills in."""
    path = dotted(template.path)
    pod = {
        "metadata": shaped(_value(template.metadata), _POD["metadata"], f"{path}.metadata"),
        "spec": shaped(_value(template.spec), _POD["spec"], path),
    }
    found: list[WrittenPod | NotJudged] = []
    for group in CONTAINER_GROUPS:
        known = []
        for container in pod["spec"].get(group, ()):
            if _is_final(container.get("image", "")):
                known.append(container)
            else:
                reason = (
                    f"{path} leaves the image of the container {container.get('name', '')!r} to its operator"
                )
                found.append(NotJudged(key, file, template.line, reason))
        pod["spec"][group] = known
    if any(pod["spec"][group] for group in CONTAINER_GROUPS):
        origin = WrittenAt(file, template.line, tuple(image_lines(template.spec)), path if several else "")
        found.append(WrittenPod(key, pod, origin))
    return found


def _is_final(image: str) -> bool:
    """Whether an image is given, and holds no parameter of Argo's or Tekton's."""
    return bool(image) and "{{" not in image and "$(" not in image


def _value(node: Node | None) -> object:
    return None if node is None else to_python(node, as_tagged)


def _text(node: Node | None) -> str:
    return node.text if isinstance(node, Scalar) else ""
