"""What version 0.1.0 stored opens, and means the same. `record.py` describes its cluster."""

import json

import pytest

from compatgate import parse_spec
from compatgate.cluster.pool_records import read_pool_record
from compatgate.cluster.records import read_requirement_record
from compatgate.config.load import load_config
from compatgate.matching.evaluate import judge
from compatgate.matching.features import FeatureStore
from compatgate.matching.requirement import Requirement
from compatgate.names import NODE_LABEL_PREFIX
from compatgate.placement.receipt import receipt_of
from tests.compatibility.surface import RELEASED, leaves, stored_objects

STORED = stored_objects()
*POOLS, REQUIREMENT = STORED["records"]
RECORD = read_requirement_record(REQUIREMENT)


def test_a_configuration_with_every_field_means_the_same():
    read = load_config(RELEASED / "config.yaml").model_dump(mode="json", by_alias=True)
    now = list(leaves(read))
    assert [
        leaf for leaf in leaves(json.loads((RELEASED / "config.json").read_text())) if leaf not in now
    ] == []


def test_the_same_spec_and_tags_give_the_same_node_label():
    (source,) = {spec.source for spec in RECORD.requirement.specs.values()}
    key = Requirement.of({"*": parse_spec(source)}, ["fast"]).key
    assert (RECORD.requirement.key, RECORD.requirement.tags, RECORD.labelled) == (key, ("fast",), True)
    assert NODE_LABEL_PREFIX + key in STORED["nodes"][0]["metadata"]["labels"]


@pytest.mark.parametrize(("pod", "form"), [("names", "Names"), ("label", "NodeLabel"), ("pools", "Pools")])
def test_a_receipt_leads_to_its_record(pod, form):
    receipt = receipt_of(STORED["pods"][pod])
    assert (receipt.form, receipt.nodes, receipt.own_terms) == (form, 1, ((1, 0),))
    assert receipt.requirements == (RECORD.requirement.key,)
    assert [image.image for image in receipt.images] == [
        STORED["pods"][pod]["spec"]["containers"][0]["image"]
    ]


def test_an_unverified_receipt_asks_nothing():
    receipt = receipt_of(STORED["pods"]["unverified"])
    assert ([image.unverified for image in receipt.images], receipt.requirements) == ([True], ())


def test_each_pool_is_judged_as_its_nodes_were():
    weights = {}
    for record in (read_pool_record(body, FeatureStore()) for body in POOLS):
        (sample,) = record.samples
        verdict = judge(RECORD.requirement, sample.platform, sample.features)
        weights[str(record.pool)] = verdict.compatible and verdict.weight
    assert weights == {"size=big": 9, "size=small": False}
