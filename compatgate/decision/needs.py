"""What a pod needs of a node, and what keeps that from being known."""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

from compatgate.image.answers import LookupFailure
from compatgate.matching.requirement import Requirement
from compatgate.names import SourceName
from compatgate.placement.receipt import CheckedClaim, CheckedImage, Receipt
from compatgate.sources.claims import Claim, Defect
from compatgate.text import plain


@dataclass(frozen=True, slots=True)
class Pending:
    """An answer has yet to come."""

    awaited: str
    """Completes "Waiting for ..."."""


@dataclass(frozen=True, slots=True)
class Unscanned:
    """The image's binaries have not been scanned. A pod waits only so long for that, and then goes on."""

    failure: str = ""
    """Why the scan failed. Empty until the first try has ended."""
    retrying: bool = False
    """Whether another try is under way, or soon will be."""
    other_platform: str = ""
    """The platform that the scan may show the image to be for, whatever its config says."""

    @property
    def under_way(self) -> bool:
        return self.retrying or not self.failure


Problem = Defect | LookupFailure | Pending | Unscanned
P = TypeVar("P", bound=Problem)


@dataclass(frozen=True, slots=True)
class ImageNeeds:
    image: str
    digest: str | None = None
    artifacts: tuple[str, ...] = ()
    """The digests of the artifacts in force."""
    claims: tuple[Claim, ...] = ()
    problems: tuple[Problem, ...] = ()
    last_known: str = ""
    """Why the image could not be rechecked, and is judged by what was last known. Empty if it could."""

    @property
    def known(self) -> bool:
        """Whether `claims` is all that a pod must wait for."""
        return all(isinstance(problem, Unscanned) for problem in self.problems)

    @property
    def shown(self) -> str:
        """The image's name, made safe to put in a message."""
        return plain(self.image, 300)

    def problems_of(self, kind: type[P]) -> list[P]:
        return [problem for problem in self.problems if isinstance(problem, kind)]

    def may_turn_out_for(self, platform: str | None) -> bool:
        """Whether a scan that is under way may show the image to be for this platform after all."""
        scans = self.problems_of(Unscanned)
        return bool(platform) and any(scan.under_way and scan.other_platform == platform for scan in scans)

    def without_stated_platform(self) -> Self:
        """Return these needs without the claim that rests on the platform in the image's config."""
        claims = (
            claim
            for claim in self.claims
            if not (claim.source is SourceName.PLATFORM and claim.platform_only)
        )
        return replace(self, claims=tuple(claims))

    def checked(self) -> CheckedImage:
        """Return the image's entry in a receipt."""
        claims = tuple(
            CheckedClaim(claim.source, claim.origin, claim.requirement.key) for claim in self.claims
        )
        name = self.image if self.known else self.shown
        return CheckedImage(name, self.digest, self.artifacts, claims, unverified=bool(self.problems))


@dataclass(frozen=True)
class Needs:
    images: tuple[ImageNeeds, ...] = ()

    @cached_property
    def known(self) -> bool:
        return all(image.known for image in self.images)

    @cached_property
    def scanning(self) -> list[ImageNeeds]:
        """The images whose scan is under way."""
        return [image for image, scan in self.problems_of(Unscanned) if scan.under_way]

    def at_best_on(self, platform: str | None) -> "Needs":
        """Return the needs as they are if each scan that could show its image to be for `platform` does."""
        if not self.scanning:
            return self
        return Needs(
            tuple(
                image.without_stated_platform() if image.may_turn_out_for(platform) else image
                for image in self.images
            )
        )

    def problems_of(self, kind: type[P]) -> list[tuple[ImageNeeds, P]]:
        """Return every problem of one kind, each with its image."""
        return [(image, problem) for image in self.images for problem in image.problems_of(kind)]

    @cached_property
    def claims(self) -> list[tuple[str, Claim]]:
        """Every claim, each with the name of its image."""
        return [(image.image, claim) for image in self.images for claim in image.claims]

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        return tuple(dict.fromkeys(claim.requirement for _, claim in self.claims))

    @cached_property
    def platforms(self) -> Set[str] | None:
        """The platforms that all the images are built for. None if no claim lists platforms."""
        listed = [set(claim.requirement.specs) for _, claim in self.claims if claim.platform_only]
        return set.intersection(*listed) if listed else None

    @cached_property
    def beyond_platform(self) -> tuple[Requirement, ...]:
        """The requirements that only the controller can turn into affinity, since it knows the nodes."""
        return tuple(dict.fromkeys(claim.requirement for _, claim in self.claims if not claim.platform_only))

    @property
    def has_inferred(self) -> bool:
        """Whether a node could meet some need merely because too little is known of it."""
        return any(requirement.inferred for requirement in self.beyond_platform)

    @cached_property
    def declared(self) -> bool:
        """Whether only nodes known to fit will do."""
        return any(not requirement.inferred for requirement in self.beyond_platform)


ReadRecord = Callable[[str, str], Requirement | None]
"""Takes a requirement's key and a namespace. Gives None unless a record of it serves that namespace."""


def recorded_needs(receipt: Receipt, namespace: str, read_record: ReadRecord) -> Needs:
    """Return the needs that a pod of `namespace` was released with, whatever its sources have said since.

    A pod's author can edit its receipt, so a record that is only for other namespaces counts as missing.
    """
    return Needs(tuple(_recorded_image(image, namespace, read_record) for image in receipt.images))


def _recorded_image(checked: CheckedImage, namespace: str, read_record: ReadRecord) -> ImageNeeds:
    claims: list[Claim] = []
    problems: tuple[Problem, ...] = ()
    for claim in checked.claims:
        if requirement := read_record(claim.requirement, namespace):
            claims.append(Claim(claim.source, claim.origin, requirement))
        else:
            problems = (Pending(f"the record of what {plain(checked.image, 300)} needs"),)
    return ImageNeeds(checked.image, checked.digest, checked.artifacts, tuple(claims), problems)
