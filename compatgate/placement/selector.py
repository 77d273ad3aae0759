"""Label selectors as `kubectl -l` takes them."""

import re
from collections.abc import Mapping
from typing import Final

from compatgate.placement.constraints import Clause

Selector = tuple[Clause, ...]

_KEY: Final = r"[A-Za-z0-9][-A-Za-z0-9_./]*+"
_VALUE: Final = r"[-A-Za-z0-9_.]*+"
_CLAUSE: Final = re.compile(
    rf"""\s*+(?: !\s*+(?P<absent>{_KEY})
      | (?P<key>{_KEY}) \s*+ (?: (?P<sign>!=|==?|[<>](?=\s*+[0-9]++\s*+(?:,|\Z))) \s*+ (?P<value>{_VALUE})
                               | (?P<word>in|notin) \s*+ \( (?P<values>(?:\s*+{_VALUE}\s*+,?)*+) \) )?
    ) \s*+ (?:,(?=.)|\Z)""",
    re.VERBOSE,
)
_OPERATORS: Final = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def parse_selector(text: str) -> Selector:
    """Raises ValueError. An empty one selects everything."""
    clauses, position, text = [], 0, text.strip()
    while position < len(text):
        if not (found := _CLAUSE.match(text, position)):
            raise ValueError(
                f"expected KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY or !KEY at {text[position:]!r}"
            )
        if operator := found["sign"] or found["word"]:
            values = (found["value"] or found["values"] or "").split(",")
            clauses.append(Clause(found["key"], _OPERATORS[operator], frozenset(map(str.strip, values))))
        else:
            operator = "Exists" if found["key"] else "DoesNotExist"
            clauses.append(Clause(found["key"] or found["absent"], operator, frozenset()))
        position = found.end()
    return tuple(clauses)


def selector_text(selector: Selector) -> str:
    return ",".join(map(_clause_text, selector))


def _clause_text(clause: Clause) -> str:
    key, operator, values = clause
    if not values:
        return key if operator == "Exists" else f"!{key}"
    if len(values) > 1:
        return f"{key} {operator.lower()} ({','.join(sorted(values))})"
    sign = next(sign for sign, meaning in _OPERATORS.items() if meaning == operator)
    return f"{key}{sign}{min(values)}"


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(clause.holds(labels.get(clause.key)) for clause in selector)
