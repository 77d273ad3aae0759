import json

import pytest

from compatgate.spec import cpu_flags
from compatgate.spec.coercion import coerced
from compatgate.spec.lint import MAX_WARNINGS, lint
from tests.spec.specs import any_of, cpu, document, needs, rule, term, with_expression, with_rules

VERSIONS = "{{{a}: {{op: {op}, value: ['5']}}, {b}: {{op: {op}, value: ['8']}}}}"


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        (with_expression("x: {op: In, value: [0300]}"), 8, 'unquoted 0300 as 192; write "0300"'),
        (with_expression("1e04: {op: Exists}"), 8, "unquoted 1e04 as 10000"),
        (with_expression("x: {op: In, value: Intel}"), 8, 'write ["Intel"]'),
        (with_expression("x: {op: exists}"), 8, 'write "Exists"'),
        (with_expression("x: {op: In, value: [Amazon\xa0EC2]}"), 8, "invisible character"),
        (with_expression("'x ': {op: Exists}"), 8, "outer space"),
        (with_expression("x: {}"), 8, "always true"),
        (with_expression("x: {op: In, value: [null]}"), 8, "a null"),
        (with_expression("x: {op: In, value: [a], type: version}"), 8, "use type"),
        (with_expression("x: {op: GeLe, value: [v6, v5], type: version}"), 8, "no version is in this range"),
        (with_expression("x: {op: Exists, <<: {op: IsTrue}}"), 8, "move the <<"),
        (with_expression("x: {op: Exists}").replace("- rules", '- weight: "10"\n  rules'), 3, "write 10"),
        (with_expression("x: {op: Exists}").replace("- rules", "- weight: 010\n  rules"), 3, "leading zeros"),
        (with_expression("x: {op: Exists}", "kernel.loadedmodules"), 6, '"kernel.loadedmodule"?'),
        (with_expression("x: {op: Exists}", "cpu.id"), 6, '"cpu.cpuid"?'),
        (with_expression("x: {op: Exists}", "gpu"), 6, "domain.feature"),
        (with_expression("vfio-pci: {op: Exists}", "kernel.loadedmodule"), 8, 'write "vfio_pci"'),
        (with_expression("kvm: {op: IsTrue}", "kernel.loadedmodule"), 8, "use Exists"),
        (with_expression("CONFIG_BPF: {op: Exists}", "kernel.config"), 8, 'write "BPF"'),
        (with_expression("avx2: {op: Exists}", "cpu.cpuid"), 8, 'write "AVX2"'),
        (with_expression("vendor: {op: In, value: ['10DE']}", "pci.device"), 8, "lower-case hex"),
        (with_expression("gpu: {op: Exists}", "rule.matched"), 8, 'no earlier rule of this set sets "gpu"'),
        (
            with_rules(
                "- matchFeatures:\n  - feature: kernel.loadedmodule\n    matchName: {op: In, value: [a-b]}"
            ),
            6,
            'write "a_b"',
        ),
        (with_expression("AVX2: {op: IsTrue}", "cpu.cpuid"), 8, "use Exists"),
        (with_expression("AVX521F: {op: Exists}", "cpu.cpuid"), 8, 'did you mean "AVX512F"?'),
        (with_expression("smep: {op: Exists}", "cpu.cpuid"), 8, "`compatgate features cpuid` lists"),
        (with_expression("{AVX2: {op: Exists}, AES: {op: Exists}}", "cpu.cpuid"), 7, 'write "AESNI"'),
        (with_expression("{AVX2: {op: Exists}, SVE: {op: Exists}}", "cpu.cpuid"), 7, "matchAny item"),
        (with_expression("BPF: {op: IsTrue}", "kernel.config"), 8, '"y" or "m"'),
        (with_expression("BPF: {op: In, value: ['n']}", "kernel.config"), 8, "DoesNotExist"),
        (with_expression("sgx.enabled: {op: IsFalse}", "cpu.security"), 8, "use DoesNotExist"),
        (with_expression("vendor_id: {op: In, value: [GenuineIntel]}", "cpu.model"), 8, 'mean "Intel"?'),
        (with_expression("vendor_id: {op: InRegexp, value: [^Genuine]}", "cpu.model"), 8, "holds Intel, AMD"),
        (with_expression("enabled: {op: In, value: ['yes']}", "kernel.selinux"), 8, "holds true, false"),
        (with_expression("enabled: {op: Gt, value: ['0']}", "memory.hugepages"), 8, "holds true, false"),
        (with_expression("major: {op: In, value: ['5.15']}", "kernel.version"), 8, "whole number"),
        (with_expression("full: {op: Ge, value: ['5']}", "kernel.version"), 8, "add type: version"),
        (with_expression("vendor: {op: IsTrue}", "pci.device"), 8, "use In"),
        (with_expression("vendor: {op: Exists}", "cpu.model"), 8, 'did you mean "vendor_id"?'),
        (with_expression("patch: {op: Exists}", "kernel.version"), 8, "it has full, major, minor, revision"),
        (with_expression("hugepages-2MB: {op: Exists}", "memory.hugepages"), 8, '"hugepages-2Mi"?'),
        (with_expression("pool: {op: Exists}", "node.label"), 6, "NFD's own client"),
        (with_expression("cuda: {op: Exists}", "gpu.nvidia"), 6, "NFD's own client"),
        (with_expression("nvidia.com/gpu.count: {op: Exists}", "local.label"), 6, "NFD's own client"),
        (
            with_expression(VERSIONS.format(a="major", b="minor", op="Ge"), "kernel.version"),
            8,
            'so 6.0 fails; write full: {op: Ge, value: ["5.8"], type: version}',
        ),
        (
            with_expression(
                VERSIONS.format(a="VERSION_ID.major", b="VERSION_ID.minor", op="Le"), "system.osrelease"
            ),
            8,
            'so 4.9 fails; write VERSION_ID: {op: Le, value: ["5.8"], type: version}',
        ),
        (with_rules("- name: nothing"), 4, "matches every node"),
        (with_rules("- varsTemplate: a=b"), 4, "never runs"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_doubtful_spec_gets_one_warning_with_its_line_and_fix(text, line, advice):
    (finding,) = lint(text, "spec")
    assert (finding.severity, finding.line) == ("warning", line)
    assert advice in finding.message


@pytest.mark.parametrize(
    "text",
    [
        with_expression('x: {op: In, value: ["0300", 8086, 5.15, 15b3, True, 1.2.3]}'),
        with_expression("aesni-intel: {op: Exists}", "kernel.enabledmodule"),
        with_expression("AVX2: {op: Exists}", "CPU.cpuid"),
        with_expression("x: {op: Exists}", "nvidia.gpu"),
        with_expression("my-feature: {op: Exists}", "local.label"),
        with_expression("AVX10_VERSION: {op: Ge, value: ['1']}", "cpu.cpuid"),
        with_expression("{X86_64_V3: {op: Exists}, SVE: {op: DoesNotExist}}", "cpu.cpuid"),
        with_expression("{AES: {op: Exists}, ASIMD: {op: Exists}}", "cpu.cpuid"),
        with_expression("VFPv4: {op: Exists}", "cpu.cpuid"),
        with_expression("{major: {op: In, value: ['5']}, minor: {op: Ge, value: ['8']}}", "kernel.version"),
        with_rules(
            "- matchAny:\n"
            "  - matchFeatures: [{feature: kernel.version, matchExpressions: "
            "{major: {op: Ge, value: [6]}}}]\n"
            "  - matchFeatures: [{feature: kernel.version, matchExpressions: "
            + VERSIONS.format(a="major", b="minor", op="Ge")
            + "}]"
        ),
        json.dumps(document(needs(rule(cpu("AVX"), vars={"a": "1"}), rule(term("rule.matched", "a"))))),
    ],
    ids=lambda text: "",
)
def test_what_nfd_reads_alike_gets_no_warning(text):
    assert lint(text, "spec") == []


@pytest.mark.parametrize(
    ("typed", "published"),
    {
        "SSE4_2": "SSE42",
        "sse4_2": "SSE42",
        "sse4.2": "SSE42",
        "-msse4.1": "SSE4",
        "sse4_1": "SSE4",
        "FMA": "FMA3",
        "AVX512": "AVX512F",
        "AVX512_VNNI": "AVX512VNNI",
        "AVX-512F": "AVX512F",
        "pni": "SSE3",
        "pclmulqdq": "CLMUL",
        "sha_ni": "SHA",
        "abm": "LZCNT",
        "lahf_lm": "LAHF",
        "bmi": "BMI1",
        "rdrnd": "RDRAND",
        "amx-tile": "AMXTILE",
        "aes": "AESNI",
        "AES-NI": "AESNI",
        "x86-64-v3": "X86_64_V3",
        "-march=x86-64-v2": "X86_64_V2",
        "cpu-cpuid.AVX2": "AVX2",
        "NEON": "ASIMD",
        "neon": "ASIMD",
        "+lse": "ATOMICS",
        "dotprod": "ASIMDDP",
        "vfpv4": "VFPv4",
    }.items(),
)
def test_another_spelling_of_a_cpu_flag_leads_to_nfds(typed, published):
    (finding,) = lint(json.dumps(document(needs(rule(cpu(typed))))))
    assert f'write "{published}"' in finding.message


def test_every_flag_that_is_advised_exists_and_is_clean():
    for architecture, spellings in cpu_flags._SPELLINGS.items():
        assert set(spellings.values()) <= cpu_flags.FLAGS[architecture]
    terms = map(cpu, sorted(cpu_flags.ALL_FLAGS - {"NEON"}))
    assert lint(json.dumps(document(needs(any_of(*terms))))) == []


def test_vars_that_would_leak_in_nfd_are_pointed_out():
    reader = rule(term("rule.matched", "a"))
    text = json.dumps(document(needs(any_of(cpu("AVX"), vars={"a": "1"}), reader), needs(reader)), indent=1)
    first, second = lint(text, "spec")
    assert "even if no matchAny item holds" in first.message
    assert "from an earlier set" in second.message


def test_an_error_comes_with_the_warnings_before_it():
    findings = lint(with_expression("x: {op: exists}\n      z: {op: Nope}"), "spec")
    assert [(finding.severity, finding.line) for finding in findings] == [("warning", 8), ("error", 9)]
    assert findings[1].field.endswith("matchExpressions.z.op")


def test_warnings_are_capped_and_say_so():
    findings = lint(
        with_expression(f"x: {{op: In, value: [{', '.join(f'{n}.10' for n in range(999))}]}}"), "spec"
    )
    assert len(findings) == MAX_WARNINGS + 1
    assert "more warnings" in findings[-1].message


@pytest.mark.parametrize(
    ("typed", "read"),
    {
        "0200": "128",
        "5.10": "5.1",
        "y": "true",
        "Off": "false",
        "1e04": "10000",
        "0x10": "16",
        "0108": "108",
        "1_000": "1000",
        "+5": "5",
        "22.04": "22.04",
        "6.0": "6",
        "1e10": "1e+10",
        "1e99": "+Inf",
        "1e999": "1e999",
        "0": "0",
        "10de": "10de",
        "-": "-",
        "0.0": "0",
    }.items(),
)
def test_nfds_reading_of_an_unquoted_scalar(typed, read):
    assert coerced(typed) == read


def test_a_split_version_that_an_alias_repeats_is_reported_once():
    versions = VERSIONS.format(a="major", b="minor", op="Ge")
    rules = f"- &r {{matchFeatures: [&t {{feature: kernel.version, matchExpressions: {versions}}}]}}"
    (finding,) = lint(with_rules(f"{rules}\n- *r\n- matchAny: [{{matchFeatures: [*t]}}]"))
    assert "6.0 fails" in finding.message
