import pytest

from compatgate.fleet.candidates import candidates_for
from compatgate.fleet.pools import BOOT_SECONDS, SCALE_DOWN_SECONDS
from compatgate.placement.constraints import Constraints
from sandbox.objects import features, needs
from tests.fleet.build import World, requirement

AVX2 = requirement(needs("AVX2"))


def suitable(world, **selector):
    candidates = candidates_for(world.fleet, (AVX2,), Constraints(tuple(selector.items())))
    found = world.pools.suitable("pool", candidates, world.now)
    return sorted(found.scores) if found else []


@pytest.fixture
def world():
    world = World()
    world.add("good", features("AVX2"), {"pool": "p", "team": "a", "topology.kubernetes.io/zone": "z1"})
    return world


def test_a_node_without_features_counts_against_its_pool_only_once_it_has_had_time_to_boot(world):
    world.add("booting", None, {"pool": "p"})
    assert suitable(world) == ["p"]
    world.now = BOOT_SECONDS + 1
    assert suitable(world) == []


def test_an_empty_pool_is_remembered_until_it_expires(world):
    world.remove("good")
    assert suitable(world) == ["p"]
    world.now = 3601
    assert suitable(world) == []


@pytest.mark.parametrize(("later", "expected"), [(1, []), (SCALE_DOWN_SECONDS + 1, ["p"])])
def test_a_pool_is_remembered_by_all_the_nodes_that_left_together(world, later, expected):
    world.add("bad", features(), {"pool": "p"})
    world.remove("bad")
    world.now = later
    world.remove("good")
    assert suitable(world) == expected


def test_live_nodes_override_what_is_remembered(world):
    world.remove("good")
    world.add("next", features(), {"pool": "p"})
    assert suitable(world) == []


def test_the_pods_own_selector_must_admit_the_pool_but_for_what_an_autoscaler_chooses(world):
    world.remove("good")
    assert suitable(world, team="a") == suitable(world, **{"topology.kubernetes.io/zone": "z2"}) == ["p"]
    assert suitable(world, team="b") == []


def test_a_pool_in_another_zone_is_not_preferred_to_a_node_in_the_right_one(world):
    zone = {"topology.kubernetes.io/zone": "z2"}
    world.add("fits", features("AVX2"), {"pool": "mixed", **zone})
    world.add("unfit", features(), {"pool": "mixed", **zone})
    assert suitable(world, **zone) == []
