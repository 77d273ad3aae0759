import orjson

from bench import labels
from bench.fleet import generate
from bench.matching import measure


def test_the_generated_fleet_is_seeded_varied_and_of_real_size():
    fleet = list(generate(60))
    assert fleet == list(generate(60)) != list(generate(60, seed=1))
    assert len({node.kind for node in fleet}) >= 20
    assert len({node.features["attributes"]["kernel.version"]["elements"]["full"] for node in fleet}) >= 5
    assert all(100_000 < len(orjson.dumps(node.features)) < 140_000 for node in fleet)
    assert all(len(orjson.dumps(node.features)) < 4_000 for node in generate(60, trimmed=True))


def test_the_benchmarks_spec_splits_the_fleet():
    assert 10 < measure(60).compatible < 50


def test_the_rule_on_labels_takes_two_zones_less_one_node():
    assert labels.measure(60).compatible == 39
