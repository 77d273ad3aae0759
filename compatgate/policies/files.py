"""Policies in a file, judged as `kubectl apply` and then the servers would judge them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Final

from compatgate.names import CLUSTER_POLICY_KIND, POLICY_API, POLICY_KIND
from compatgate.objects import Json
from compatgate.policies.budget import Usage, excess
from compatgate.policies.model import Policy
from compatgate.policies.parse import read_policy
from compatgate.policies.schema import policy_schema
from compatgate.safe_yaml.nodes import Mapping, Node, Scalar, Sequence, is_null
from compatgate.spec.coercion import coerced
from compatgate.spec.document import load_all
from compatgate.spec.errors import SpecError
from compatgate.spec.lint import Finding, Severity, lint
from compatgate.text import closest, plain, quoted

_KINDS: Final = (CLUSTER_POLICY_KIND, POLICY_KIND)
_NUMBER: Final = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?(e[+-][0-9]+)?")
_LABEL: Final = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_NAME: Final = re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*")
_TYPES: Final[dict[str, tuple[type, str]]] = {
    "string": (str, "text; quote it"),
    "integer": (int, "a whole number, without quotes"),
    "array": (list, "a list; write it in [brackets]"),
    "object": (dict, "a mapping"),
}


@dataclass(slots=True)
class PolicyFile:
    policies: list[Policy] = field(default_factory=list)
    """The valid policies."""
    findings: list[Finding] = field(default_factory=list)
    """The warnings, and at most one error for each policy."""


def read_policy_file(data: bytes, namespace: str = "default") -> PolicyFile:
    """Return the policies in a file, and what is wrong with them.

    Objects of other groups are passed over. `namespace` is for a tenant's policy that names none.
    """
    try:
        nodes = [node for root in load_all(data, "") for node in _objects(root)]
    except SpecError as error:
        return PolicyFile(findings=[Finding(Severity.ERROR, error.line, error.field, error.message)])
    return read_policy_objects(nodes, namespace)


def read_policy_objects(nodes: Iterable[Node], namespace: str) -> PolicyFile:
    """Do as `read_policy_file` does, for the objects of a file that has been parsed."""
    result = PolicyFile()
    used: defaultdict[str, Usage] = defaultdict(Counter)
    for node in nodes:
        if not _is_ours(obj := _as_json(node)):
            continue
        try:
            policy = _read(obj, namespace)
            if any(policy.key == earlier.key for earlier in result.policies):
                raise SpecError(
                    "an earlier policy has this name, and would be replaced", field="metadata.name"
                )
            if over_budget := excess(policy.namespace, used[policy.namespace] + policy.usage):
                raise SpecError(f"{over_budget} with this policy, so all its pods would wait", field="spec")
        except SpecError as error:
            result.findings.append(_located(node, Severity.ERROR, error.field, error.message))
        else:
            result.policies.append(policy)
            used[policy.namespace] += policy.usage
            for path, message in _warnings(policy):
                result.findings.append(_located(node, Severity.WARNING, path, message))
    if not result.policies and not result.findings:
        result.findings.append(Finding(Severity.ERROR, 1, "", f"holds no {' or '.join(_KINDS)}"))
    return result


def _objects(root: Node) -> list[Node]:
    items = root.entries["items"][1] if isinstance(root, Mapping) and "items" in root.entries else root
    return items.items if isinstance(items, Sequence) else [root]


def _is_ours(obj: Any) -> bool:
    return isinstance(obj, dict) and (
        obj.get("kind") in _KINDS or str(obj.get("apiVersion")).startswith("compatgate.io/")
    )


def _as_json(node: Node) -> Any:
    """Return a node as JSON, with the types that kubectl would guess for its scalars."""
    if isinstance(node, Mapping):
        return {name: _as_json(value) for name, (_, value) in node.entries.items() if not is_null(value)}
    if isinstance(node, Sequence):
        return [_as_json(item) for item in node.items]
    if is_null(node):
        return None
    if not node.bare:
        return node.text
    text = coerced(node.text)
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] or number[2] else int(text)
    return {"true": True, "false": False}.get(text, node.text)


def _read(obj: Json, namespace: str) -> Policy:
    if obj.get("apiVersion") != POLICY_API:
        raise SpecError(f"write apiVersion: {POLICY_API}", field="apiVersion")
    if obj.get("kind") not in _KINDS:
        raise SpecError(f"write {' or '.join(_KINDS)}", field="kind")
    metadata: Json = {"namespace": namespace}
    if isinstance(obj.get("metadata"), dict):
        metadata |= obj["metadata"]
    for part in ("name", "namespace"):
        name = metadata.get(part)
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise SpecError("expected lower-case letters, digits, '-' and '.'", field=f"metadata.{part}")
    policy = read_policy(obj | {"metadata": metadata})
    if policy.fault:
        path, _, message = policy.fault.partition(": ")
        raise SpecError(message, field=path)
    _check_schema(obj | {"status": {}}, policy_schema(), "")
    return policy


def _check_schema(value: Any, schema: Json, path: str) -> None:
    """Raise if the API server would refuse `value`. It is stricter about form than the reader of specs."""
    if schema.get("type") in _TYPES:
        expected, description = _TYPES[schema["type"]]
        if type(value) is not expected:
            raise _refusal(f"expected {description}", path)
    if "enum" in schema and value not in schema["enum"]:
        raise _refusal(f"write {_nearest(value, schema['enum'])}", path)
    if "items" in schema:
        for position, item in enumerate(value):
            _check_schema(item, schema["items"], f"{path}[{position}]")
    if schema.get("properties") or schema.get("additionalProperties"):
        _check_fields(value, schema, path)
    _check_required(value, schema, path)


def _check_fields(value: Json, schema: Json, path: str) -> None:
    properties = schema.get("properties", {})
    for name, item in value.items():
        item_schema = properties.get(name, schema.get("additionalProperties"))
        if not item_schema:
            raise _refusal(f"unknown field; did you mean {_nearest(name, properties)}?", f"{path}.{name}")
        _check_schema(item, item_schema, f"{path}.{name}")


def _check_required(value: Any, schema: Json, path: str) -> None:
    for name in schema.get("required", ()):
        if name not in value:
            raise _refusal(f"add {name}", path)
    alternatives = [alternative["required"][0] for alternative in schema.get("anyOf", ())]
    if alternatives and not any(name in value for name in alternatives):
        raise _refusal(f"add {' or '.join(alternatives)}", path)


def _nearest(word: str, known: Iterable[str]) -> str:
    return quoted(closest(word, known, 0) or "")


def _refusal(message: str, path: str) -> SpecError:
    return SpecError(f"the API server would refuse this: {message}", field=path.lstrip("."))


def _warnings(policy: Policy) -> Iterator[tuple[str, str]]:
    if not (policy.spec or policy.ignore or policy.require_artifact):
        yield "spec", "this policy does nothing; add compatibilities, ignore or requireArtifact"
    if not policy.spec:
        return
    for finding in lint(policy.spec.source):
        # That client reads artifacts, never policies.
        if not re.search("NFD's (own )?client", finding.message):
            yield f"spec.{finding.field}", finding.message


def _located(node: Node, severity: Severity, path: str, message: str) -> Finding:
    """Return a finding on the line of the field at `path`, or of its nearest parent that is written."""
    line = node.line
    rest = f".{path}"
    while not isinstance(node, Scalar):
        steps: dict[str, tuple[Node, Node]]
        if isinstance(node, Mapping):
            steps = {f".{name}": entry for name, entry in node.entries.items()}
        else:
            steps = {f"[{position}]": (item, item) for position, item in enumerate(node.items)}
        step = max(filter(rest.startswith, steps), key=len, default="")
        if not step:
            break
        start, node = steps[step]
        line = start.line
        rest = rest.removeprefix(step)
    return Finding(severity, line, plain(path, 250), message)
