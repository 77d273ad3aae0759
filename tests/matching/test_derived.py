import pytest

from compatgate import evaluate
from compatgate.matching.facts import NodeFacts
from compatgate.matching.features import FeatureStore, read_features
from tests.spec.specs import needs, node, rule, spec_of, term

V2 = "CMOV SSE SSE2 CX16 LAHF POPCNT SSE3 SSSE3 SSE4 SSE42"
V3 = f"{V2} AVX AVX2 BMI1 BMI2 F16C FMA3 LZCNT MOVBE"
V4 = f"{V3} AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL"


def gfd(text):
    return {f"nvidia.com/{key}": value for key, _, value in (each.partition("=") for each in text.split())}


@pytest.mark.parametrize(
    ("flags", "levels"),
    [
        ("ASIMD ATOMICS", ""),
        ("CMOV SSE SSE2 SSE3 CX16", "1"),
        (f"{V2} AVX", "12"),
        (V3, "123"),
        (V4, "1234"),
        (V4.replace("MOVBE", ""), "12"),
        (f"{V4} X86_64_V1 X86_64_V2", "12"),
    ],
)
def test_x86_levels_are_derived_unless_nfd_publishes_them(flags, levels):
    for read in (read_features, FeatureStore().read):
        found = read(node(flags)).elements("cpu.cpuid").flags
        assert "".join(sorted(flag[-1] for flag in found if flag.startswith("X86_64_V"))) == levels


@pytest.mark.parametrize(
    ("labels", "versions"),
    [
        (
            "cuda.driver-version.full=570.86.15 cuda.runtime-version.full=12.8 gpu.compute.major=8 "
            "gpu.compute.minor=6 cuda.driver.major=1 cuda.driver.minor=1",
            {"driver": "570.86.15", "cuda": "12.8", "compute": "8.6"},
        ),
        (
            "cuda.driver.major=455 cuda.driver.minor=06 cuda.driver.rev= cuda.runtime.major=11 "
            "cuda.runtime.minor=1",
            {"driver": "455.06", "cuda": "11.1"},
        ),
        ("cuda.driver-version.full=unknown gpu.compute.major=8", None),
        ("gpu.present=true", None),
    ],
)
def test_gpu_versions_come_from_whichever_keys_exist_wherever_they_are(labels, versions):
    in_file = read_features(node(None, {"local.label": gfd(labels)}))
    for facts in (NodeFacts.of("", None, gfd(labels)), NodeFacts.of("", in_file, {})):
        elements = facts.elements("gpu.nvidia")
        assert (elements and elements.attributes) == versions


def test_a_nodefeature_outranks_the_labels_that_were_copied_from_it():
    features = read_features(node(None, {"local.label": gfd("cuda.runtime.major=11 cuda.runtime.minor=4")}))
    labels = gfd("cuda.runtime-version.full=12.8 gpu.compute.major=9 gpu.compute.minor=0")
    assert NodeFacts.of("", features, labels).elements("gpu.nvidia").attributes == {
        "cuda": "11.4",
        "compute": "9.0",
    }


@pytest.mark.parametrize(
    ("least", "met"), [("455.06", True), ("455.5", True), ("455.23.04", False), ("460", False)]
)
def test_a_driver_compares_as_a_version(least, met):
    spec = spec_of(needs(rule(term("gpu.nvidia", "driver", "Ge", least, type="version"))))
    assert evaluate(spec, {}, labels=gfd("cuda.driver-version.full=455.06")).compatible == met


def test_a_nodes_own_labels_count_and_not_what_a_nodefeature_claims_of_them():
    spec, claimed = (
        spec_of(needs(rule(term("node.label", "zone")))),
        node(None, {"node.label": {"zone": "a"}}),
    )
    assert evaluate(spec, claimed).compatible
    assert not evaluate(spec, claimed, labels={}).compatible
