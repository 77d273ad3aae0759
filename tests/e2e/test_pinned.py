"""Pods whose images the release has pinned to their digests."""

import json

import pytest

from sandbox.objects import features, needs, pod


@pytest.mark.profile(pinDigests=True)
def test_a_pinned_pod_stays_pinned_when_it_is_applied_again(sandbox, fleet, namespace, push):
    fleet.add("best", features("AVX2"))
    image = push(needs("AVX2"))
    manifest = pod("app", image, initContainers=[{"name": "setup", "image": image}])

    def kubectl(*arguments):
        sandbox.kubectl(*arguments, "-n", namespace.name, stdin=json.dumps(manifest))
        spec = namespace.pod("app")["spec"]
        return spec["containers"][0]["image"], spec["initContainers"][0]["image"]

    kubectl("apply", "-f", "-")
    pinned = namespace.wait_released("app")["spec"]["containers"][0]["image"]
    assert pinned.startswith(f"{image}@sha256:")

    assert kubectl("apply", "-f", "-") == (pinned, pinned)
    assert kubectl("apply", "--server-side", "--force-conflicts", "-f", "-") == (pinned, pinned)
    assert kubectl("set", "image", "pod/app", f"setup={image}") == (pinned, pinned)
    assert kubectl("set", "image", "pod/app", f"setup={image}-next") == (pinned, f"{image}-next")
