"""The oracle must be able to fail. In each story, the node `b` loses its flag at 100 s."""

import pytest

from sandbox.objects import label_in, required
from soak.oracle.constraints import is_widened
from soak.oracle.history import History, PodStory, Span, Timeline
from soak.oracle.verdicts import Finding, judge

AVX, NOTHING = frozenset({"AVX2"}), frozenset()
FOUND, HELD = [(0, "CompatibleNodesFound")], "NoCompatibleNodes"


def at(moment):
    return Span(moment, moment + 0.1)


def timeline(first, *changes):
    made = Timeline(first)
    for moment, value in changes:
        made.add(at(moment), value)
    return made


def names(*nodes):
    terms = (
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]} for node in nodes
    )
    return {"affinity": required(*terms)}


def findings(created, image="avx", outages=(), own=None, **story):
    hardware = {
        "a": timeline(AVX),
        "b": timeline(AVX, (100, NOTHING)),
        "late": timeline(None, (150, NOTHING)),
    }
    labels = {
        "a": timeline({"fits": "1"}),
        "b": timeline({"fits": "1"}, (105, {})),
        "late": timeline(None, (150, {})),
    }
    images = {
        "avx": timeline((AVX,)),
        "moves": timeline((NOTHING,), (120, (AVX,))),
        "impossible": timeline((frozenset({"AMX"}),)),
    }
    asked = {"containers": [{"image": image}], **(own or {})}
    pod = PodStory("pod", asked, at(created), **{"gated": True, "events": FOUND} | story)
    return [kind for kind, _ in judge(History([pod], hardware, labels, images, list(outages), 5, 300), pod)]


def placed(moment, given, node="a", bound=None, created=None, **story):
    times = {"released": at(moment), "bound": at(bound or moment)}
    return findings(created or moment, given=given, node=node, **times | story)


BY_LABEL = {"affinity": required(label_in("fits", "1"))}


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (lambda: placed(50, names("a", "b")), None),
        (lambda: placed(102, names("a")), None),
        (lambda: placed(102, names("a", "b")), Finding.MISPLACED),
        (lambda: placed(102, {}), Finding.MISPLACED),
        (lambda: placed(102, BY_LABEL), Finding.MISPLACED),
        (lambda: placed(106, BY_LABEL), None),
        (lambda: placed(106, names("a", "late"), node="late", bound=160), Finding.MISPLACED),
        (lambda: placed(106, BY_LABEL, node="late", bound=160), Finding.OVERTAKEN),
        (lambda: placed(100.5, names("a", "b")), Finding.RACED),
        (lambda: placed(90, names("b"), node="b", bound=110), Finding.OVERTAKEN),
        (lambda: placed(123, {}, image="moves"), Finding.OLD_TAG),
        (lambda: placed(126, {}, image="moves"), Finding.MISPLACED),
        (lambda: placed(50, names("a"), own={"nodeSelector": {"fits": "1"}}), Finding.WIDENED),
        (lambda: findings(50, released=at(50), given=names("gone")), Finding.STRANDED),
        (lambda: findings(50, events=[(51, HELD)]), Finding.STRANDED),
        (lambda: findings(50, events=[(51, HELD)], own={"nodeSelector": {"zone": "x"}}), None),
        (lambda: findings(50, "impossible", events=[(51, HELD)]), None),
        (lambda: findings(50, "impossible", events=[(75, HELD)]), Finding.UNEXPLAINED),
        (lambda: findings(50, "impossible", events=[(75, HELD)], outages=[(55, 67)]), None),
        (lambda: findings(295, "impossible", events=[]), Finding.UNEXPLAINED),
        (lambda: placed(50, names("a"), created=20), Finding.UNEXPLAINED),
        (lambda: placed(50, names("a"), events=[]), Finding.UNEXPLAINED),
        (lambda: placed(50, names("a"), events=[], deleted=at(55)), None),
    ],
)
def test_each_story_has_its_one_finding(found, expected):
    assert found() == ([expected] if expected else [])


def test_an_added_term_or_toleration_widens_and_an_added_clause_does_not():
    zone, fits = label_in("zone", "a"), label_in("fits", "1")
    both = {"matchExpressions": zone["matchExpressions"] + fits["matchExpressions"]}
    asked = {"affinity": required(zone)}
    assert not is_widened(asked, {"affinity": required(both)})
    assert is_widened(asked, {"affinity": required(both, fits)})
    assert is_widened(asked, {})
    assert is_widened({}, {"tolerations": [{"operator": "Exists"}]})
