"""What `check` holds against the nodes: an image, a spec or a policy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.documents import File, read_file
from compatgate.cli.inputs.policies import holds_policies, policies_in
from compatgate.cli.inputs.source_options import SourceChoice
from compatgate.cli.options import Cluster, RegistryFlags
from compatgate.cli.render.output import note
from compatgate.cli.render.verdicts import DescribedNode
from compatgate.fleet.stakes import MachineKind, ScanStakes
from compatgate.image.answers import Artifact
from compatgate.matching.facts import NodeFacts
from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.names import SourceName
from compatgate.sources.claims import Claim
from compatgate.spec.bundle import split_specs
from compatgate.spec.errors import SpecError
from compatgate.spec.limits import MAX_BYTES
from compatgate.spec.model import Spec
from compatgate.spec.parse import parse_spec
from compatgate.text import some

if TYPE_CHECKING:
    from compatgate.config.model import Configuration


@dataclass(frozen=True, slots=True)
class Subject:
    name: str
    claims: Sequence[Claim]
    digest: str | None = None
    artifacts: Mapping[str, Artifact] = field(default_factory=dict)
    """The artifacts in force, by platform."""
    faults: Sequence[str] = ()
    """What its pods would be held for, whatever the nodes."""
    is_spec_file: bool = False

    def claims_on(self, nodes: Iterable[DescribedNode]) -> Sequence[Claim]:
        """Return the claims to hold against these nodes.

        A file does not say what its image is built for, so a platform that it does not name gets its plain
        spec, or none.
        """
        if not self.is_spec_file:
            return self.claims
        (claim,) = self.claims
        specs = claim.requirement.specs
        if specs.keys() == {ANY_PLATFORM}:
            return self.claims
        by_platform = {node.platform: specs.get(node.platform, specs.get(ANY_PLATFORM)) for node in nodes}
        return [replace(claim, requirement=Requirement.of(by_platform, claim.requirement.tags))]


def file_subject(path: str, tags: Sequence[str]) -> Subject:
    file = read_file(path, MAX_BYTES)
    return _policy_subject(file, tags) if holds_policies(file) else _spec_subject(file, tags)


def image_subject(
    image: str,
    choice: SourceChoice,
    tags: Sequence[str],
    flags: RegistryFlags,
    cluster: Cluster,
    config: "Configuration | None",
    nodes: Iterable[DescribedNode],
) -> Subject:
    # This brings in the registry's client, which a check of files does without.
    from compatgate.cli.inputs.claims import read_claims

    kinds = [
        MachineKind.of(NodeFacts.of(node.platform, node.features, node.labels, node.gpu)) for node in nodes
    ]
    # The image is imagined with a GPU, which is no reason to download it where no node has one.
    stakes = replace(ScanStakes.among(kinds), gpu=any(kind.has_gpu for kind in kinds))
    read = read_claims(image, choice, tags, flags, cluster, config, choice.stakes(stakes))
    if not read.needs.claims and not read.faults:
        note(f"{image} {read.unclaimed}, so any node fits.")
    artifacts = {platform: artifact for platform, artifact in read.artifacts.items() if artifact}
    return Subject(image, read.needs.claims, read.needs.digest, artifacts, read.faults)


def with_platforms(subject: Subject, nodes: list[DescribedNode]) -> list[DescribedNode]:
    """Give a node whose file does not tell its platform the subject's only one, or ask for it."""
    built_for = [set(claim.requirement.specs) for claim in subject.claims]
    for platforms in built_for:
        if len(platforms) == 1 and ANY_PLATFORM not in platforms:
            return [node._replace(platform=node.platform or min(platforms)) for node in nodes]
    named = sorted(set().union(*built_for) - {ANY_PLATFORM})
    unknown = [node.name for node in nodes if not node.platform]
    if named and unknown:
        raise CommandError(
            f"the platform of {some(unknown)} is not known",
            f"give it with --platform; {subject.name} is for {', '.join(named)}",
        )
    return nodes


def _policy_subject(file: File, tags: Sequence[str]) -> Subject:
    policies = policies_in(file, "default")
    if len(policies) > 1:
        raise CommandError(
            f"{file.name} holds {len(policies)} policies",
            f"check an image against them with `compatgate check IMAGE --policy {file.name}`",
        )
    requirement = policies[0].requirement(tags)
    claims = [Claim(SourceName.POLICY, policies[0].name, requirement)] if requirement else []
    return Subject(file.name, claims)


def _spec_subject(file: File, tags: Sequence[str]) -> Subject:
    specs: dict[str, Spec] = {}
    try:
        for part in split_specs(file.data, file.name):
            platforms = ["/".join(platform.split("/")[:2]) for platform in part.platforms]
            specs |= dict.fromkeys(platforms or [ANY_PLATFORM], parse_spec(part.in_place, file.name))
    except SpecError as error:
        raise CommandError(str(error)) from None
    claim = Claim(SourceName.ARTIFACT, file.name, Requirement.of(specs, tags))
    return Subject(file.name, [claim], is_spec_file=True)
