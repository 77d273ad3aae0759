"""`check` and `explain` against the cluster, beside the controller whose decisions they describe."""

import pytest

from compatgate.kube.resources import NODE_FEATURE_GROUPS, NODES
from compatgate.names import DRIFT_LABEL, TAGS_ANNOTATION, TOLERATIONS_ANNOTATION
from sandbox.control_plane import NFD_NAMESPACE
from sandbox.objects import compatibility, features, label_in, needs, required, spec
from tests.cli.running import cli

pytestmark = pytest.mark.usefixtures("as_the_admin")


def add_group(sandbox, body, name, *members):
    """No nfd-master runs here, so the test fills in the status."""
    head = {"apiVersion": NODE_FEATURE_GROUPS.api_version, "kind": "NodeFeatureGroup"}
    sandbox.client.create(NODE_FEATURE_GROUPS, head | body | {"metadata": {"name": name}}, NFD_NAMESPACE)
    status = {"status": {"nodes": [{"name": member} for member in members]}}
    sandbox.client.patch(NODE_FEATURE_GROUPS, name, status, NFD_NAMESPACE, "status")


def eligible(result):
    return {name for group in result.data["nodes"] if group["eligible"] for name in group["nodes"]}


def test_check_and_explain_name_the_nodes_that_the_controller_admits(
    sandbox, fleet, namespace, push, explain
):
    fleet.add("own", features("AVX512F"))
    fleet.add("merged", features())
    fleet.set_features("merged", features("AVX512F"), name="vendor", namespace="default")
    fleet.add("old", features())
    fleet.add("silent", None)
    fleet.set_features("departed", features("AVX512F"))
    image = push()
    assert cli("attach", image, "-", stdin=needs("AVX512F")).code == 0
    namespace.run("web", image)
    node = namespace.wait_bound("web")

    checked = cli("check", image)
    assert checked.code == 0
    assert checked.lines == [
        f"2 of 4 nodes are compatible with {image}.",
        "",
        "FITS COUNT NODES WHY",
        "yes 2 merged, own meets every rule",
        'no 1 old lacks cpu.cpuid AVX512F (rule "cpu")',
        "no 1 silent has no NodeFeature",
    ]
    assert (
        eligible(explain("web", "-o", "json")) == sandbox.admitted(namespace.pod("web")) == {"merged", "own"}
    )
    explained = explain("pod/web")
    assert explained.code == 0
    assert f"It is bound to {node}, which is compatible." in explained.lines


def test_a_held_pod_is_explained_by_image_set_and_rule(fleet, namespace, push, explain):
    fleet.add("a", features("AVX2"))
    fleet.add("b", features("AVX2"))
    image = push(
        spec(compatibility("AVX2", "AVX512F", tag="fast", weight=9), compatibility("AVX2", tag="slow"))
    )
    namespace.run("web", image, push(), annotations={TAGS_ANNOTATION: "fast"})
    event = namespace.wait_event("web", "NoCompatibleNodes")

    result = explain("web")
    assert result.code == 1
    assert {
        f"It waits: no node is compatible with {image}.",
        "Set fast, weight 9: met by 0 of 2 nodes with features",
        'Rule "cpu": met by 0',
        "It has no compatibility artifact.",
        f"NoCompatibleNodes {event}",
    } <= set(result.lines)
    checks = "needs cpu.cpuid AVX2 Exists|yes present a, b|needs cpu.cpuid AVX512F Exists|no absent a, b"
    assert checks in "|".join(result.lines)
    assert "Set slow" not in result.out
    assert cli("check", image, "--tags", "fast").code == 1
    assert cli("check", image).code == 0


@pytest.mark.profile(placement="Names")
def test_the_pods_own_constraints_are_told_apart_from_ours(fleet, namespace, push, explain):
    fleet.add("elsewhere", features("AVX2"), {"zone": "b"})
    namespace.run("web", push(needs("AVX2")), affinity=required(label_in("zone", "a")))
    namespace.wait_event("web", "NoCompatibleNodes")
    assert "no 1 elsewhere is excluded by the pod's own nodeSelector or affinity" in explain("web").lines

    fleet.add("first", features("AVX2"), {"zone": "a"})
    namespace.wait_bound("web")
    fleet.add("late", features("AVX2"), {"zone": "a"})
    result = explain("web")
    assert "no 1 elsewhere is excluded by the pod's own nodeSelector or affinity" in result.lines
    assert "no 1 late is compatible now, but not in the affinity that was written at release" in result.lines


def test_a_placed_pod_is_judged_by_what_was_checked_at_release(sandbox, fleet, namespace, push, explain):
    fleet.add("a", features("AVX2"))
    image = push(needs("AVX2"))
    namespace.run("web", image)
    namespace.wait_bound("web")
    sandbox.registry.attach(image, needs("AMXBF16"))
    push(needs("SHA"), name=image.partition("/")[2])
    assert explain("web").code == 0

    fleet.set_features("a", features())
    result = explain("web")
    assert result.code == 1
    assert f"It is bound to a, which is not compatible with {image}: it lacks cpu.cpuid AVX2." in result.lines


