import pytest

from compatgate.placement.nodes import Node, Taint, Toleration, tolerations_of


@pytest.mark.parametrize(
    ("operator", "limit", "value", "tolerated"),
    [
        ("Gt", "950", "990", True),
        ("Gt", "950", "1000", True),
        ("Gt", "950", "950", False),
        ("Gt", "950", "99", False),
        ("Lt", "950", "99", True),
        ("Lt", "950", "950", False),
        ("Lt", "950", "990", False),
        ("Gt", "-1", "0", True),
        ("Gt", "0", "9223372036854775807", True),
        ("Gt", "0", "9223372036854775808", False),
        ("Gt", "950", "0990", False),
        ("Gt", "0950", "990", False),
        ("Gt", "+950", "990", False),
        ("Gt", "-0", "990", False),
        ("Gt", "950", "990.5", False),
        ("Gt", "950", "1_000", False),
        ("Lt", "950", "", False),
        ("Lt", "950", "high", False),
        ("Equal", "990", "990", True),
        ("Equal", "990", "0990", False),
        ("Exists", "", "990", True),
        ("SemverGt", "1.0.0", "2.0.0", False),
    ],
)
def test_a_toleration_compares_values_as_the_scheduler_does(operator, limit, value, tolerated):
    assert Toleration("sla", operator, limit, "").tolerates(Taint("sla", value, "NoSchedule")) is tolerated


@pytest.mark.parametrize(
    ("key", "effect", "accepted"),
    [("sla", "NoSchedule", True), ("sla", "NoExecute", False), ("x", "", False)],
)
def test_a_comparison_opens_a_node_only_for_its_own_key_and_effect(key, effect, accepted):
    pod = {"spec": {"tolerations": [{"key": key, "operator": "Gt", "value": "950", "effect": effect}]}}
    node = Node("gold", {}, taints=(Taint("sla", "990", "NoSchedule"),))
    assert node.accepts(tolerations_of(pod)) is accepted
    assert node.would_accept(tolerations_of(pod)) is accepted
