import pytest

from compatgate.fleet.stakes import RARE_FLAGS, stakes_in
from compatgate.image.cpu_levels import CpuLevel
from compatgate.inspect.native import graalvm
from compatgate.inspect.python.knowledge import knowledge
from compatgate.spec.cpu_flags import published_as
from sandbox.objects import features
from tests.fleet.build import World, gfd

ARM = {"kubernetes.io/arch": "arm64"}
BEST = features(*CpuLevel.V4.flags), {}
MILAN = features(*CpuLevel.V3.flags), {}
GRAVITON = features("ATOMICS"), ARM
LARGE_PAGES = features("ATOMICS"), ARM
LARGE_PAGES[0]["attributes"]["kernel.config"] = {"elements": {"ARM64_64K_PAGES": "y"}}
UNDESCRIBED = None, {}


def world_of(*nodes):
    world = World()
    for number, (described, labels) in enumerate(nodes):
        world.add(f"node-{number}", described, labels)
    return world


@pytest.mark.parametrize(
    ("nodes", "cpu", "gpu"),
    [
        ([], False, False),
        ([UNDESCRIBED, (None, ARM)], False, False),
        ([(None, gfd())], False, True),
        ([BEST, BEST], False, True),
        ([BEST, UNDESCRIBED], False, True),
        ([BEST, (features(*CpuLevel.V4.flags, "AMXTILE"), {})], False, True),
        ([GRAVITON, GRAVITON], False, True),
        ([MILAN], True, True),
        ([BEST, MILAN], True, True),
        ([BEST, (features(*CpuLevel.V4.flags, "SHA"), {})], True, True),
        ([BEST, GRAVITON], True, True),
        ([GRAVITON, (features(), ARM)], True, True),
        ([LARGE_PAGES], True, True),
    ],
)
def test_a_read_matters_only_where_some_node_could_fail_what_it_finds(nodes, cpu, gpu):
    stakes = stakes_in(world_of(*nodes).fleet, autoscaled=False)

    assert (stakes.cpu, stakes.gpu) == (cpu, gpu)


@pytest.mark.parametrize(
    ("nodes", "cpu"),
    [([BEST], True), ([GRAVITON], True), ([BEST, UNDESCRIBED], True), ([UNDESCRIBED], False), ([], False)],
)
def test_an_autoscalers_next_machine_may_be_a_lesser_one_if_nfd_would_tell(nodes, cpu):
    assert stakes_in(world_of(*nodes).fleet, autoscaled=True).cpu is cpu


@pytest.mark.parametrize("autoscaled", [False, True])
def test_a_lesser_family_counts_while_an_autoscaler_may_bring_it_back(autoscaled):
    world = world_of(UNDESCRIBED)
    world.add("old", MILAN[0], {"node.kubernetes.io/instance-type": "m6a.large"})
    world.remove("old")

    assert stakes_in(world.fleet, autoscaled).cpu is autoscaled
    world.now += 7200
    assert not stakes_in(world.fleet, autoscaled).cpu


def test_every_flag_that_a_reader_can_ask_for_is_counted():
    counted = {
        "amd64": CpuLevel.V4.flags | RARE_FLAGS["linux/amd64"],
        "arm64": CpuLevel.ATOMICS.flags | RARE_FLAGS["linux/arm64"],
    }
    for architecture, names in graalvm._KNOWN.values():
        assert {published_as(name)[architecture] for name in names} <= counted[architecture]
    assert set(knowledge().rust_features.values()) <= counted["amd64"] | counted["arm64"]
