import random

from compatgate.names import NODE_LABEL_PREFIX
from sandbox.objects import features, needs
from tests.fleet.build import World, requirement

AVX2 = requirement(needs("AVX2"))
LABEL = NODE_LABEL_PREFIX + AVX2.key


class Labelled(World):
    def __init__(self, nodes):
        super().__init__()
        self.queued = set()
        self.ledger.on_mismatch = lambda name, _wrong: self.queued.add(name)
        for number in range(nodes):
            self.add(f"n{number}", features("AVX2"))
        self.ledger.track(AVX2)

    def write(self):
        while self.queued:
            if (name := self.queued.pop()) in self.nodes:
                self.label(name, self.ledger.corrections(name))

    def carriers(self, label=LABEL):
        return {name for name, node in self.fleet.nodes.items() if label in node.labels}


def test_a_label_is_not_relied_on_until_every_node_has_it():
    world = Labelled(40)
    for name in list(world.nodes)[1:]:
        world.label(name, world.ledger.corrections(name))
    assert not world.ledger.ready(AVX2.key)
    world.write()
    assert world.ledger.ready(AVX2.key)


def test_one_joining_node_does_not_suspend_a_label():
    world = Labelled(40)
    world.write()
    world.add("joined", features("AVX2"))
    assert world.ledger.ready(AVX2.key)


def test_a_drifted_node_keeps_its_label_for_as_long_as_a_running_pod_depends_on_it():
    world = Labelled(2)
    world.write()
    world.ledger.depend("n0", [AVX2.key], 2)
    world.describe("n0", features())
    for expected in ({"n0", "n1"}, {"n1"}):
        world.ledger.depend("n0", [AVX2.key], -1)
        world.write()
        assert world.carriers() == expected


def test_a_failing_node_never_gets_a_label_back_since_pods_released_meanwhile_would_follow_it():
    world = Labelled(1)
    world.describe("n0", features())
    world.write()
    world.ledger.depend("n0", [AVX2.key], 1)
    world.write()
    assert world.carriers() == set()


def test_a_label_of_unknown_origin_stays_until_it_is_retired():
    world, stray = Labelled(2), "f" * 32
    world.label("n0", {NODE_LABEL_PREFIX + stray: "0"})
    world.write()
    assert world.carriers(NODE_LABEL_PREFIX + stray) == {"n0"}
    world.ledger.retire(stray)
    world.write()
    assert world.ledger.on_nodes() == {AVX2.key}


def test_through_random_changes_the_label_ends_on_exactly_the_compatible_nodes():
    rng, world = random.Random(6), Labelled(10)
    for _ in range(600):
        name = f"n{rng.randrange(14)}"
        if name not in world.nodes:
            world.add(
                name, rng.choice([features("AVX2"), features(), None]), {LABEL: rng.choice(["0", None])}
            )
        else:
            rng.choice(
                [
                    world.remove,
                    lambda n: world.describe(n, features(*rng.sample(["AVX2", "AMX"], 1))),
                    lambda n: world.label(n, {LABEL: rng.choice(["0", "7", None])}),
                ]
            )(name)
        assert world.ledger.carriers(AVX2.key) == world.carriers()
        if rng.random() < 0.3:
            world.write()
            assert world.ledger.ready(AVX2.key)
            assert world.carriers() == world.compatible(AVX2)
