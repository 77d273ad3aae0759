from dataclasses import replace

import pytest

from compatgate.decision.admit import admit
from compatgate.decision.node_fit import Fails
from compatgate.decision.resolver import FactProvider, resolve_needs
from compatgate.image.answers import Build, ImageFacts, Unpullable
from compatgate.matching.evaluate import judge
from compatgate.matching.facts import NodeFacts
from compatgate.names import WINDOWS_BUILD_LABEL, SourceName
from compatgate.placement.nodes import read_node
from compatgate.placement.view import view_of
from compatgate.policies.model import PolicySet
from compatgate.sources.claims import Defect
from sandbox import objects
from tests.decision.cases import DIGEST, profile
from tests.fleet.build import stored

BUILD = Build(DIGEST, {})


def node(architecture="amd64", runtime="containerd://2.1.0", windows=None):
    labels = {"kubernetes.io/arch": architecture}
    if windows:
        labels |= {"kubernetes.io/os": "windows", WINDOWS_BUILD_LABEL: windows}
    body = stored(objects.node("n", labels))
    body["status"]["nodeInfo"] = {"containerRuntimeVersion": runtime}
    return read_node(body)


NODES = {
    "intel": node(),
    "arm": node("arm64"),
    "arm-crio": node("arm64", "cri-o://1.33.0"),
    "2019": node(windows="10.0.17763"),
    "2022": node(windows="10.0.20348"),
    "2025": node(windows="10.0.26100"),
}


def needs_of(facts, nodes=NODES, **fields):
    pod = view_of(objects.pod("p", "app", **fields))
    pullers = frozenset(NODES[name].puller for name in nodes)
    provider = FactProvider(PolicySet(), lambda queries: dict.fromkeys(queries, facts), None, pullers=pullers)
    return pod, resolve_needs(pod, "shop", [SourceName.PLATFORM], provider)


def windows(*versions):
    return {"windows/amd64": replace(BUILD, windows_versions=versions)}


ARM_32 = {"linux/arm": BUILD, "linux/arm64": replace(BUILD, is_fallback=True)}
WASM_TOO = {"linux/amd64": BUILD, "wasi/wasm": BUILD}


@pytest.mark.parametrize(
    ("builds", "fields", "expected"),
    [
        (ARM_32, {}, "arm"),
        (windows("10.0.17763"), {}, "2019"),
        (windows("10.0.20348"), {}, "2022 2025"),
        (windows("10.0.17763", "10.0.26100"), {}, "2019 2025"),
        (windows(), {}, "2019 2022 2025"),
        (windows("10.0.17763"), {"runtimeClassName": "hyper-v"}, "2019 2022 2025"),
        (WASM_TOO, {}, "intel"),
        (WASM_TOO, {"runtimeClassName": "spin"}, " ".join(NODES)),
    ],
)
def test_only_nodes_that_can_pull_the_image_fit(builds, fields, expected):
    _, needs = needs_of(ImageFacts(DIGEST, builds), **fields)
    assert expected.split() == [
        name
        for name, each in NODES.items()
        if all(judge(need, each.platform, None, each.labels).compatible for need in needs.requirements)
    ]


@pytest.mark.parametrize(
    ("nodes", "outcome"),
    [("intel arm 2022 2025", "placed"), ("intel arm-crio", "gated"), ("intel 2019", "gated")],
)
def test_a_pod_is_gated_only_if_a_node_of_its_platforms_cannot_pull_it(nodes, outcome):
    facts = ImageFacts(DIGEST, {"linux/amd64": BUILD, **ARM_32, **windows("10.0.20348")})
    assert admit(*needs_of(facts, nodes.split()), profile()).outcome == outcome


def test_a_build_that_cannot_be_pulled_is_named():
    _, needs = needs_of(
        ImageFacts(DIGEST, {"linux/amd64": BUILD}, unpullable={"linux/arm64": Unpullable.MISSING})
    )
    assert [str(claim) for _, claim in needs.claims] == [
        "Platform linux/amd64 (the registry lacks its linux/arm64 build)"
    ]
    _, needs = needs_of(ImageFacts(DIGEST, unpullable={"linux/amd64": Unpullable.VARIANT}))
    ((_, defect),) = needs.problems_of(Defect)
    assert defect.message.startswith("No node can pull app: its linux/amd64 build is for a variant")


@pytest.mark.parametrize(
    ("builds", "name", "counted", "alone"),
    [
        (
            ARM_32,
            "arm-crio",
            "2 run CRI-O, which does not pull a 32-bit build on a 64-bit node",
            "(Platform linux/arm64 by a 32-bit build): it needs a runtime other than CRI-O (the node: CRI-O)",
        ),
        (
            windows("10.0.17763"),
            "2022",
            "2 run Windows 10.0.20348, but the image needs 10.0.17763",
            "it needs Windows 10.0.17763 (the node: 10.0.20348)",
        ),
        (
            windows("10.0.17763", "10.0.26100"),
            "2022",
            "2 run Windows 10.0.20348, but the image needs 10.0.17763 or at least 10.0.26100",
            "it needs Windows 10.0.17763 or at least 10.0.26100 (the node: 10.0.20348)",
        ),
    ],
)
def test_a_node_that_cannot_pull_the_image_is_explained_in_plain_words(builds, name, counted, alone):
    _, needs = needs_of(ImageFacts(DIGEST, builds))
    fails = Fails(*needs.claims[-1], NodeFacts.of(NODES[name].platform, None, NODES[name].labels))

    assert [reason.cause.counted(2) for reason in fails.verdict().reasons] == [counted]
    assert str(fails).endswith(alone)
