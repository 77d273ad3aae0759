"""`explain`, from facts that are built in memory."""

import pytest

from compatgate import parse_spec
from compatgate.cli.explain.facts import NamespaceFacts, PodFacts
from compatgate.cli.explain.printing import print_report
from compatgate.cli.explain.reasoning import explain
from compatgate.cluster.profiles import NamespaceChoice
from compatgate.matching.requirement import Requirement
from compatgate.names import DRIFT_LABEL, PLATFORMS_ANNOTATION, SKIP_LABEL, STATE_LABEL, SourceName
from compatgate.objects import format_time
from compatgate.placement.receipt import receipt_of
from compatgate.placement.view import view_of
from sandbox.objects import features, label_in, needs, pod, required
from tests.decision.cases import AMX, AVX2, admitted_nodes, decided, gated, needing, profile, released
from tests.fleet.build import World, stored

NO_ROOM = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
SCHEDULER_SAYS = "The scheduler says: no room"


@pytest.fixture
def world():
    world = World()
    world.add("new", features("AVX2"))
    world.add("old", features())
    return world


def explained(world, body, requirement=AVX2, placement="Auto", source=SourceName.ARTIFACT, **state):
    receipt = receipt_of(body)
    facts = PodFacts(
        pod=view_of(body, receipt),
        receipt=receipt,
        choice=NamespaceChoice(True),
        profile=profile(placement=placement),
        needs=needing(requirement, source=source),
        cluster=world.view(**state),
        events=(),
    )
    return explain(facts, world.now)


def released_pod(world, placement="Auto"):
    body = gated()
    return released(body, decided(world, needing(AVX2), body, profile(placement=placement)))


def bound(world, node):
    body = released_pod(world)
    body["spec"]["nodeName"] = node
    return explained(world, body)


def unschedulable(world, placement):
    return released_pod(world, placement) | {"status": {"conditions": [NO_ROOM]}}


def after_a_node_joins(world, placement, *flags):
    body = unschedulable(world, placement)
    world.add("later", features(*flags))
    return explained(world, body, placement=placement)


CASES = {
    "bound to a node that fits": (
        lambda world: bound(world, "new"),
        True,
        ["It is bound to new, which is compatible."],
    ),
    "bound to a node that fails": (
        lambda world: bound(world, "old"),
        False,
        ["It is bound to old, which is not compatible with app: it lacks cpu.cpuid AVX2."],
    ),
    "held": (
        lambda world: explained(world, gated(), AMX),
        False,
        ["It waits: no node is compatible with app."],
    ),
    "gated until its record is stored": (
        lambda world: explained(world, gated(), recorded=lambda _requirement: False),
        False,
        [
            "It is still gated, but could go to 1 of 2 nodes: new. Waiting for its requirements to be "
            "recorded. If that lasts, run `compatgate status`."
        ],
    ),
    "released": (
        lambda world: explained(world, released_pod(world)),
        True,
        ["It may go to 1 of 2 nodes: new."],
    ),
    "released by names, and stranded once a fitting node joins": (
        lambda world: after_a_node_joins(world, "Names", "AVX2"),
        True,
        [
            "It may go to 1 of 3 nodes: new.",
            "It is stranded: it found no room, and only a new pod could use later.",
            SCHEDULER_SAYS,
        ],
    ),
    "released by names, and not stranded by a node that fails": (
        lambda world: after_a_node_joins(world, "Names"),
        True,
        ["It may go to 1 of 3 nodes: new.", SCHEDULER_SAYS],
    ),
    "released under Auto, and not stranded when a fitting node joins": (
        lambda world: after_a_node_joins(world, "Auto", "AVX2"),
        True,
        ["It may go to 2 of 3 nodes: later, new.", SCHEDULER_SAYS],
    ),
}


@pytest.mark.parametrize(("explain_pod", "placeable", "summary"), CASES.values(), ids=CASES)
def test_the_summary_says_where_a_pod_stands(explain_pod, placeable, summary, world):
    explanation = explain_pod(world)
    assert (explanation.placeable, explanation.summary) == (placeable, summary)


def test_a_pod_released_under_auto_may_go_to_a_later_node_once_that_is_labelled(world):
    body = unschedulable(world, "Auto")
    world.add("later", features("AVX2"))
    world.label_for(AVX2)
    assert admitted_nodes(world, body) == {"later", "new"}
    assert explained(world, body).summary == ["It may go to 2 of 3 nodes: later, new.", SCHEDULER_SAYS]


def test_the_text_shows_what_each_node_has_and_why_it_is_left_out(world, capsys):
    print_report(after_a_node_joins(world, "Names", "AVX2"), whole=False)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert 'Rule "cpu": met by 2' in lines
    assert "no absent old" in lines
    assert lines[-3:] == [
        "yes 1 new meets every rule",
        "no 1 later is compatible now, but not in the affinity that was written at release",
        'no 1 old lacks cpu.cpuid AVX2 (rule "cpu")',
    ]


ARCH = "kubernetes.io/arch"
AMD64 = Requirement.of({"linux/amd64": None})
OWN_AFFINITY = "is excluded by the pod's own nodeSelector or affinity"


def narrowed_at_admission(*own):
    clauses = [*own, label_in(ARCH, "amd64"), label_in("kubernetes.io/os", "linux")]
    term = {"matchExpressions": [clause["matchExpressions"][0] for clause in clauses]}
    marks = {"labels": {STATE_LABEL: "placed"}, "annotations": {PLATFORMS_ANNOTATION: "linux/amd64"}}
    return stored(pod("p", "app", affinity=required(term), **marks))


def why(explanation):
    return {name: group.why for group in explanation.nodes for name in group.nodes}


