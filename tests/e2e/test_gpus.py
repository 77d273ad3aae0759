"""GPUs that come by DRA or by a RuntimeClass. The API server and scheduler are real; no node has a GPU."""

import pytest
import yaml

from compatgate.kube.resources import RESOURCE_SLICES, Resource
from compatgate.placement.gpus import GPU_CLASS
from sandbox.objects import features, gpu_slice, node, pod, workload
from tests.cli.running import cli

DEVICE_CLASSES = Resource("resource.k8s.io/v1", "deviceclasses")
CLAIMS = Resource("resource.k8s.io/v1", "resourceclaims")
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "runtimeclasses")

pytestmark = pytest.mark.profile(sources=["CUDA"])


@pytest.fixture
def command(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return lambda *arguments: cli("--kubeconfig", sandbox.plane.kubeconfig, *arguments)


@pytest.fixture
def nvidia_runtime(sandbox):
    sandbox.client.create(RUNTIME_CLASSES, {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
    yield "nvidia"
    sandbox.client.delete(RUNTIME_CLASSES, "nvidia")


@pytest.fixture
def gpu_claim(sandbox, namespace):
    """A claim for one GPU, as a pod names it."""
    client = sandbox.client
    if not client.serves(RESOURCE_SLICES):
        pytest.skip("Kubernetes has DRA from 1.34")
    client.create(DEVICE_CLASSES, {"metadata": {"name": "gpu.nvidia.com"}, "spec": {}})
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
    client.create(
        CLAIMS, {"metadata": {"name": "gpu"}, "spec": {"devices": {"requests": [request]}}}, namespace.name
    )
    yield {"name": "gpu", "resourceClaimName": "gpu"}
    # The controller that would take the scheduler's finalizer off does not run here.
    client.patch(CLAIMS, "gpu", {"metadata": {"finalizers": None}}, namespace.name)
    client.delete(DEVICE_CLASSES, "gpu.nvidia.com")
    client.request("DELETE", RESOURCE_SLICES.path())


def statuses(result):
    return {each["name"]: (each["status"], each["fits"]) for each in result.data["workloads"]}


def test_a_claimed_gpu_is_judged_by_resource_slices(
    sandbox, fleet, namespace, new_namespace, gpu_claim, command
):
    fleet.add("cpu", features())
    for name, driver, cuda in (("old", "470.82.1", "11.4.0"), ("new", "580.65.6", "13.0.0")):
        fleet.add(name, None, {"name": name})
        sandbox.client.create(RESOURCE_SLICES, gpu_slice(name, driver, cuda))
    sandbox.settle(RESOURCE_SLICES)
    image = sandbox.registry.push(env=["NVIDIA_REQUIRE_CUDA=cuda>=13.0"])
    container = {"name": "main", "image": image, "resources": {"claims": [{"name": "gpu"}]}}
    claiming = {"containers": [container], "resourceClaims": [gpu_claim]}

    namespace.run("app", **claiming)

    assert namespace.wait_bound("app") == "new"
    assert sandbox.admitted(namespace.pod("app")) == {"cpu", "new"}

    unguarded = new_namespace(enabled=False)
    by_limit = container | {"resources": {"limits": {GPU_CLASS: "1"}}}
    for template in (pod("claim", **claiming), pod("limit", containers=[by_limit])):
        unguarded.create(workload("Deployment", template, replicas=0))
    audit = ("audit", "-n", unguarded.name, "-o", "json")
    assert statuses(command(*audit)) == {"claim": ("Exposed", 1), "limit": ("Exposed", 1)}
    downgraded = command(*audit, "--set", "gpu.nvidia.driver=470.82.01")
    assert statuses(downgraded) == {"claim": ("Blocked", 0), "limit": ("Blocked", 0)}
    assert "2 of 3 nodes are compatible" in command("check", image, "--sources", "CUDA").out

    downgrade = gpu_slice("new", "550.54.15", "12.4.0", generation=2)
    sandbox.client.patch(RESOURCE_SLICES, "new-gpu", {"spec": downgrade["spec"]})
    assert "12.4" in namespace.wait_event("app", "NodeCompatibilityDrift")


def test_a_cuda_image_that_claims_only_a_nic_runs_beside_an_old_driver(
    sandbox, fleet, namespace, gpu_claim, command
):
    client = sandbox.client
    fleet.add("old", features(), {"nvidia.com/cuda.driver-version.full": "470.82.01"})
    nics = gpu_slice("old", "", "")
    nics["spec"] |= {"driver": "dra.net", "devices": [{"name": "eth1"}]}
    client.create(RESOURCE_SLICES, nics)
    # What a class is for shows in its selectors, and not in its name.
    selectors = [{"cel": {"expression": 'device.driver == "dra.net"'}}]
    client.patch(DEVICE_CLASSES, "gpu.nvidia.com", {"spec": {"selectors": selectors}})
    sandbox.settle(DEVICE_CLASSES)
    image = sandbox.registry.push(env=["NVIDIA_REQUIRE_CUDA=cuda>=13.0"])
    container = {"name": "main", "image": image, "resources": {"claims": [{"name": "gpu"}]}}

    namespace.run("app", containers=[container], resourceClaims=[gpu_claim])

    assert namespace.wait_bound("app") == "old"
    assert statuses(command("audit", "-n", namespace.name, "-o", "json")) == {"app": ("Safe", 1)}
    assert command("explain", "-n", namespace.name, "app").code == 0


@pytest.mark.parametrize(("driver", "status"), [("dra.net", "Safe"), ("gpu.nvidia.com", "Blocked")])
def test_an_audit_with_no_cluster_reads_claims_from_the_manifests(crane, tmp_path, driver, status):
    selectors = [{"cel": {"expression": f'device.driver == "{driver}"'}}]
    device_class = {"kind": "DeviceClass", "metadata": {"name": "a"}, "spec": {"selectors": selectors}}
    old = node("old", {"nvidia.com/cuda.driver-version.full": "470.82.01"})
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump_all([old, device_class]))
    devices = {"devices": {"requests": [{"name": "one", "exactly": {"deviceClassName": "a"}}]}}
    template = {"kind": "ResourceClaimTemplate", "metadata": {"name": "t"}, "spec": {"spec": devices}}
    image = crane.push(env=["NVIDIA_REQUIRE_CUDA=cuda>=13.0"])
    container = {"name": "main", "image": image, "resources": {"claims": [{"name": "c"}]}}
    claiming = pod(
        "app", containers=[container], resourceClaims=[{"name": "c", "resourceClaimTemplateName": "t"}]
    )

    arguments = "--features", tmp_path / "nodes.yaml", "-f", "-", "--sources", "CUDA", "-o", "json"
    result = cli("audit", *arguments, stdin=yaml.safe_dump_all([template, claiming]))

    assert statuses(result)["app"][0] == status


def test_the_scheduler_picks_the_images_own_cuda_among_drivers_that_gke_annotates(
    sandbox, fleet, namespace, nvidia_runtime
):
    for name, driver in (("11-4", "470.256.02"), ("12-4", "550.127.05"), ("12-8", "570.124.06")):
        fleet.add(name, None)
        fleet.patch(
            name, {"metadata": {"annotations": {"cloud.google.com/cuda.driver-version.full": driver}}}
        )
    image = sandbox.registry.push(env=["NVIDIA_REQUIRE_CUDA=cuda>=12.8", "NVIDIA_VISIBLE_DEVICES=all"])

    for number in range(6):
        namespace.run(f"app-{number}", image, runtimeClassName=nvidia_runtime)

    assert set(namespace.wait_all_bound(6).values()) == {"12-8"}
    assert sandbox.admitted(namespace.pod("app-0")) == {"12-4", "12-8"}
