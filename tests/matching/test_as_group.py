import json
import random

import pytest

from compatgate import evaluate
from compatgate.matching.as_group import NoEquivalentGroup, as_group
from tests.matching.generators import random_features, random_sets
from tests.spec.specs import any_of, cpu, needs, rule, spec_of, term


def test_a_set_becomes_one_rule_with_its_alternatives_multiplied_out():
    a, b, c, d, e = ({"feature": f"acme.{name}"} for name in "abcde")
    assert as_group(spec_of(needs(rule(a), any_of(b, c), any_of(d, e), tag="fast")), "app") == {
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": "NodeFeatureGroup",
        "metadata": {"name": "app"},
        "spec": {
            "featureGroupRules": [
                {
                    "name": "set 1 (fast)",
                    "matchFeatures": [a],
                    "matchAny": [{"matchFeatures": pair} for pair in ([b, d], [b, e], [c, d], [c, e])],
                }
            ]
        },
    }


@pytest.mark.parametrize("seed", range(4))
def test_a_node_matches_a_rule_of_the_group_exactly_if_it_meets_the_spec(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(25):
        spec = spec_of(*random_sets(rng, with_vars=False))
        tags = rng.choice(((), spec.tags[:1]))
        rules = as_group(spec, "g", tags)["spec"]["featureGroupRules"]
        assert '"op": ""' not in json.dumps(rules)
        any_rule = spec_of(*map(needs, rules))
        for features in (random_features(rng) for _ in range(8)):
            compatible = evaluate(spec, features, tags).compatible
            assert evaluate(any_rule, features).compatible == compatible
            outcomes.add(compatible)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("only", "why"),
    [
        (needs(rule(vars={"a": "1"}), rule(term("rule.matched", "a"))), "reads rule.matched.*ORs"),
        (needs(rule(cpu("A"), varsTemplate="a=1")), "has a varsTemplate"),
        (needs(*[any_of(cpu("A"), cpu("B"))] * 40), "over 5,000 terms"),
        (needs(rule(term("gpu.nvidia", "cuda"))), "nfd-master does not know gpu.nvidia"),
        (needs(rule(), tag="fast"), "no set is tagged gpu; the spec's tags are fast"),
    ],
)
def test_it_says_why_there_is_no_group(only, why):
    with pytest.raises(NoEquivalentGroup, match=why):
        as_group(spec_of(only), "g", ["gpu"])
