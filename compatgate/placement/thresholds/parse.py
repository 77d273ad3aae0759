"""Reads the `compatgate.io/tolerations` annotation."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

from compatgate.names import TOLERATIONS_ANNOTATION
from compatgate.placement.nodes import read_integer
from compatgate.placement.thresholds.model import EFFECTS, OPERATORS, Threshold
from compatgate.safe_yaml.loader import Rules, check_size, read_document
from compatgate.safe_yaml.nodes import YamlError
from compatgate.safe_yaml.values import as_text_or_null, to_python
from compatgate.text import closest, plain

_RULES = Rules(max_size=16_384, tags=None, python_parser=True)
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
    try:
        entries = _entries(text)
    except YamlError as error:
        where = "" if error.line is None else f"line {error.line}: "
        entry = error.path[0] if error.path and isinstance(error.path[0], int) else None
        raise ThresholdError(f"{where}{error.message}", entry) from None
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
    """Return an annotation's thresholds, or its fault.

    The result is cached, since the servers see the same annotation on every replica of a workload.
    """
    try:
        return parse_thresholds(text)
    except ThresholdError as error:
        return error.with_traceback(None)


def _entries(text: str) -> object:
    """Parse the annotation as JSON or as YAML.

    Scalars stay as written: `1.10` is not `1.1`, and `0950` must be refused rather than read as 950.
    """
    check_size(text, _RULES)
    # JSON may hold tabs where YAML may not. What JSON refuses is left for YAML to explain.
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_unique)
    document = read_document(text, _RULES)
    return to_python(document.root, as_text_or_null) if document else None


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("duplicate key")
    return fields


def _fields(entry: object) -> dict[str, str]:
    if not isinstance(entry, dict):
        raise ValueError("expected a mapping with key, operator and value")
    for name, value in entry.items():
        _one_of("field", name, _FIELDS)
        if value is not None and not isinstance(value, str):
            raise ValueError(f"{name} must be a string or a number")
    return {name: value or "" for name, value in entry.items()}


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
