"""The AdmissionReview wire format."""

import base64
from dataclasses import dataclass
from typing import Any

import orjson

from compatgate.decision.admit import Admit, Reject
from compatgate.kube.decoding import decode
from compatgate.objects import Json
from compatgate.placement.patch import pod_patch
from compatgate.text import plain

API_VERSION = "admission.k8s.io/v1"
_WARNING_LIMIT = 500
# The chart's second entry is not called for a pod with this mark. The API server clears the status of a new
# pod, so the mark is never stored, and no pod that is made from another's manifest brings it along.
_MARK_DECIDED = {"op": "add", "path": "/status", "value": {"reason": "CompatGateDecided"}}

# The parts of a pod that we read. Admission comes before validation, so any of them may be missing.
_CONTAINERS = [
    {
        "image": str,
        "imagePullPolicy": str,
        "resources": {"limits": {}, "claims": [{"name": str, "request": str}]},
        "env": [{"name": str, "value": str}],
        "command": [str],
        "args": [str],
        "workingDir": str,
        "volumeMounts": [{"mountPath": str}],
    }
]
_CLAUSES = [{"key": str, "operator": str, "values": [str]}]
_TERMS = {"nodeSelectorTerms": [{"matchExpressions": _CLAUSES, "matchFields": _CLAUSES}]}
_POD = {
    "metadata": {
        "namespace": str,
        "labels": {...: str},
        "annotations": {...: str},
        "ownerReferences": [{"name": str}],
    },
    "spec": {
        "containers": _CONTAINERS,
        "initContainers": _CONTAINERS,
        "imagePullSecrets": [{"name": str}],
        "schedulingGates": [{"name": str}],
        "tolerations": [{"key": str, "operator": str, "value": str, "effect": str, "tolerationSeconds": int}],
        "volumes": [{"image": {"reference": str}}],
        "resourceClaims": [{"name": str, "resourceClaimName": str, "resourceClaimTemplateName": str}],
        "nodeName": str,
        "runtimeClassName": str,
        "nodeSelector": {...: str},
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": _TERMS,
                "preferredDuringSchedulingIgnoredDuringExecution": [{}],
            }
        },
    },
}


class MalformedReview(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Review:
    uid: str
    namespace: str
    pod: Json | None
    """The pod that is being created, or None for any other request."""


@dataclass(frozen=True, slots=True)
class UpdateReview:
    uid: str
    stored: Json
    pod: Json
    """The pod as the update would leave it."""


def read_review(body: bytes) -> Review:
    """Parse the body of a request, or raise `MalformedReview`."""
    request = _read_request(body)
    if not _creates_pod(request):
        return Review(request["uid"], "", None)
    pod = _read_pod(request, "object")
    namespace = request.get("namespace") or ""
    if namespace in ("", ".", ".."):
        raise MalformedReview("review.request.namespace is missing")
    return Review(request["uid"], namespace, pod)


def read_update(body: bytes) -> UpdateReview:
    """Parse the body of a request about a pod's update, or raise `MalformedReview`."""
    request = _read_request(body)
    return UpdateReview(request["uid"], _read_pod(request, "oldObject"), _read_pod(request, "object"))


def write_response(review: Review | UpdateReview, result: Admit | Reject, decided: bool = False) -> bytes:
    """Return the AdmissionReview that answers this one. `decided` spares a new pod the provisional gate."""
    response: Json = {"uid": review.uid, "allowed": isinstance(result, Admit)}
    if isinstance(result, Reject):
        response["status"] = {"code": 403, "reason": "Forbidden", "message": result.message}
    else:
        patch = pod_patch(review.pod, result.pod) if review.pod and result.pod else []
        if review.pod and decided:
            patch.append(_MARK_DECIDED)
        if patch:
            response["patchType"] = "JSONPatch"
            response["patch"] = base64.b64encode(orjson.dumps(patch)).decode()
        if result.warnings:
            response["warnings"] = [plain(warning, _WARNING_LIMIT) for warning in result.warnings]
    return orjson.dumps({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response})


def _read_pod(request: Json, field: str) -> Json:
    pod: Any = request.get(field)
    _check_shape(pod, _POD, f"review.request.{field}")
    if pod.get("metadata") is None or pod.get("spec") is None:
        raise MalformedReview(f"review.request.{field} needs metadata and spec")
    return dict(pod)


def _read_request(body: bytes) -> Json:
    try:
        review = decode(body)
    except orjson.JSONDecodeError:
        raise MalformedReview("the body is not JSON") from None
    _check_shape(review, {"request": {"uid": str, "namespace": str, "kind": {}}}, "review")
    if review.get("apiVersion") != API_VERSION or review.get("kind") != "AdmissionReview":
        raise MalformedReview(f"expected an AdmissionReview of {API_VERSION}")
    request: Json = review.get("request") or {}
    if not request.get("uid"):
        raise MalformedReview("review.request.uid is missing")
    return request


def _creates_pod(request: Json) -> bool:
    kind = (request.get("kind") or {}).get("kind", "Pod")
    operation = request.get("operation", "CREATE")
    return operation == "CREATE" and kind == "Pod" and not request.get("subResource")


def _check_shape(value: Any, shape: Any, path: str) -> None:
    """Raise `MalformedReview` unless a value has the given shape.

    A shape is a type, a list of one shape, or a dict of optional fields, in which `...` stands for any key.
    """
    expected: Any = shape if isinstance(shape, type) else type(shape)
    if not isinstance(value, expected):
        raise MalformedReview(plain(f"{path} is missing or of the wrong type", 200))
    if isinstance(shape, list):
        for item in value:
            _check_shape(item, shape[0], f"{path}[]")
    elif isinstance(shape, dict) and ... in shape:
        for item in value.values():
            _check_shape(item, shape[...], f"{path}.*")
    elif isinstance(shape, dict):
        for name, inner in shape.items():
            if value.get(name) is not None:
                _check_shape(value[name], inner, f"{path}.{name}")
