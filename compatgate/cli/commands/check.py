from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from compatgate.cli.errors import NO, CommandError
from compatgate.cli.inputs.documents import read_file
from compatgate.cli.inputs.nodes import NodeChoice, node_options
from compatgate.cli.options import (
    Cluster,
    RegistryFlags,
    all_option,
    cluster_options,
    output_option,
    platform_option,
    registry_options,
    tags_option,
)
from compatgate.cli.render.output import (
    bad,
    counted,
    good,
    note,
    print_data,
    print_table,
    progress,
    say,
    some,
)
from compatgate.cli.render.verdicts import (
    DescribedNode,
    describe_verdict,
    group,
    group_rows,
    judge_all,
    share,
)
from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.matching.verdict import Verdict
from compatgate.objects import Json
from compatgate.spec.bundle import split_specs
from compatgate.spec.errors import SpecError
from compatgate.spec.limits import MAX_BYTES
from compatgate.spec.model import Spec
from compatgate.spec.parse import parse_spec

if TYPE_CHECKING:
    from compatgate.config.model import Configuration
    from compatgate.image.answers import Artifact

Specs = Mapping[str, Spec | None]


@click.command("check")
@click.argument("words", metavar="[IMAGE]", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--spec",
    "spec_path",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Check this spec, not an image's.",
)
@node_options
@click.option(
    "--min-nodes", type=click.IntRange(min=1), default=1, metavar="N", help="Fail unless N nodes fit."
)
@click.option("--all-nodes", is_flag=True, help="Fail unless every node fits.")
@click.option("--require-artifact", is_flag=True, help="Fail if the image has no compatibility artifact.")
@tags_option("Count only sets with one of these tags, as a pod can ask.")
@platform_option("The platform of the nodes in --features. [default: told by their kernel.config]")
@all_option
@registry_options
@cluster_options
@output_option
def command(
    words: tuple[str, ...],
    spec_path: str | None,
    nodes: NodeChoice,
    min_nodes: int,
    all_nodes: bool,
    require_artifact: bool,
    tags: tuple[str, ...],
    platform: str | None,
    whole: bool,
    registry: RegistryFlags,
    cluster: Cluster,
    output: str | None,
) -> None:
    """Show which nodes fit an image or a spec, and why not.

    Exits with 0 if any node fits, and with 1 if none does; cordoned nodes do not count.
    A FILE of - is standard input.
    """
    nodes, images = nodes.with_files_among(words, every=bool(spec_path))
    if len(images) + bool(spec_path) != 1:
        given = f" These are not files: {', '.join(map(repr, images))}." if nodes.files and images else ""
        raise click.UsageError(f"Give either one IMAGE or --spec FILE.{given}")
    if images and images[0].endswith((".yaml", ".yml", ".json")) and ":" not in images[0]:
        raise click.UsageError(f"That looks like a file, not an image. Try --spec {images[0]}.")
    if platform and not nodes.files:
        raise click.UsageError("--platform goes with --features; a cluster's nodes state their own.")
    if require_artifact and spec_path:
        raise click.UsageError("--require-artifact goes with an IMAGE.")

    subject = _read_file(spec_path) if spec_path else None
    config = None if nodes.files else _installed(cluster)
    candidates = nodes.read(cluster, config, platform)
    subject = subject or _look_up(images[0], registry, config)
    if len(subject.specs) == 1 and ANY_PLATFORM not in subject.specs and nodes.files:
        # A file that does not tell its platform is taken to be of the only one.
        candidates = [node._replace(platform=node.platform or min(subject.specs)) for node in candidates]
    if nodes.files:
        _require_platforms(subject, candidates)

    with progress(f"Checking {counted(len(candidates), 'node')}"):
        verdicts = judge_all(Requirement.of(subject.specs_for(candidates), tags), candidates)
    cordoned = {node.name for node in candidates if node.cordoned}
    counting = {name: verdict.compatible for name, verdict in verdicts.items() if name not in cordoned}
    faults = _shortfalls(counting, min_nodes, all_nodes)
    if require_artifact and not subject.artifacts:
        faults.append("--require-artifact: the image has none; if it is a copy, see `compatgate copy`")
    _report(subject, verdicts, cordoned, faults, whole, output)
    if faults:
        raise click.exceptions.Exit(NO)


