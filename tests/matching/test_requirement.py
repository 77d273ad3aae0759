import pytest

from compatgate import parse_spec
from compatgate.matching.evaluate import judge
from compatgate.matching.features import read_features
from compatgate.matching.requirement import Requirement
from sandbox.objects import compatibility, spec
from tests.spec.specs import any_of, cpu, needs, node, rule, spec_of, term

TAGGED = {"*": parse_spec(spec(compatibility("AVX2", tag="fast")))}
ZONE = term("node.label", "zone", "In", "a")


def test_keys_are_those_that_stored_labels_and_records_have():
    assert Requirement.of(TAGGED, ["fast"]).key == "2cd7e18dc565e85b4b6adbb388b44d83"
    assert Requirement.of(TAGGED).key == "71ede9c75d40807ee493ec29959e008d"
    assert Requirement.of(TAGGED, inferred=True) != Requirement.of(TAGGED)


def test_tags_that_no_set_has_make_no_new_requirement():
    assert Requirement.of(TAGGED, ["fast", "x"]) == Requirement.of(TAGGED, ["fast"])
    assert Requirement.of(TAGGED, ["x"]) == Requirement.of(TAGGED, ["y", "z"]) != Requirement.of(TAGGED)


@pytest.mark.parametrize(
    ("keys", "platform", "key"),
    [
        ("linux/amd64 */amd64 *", "linux/amd64", "linux/amd64"),
        ("linux/amd64 */amd64 *", "windows/amd64", "*/amd64"),
        ("linux/amd64 */amd64 *", "linux/arm64", "*"),
        ("linux/amd64 */amd64 *", "", "*"),
        ("linux/amd64 */amd64", "linux/arm64", None),
        ("linux/amd64 */amd64", "", None),
    ],
)
def test_the_most_specific_key_governs_a_platform(keys, platform, key):
    assert Requirement.of(dict.fromkeys(keys.split())).key_for(platform) == key


UNLESS_B = [rule(cpu("B"), vars={"b": "1"}), rule(term("rule.matched", "b", "DoesNotExist"), ZONE)]


@pytest.mark.parametrize(
    ("rules", "features", "labels", "declared", "inferred"),
    [
        ([rule(cpu("A"))], node("A"), {}, True, True),
        ([rule(cpu("A"))], node("B"), {}, False, False),
        ([rule(cpu("A"))], node(), {}, False, True),
        ([rule(cpu("A"))], None, {}, False, True),
        ([rule()], None, {}, False, True),
        ([rule(ZONE)], None, {"zone": "a"}, True, True),
        ([rule(ZONE)], None, {"zone": "b"}, False, False),
        ([rule(ZONE)], node("A"), None, False, True),
        ([rule(ZONE, cpu("A"))], None, {"zone": "a"}, False, True),
        ([rule(ZONE, cpu("A"))], None, {}, False, False),
        ([any_of(ZONE, cpu("A"))], None, {"zone": "a"}, True, True),
        (UNLESS_B, None, {"zone": "a"}, False, True),
        (UNLESS_B, node("B"), {"zone": "a"}, False, False),
        (
            [rule(term("gpu.nvidia", "compute"))],
            None,
            {"nvidia.com/cuda.runtime-version.full": "12.8"},
            False,
            True,
        ),
        ([rule(cpu("A"), varsTemplate="no equals sign")], node("A"), {}, False, True),
    ],
)
def test_a_declared_requirement_needs_a_known_fit_and_an_inferred_one_no_known_failure(
    rules, features, labels, declared, inferred
):
    specs, read = {"*": spec_of(needs(*rules))}, features and read_features(features)
    verdicts = [judge(Requirement.of(specs, inferred=each), "", read, labels) for each in (False, True)]
    assert [verdict.compatible for verdict in verdicts] == [declared, inferred]


@pytest.mark.parametrize(
    ("sets", "needed"),
    [
        ([], False),
        ([[ZONE, term("gpu.nvidia", "cuda")]], False),
        ([[ZONE], [cpu("A")]], False),
        ([[ZONE, cpu("A")]], True),
        ([[term("local.label", "x")]], True),
        ([[]], True),
    ],
)
def test_nfd_is_needed_only_if_no_set_can_be_met_by_labels(sets, needed):
    specs = {"linux/amd64": spec_of(*(needs(rule(*terms)) for terms in sets)) if sets else None}
    assert Requirement.of(specs).needs_nfd == needed
    assert not Requirement.of(specs, inferred=True).needs_nfd
