"""What a pod is told when it is released to wait for a node of its platform."""

import pytest

from compatgate.decision import wording
from compatgate.matching.requirement import Requirement
from compatgate.names import EventReason, SourceName
from sandbox.objects import features
from tests.decision.cases import AVX2, decided, needing
from tests.fleet.build import World

AMD64 = Requirement.of({"linux/amd64": None})


@pytest.mark.parametrize("requirements", [[AMD64], [AMD64, AVX2.leniently]])
@pytest.mark.parametrize(
    ("architecture", "reason", "words"),
    [
        ("amd64", EventReason.COMPATIBLE_NODES_FOUND, "1 of 1 nodes are compatible"),
        (
            "arm64",
            EventReason.NO_COMPATIBLE_NODES,
            "1 is linux/arm64, but the image is built for linux/amd64",
        ),
    ],
)
def test_a_release_says_that_nodes_were_found_only_if_any_were(requirements, architecture, reason, words):
    world = World()
    world.add("only", features("AVX2"), {"kubernetes.io/arch": architecture})

    release = decided(world, needing(*requirements, source=SourceName.PLATFORM))

    assert [(each, words in note) for each, note in release.notes] == [(reason, True)]
    assert wording.released_then(release.change.receipt)[0] is reason
