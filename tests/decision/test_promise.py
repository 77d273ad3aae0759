"""For random pods and fleets, the written affinity admits exactly the nodes that it should.

The oracles share no code with placement: compatibility is set inclusion, and `sandbox.affinity` reads the
patched pod as the scheduler would.
"""

import random

import pytest

from compatgate.config.model import Profile
from compatgate.decision.outcomes import Hold
from compatgate.names import GATE, HOSTNAME_LABEL
from compatgate.placement.constraints import PREFERRED, required_terms
from compatgate.placement.forms import Form
from compatgate.placement.pods import node_affinity
from sandbox import objects
from sandbox.affinity import admits, preference
from tests.decision.cases import decided, needing
from tests.decision.cases import released as patched
from tests.fleet.build import World, requirement, stored

FLAGS = ["AVX2", "AVX512F", "AMX", "SHA"]
ZONES = ["a", "b", "c"]


def random_world(rng, hostnames_missing):
    world, flags = World(), {}
    for number in range(rng.choice([1, 3, 8, 20, 20, 260])):
        name = f"node-{number}"
        flags[name] = None if rng.random() < 0.1 else {flag for flag in FLAGS if rng.random() < 0.8}
        hostname = rng.choice([name, name, f"host-{number}", "shared", f"node-{number + 1}"])
        labels = {
            HOSTNAME_LABEL: None if hostnames_missing and rng.random() < 0.3 else hostname,
            "zone": rng.choice([*ZONES, None]),
            "rank": rng.choice(["1", "5", "10", "high"]),
            "pool": None
            if flags[name] is None
            else "-".join(["p", *sorted(flags[name])[: rng.randint(2, 4)]]),
        }
        world.add(name, None if flags[name] is None else objects.features(*flags[name]), labels)
    return world, flags


def random_term(rng, names):
    def expression():
        key, operator, values = rng.choice(
            [
                ("zone", "In", rng.sample(ZONES, 2)),
                ("zone", "NotIn", rng.sample(ZONES, 1)),
                ("zone", "Exists", None),
                ("zone", "DoesNotExist", None),
                ("rank", "Gt", ["1"]),
                ("rank", "Lt", ["10"]),
                (HOSTNAME_LABEL, "NotIn", ["shared"]),
            ]
        )
        return {"key": key, "operator": operator} | ({"values": values} if values else {})

    term = {}
    if rng.random() < 0.7:
        term["matchExpressions"] = [expression() for _ in range(rng.randint(1, 2))]
    if rng.random() < 0.35:
        name = rng.choice([*names, "gone"])
        term["matchFields"] = [
            {"key": "metadata.name", "operator": rng.choice(["In", "NotIn"]), "values": [name]}
        ]
    return term


def random_pod(rng, names):
    spec = {"schedulingGates": [{"name": "example.com/quota"}, {"name": GATE}]}
    if rng.random() < 0.3:
        spec["nodeSelector"] = {"zone": rng.choice(ZONES)}
    if rng.random() < 0.6:
        spec["affinity"] = objects.required(*(random_term(rng, names) for _ in range(rng.randint(1, 3))))
    return stored(objects.pod("app", "image", **spec))


def random_image(rng):
    return [
        (set(rng.sample(FLAGS, rng.randint(1, 2))), rng.choice([0, 10, 80])) for _ in range(rng.randint(1, 2))
    ]


def score(flags, image):
    return max((weight for needed, weight in image if flags is not None and needed <= flags), default=None)


def place(rng, world, pod, images, placement):
    specs = [
        objects.spec(*(objects.compatibility(*sorted(f), weight=w) for f, w in image)) for image in images
    ]
    requirements = tuple(dict.fromkeys(map(requirement, specs)))
    if placement != "Pools" and rng.random() < 0.8:
        world.label_for(*requirements)
    chosen = Profile(name="p", placement=placement, poolLabel="pool")
    if isinstance(result := decided(world, needing(*requirements), pod, chosen), Hold) and result.labels:
        world.label_for(*result.labels)
        result = decided(world, needing(*requirements), pod, chosen)
    return (None, None) if isinstance(result, Hold) else (result.change.receipt.form, patched(pod, result))


def cases(seed, placement, hostnames_missing=False):
    for number in range(100):
        rng = random.Random(f"{seed}/{number}")
        world, flags = random_world(rng, hostnames_missing)
        pod = random_pod(rng, list(world.nodes))
        images = [random_image(rng) for _ in range(rng.randint(1, 2))]
        scores = {name: [score(flags[name], image) for image in images] for name in world.nodes}
        expected = {n for n, node in world.nodes.items() if None not in scores[n] and admits(pod, node)}
        form, released = place(rng, world, pod, images, placement)
        admitted = {n for n, node in world.nodes.items() if released and admits(released, node)}
        if released:
            assert_only_appended(pod, released)
            assert not admits(released, objects.node("joins-later", {"zone": "a", "rank": "5"}))
        yield world, pod, released, form, scores, expected, admitted


def assert_only_appended(pod, released):
    """The API server's rules for a gated pod."""
    before, after = (required_terms(node_affinity(each)) for each in (pod, released))
    assert objects.gates(released) == ["example.com/quota"]
    assert released["spec"].get("nodeSelector") == pod["spec"].get("nodeSelector")
    assert after
    assert not before or len(after) == len(before)
    for old, new in zip(before, after, strict=False):
        assert old or not new
        assert all(new[kind][: len(clauses)] == clauses for kind, clauses in old.items())
    assert all(len(field["values"]) == 1 for term in after for field in term.get("matchFields", ()))
    assert all(1 <= term["weight"] <= 100 for term in node_affinity(released).get(PREFERRED, ()))


@pytest.mark.parametrize(
    ("placement", "forms"),
    [
        ("Names", {Form.NAMES}),
        ("Auto", {Form.NAMES, Form.NODE_LABEL}),
        ("NodeLabel", {Form.NAMES, Form.NODE_LABEL}),
    ],
)
def test_the_affinity_admits_exactly_the_compatible_nodes_that_the_pod_admits(placement, forms):
    seen = set()
    for world, _, released, form, scores, expected, admitted in cases(1, placement):
        assert admitted == expected
        assert (released is None) == (not expected)
        seen.add(form)
        if form is Form.NAMES or len(next(iter(scores.values()))) == 1:
            ranks = {(sum(scores[name]), preference(released, world.nodes[name])) for name in admitted}
            assert len({s for s, _ in ranks}) == len({p for _, p in ranks}) == len(ranks)
            assert sorted(ranks) == sorted(ranks, key=lambda rank: rank[1])
    assert seen == forms | {None}


def test_only_a_node_without_a_hostname_can_be_left_out_and_only_for_a_pod_with_terms():
    for world, pod, _, _, _, expected, admitted in cases(2, "Names", hostnames_missing=True):
        assert admitted <= expected
        assert bool(admitted) == bool(expected)
        for name in expected - admitted:
            assert HOSTNAME_LABEL not in world.nodes[name]["metadata"]["labels"]
            assert required_terms(node_affinity(pod))


def test_pools_never_admit_a_node_that_fails_or_that_the_pod_excludes():
    seen = set()
    for _, _, _, form, _, expected, admitted in cases(3, "Pools"):
        assert admitted <= expected
        assert bool(admitted) == bool(expected)
        seen.add(form)
    assert seen == {Form.POOLS, Form.NAMES, None}
