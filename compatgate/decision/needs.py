"""What a pod needs of a node: from its images' answers, or from the receipt of its release."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from compatgate.config.model import Profile
from compatgate.image.answers import Absent, Answer, Found, Invalid, Unknown
from compatgate.matching.requirement import Requirement
from compatgate.names import Source
from compatgate.placement.receipt import CheckedClaim, CheckedImage, Receipt
from compatgate.placement.view import PodView
from compatgate.sources.claims import Claim
from compatgate.text import plain

Answers = Mapping[str, Answer | None]
"""By image. None while there is no answer yet."""


@dataclass(frozen=True, slots=True)
class ImageNeeds:
    image: str
    digest: str | None = None
    artifacts: tuple[str, ...] = ()
    claims: tuple[Claim, ...] = ()
    invalid: str = ""
    """What is wrong with its spec."""
    failure: Unknown | None = None
    awaited: str = ""
    """What has yet to tell of it."""
    lost: bool = False
    """It was released with a claim whose record cannot be read."""

    @property
    def known(self) -> bool:
        """Whether `claims` is all that there is to it."""
        return not (self.invalid or self.failure or self.awaited or self.lost)

    @property
    def shown(self) -> str:
        return plain(self.image, 300)

    def checked(self) -> CheckedImage:
        claims = tuple(CheckedClaim(c.source, c.origin, c.requirement.key) for c in self.claims)
        name = self.image if self.known else self.shown
        return CheckedImage(name, self.digest, self.artifacts, claims, unverified=not self.known)


@dataclass(frozen=True, slots=True)
class Needs:
    images: tuple[ImageNeeds, ...] = ()
    failing_since: float | None = None
    """When the look-ups that are failing began to. None stands for just now."""

    @property
    def known(self) -> bool:
        return all(image.known for image in self.images)

    @property
    def claims(self) -> list[tuple[str, Claim]]:
        """Each with its image."""
        return [(image.image, claim) for image in self.images for claim in image.claims]

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return tuple(dict.fromkeys(claim.requirement for image in self.images for claim in image.claims))


def needs_of(pod: PodView, answers: Answers, profile: Profile) -> Needs:
    return Needs(tuple(_image_needs(pod, image, answer) for image, answer in answers.items()))


def recorded_needs(receipt: Receipt, record: Callable[[str], Requirement | None]) -> Needs:
    """A released pod is judged by what was checked, whatever its sources have said since."""
    images = []
    for each in receipt.images:
        claims = tuple(Claim(c.source, c.origin, r) for c in each.claims if (r := record(c.requirement)))
        lost = len(claims) < len(each.claims)
        images.append(ImageNeeds(each.image, each.digest, each.artifacts, claims, lost=lost))
    return Needs(tuple(images))


def _image_needs(pod: PodView, image: str, answer: Answer | None) -> ImageNeeds:
    match answer:
        case Found():
            artifacts = tuple(sorted({each.digest for each in answer.artifacts.values() if each}))
            claim = Claim(Source.ARTIFACT, ", ".join(artifacts), Requirement.of(answer.specs, pod.tags))
            return ImageNeeds(image, answer.digest, artifacts, (claim,))
        case Absent():
            return ImageNeeds(image, answer.digest)
        case Invalid():
            return ImageNeeds(image, answer.digest, (answer.artifact,), invalid=answer.fault)
        case Unknown():
            return ImageNeeds(image, failure=answer)
    return ImageNeeds(image, awaited=f"the registry of {plain(image, 300)}")
