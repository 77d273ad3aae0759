import pytest

from compatgate.spec.architectures import foreign_need
from tests.spec.specs import any_of, cpu, needs, rule, spec_of, term


@pytest.mark.parametrize(
    ("sets", "need"),
    [
        ([needs(rule(term("kernel.config", "BPF")), rule(cpu("AVX2")))], "AVX2"),
        ([needs(any_of(cpu("AVX2"), cpu("SSE42")))], "AVX2"),
        ([needs(rule(term("cpu.model", "vendor_id", "In", "Intel")))], "a CPU by Intel"),
        ([needs(rule({"feature": "cpu.cpuid", "matchName": {"op": "In", "value": ["AVX", "SSE"]}}))], "AVX"),
        ([needs(any_of(cpu("AVX2"), cpu("ASIMD")))], None),
        ([needs(rule(cpu("AVX2"))), needs(rule(cpu("SVE")))], None),
        ([needs(rule(term("cpu.cpuid", "AVX2", "DoesNotExist")))], None),
        ([needs(rule(cpu("AVX2"), vars={"x": "1"}), rule(term("rule.matched", "x", "DoesNotExist")))], None),
    ],
    ids=range(8),
)
def test_only_a_need_that_every_way_has_rules_out_an_architecture(sets, need):
    assert foreign_need(spec_of(*sets), "arm64") == need
    assert foreign_need(spec_of(*sets), "amd64") is None
