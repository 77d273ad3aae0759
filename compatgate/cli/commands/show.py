import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NoReturn

import click

from compatgate.cli.errors import NO, CommandError
from compatgate.cli.options import (
    RegistryFlags,
    output_option,
    platform_option,
    registry_options,
    tags_option,
)
from compatgate.cli.render.output import note, print_data, print_source, say
from compatgate.image.answers import Artifact, Found
from compatgate.matching.requirement import ANY_PLATFORM
from compatgate.objects import Json
from compatgate.spec.bundle import WHOLE_IMAGE
from compatgate.text import decoded

if TYPE_CHECKING:
    from compatgate.image.reference import Reference

Artifacts = Mapping[str, Artifact | None]


@click.command("show")
@click.argument("image")
@platform_option("Show only the spec in force on this platform.")
@click.option("--as-group", is_flag=True, help="Print a NodeFeatureGroup that holds the compatible nodes.")
@tags_option("With --as-group, count only sets with one of these tags.")
@registry_options
@output_option
def command(
    image: str,
    platform: str | None,
    as_group: bool,
    tags: tuple[str, ...],
    registry: RegistryFlags,
    output: str | None,
) -> None:
    """Print the spec in force for an image, with its digests.

    Exits with 1 if it has none or, with --as-group, if no group is equivalent.
    """
    from compatgate.cli.inputs.registries import certain, look_up, read_reference

    if tags and not as_group:
        raise click.UsageError("--tags goes with --as-group.")
    reference = read_reference(image)
    answer = certain(image, look_up(image, registry))
    artifacts = _on_platform(image, answer.artifacts, platform) if isinstance(answer, Found) else {}
    if output and not as_group:
        described = [_describe(artifact, names) for artifact, names in _by_artifact(artifacts).items()]
        print_data({"image": image, "digest": answer.digest, "artifacts": described}, output)
    if not any(artifacts.values()):
        _no(f"{image} has no compatibility artifact{f' for {platform}' if platform else ''}.")
    if as_group:
        print_data(_group(reference, artifacts, tags), output or "yaml")
    elif not output:
        _print(image, answer.digest, artifacts)


def _no(why: str) -> NoReturn:
    note(why)
    raise click.exceptions.Exit(NO)


def _on_platform(image: str, artifacts: Artifacts, platform: str | None) -> Artifacts:
    if platform is None or ANY_PLATFORM in artifacts:
        return artifacts
    platform = "/".join(platform.split("/")[:2])
    if platform not in artifacts:
        raise CommandError(f"{image} has no {platform} build", f"it has {', '.join(sorted(artifacts))}")
    return {platform: artifacts[platform]}


def _by_artifact(artifacts: Artifacts) -> dict[Artifact | None, list[str]]:
    platforms: dict[Artifact | None, list[str]] = {}
    for platform in sorted(artifacts):
        platforms.setdefault(artifacts[platform], []).append(platform)
    return platforms


def _describe(artifact: Artifact | None, platforms: list[str]) -> Json:
    return {
        "platforms": platforms,
        "digest": artifact and artifact.digest,
        "subject": artifact and artifact.subject,
        "specDigest": artifact and artifact.spec.digest,
        "spec": artifact and decoded(artifact.spec.source),
    }


def _print(image: str, digest: str | None, artifacts: Artifacts) -> None:
    """The digests are comments, so that the output can be saved, edited and attached again."""
    say(f"# Image:     {image}")
    say(f"# Digest:    {digest}")
    documents = 0
    # Platforms without a spec come first, where their lines are not taken for the end of a spec.
    for artifact, platforms in sorted(_by_artifact(artifacts).items(), key=lambda each: bool(each[0])):
        if artifact and documents:
            say("---")
        if platforms != [ANY_PLATFORM]:
            whole = f" {WHOLE_IMAGE}" if artifact and artifact.subject == digest else ""
            say(f"# Platforms: {', '.join(platforms)}{whole}")
        say(f"# Artifact:  {artifact.digest if artifact else 'none'}")
        if artifact:
            say(f"# Spec:      {artifact.spec.digest}")
            print_source(decoded(artifact.spec.source))
            documents += 1


def _group(reference: "Reference", artifacts: Artifacts, tags: tuple[str, ...]) -> Json:
    from compatgate.matching.as_group import NoEquivalentGroup, as_group

    specs = {artifact.spec if artifact else None for artifact in artifacts.values()}
    if len(specs) > 1 or (spec := specs.pop()) is None:
        _no("No NodeFeatureGroup is equivalent: the image's platforms differ. Choose one with --platform.")
    name = re.sub(r"[^a-z0-9]+", "-", reference.repository.rpartition("/")[2])[:50].rstrip("-")
    try:
        group = as_group(spec, f"{name}-{spec.digest.partition(':')[2][:12]}", tags)
    except NoEquivalentGroup as error:
        _no(f"No NodeFeatureGroup is equivalent: {error}")
    if ANY_PLATFORM not in artifacts:
        note(f"The group does not check that a node's platform is {' or '.join(sorted(artifacts))}.")
    return group
