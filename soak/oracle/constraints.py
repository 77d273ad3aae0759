"""A pod spec's hard constraints, read as the scheduler reads them."""

from collections.abc import Mapping

from soak.oracle.history import Json

_PARTS = ("matchExpressions", "matchFields")


def admits(spec: Json, name: str, labels: Mapping[str, str]) -> bool:
    if not spec.get("nodeSelector", {}).items() <= labels.items():
        return False
    terms = _terms(spec)
    return terms is None or any(_matches(term, name, labels) for term in terms)


def is_widened(asked: Json, given: Json) -> bool:
    """Whether any node, present or not, could take the second and not the first."""
    if not asked.get("nodeSelector", {}).items() <= given.get("nodeSelector", {}).items():
        return True
    # The API server itself adds two, for nodes that are not ready or cannot be reached.
    added = [t for t in given.get("tolerations", ()) if t not in asked.get("tolerations", ())]
    if any(not toleration.get("key", "").startswith("node.kubernetes.io/") for toleration in added):
        return True
    if (own := _terms(asked)) is None:
        return False
    terms = _terms(given)
    return terms is None or not all(any(_includes(term, mine) for mine in own) for term in terms)


def _terms(spec: Json) -> list[Json] | None:
    selector = (
        spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    )
    return selector["nodeSelectorTerms"] if selector else None


def _includes(term: Json, other: Json) -> bool:
    return all(clause in term.get(part, ()) for part in _PARTS for clause in other.get(part, ()))


def _matches(term: Json, name: str, labels: Mapping[str, str]) -> bool:
    expressions, fields = (term.get(part, ()) for part in _PARTS)
    return (
        bool(expressions or fields)
        and all(_holds(clause, name) for clause in fields)
        and all(_holds(clause, labels.get(clause["key"])) for clause in expressions)
    )


def _holds(clause: Json, value: str | None) -> bool:
    present, listed = value is not None, value in clause.get("values", ())
    outcomes = {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}
    return outcomes[clause["operator"]]
