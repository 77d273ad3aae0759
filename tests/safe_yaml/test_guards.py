"""Each guard, through every entry point that reads YAML."""

from contextlib import chdir
from pathlib import Path

import pytest

from compatgate import SpecError, parse_spec
from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.feature_files import read_candidates
from compatgate.cli.inputs.manifests import read_manifests
from compatgate.config.load import ConfigError, parse_config
from compatgate.placement.thresholds.parse import ThresholdError, parse_thresholds


def read_annotation(data):
    return parse_thresholds(data.decode())


def read_manifest(data):
    Path("file").write_bytes(data)
    return read_manifests(["file"], "default").pods


def read_features(data):
    Path("file").write_bytes(data)
    return read_candidates(["file"], None)


READERS = {
    "spec": (parse_spec, SpecError),
    "config": (parse_config, ConfigError),
    "annotation": (read_annotation, ThresholdError),
    "manifest": (read_manifest, CommandError),
    "features": (read_features, CommandError),
}
STRICT = ("spec", "config", "annotation")
FILES = ("spec", "config", "manifest", "features")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path):
    with chdir(tmp_path):
        yield


def repeated(first, step, times):
    """Return a chain of anchors, in which each `@` of `step` is an alias of the one before."""
    links = (f"a{n + 1}: &a{n + 1} {step.replace('@', f'*a{n}')}\n" for n in range(times))
    return f"a0: &a0 {first}\n{''.join(links)}"


# The input, the line that the refusal names, what it says, and who refuses.
GUARDS = {
    "flow nesting": ("[" * 100, 1, "nested deeper than the limit", READERS),
    "block nesting": ("- " * 8000, 1, "nested deeper than the limit", READERS),
    "nesting by aliases": (repeated("[x]", "[[@]]", 40), None, "nested deeper than the limit", READERS),
    "alias bomb": (repeated("[x]", "[@, @, @, @]", 28), None, "aliases expand past", READERS),
    "merge bomb": (repeated("{a: b}", "{<<: [@, @, @, @]}", 28), None, "aliases expand past", READERS),
    "text bomb": (repeated("x" * 9000, "[@, @]", 19), None, "aliases expand past", READERS),
    "alias of itself": ("a: b\nc: &c [*c]", 2, 'no finished anchor is named "c"', READERS),
    "merge of a scalar": ("a: b\n<<: c", 2, "<< takes a mapping", READERS),
    "key that is a mapping": ("a: b\nc: {{ d }}", 2, "quote a value that starts with {{", READERS),
    "tag directives": ("".join(f"%TAG !{n}! a\n" for n in range(101)) + "---\n", None, "%TAG", READERS),
    "control character": ("a: \u00e9\u00e9\u00e9\nb: \a\nc: d", 2, "holds a control character", READERS),
    "tab": ("a:\n\tb: c", 2, "indent with spaces, not tabs", READERS),
    "Markdown fence": ("```yaml\na: b\n```", 1, "remove the Markdown fence on line 1", READERS),
    "duplicate key": ("a: b\na: c", 2, 'duplicate key "a", first on line 1', STRICT),
    "duplicate key in JSON": ('[{"a": 1,\n"a": 2}]', 2, 'duplicate key "a", first on line 1', STRICT),
    "second document": ("a: b\n---\na: c", 2, "a second YAML document starts here", STRICT),
    "missing ---": ("kind: A\nkind: B", 2, "a second object begins", ("manifest", "features")),
    "Python tag": ("a: b\nc: !!python/name:os.getcwd", 2, "unknown YAML tag", ("spec", "config", "manifest")),
    "text against its tag": ("a: b\nc: !!bool d", 2, "not a valid YAML bool", ("config", "manifest")),
    "Latin-1": (b"a: b\nc: \xe9t\xe9", 2, "save it as UTF-8", FILES),
    "a mebibyte and a byte": ("#" * (1 << 20) + "\n", None, "the limit of 1 MiB", ("spec", "config")),
    "long annotation": ("[" + " " * 16_383 + "]", None, "longer than 16384 characters", ("annotation",)),
}


@pytest.mark.parametrize(
    ("case", "reader"), [(case, reader) for case, (*_, readers) in GUARDS.items() for reader in readers]
)
def test_a_guard_refuses_with_the_line_and_a_hint(case, reader):
    data, line, message, _ = GUARDS[case]
    read, refusal = READERS[reader]
    with pytest.raises(refusal) as error:
        read(data if isinstance(data, bytes) else data.encode())
    assert message in str(error.value)
    if line:
        assert f"line {line}: " in str(error.value) or f":{line}: " in str(error.value)


def test_a_configuration_types_its_scalars_by_yaml_1_1():
    config = parse_config("controller: {workers: 0x10, nodeLabels: {enabled: no}, evictions:}")
    assert (config.controller.workers, config.controller.node_labels.enabled) == (16, False)


def test_an_annotation_keeps_its_scalars_as_written():
    (threshold,) = parse_thresholds("[{key: True, operator: SemverGt, value: 1.10, effect:}]")
    assert (threshold.key, threshold.value, threshold.effect) == ("True", "1.10", "")


def test_an_annotation_in_json_may_hold_tabs():
    assert parse_thresholds('[\n\t{"key": "k", "operator": "Gt", "value": 1}]')[0].value == "1"


def test_a_manifest_may_repeat_a_label_as_charts_do():
    (workload,) = read_manifest(b"""
        kind: Pod
        metadata:
          name: p
          labels: {<<: [{a: first, b: first}, {a: second}], <<: {b: last}, c: 1, c: 1.10, d: True, e: ~}
        spec: {containers: [{image: app}]}
    """)
    labels = workload.template["metadata"]["labels"]
    assert labels == {"a": "first", "b": "last", "c": "1.10", "d": "True", "e": ""}


def test_a_feature_file_follows_merges_and_keeps_leading_zeros():
    (node,) = read_features(b"attributes: {a.b: {elements: {<<: {class: 0300}, vendor: 10de}}}")
    assert node.features.elements("a.b").attributes == {"class": "0300", "vendor": "10de"}
