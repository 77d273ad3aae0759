"""The policy that keeps an image off the kind of node that it crashed on."""

import re

from compatgate.image.reference import BadReference, Reference, parse_reference
from compatgate.matching.facts import NODE_LABEL
from compatgate.names import ARCH_LABEL, POLICY_API, POLICY_KIND
from compatgate.objects import Json
from compatgate.operations.audit.crashes import EXEC_FORMAT, Crash


def policy_for(crash: Crash, namespace: str) -> Json | None:
    """Return a CompatibilityPolicy that the nodes where an image crashed fail.

    There is none if nothing tells those nodes from the others.
    """
    needs = _needs(crash)
    if needs is None:
        return None
    try:
        reference = parse_reference(crash.image)
    except BadReference:
        return None
    return {
        "apiVersion": POLICY_API,
        "kind": POLICY_KIND,
        "metadata": {"name": _name(reference, crash), "namespace": namespace},
        "spec": {"images": [_selector(reference)], **needs},
    }


def _needs(crash: Crash) -> Json | None:
    """Return the rule that best tells the nodes apart: by architecture, by CPU flags, or by machine."""
    if crash.cause == EXEC_FORMAT:
        # A script with no `#!` line fails like this too, and on every node.
        if not (crash.platforms and crash.other_platforms):
            return None
        architectures = sorted({platform.partition("/")[2] for platform in crash.platforms})
        return _rule(crash, NODE_LABEL, {ARCH_LABEL: {"op": "NotIn", "value": architectures}})
    if crash.suspects and len(crash.architectures) == 1:
        flags = {flag: {"op": "Exists"} for flag in crash.suspects}
        return {"architectures": crash.architectures, **_rule(crash, "cpu.cpuid", flags)}
    if crash.machines:
        label, values = crash.machines
        # NotIn alone would also refuse the nodes that lack the label.
        others = [{label: {"op": "NotIn", "value": values}}, {label: {"op": "DoesNotExist"}}]
        branches = [{"matchFeatures": [{"feature": NODE_LABEL, "matchExpressions": each}]} for each in others]
        return {"compatibilities": [{"rules": [{"name": _rule_name(crash), "matchAny": branches}]}]}
    return None


def _rule(crash: Crash, feature: str, expressions: Json) -> Json:
    rule = {
        "name": _rule_name(crash),
        "matchFeatures": [{"feature": feature, "matchExpressions": expressions}],
    }
    return {"compatibilities": [{"rules": [rule]}]}


def _rule_name(crash: Crash) -> str:
    return f"avoids {crash.cause}"


def _selector(reference: Reference) -> Json:
    """Select this one version, since the next may be built otherwise."""
    if reference.tag:
        return {"repository": reference.name, "tags": [reference.tag]}
    return {"repository": reference.name, "digests": [reference.digest]}


def _name(reference: Reference, crash: Crash) -> str:
    version = reference.tag or reference.target.partition(":")[2][:12]
    words = f"{reference.repository.rpartition('/')[2]}-{version}".lower()
    stem = re.sub(r"[^a-z0-9]+", "-", words)[:50].strip("-")
    return f"{stem}-{'exec-format' if crash.cause == EXEC_FORMAT else 'sigill'}"