def test_the_platforms_that_admission_added_are_not_blamed_on_the_author(world):
    world.label("new", {"zone": "a"})
    world.add("arm", features(), {ARCH: "arm64", "zone": "a"})
    world.add("far-arm", features(), {ARCH: "arm64"})
    body = narrowed_at_admission(label_in("zone", "a"))
    reasons = why(explained(world, body, AMD64, source=SourceName.PLATFORM))
    assert len(reasons["arm"]) == 1
    assert "linux/arm64" in reasons["arm"][0]
    assert reasons["far-arm"] == [OWN_AFFINITY, *reasons["arm"]]
    assert reasons["old"] == [OWN_AFFINITY]


def test_a_pod_stays_on_its_platforms_when_its_tag_gains_another(world):
    world.add("arm", features(), {ARCH: "arm64"})
    both = Requirement.of({"linux/amd64": None, "linux/arm64": None})
    (reason,) = why(explained(world, narrowed_at_admission(), both, source=SourceName.PLATFORM))["arm"]
    assert reason == "is compatible now, but compatgate kept the pod to linux/amd64 at its creation"


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"namespace": "compatgate-system"}, "never restricts the pods of its own namespace"),
        ({"namespace": "kube-system"}, "never restricts the pods of kube-system"),
        ({"annotations": {"kubernetes.io/config.mirror": "x"}}, "it is a static pod"),
        ({"labels": {SKIP_LABEL: "true"}}, f"it is labelled {SKIP_LABEL}=true"),
        ({}, "did not gate it when it was created"),
    ],
)
def test_a_pod_that_compatgate_left_alone_is_not_said_to_wait_for_it(world, metadata, cause):
    body = stored(pod("p", "app"))
    body["metadata"] |= metadata
    conclusion, circumstance = explained(world, body, AMX).summary
    assert conclusion == "It fits 0 of 2 nodes. Nothing keeps it off those that do not fit: new, old."
    assert cause in circumstance


def test_a_claim_for_another_architecture_is_not_said_to_be_met(world, capsys):
    for_arm = Requirement.of({"*": None, "*/arm64": parse_spec(needs("SVE"))})

    def printed():
        print_report(explained(world, gated(), for_arm, source=SourceName.CATALOG), whole=False)
        return [
            line.strip() for line in capsys.readouterr().out.splitlines() if "Se" in line or "(x)" in line
        ]

    assert printed() == ["Source Catalog (x): is only for arm64, and asks nothing of 2 nodes"]
    world.add("arm", features("SVE"), {ARCH: "arm64"})
    assert printed() == [
        "Source Catalog (x): met by 1 node, and asks nothing of 2 others",
        "Set #1, on arm64: met by 1 of 1 node with features",
    ]


def test_a_node_gets_no_remark_from_a_claim_that_asks_nothing_of_it(world):
    facts = PodFacts(
        pod=view_of(gated("app", "tool")),
        receipt=None,
        choice=None,
        profile=profile(),
        needs=needing(AVX2, tool=AMD64),
        cluster=world.view(),
    )
    assert why(explain(facts, world.now))["new"] == ["app: meets every rule"]


HELD, FOUND = ("NoCompatibleNodes", "2 lack AVX2"), ("CompatibleNodesFound", "1 of 3 nodes")
UNSCHEDULABLE = stored(pod("p", "app")) | {"status": {"conditions": [NO_ROOM]}}
REPORTS = {
    "held": (gated(), [("CompatibilityCheckPending", "Waiting"), HELD], False, "It waits. 2 lack AVX2."),
    "held with no event": (gated(), [], False, "It waits behind compatgate's gate, and no event says why."),
    "released after a hold": (stored(pod("p", "app")), [HELD, FOUND], True, "compatgate does not hold it."),
    "with no room": (UNSCHEDULABLE, [HELD, FOUND], False, "It waits: the scheduler has found no node"),
    "with no node of its platform": (UNSCHEDULABLE, [HELD], False, "It waits. 2 lack AVX2."),
    "bound": (
        stored(pod("p", "app", nodeName="a", labels={STATE_LABEL: "placed"})),
        [HELD, FOUND],
        True,
        "It is bound to a, and",
    ),
    "bound unchecked": (stored(pod("p", "app", nodeName="a")), [], True, "It is bound to a, which may never"),
    "drifted": (
        stored(pod("p", "app", nodeName="a", labels={DRIFT_LABEL: "true"})),
        [FOUND, ("NodeCompatibilityDrift", "a lacks AVX2")],
        False,
        "It is bound to a, which no longer fits it. a lacks AVX2.",
    ),
}


@pytest.mark.parametrize(("body", "notes", "placeable", "opening"), REPORTS.values(), ids=REPORTS)
def test_without_nodes_the_events_say_where_a_pod_stands(body, notes, placeable, opening):
    events = [
        {"reason": reason, "note": note, "eventTime": format_time(second)}
        for second, (reason, note) in enumerate(notes)
    ]
    facts = NamespaceFacts(pod=view_of(body), receipt=None, choice=None, events=events[::-1])
    explanation = explain(facts, 0)
    assert (explanation.placeable, explanation.judged) == (placeable, False)
    assert explanation.summary[0].startswith(opening)


def test_a_node_that_cannot_be_checked_is_not_said_to_meet_an_inferred_need(world, capsys):
    world.add("bare", None)
    inferred = Requirement.of(AVX2.specs, inferred=True)

    report = explained(world, gated(), inferred, source=SourceName.CATALOG)

    assert {group.nodes[0]: group.why for group in report.nodes}["bare"] == ["not known to fail"]
    print_report(report, False)
    assert "met by 1 node. It cannot be checked on 1 node" in capsys.readouterr().out
