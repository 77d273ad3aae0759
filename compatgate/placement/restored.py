"""A pod made from a released pod's manifest, as a backup tool makes one, brings our old terms along."""

from compatgate.names import HOSTNAME_LABEL, NODE_LABEL_PREFIX
from compatgate.objects import Json
from compatgate.placement.affinity import Narrowing
from compatgate.placement.constraints import PREFERRED, REQUIRED, required_terms
from compatgate.placement.forms import Form
from compatgate.placement.pods import node_affinity
from compatgate.placement.receipt import Receipt, receipt_of

_KINDS = ("matchExpressions", "matchFields")


def own_affinity(pod: Json) -> Json | None:
    """Its `nodeAffinity` without what we once added. None if there is nothing that is certainly ours."""
    receipt, affinity = receipt_of(pod, copied=True), node_affinity(pod)
    if receipt is None or not receipt.requirements:
        return None
    terms, preferred = required_terms(affinity), affinity.get(PREFERRED) or []
    if receipt.own_terms and len(receipt.own_terms) != len(terms):
        return None
    halves = [_split(*pair) for pair in zip(terms, receipt.own_terms, strict=False)]
    kept = max(0, len(preferred) - receipt.preferred)
    added = Narrowing(tuple([ours for _, ours in halves] or terms), tuple(preferred[kept:]))
    if not added or not (
        added.checksum == receipt.checksum if receipt.checksum else _plausible(added, receipt)
    ):
        return None
    own = {key: value for key, value in affinity.items() if key not in (REQUIRED, PREFERRED)}
    if halves:
        own[REQUIRED] = affinity[REQUIRED] | {"nodeSelectorTerms": [theirs for theirs, _ in halves]}
    return own | ({PREFERRED: preferred[:kept]} if kept else {})


def _split(term: Json, shape: tuple[int, int]) -> tuple[Json, Json]:
    parts = [(kind, term.get(kind) or [], count) for kind, count in zip(_KINDS, shape, strict=True)]
    return (
        {kind: clauses[:count] for kind, clauses, count in parts if clauses[:count]},
        {kind: clauses[count:] for kind, clauses, count in parts if clauses[count:]},
    )


def _plausible(added: Narrowing, receipt: Receipt) -> bool:
    """For a receipt with no checksum: whether its form could have written just this."""
    each_term = [term.get("matchExpressions") or [] for term in added.required if term]
    keys = {clause.get("key") for clauses in each_term for clause in clauses}
    if any(clause.get("operator") not in ("In", "Exists") for clauses in each_term for clause in clauses):
        return False
    if receipt.form is Form.NAMES:
        by_hostname = receipt.own_terms or (receipt.nodes or 0) > 100
        return keys <= ({HOSTNAME_LABEL} if by_hostname else set())
    if any(term.get("matchFields") for term in added.required):
        return False
    if receipt.form is Form.NODE_LABEL:
        return keys == {NODE_LABEL_PREFIX + key for key in receipt.requirements}
    return receipt.form is Form.POOLS and len(keys) == 1 and all(len(clauses) == 1 for clauses in each_term)
