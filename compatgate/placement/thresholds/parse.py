"""Reads the `compatgate.io/tolerations` annotation."""

import json
import re
from collections.abc import Collection
from functools import lru_cache

import yaml

from compatgate.names import TOLERATIONS_ANNOTATION
from compatgate.placement.thresholds.model import EFFECTS, OPERATORS, Threshold, read_integer
from compatgate.text import closest, plain

_MOST_CHARACTERS = 16_384
_MOST_ENTRIES = 32
_FIELDS = ("key", "operator", "value", "effect", "tolerationSeconds")
_DNS_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(
    rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?[A-Za-z0-9](?:[-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?"
)


class ThresholdError(ValueError):
    def __init__(self, fault: str, entry: int | None = None) -> None:
        where = "" if entry is None else f", entry {entry + 1}"
        super().__init__(plain(f"annotation {TOLERATIONS_ANNOTATION}{where}: {fault}", 600))


def parse_thresholds(text: str) -> tuple[Threshold, ...]:
    if len(text) > _MOST_CHARACTERS:
        raise ThresholdError(f"longer than {_MOST_CHARACTERS} characters")
    try:
        entries = _document(text)
    except RecursionError:
        raise ThresholdError("nested too deeply") from None
    if not isinstance(entries, list):
        raise ThresholdError("expected a list, such as [{key: example.com/sla, operator: Gt, value: 950}]")
    if len(entries) > _MOST_ENTRIES:
        raise ThresholdError(f"more than {_MOST_ENTRIES} entries")
    thresholds = []
    for index, entry in enumerate(entries):
        try:
            thresholds.append(_threshold(_fields(entry)))
        except ValueError as error:
            raise ThresholdError(str(error), index) from None
    return tuple(thresholds)


@lru_cache(maxsize=256)
def read_thresholds(text: str) -> tuple[Threshold, ...] | ThresholdError:
    """For the servers, which see the same annotation on every replica of a workload."""
    try:
        return parse_thresholds(text)
    except ThresholdError as error:
        return error.with_traceback(None)


def _document(text: str) -> object:
    """Scalars stay as typed: `1.10` is not `1.1`, and `0950` must be refused rather than read as 950."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple)
    except ValueError:
        pass
    try:
        return _from_yaml(yaml.compose(text, yaml.SafeLoader), depth=0)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ThresholdError(f"neither JSON nor YAML: {error.problem}{line}") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise ThresholdError("neither JSON nor YAML") from None


def _from_yaml(node: yaml.Node | None, depth: int) -> object:
    if node is None or node.tag == "tag:yaml.org,2002:null":
        return None
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode) and depth == 0:
        return [_from_yaml(item, 1) for item in node.value[: _MOST_ENTRIES + 1]]
    if isinstance(node, yaml.MappingNode) and depth == 1:
        return tuple((_from_yaml(key, 2), _from_yaml(value, 2)) for key, value in node.value)
    return ...


def _fields(entry: object) -> dict[str, str]:
    if not isinstance(entry, tuple):
        raise ValueError("expected a mapping with key, operator and value")
    fields: dict[str, str] = {}
    for name, value in entry:
        name = _one_of("field", str(name), _FIELDS)
        if name in fields:
            raise ValueError(f"{name} is given twice")
        if value is not None and not isinstance(value, str):
            raise ValueError(f"{name} must be a string or a number")
        fields[name] = value or ""
    return fields


def _threshold(fields: dict[str, str]) -> Threshold:
    if missing := [name for name in _FIELDS[:3] if not fields.get(name)]:
        raise ValueError(f"{missing[0]} is required")
    if len(fields["key"]) > 317 or not _KEY.fullmatch(fields["key"]):
        raise ValueError(f"key {fields['key']!r} is not a valid taint key")
    effect = _one_of("effect", fields["effect"], EFFECTS) if fields.get("effect") else ""
    seconds = None
    if fields.get("tolerationSeconds"):
        if (seconds := read_integer(fields["tolerationSeconds"])) is None:
            raise ValueError(f"tolerationSeconds {fields['tolerationSeconds']!r} is not a whole number")
        if effect != "NoExecute":
            raise ValueError("tolerationSeconds needs the effect NoExecute")
    operator = _one_of("operator", fields["operator"], OPERATORS)
    threshold = Threshold(fields["key"], operator, fields["value"], effect, seconds)
    if threshold.satisfied_by(threshold.value) is None:
        raise ValueError(f"value {threshold.value!r} is not {threshold.scale}, which {operator} needs")
    return threshold


def _one_of(what: str, word: str, valid: Collection[str]) -> str:
    if word in valid:
        return word
    close = closest(word, valid, 0.75)
    advice = f"did you mean {close}?" if close else f"use one of {', '.join(valid)}"
    raise ValueError(f"unknown {what} {word[:64]!r}; {advice}")
