"""Threshold tolerations, with the real scheduler."""

import json

import pytest

from compatgate.kube.errors import ApiError
from compatgate.names import STATE_LABEL, TOLERATIONS_ANNOTATION
from sandbox.objects import features, needs
from sandbox.waiting import wait_for

KEY = "example.com/level"


def taint(value, effect="NoSchedule"):
    return [{"key": KEY, "value": value, "effect": effect}]


def threshold(operator, value, **fields):
    return {
        TOLERATIONS_ANNOTATION: json.dumps([{"key": KEY, "operator": operator, "value": value, **fields}])
    }


def added(pod):
    return [toleration for toleration in pod["spec"]["tolerations"] if toleration["key"] == KEY]


def values(pod):
    return {toleration["value"] for toleration in added(pod)}


@pytest.mark.parametrize(
    ("operator", "bound", "levels", "expected"),
    [
        ("Gt", "950", ["949", "950", "951", "1000"], {"951", "1000"}),
        ("Lt", "950", ["949", "950", "951", "1000"], {"949"}),
        ("SemverGt", "1.9.5", ["v1.10.0", "1.9.5", "v1.9"], {"v1.10.0"}),
        ("SemverLt", "v1.10", ["v1.10.0", "1.9.5", "1.10.0-rc.1"], {"1.9.5", "1.10.0-rc.1"}),
        ("SemverEq", "1.10", ["v1.10.0", "1.1.0", "1.10.0-rc.1"], {"v1.10.0"}),
    ],
)
def test_pods_go_to_just_the_nodes_beyond_the_threshold(
    fleet, namespace, push, operator, bound, levels, expected
):
    image = push()
    for number, level in enumerate(levels):
        fleet.add(f"n{number}", None, {"level": level}, taint(level))
    for number, level in enumerate(levels):
        namespace.run(
            f"p{number}", image, annotations=threshold(operator, bound), nodeSelector={"level": level}
        )
    for number, level in enumerate(levels):
        if level in expected:
            assert namespace.wait_bound(f"p{number}") == f"n{number}"
        else:
            namespace.wait_event(f"p{number}", "FailedScheduling", "untolerated taint")
        assert values(namespace.pod(f"p{number}")) == expected


@pytest.mark.parametrize("effect", ["NoSchedule", "PreferNoSchedule", "NoExecute"])
def test_an_effect_tolerates_only_its_own_taints(fleet, namespace, push, effect):
    for level, each in enumerate(["NoSchedule", "PreferNoSchedule", "NoExecute"], 1):
        fleet.add(each.lower(), None, taints=taint(str(level), each))
    own = {"key": "mine", "operator": "Exists"}
    namespace.run("app", push(), annotations=threshold("Gt", "0", effect=effect), tolerations=[own])
    assert namespace.wait_bound("app") == effect.lower()
    pod = namespace.pod("app")
    assert [(t["operator"], t["effect"]) for t in added(pod)] == [("Equal", effect)]
    assert pod["spec"]["tolerations"][0] == own


def test_a_pod_is_released_with_no_satisfying_taint_and_gains_one_that_appears_later(fleet, namespace, push):
    fleet.add("low", None, taints=taint("900"))
    namespace.run("app", push(), annotations=threshold("Gt", "950"))
    pod = namespace.wait_released("app")
    assert (added(pod), pod["metadata"]["labels"][STATE_LABEL]) == ([], "unconstrained")
    namespace.wait_event("app", "FailedScheduling")
    fleet.add("high", None, taints=taint("1000"))
    assert namespace.wait_bound("app") == "high"


def test_a_running_pod_gains_later_values_for_noexecute_only(fleet, namespace, push):
    fleet.add("home", None)
    image = push()
    namespace.run("any", image, annotations=threshold("Gt", "950"))
    namespace.run(
        "timed", image, annotations=threshold("Gt", "950", effect="NoExecute", tolerationSeconds=600)
    )
    namespace.wait_all_bound(2)
    fleet.add("elsewhere", None, taints=taint("960"))
    fleet.add("empty", None, taints=taint("970", "NoExecute"))
    assert values(namespace.wait_pod("any", added, "gain a toleration")) == {"970"}
    assert added(namespace.wait_pod("timed", added, "gain a toleration")) == [
        {"key": KEY, "operator": "Equal", "value": "970", "effect": "NoExecute", "tolerationSeconds": 600}
    ]

    namespace.run("intolerant", image, nodeName="home")
    fleet.patch("home", {"spec": {"taints": taint("970", "NoExecute")}})
    wait_for(lambda: "intolerant" not in namespace.bindings(), "Kubernetes to act on the taint")
    assert namespace.bindings() == {"any": "home", "timed": "home"}


def test_an_unparsable_taint_is_not_tolerated_and_is_named(fleet, namespace, push):
    fleet.add("odd", None, taints=taint("0999"))
    fleet.add("fine", None, taints=taint("999"))
    namespace.run("app", push(), annotations=threshold("Gt", "950"))
    assert f"Node odd has the taint {KEY}=0999:NoSchedule" in namespace.wait_event("app", "InvalidToleration")
    assert namespace.wait_bound("app") == "fine"
    assert values(namespace.pod("app")) == {"999"}


def test_thresholds_and_an_images_requirement_hold_together(sandbox, fleet, namespace, push):
    fleet.add("unfit", features(), taints=taint("990"))
    fleet.add("too-low", features("AVX2"), taints=taint("900"))
    fleet.add("right", features("AVX2"), taints=taint("990"))
    namespace.run("app", push(needs("AVX2")), annotations=threshold("Gt", "950"))
    assert namespace.wait_bound("app") == "right"
    pod = namespace.pod("app")
    assert sandbox.admitted(pod) == {"too-low", "right"}
    if sandbox.plane.version >= (1, 34):  # Before that, a pod has no generation.
        assert pod["metadata"]["generation"] == 2, "one patch"


def test_a_malformed_annotation_is_rejected_with_the_entry_and_the_fault(namespace, push):
    with pytest.raises(ApiError, match=r"entry 1: value '95\.5' is not a canonical 64-bit decimal"):
        namespace.run("app", push(), annotations=threshold("Gt", "95.5"))


@pytest.mark.profile(thresholdTolerations={"keys": [KEY], "maxAdded": 2})
def test_a_profile_limits_the_keys_and_the_number_added(fleet, namespace, push):
    for level in "123":
        fleet.add(
            f"n{level}", None, taints=[*taint(level), {"key": "other", "value": "5", "effect": "NoSchedule"}]
        )
    both = f"- {{key: {KEY}, operator: Gt, value: 0}}\n- {{key: other, operator: Gt, value: 0}}"
    namespace.run("app", push(), annotations={TOLERATIONS_ANNOTATION: both})
    namespace.wait_event("app", "InvalidToleration", "Reached the cap of 2")
    namespace.wait_event("app", "InvalidToleration", "other Gt 0 is ignored")
    pod = namespace.pod("app")
    assert values(pod) == {"1", "2"}
    assert "other" not in [toleration["key"] for toleration in pod["spec"]["tolerations"]]
