"""Which CPU architectures could meet a spec, as far as its CPU flags and vendors tell."""

from collections.abc import Iterable, Iterator

from compatgate.spec.cpu_flags import ALL_FLAGS, FLAGS
from compatgate.spec.model import Op, Rule, Spec, Term
from compatgate.spec.vocabulary import X86_VENDORS


def foreign_need(spec: Spec, architecture: str) -> str | None:
    """If no node of this architecture can meet the spec, one thing that it could never have."""
    if architecture not in FLAGS:
        return None
    needs = [
        next(filter(None, (_of_rule(rule, architecture) for rule in each.rules if not rule.helper)), None)
        for each in spec.sets
    ]
    return needs[0] if all(needs) else None


def _of_rule(rule: Rule, architecture: str) -> str | None:
    branches = [next(_foreign(branch, architecture), None) for branch in rule.branches]
    return next(_foreign(rule.terms, architecture), branches[0] if branches and all(branches) else None)


def _foreign(terms: Iterable[Term], architecture: str) -> Iterator[str]:
    for term in terms:
        yield from (flag for flag in needed_flags(term) if flag not in FLAGS[architecture])
        if term.feature == "cpu.cpuid" and term.name and term.name.op is Op.IN:
            if term.name.members <= ALL_FLAGS - FLAGS[architecture]:
                yield term.name.values[0]
        elif term.feature == "cpu.model" and architecture != "amd64":
            vendor = dict(term.expressions or ()).get("vendor_id")
            if vendor and vendor.op is Op.IN and vendor.members.issubset(X86_VENDORS):
                yield f"a CPU by {vendor.values[0]}"


def needed_flags(term: Term) -> list[str]:
    """The known CPU flags that a term needs, all at once."""
    expressions = (term.expressions or ()) if term.feature == "cpu.cpuid" else ()
    return [name for name, each in expressions if name in ALL_FLAGS and each.op is Op.EXISTS]