@dataclass(frozen=True, slots=True)
class _Subject:
    name: str
    specs: Specs
    digest: str | None = None
    artifacts: Mapping[str, "Artifact"] = field(default_factory=dict)
    """By platform."""
    is_file: bool = False

    def specs_for(self, nodes: Iterable[DescribedNode]) -> Specs:
        """A file does not say what its image is built for, so it leaves other platforms to its plain spec."""
        if not self.is_file or self.specs.keys() == {ANY_PLATFORM}:
            return self.specs
        return {node.platform: self.specs.get(node.platform, self.specs.get(ANY_PLATFORM)) for node in nodes}


def _read_file(path: str) -> _Subject:
    name, data = read_file(path, MAX_BYTES)
    specs: dict[str, Spec] = {}
    try:
        for each in split_specs(data, name):
            platforms = ["/".join(platform.split("/")[:2]) for platform in each.platforms]
            specs |= dict.fromkeys(platforms or [ANY_PLATFORM], parse_spec(each.in_place, name))
    except SpecError as error:
        raise CommandError(str(error)) from None
    return _Subject(name, specs, is_file=True)


def _installed(cluster: Cluster) -> "Configuration":
    from compatgate.cli.inputs.inventory import installed_config

    return installed_config(cluster)


def _look_up(image: str, flags: RegistryFlags, config: "Configuration | None") -> _Subject:
    from compatgate.cli.inputs.registries import certain, look_up, specs_in
    from compatgate.image.answers import Found

    answer = certain(image, look_up(image, flags, config.registries if config else None))
    found = answer.artifacts if isinstance(answer, Found) else {}
    artifacts = {platform: artifact for platform, artifact in found.items() if artifact}
    return _Subject(image, specs_in(image, answer), answer.digest, artifacts)


def _require_platforms(subject: _Subject, candidates: Sequence[DescribedNode]) -> None:
    platforms = sorted(subject.specs.keys() - {ANY_PLATFORM})
    if platforms and (unknown := [node.name for node in candidates if not node.platform]):
        raise CommandError(
            f"the platform of {some(unknown)} is not known",
            f"give it with --platform; {subject.name} is for {', '.join(platforms)}",
        )


def _shortfalls(fits: Mapping[str, bool], min_nodes: int, all_nodes: bool) -> list[str]:
    faults = []
    if (fitting := sum(fits.values())) < min_nodes:
        faults.append(f"{counted(min_nodes, 'uncordoned node')} must fit, and {fitting or 'none'} can")
    if all_nodes and (failing := [name for name in fits if not fits[name]]):
        faults.append(f"--all-nodes: {some(failing)} cannot run it")
    return faults


def _describe(artifacts: Mapping[str, "Artifact"]) -> list[Json]:
    return [
        {
            "digest": artifact.digest,
            "specDigest": artifact.spec.digest,
            "platforms": sorted(platform for platform in artifacts if artifacts[platform] == artifact),
        }
        for artifact in dict.fromkeys(artifacts.values())
    ]


def _report(
    subject: _Subject,
    verdicts: Mapping[str, Verdict],
    cordoned: Set[str],
    faults: Sequence[str],
    whole: bool,
    output: str | None,
) -> None:
    fitting = sum(verdict.compatible for verdict in verdicts.values())
    if output:
        nodes = [
            {"name": n, "cordoned": n in cordoned, **describe_verdict(each)} for n, each in verdicts.items()
        ]
        about = {"subject": subject.name, "digest": subject.digest, "artifacts": _describe(subject.artifacts)}
        outcome = {"passed": not faults, "faults": faults, "compatible": fitting, "total": len(nodes)}
        print_data({**about, **outcome, "nodes": nodes}, output)
        return
    say(f"{share(fitting, len(verdicts))} compatible with {subject.name}.")
    if verdicts:
        rows = (
            row
            for each in group(verdicts)
            for row in group_rows(
                good("yes") if each.compatible else bad("no"), each.nodes, each.remarks, whole
            )
        )
        say()
        print_table(("FITS", "COUNT", "NODES", "WHY"), rows)
    if cordoned:
        note(f"Cordoned, and so not counted: {some(sorted(cordoned), len(cordoned) if whole else 5)}.")
    for fault in faults:
        note(bad("failed: "), fault)