def test_an_image_that_cannot_be_read_is_the_reason(sandbox, namespace, push, explain):
    namespace.run("web", f"{sandbox.registry.address}/absent:v1", push("version: v9"))
    result = explain("web")
    assert result.code == 1
    assert "image not found" in result.out
    assert 'is invalid: spec: line 1: version: unknown version "v9"' in result.out


def test_thresholds_show_what_they_resolved_to(fleet, namespace, push, explain):
    for name, value in ("gold", "1000"), ("bronze", "900"), ("odd", "high"):
        fleet.add(name, features(), taints=[{"key": "sla", "value": value, "effect": "NoSchedule"}])
    namespace.run(
        "web", push(), annotations={TOLERATIONS_ANNOTATION: "[{key: sla, operator: Gt, value: 950}]"}
    )
    assert namespace.wait_bound("web") == "gold"
    result = explain("web")
    assert {
        "sla Gt 950",
        "tolerates 1000:NoSchedule on gold",
        "900:NoSchedule on bronze does not satisfy it",
    } <= set(result.lines)
    assert "Node odd has the taint sla=high:NoSchedule" in result.out


@pytest.mark.profile(nodeFeatureGroups=["chosen"])
def test_a_profiles_groups_narrow_the_nodes(sandbox, fleet, namespace, push, explain):
    fleet.add("member", features("AVX2"))
    fleet.add("outsider", features("AVX2"))
    image = push(needs("AVX2"))
    add_group(sandbox, cli("show", image, "--as-group", "-o", "json").data, "chosen", "member")
    namespace.run("web", image)
    assert namespace.wait_bound("web") == "member"
    assert "no 1 outsider is outside the profile's NodeFeatureGroups chosen" in explain("web").lines


def test_a_pod_outside_compatgates_scope_says_so(fleet, new_namespace, push):
    fleet.add("a", features("AVX2"))
    outside = new_namespace(enabled=False)
    outside.run("web", push(needs("AVX2")), schedulingGates=[{"name": "example.com/quota"}])
    result = cli("-n", outside.name, "explain", "web")
    assert "its namespace is not labelled compatgate.io/enabled=true" in result.out
    assert "gates that are not compatgate's: example.com/quota" in result.out
    missing = cli("explain", "absent", "-n", outside.name)
    assert (missing.code, missing.out) == (2, "")
    assert missing.err.endswith(f"error: namespace {outside.name} has no pod absent\n")


def test_drift_lists_a_pod_with_what_its_node_lacks(fleet, namespace, push):
    fleet.add("a", features("AVX2", "SHA"))
    for name, flag in ("web", "AVX2"), ("unharmed", "SHA"):
        namespace.run(name, push(needs(flag)))
        namespace.wait_bound(name)
    assert cli("drift", "-n", namespace.name, "-o", "json").data == {"pods": []}
    fleet.set_features("a", features("SHA"))
    namespace.wait_pod("web", lambda pod: DRIFT_LABEL in pod["metadata"]["labels"], "drift")
    note = namespace.wait_event("web", "NodeCompatibilityDrift")
    (line,) = (line for line in cli("drift").lines if line.startswith(namespace.name))
    assert line.startswith(f"{namespace.name} web a ")
    assert line.removeprefix(f"{namespace.name} web a ") in note
    assert cli("drift", "-n", "default").out == ""


def test_groups_tells_which_nodes_of_a_group_or_pool_differ(sandbox, fleet, push):
    for name, pool, raw in [
        ("a1", "a", features("AVX2")),
        ("a2", "a", features("AVX2")),
        ("a3", "a", features("AVX2", kernel="6.9.0")),
        ("b1", "b", features("AVX2")),
        ("b2", "b", features()),
    ]:
        raw["attributes"]["system.name"] = {"elements": {"nodename": name}}
        fleet.add(name, raw, {"pool": pool})
    add_group(sandbox, {"spec": {"featureGroupRules": []}}, "twins", "a1", "a2", "departed")
    assert cli("groups", "--pool-label", "pool").lines == [
        "KIND NAME AGREE COUNT NODES REMARKS",
        "group twins yes 2 a1, a2",
        "pool pool=a no 2 a1, a2",
        "1 a3 differs from a1 in kernel.version: full, minor",
        "pool pool=b no 1 b1",
        "1 b2 differs from b1 in cpu.cpuid: AVX2",
    ]
    judged = cli("groups", push(needs("AVX2")), "--pool-label", "pool", "-o", "json").data["groups"]
    assert [(g["name"], g["agree"], g["compatible"]) for g in judged] == [
        ("twins", True, 2),
        ("pool=a", True, 3),
        ("pool=b", False, 1),
    ]


def test_a_spec_can_be_tried_where_compatgate_is_not_installed(sandbox):
    assert not list(sandbox.client.items(NODES))
    result = cli("check", "--spec", "-", "--install-namespace", "default", stdin=needs("AVX2"))
    assert (result.code, result.out) == (1, "0 of 0 nodes are compatible with <stdin>.\n")
    assert "the default settings are assumed" in result.err
