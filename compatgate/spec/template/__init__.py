"""Go's text/template language with a part of sprig, under a budget.

Specs hold untrusted templates, so every step must be counted. This engine takes fixes, but no new functions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from compatgate.spec.template.budget import Budget, TemplateError
from compatgate.spec.template.executor import execute
from compatgate.spec.template.parser import parse
from compatgate.spec.template.tree import Program

__all__ = ["Budget", "Template", "TemplateError", "parse_template"]


@dataclass(frozen=True, slots=True)
class Template:
    text: str
    _program: Program = field(compare=False, repr=False)

    def render(self, data: Mapping[str, object], budget: Budget) -> str:
        """Run the template as NFD does, where a missing key is an error.

        `data` is made of dicts, lists or tuples, and strings. It is not changed.
        """
        return execute(self._program, data, budget)


def parse_template(text: str) -> Template:
    return Template(text, parse(text))
