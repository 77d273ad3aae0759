"""Which of a pod's containers get a GPU by a claim. The pod names the claim, but not its kind of device."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Final

from compatgate.decision.needs import ImageNeeds, Pending
from compatgate.fleet.device_classes import Claimed
from compatgate.matching.facts import GPU_NVIDIA
from compatgate.placement.device_claims import DeviceClaim
from compatgate.placement.view import PodView
from compatgate.text import plain

ReadClaim = Callable[[str, DeviceClaim], Claimed]
"""Takes a namespace, and a claim of one of its pods."""
Claims = Mapping[DeviceClaim, Claimed]

# Each may take a request, while other pods wait.
_MOST_CLAIMS: Final = 32


def read_claims(pod: PodView, namespace: str, read: ReadClaim) -> Claims:
    claims = dict.fromkeys(claim for container in pod.containers for claim in container.device_claims)
    if len(claims) > _MOST_CLAIMS:
        return dict.fromkeys(claims, Claimed.MAYBE_GPU)
    return {claim: read(namespace, claim) for claim in claims}


def without_other_devices(pod: PodView, claims: Claims) -> PodView:
    """Return the pod without the claims of the containers that claim only other devices than GPUs."""
    containers = []
    for container in pod.containers:
        kinds = {claims[claim] for claim in container.device_claims}
        containers.append(container.without_claims() if kinds == {Claimed.OTHER_DEVICES} else container)
    return replace(pod, containers=tuple(containers))


def awaiting_claims(needs: ImageNeeds, pod: PodView, claims: Claims) -> ImageNeeds:
    """Have a gated pod wait for a missing claim, if its needs depend on that being for a GPU.

    A claim is often made just after its pod, and affinity cannot be taken back.
    """
    if not any(GPU_NVIDIA in claim.requirement.reads.features for claim in needs.claims):
        return needs
    for container in pod.containers:
        for claim in container.device_claims:
            if container.image == needs.image and claims[claim] is Claimed.MISSING:
                pending = Pending(f"the {plain(str(claim), 300)} and its DeviceClasses to exist")
                return replace(needs, problems=(*needs.problems, pending))
    return needs
