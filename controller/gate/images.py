"""From what the registries said of a pod's images to what the pod needs, under its profile's policy."""

from collections.abc import Mapping
from dataclasses import dataclass

from compatgate.cluster.profiles import UnknownProfile
from compatgate.config.fields import format_duration
from compatgate.config.model import Profile
from compatgate.image.answers import Absent, Answer, Found, Invalid, Unknown
from compatgate.image.reference import pinned
from compatgate.matching.requirement import Requirement
from compatgate.names import EventReason
from compatgate.objects import Json
from compatgate.placement import pods
from compatgate.placement.receipt import CheckedImage
from compatgate.text import plain
from controller.gate.outcomes import Note, Wait

_IMAGE_LIMIT = 300


@dataclass(frozen=True, slots=True)
class Needs:
    checked: tuple[CheckedImage, ...]
    requirements: Mapping[str, Requirement]
    """By image."""
    unverified: tuple[Note, ...]
    pins: Mapping[str, str]


def assess(
    pod: Json, answers: Mapping[str, Answer | None], profile: Profile | UnknownProfile, failing_for: float
) -> Needs | Wait:
    """`failing_for` is how long some look-up of this pod's has been failing."""
    failed = {image: answer for image, answer in answers.items() if isinstance(answer, Unknown)}
    blocking = {image: answer for image, answer in failed.items() if not pods.never_pulls(pod, image)}
    releases = isinstance(profile, Profile) and profile.on_lookup_failure == "Release"
    grace = profile.release_after - failing_for if isinstance(profile, Profile) and releases else None

    holds = [_invalid(image, answer) for image, answer in answers.items() if isinstance(answer, Invalid)]
    if grace is None or grace > 0:
        holds += [_failed(image, answer, profile) for image, answer in blocking.items()]
    if isinstance(profile, UnknownProfile) and any(
        isinstance(a, Found | Invalid | Unknown) for a in answers.values()
    ):
        holds.insert(0, (EventReason.UNKNOWN_PROFILE, profile.note))
    if holds:
        return Wait(tuple(holds), grace if blocking and grace and grace > 0 else None)
    if pending := [image for image, answer in answers.items() if answer is None]:
        return Wait.because(EventReason.CHECK_PENDING, f"Waiting for the registry of {_shown(pending[0])}")

    tags = pods.tags(pod)
    requirements = {i: Requirement.of(a.specs, tags) for i, a in answers.items() if isinstance(a, Found)}
    checked = tuple(_checked(image, answer, requirements.get(image)) for image, answer in answers.items())
    # A pod that never pulls runs what the node has under that name, which a digest might not find.
    pinning = checked if isinstance(profile, Profile) and profile.pin_digests else ()
    pins = {
        c.image: pinned(c.image, c.digest) for c in pinning if c.digest and not pods.never_pulls(pod, c.image)
    }
    unverified = tuple(_given_up(image, answer, image in blocking) for image, answer in failed.items())
    return Needs(checked, requirements, unverified, pins)


def _checked(image: str, answer: Answer | None, requirement: Requirement | None) -> CheckedImage:
    if isinstance(answer, Found) and requirement:
        artifacts = sorted({artifact.digest for artifact in answer.artifacts.values() if artifact})
        return CheckedImage(image, answer.digest, tuple(artifacts), requirement.key)
    if isinstance(answer, Absent):
        return CheckedImage(image, answer.digest)
    return CheckedImage(_shown(image), unverified=True)


def _invalid(image: str, answer: Invalid) -> Note:
    return (
        EventReason.INVALID_SPEC,
        f"The compatibility spec of {_shown(image)} is invalid: {plain(answer.fault, 550)}. "
        "Attach a corrected spec, and the pod goes on by itself",
    )


def _failed(image: str, answer: Unknown, profile: Profile | UnknownProfile) -> Note:
    note = f"Cannot look up {_shown(image)}: {answer.detail}. To mend it: {answer.remedy}"
    if isinstance(profile, Profile) and profile.on_lookup_failure == "Release":
        note += f". After {format_duration(profile.release_after)} the pod is released unverified"
    return EventReason.LOOKUP_FAILED, note


def _given_up(image: str, answer: Unknown, by_policy: bool) -> Note:
    why = "the profile has onLookupFailure: Release" if by_policy else "it has imagePullPolicy: Never"
    return (
        EventReason.RELEASED_UNVERIFIED,
        f"Released without checking {_shown(image)}, as {why} and it cannot be looked up: {answer.detail}",
    )


def _shown(image: str) -> str:
    return plain(image, _IMAGE_LIMIT)
