"""What an author should hear about a spec: its error, or what is valid but unlikely to do as meant."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Final

from compatgate.spec.coercion import coerced
from compatgate.spec.document import Mapping, Node, Scalar
from compatgate.spec.errors import SpecError, quoted
from compatgate.spec.model import MATCHED, Expression, Op, Rule, Term
from compatgate.spec.parse import observe_spec
from compatgate.spec.reader import Observer
from compatgate.spec.vocabulary import FEATURES, MODULE_FEATURES
from compatgate.text import closest, plain

MAX_WARNINGS: Final = 200

_FLAG_OPS: Final = frozenset({Op.ANY, Op.EXISTS, Op.DOES_NOT_EXIST})
_BUS_IDS: Final = frozenset({"vendor", "device", "subsystem_vendor", "subsystem_device", "class"})
_STRAY: Final = "is compared exactly, and has an outer space or an invisible character; retype it"
_HEX: Final = re.compile(r"(?:0[xX])?([0-9a-fA-F]{1,4})")


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    line: int
    field: str
    message: str


def lint(data: bytes | str, source: str = "spec") -> list[Finding]:
    """By line. Reading stops at the first error, so there is at most one."""
    linter = _Linter()
    errors = []
    try:
        observe_spec(data, source, linter)
    except SpecError as error:
        errors.append(Finding(Severity.ERROR, error.line, error.field, error.message))
    return sorted([*errors, *linter.warnings.values()], key=lambda finding: finding.line)


class _Linter(Observer):
    def __init__(self) -> None:
        self.warnings: dict[tuple[int, str], Finding] = {}
        """By line and message, so that what aliases repeat is reported once."""
        self._seen: set[Node] = set()
        self._rules: list[tuple[Node, str]] = []
        self._vars: set[str] = set()
        self._has_template = False
        self._earlier_vars: set[str] = set()

    def tolerated(self, line: int, path: str, message: str) -> None:
        if len(self.warnings) == MAX_WARNINGS:
            path, message = "", f"there are more warnings after these {MAX_WARNINGS}"
        if len(self.warnings) <= MAX_WARNINGS:
            finding = Finding(Severity.WARNING, line, plain(path, 250), plain(message, 600))
            self.warnings.setdefault((line, message), finding)

    def text(self, node: Scalar, path: str) -> None:
        if node.bare and self._is_new(node) and (other := coerced(node.text)) != node.text:
            fix = f"NFD reads the unquoted {node.text} as {other}; write {quoted(node.text)}"
            self.tolerated(node.line, path, fix)

    def term(self, term: Term, node: Node, path: str) -> None:
        if not self._is_new(node):
            return
        if fault := _feature_fault(term.feature):
            self.tolerated(_line(node, "feature"), f"{path}.feature", fault)
        for name, expression in term.expressions or ():
            line, at = _line(node, "matchExpressions", name), f"{path}.matchExpressions.{name}"
            for fault in (
                self._name_fault(term.feature, name),
                *_value_faults(term.feature, name, expression),
            ):
                if fault:
                    self.tolerated(line, at, fault)
        for name in term.name.values if term.name and term.name.op in (Op.IN, Op.NOT_IN) else ():
            if fault := self._name_fault(term.feature, name):
                self.tolerated(_line(node, "matchName"), f"{path}.matchName", fault)

    def rule(self, rule: Rule, node: Node, path: str) -> None:
        self._rules.append((node, path))
        self._vars.update(name for name, _ in rule.vars)
        self._has_template |= rule.template is not None
        if rule.template and not rule.terms and not rule.branches:
            fault = "it never runs, since the rule has no matchFeatures or matchAny; use vars"
            self.tolerated(_line(node, "varsTemplate"), f"{path}.varsTemplate", fault)
        elif not rule.terms and not rule.vars and (not rule.branches or not all(rule.branches)):
            self.tolerated(node.line, path, "this rule matches every node; give it something to match")

    def set_ended(self, rules: tuple[Rule, ...]) -> None:
        for rule, (node, path) in zip(rules, self._rules, strict=True):
            if rule.helper and rule.branches:
                fault = (
                    "NFD's client sets this rule's vars even if no matchAny item holds; compatgate does not"
                )
                self.tolerated(_line(node, "matchAny"), f"{path}.matchAny", fault)
        self._earlier_vars |= self._vars
        self._rules, self._vars, self._has_template = [], set(), False

    def _is_new(self, node: Node) -> bool:
        if node in self._seen or len(self.warnings) > MAX_WARNINGS:
            return False
        self._seen.add(node)
        return True

    def _name_fault(self, feature: str, name: str) -> str | None:
        if _has_stray_character(name):
            return f"{quoted(name)} {_STRAY}"
        if feature == "kernel.loadedmodule" and "-" in name:
            return f"loaded modules are spelled with underscores; write {quoted(name.replace('-', '_'))}"
        if feature == "kernel.config" and name.startswith("CONFIG_"):
            return f"NFD publishes options without CONFIG_; write {quoted(name.removeprefix('CONFIG_'))}"
        if feature == "cpu.cpuid" and name != name.upper():
            return f"CPU flags are published in capitals; write {quoted(name.upper())}"
        if feature == MATCHED and name not in self._vars and not self._has_template:
            leak = "; NFD's client carries it over from an earlier set, compatgate does not"
            return f"no earlier rule of this set sets {quoted(name)}{leak * (name in self._earlier_vars)}"
        return None


def _feature_fault(feature: str) -> str | None:
    if feature in FEATURES:
        return None
    siblings = {
        known.partition(".")[2]: known for known in FEATURES if known.startswith(feature.split(".")[0] + ".")
    }
    word = closest(feature, FEATURES, 0.82) or siblings.get(
        closest(feature.partition(".")[2], siblings, 0.55) or ""
    )
    if word:
        return f'NFD publishes no feature {quoted(feature)}; did you mean "{word}"?'
    if "." not in feature:
        return f"{quoted(feature)} is not of the form domain.feature, such as cpu.cpuid"
    return None


def _value_faults(feature: str, name: str, expression: Expression) -> Iterator[str]:
    for value in filter(_has_stray_character, expression.values[:MAX_WARNINGS]):
        if expression.op in (Op.IN, Op.NOT_IN):
            yield f"{quoted(value)} {_STRAY}"
    if feature in MODULE_FEATURES and expression.op not in _FLAG_OPS:
        yield f"{expression.op} is never true of a module, which has no value; use Exists or DoesNotExist"
    if feature in ("pci.device", "usb.device") and name in _BUS_IDS and expression.op in (Op.IN, Op.NOT_IN):
        width = 2 if (feature, name) == ("usb.device", "class") else 4
        for value in expression.values[:MAX_WARNINGS]:
            if (found := _HEX.fullmatch(value)) and (value != found[1].lower() or len(value) != width):
                yield f"{quoted(value)} never matches: a {name} is {width} lower-case hex digits, with no 0x"


def _has_stray_character(text: str) -> bool:
    return text != text.strip() or not text.isprintable()


def _line(node: Node, field: str, element: str | None = None) -> int:
    """Of a field's key, or of an element's key below it."""
    for name, (key, value) in node.entries.items() if isinstance(node, Mapping) else ():
        if name.lower() == field.lower():
            return value.entries[element][0].line if element and isinstance(value, Mapping) else key.line
    return node.line
