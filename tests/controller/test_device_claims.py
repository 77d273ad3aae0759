"""A CUDA image whose container claims a device that may be no GPU."""

import pytest

from compatgate.decision.needs import Pending
from compatgate.image.answers import Build, ImageFacts
from compatgate.kube.errors import Forbidden
from compatgate.names import GATE, SourceName
from compatgate.objects import Key
from compatgate.placement.view import view_of
from controller.device_claims import ClaimReader
from controller.needs import NeedsReader
from sandbox import objects
from tests.controller.rig import Rig, see
from tests.decision.cases import DIGEST, profile

CUDA = {"NVIDIA_REQUIRE_CUDA": "cuda>=13.0", "NVIDIA_VISIBLE_DEVICES": "all"}
CLASSES = {
    "nic": 'device.driver == "dra.net"',
    "fast-nic": "device.driver=='dra.net' && device.attributes['dra.net'].rdma",
    "gpu": "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'",
    "either": "device.driver == 'dra.net' && true || device.driver == 'gpu.nvidia.com'",
    "by-attribute": "device.attributes['example.com'].fast",
}


def exactly(class_name):
    return {"name": class_name, "exactly": {"deviceClassName": class_name}}


def first_of(*class_names):
    return {"name": "first", "firstAvailable": [{"deviceClassName": name} for name in class_names]}


def claim_for(*requests):
    return {"spec": {"devices": {"requests": list(requests)}}}


def claiming(source="resourceClaimName", request=None, limits=None, **fields):
    resources = {"claims": [{"name": "device", "request": request}], "limits": limits}
    containers = [{"image": "app", "resources": resources}]
    return objects.pod("p", containers=containers, resourceClaims=[{"name": "device", source: "c"}], **fields)


class Cluster:
    def __init__(self, claim, environment=CUDA):
        self.rig = rig = Rig()
        rig.api.find_claim.return_value = claim
        for name, expression in CLASSES.items():
            spec = {"selectors": [{"cel": {"expression": expression}}]}
            see(rig.caches.device_classes, {"metadata": {"name": name}, "spec": spec})
        image = ImageFacts(DIGEST, {"linux/amd64": Build(DIGEST, environment)})
        claims = ClaimReader(rig.api.find_claim, rig.caches.device_classes)
        self.reader = NeedsReader(rig.caches.policies, lambda *_: image, None, read_claim=claims)

    def needs(self, body):
        chosen = profile(sources=["CUDA"])
        return self.reader.read(Key("shop", "p"), view_of(body), chosen, self.reader.follower(list))

    def needs_driver(self, body):
        return [claim.source for _, claim in self.needs(body).claims] == [SourceName.CUDA]


@pytest.mark.parametrize(
    ("claim", "body", "given"),
    [
        (claim_for(exactly("nic")), claiming(), False),
        (claim_for(exactly("fast-nic"), first_of("nic")), claiming(), False),
        (claim_for({"name": "v1beta1", "deviceClassName": "nic"}), claiming(), False),
        ({"spec": claim_for(exactly("nic"))}, claiming("resourceClaimTemplateName"), False),
        ({"spec": claim_for(exactly("gpu"))}, claiming("resourceClaimTemplateName"), True),
        (claim_for(exactly("gpu")), claiming(), True),
        (claim_for(exactly("either")), claiming(), True),
        (claim_for(exactly("by-attribute")), claiming(), True),
        (claim_for(first_of("nic", "gpu")), claiming(), True),
        (claim_for(exactly("nic"), exactly("gpu")), claiming(), True),
        (claim_for(exactly("nic"), exactly("gpu")), claiming(request="nic"), False),
        (claim_for(exactly("nic")), claiming(limits={"nvidia.com/gpu": 1}), True),
        (claim_for(exactly("nic")), claiming(runtimeClassName="nvidia"), True),
    ],
)
def test_a_claim_gives_a_gpu_unless_all_its_classes_are_another_drivers(claim, body, given):
    assert Cluster(claim).needs_driver(body) is given


@pytest.mark.parametrize("claim", [None, claim_for(exactly("no-such-class"))])
@pytest.mark.parametrize(
    ("environment", "gates", "waits"),
    [(CUDA, [{"name": GATE}], True), ({}, [{"name": GATE}], False), (CUDA, [], False)],
)
def test_a_gated_pod_waits_for_a_missing_claim_that_decides_its_needs(claim, environment, gates, waits):
    needs = Cluster(claim, environment).needs(claiming(schedulingGates=gates))

    awaited = [pending.awaited for _, pending in needs.problems_of(Pending)]
    assert awaited == (["the ResourceClaim c and its DeviceClasses to exist"] if waits else [])


def test_a_claim_that_may_not_be_read_counts_as_a_gpu():
    cluster = Cluster(None)
    cluster.rig.api.find_claim.side_effect = Forbidden("no", 403)
    body = claiming(schedulingGates=[{"name": GATE}])

    assert cluster.needs_driver(body)
    assert cluster.needs(body).known


@pytest.mark.parametrize("count", [0, 1000])
def test_a_pod_with_no_claim_or_with_very_many_costs_no_request(count):
    cluster, names = Cluster(None), [f"c{number}" for number in range(count)]
    container = {"image": "app", "resources": {"claims": [{"name": name} for name in names]}}
    declared = [{"name": name, "resourceClaimName": name} for name in names]

    cluster.needs(objects.pod("p", containers=[container], resourceClaims=declared))

    assert not cluster.rig.api.method_calls


def test_decisions_see_the_extended_resources_of_device_classes():
    caches = Cluster(None).rig.caches
    spec = {"selectors": [{"cel": {"expression": CLASSES["gpu"]}}], "extendedResourceName": "nvidia.com/gpu"}

    see(caches.device_classes, {"metadata": {"name": "gpu"}, "spec": spec})

    assert caches.view().dra_resources() == {"nvidia.com/gpu": "gpu.nvidia.com"}
