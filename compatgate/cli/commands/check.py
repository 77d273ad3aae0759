from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from compatgate.cli.errors import NO, CommandError
from compatgate.cli.inputs.documents import read_file
from compatgate.cli.inputs.feature_files import read_candidates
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
from compatgate.cli.render.output import bad, counted, good, print_data, print_table, progress, say, some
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
from compatgate.spec.errors import SpecError
from compatgate.spec.limits import MAX_BYTES
from compatgate.spec.model import Spec
from compatgate.spec.parse import parse_spec

if TYPE_CHECKING:
    from compatgate.config.registries import Registries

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
@click.option(
    "--features",
    multiple=True,
    type=click.Path(readable=False),
    metavar="FILE...",
    help="Check these nodes, not the cluster's: NodeFeatures, or the output of `nfd export features`.",
)
@tags_option("Count only sets with one of these tags, as a pod can ask.")
@platform_option("The platform of the nodes in --features. [default: told by their kernel.config]")
@all_option
@registry_options
@cluster_options
@output_option
def command(
    words: tuple[str, ...],
    spec_path: str | None,
    features: tuple[str, ...],
    tags: tuple[str, ...],
    platform: str | None,
    whole: bool,
    registry: RegistryFlags,
    cluster: Cluster,
    output: str | None,
) -> None:
    """Show which nodes fit an image or a spec, and why not.

    Exits with 0 if any node fits, and with 1 if none does. A FILE of - is standard input.
    """
    # click has no option of several values, so the files after the first arrive as arguments.
    files = [word for word in words if features and (spec_path or word == "-" or Path(word).is_file())]
    images = [word for word in words if word not in files]
    if len(images) + bool(spec_path) != 1:
        given = f" These are not files: {', '.join(map(repr, images))}." if features and images else ""
        raise click.UsageError(f"Give either one IMAGE or --spec FILE.{given}")
    if images and images[0].endswith((".yaml", ".yml", ".json")) and ":" not in images[0]:
        raise click.UsageError(f"That looks like a file, not an image. Try --spec {images[0]}.")
    if platform and not features:
        raise click.UsageError("--platform goes with --features; a cluster's nodes state their own.")

    subject, specs = _read_spec(spec_path) if spec_path else (images[0], None)
    if features:
        candidates = read_candidates([*features, *files], platform)
        specs = specs or _look_up(subject, registry, None)
        if len(specs) == 1 and ANY_PLATFORM not in specs:
            # A file that does not tell its platform is taken to be of the image's only one.
            candidates = [node._replace(platform=node.platform or min(specs)) for node in candidates]
        _require_platforms(subject, specs, candidates)
    else:
        from compatgate.cli.inputs.inventory import candidates_in, installed_config, read_fleet

        config = installed_config(cluster)
        specs = specs or _look_up(subject, registry, config.registries)
        candidates = candidates_in(read_fleet(cluster, config))

    with progress(f"Checking {counted(len(candidates), 'node')}"):
        verdicts = judge_all(Requirement.of(specs, tags), candidates)
    _report(subject, verdicts, whole, output)
    if not any(verdict.compatible for verdict in verdicts.values()):
        raise click.exceptions.Exit(NO)


def _read_spec(path: str) -> tuple[str, Specs]:
    name, data = read_file(path, MAX_BYTES)
    try:
        return name, {ANY_PLATFORM: parse_spec(data, name)}
    except SpecError as error:
        raise CommandError(str(error)) from None


def _look_up(image: str, flags: RegistryFlags, installed: "Registries | None") -> Specs:
    from compatgate.cli.inputs.registries import specs_of

    return specs_of(image, flags, installed)


def _require_platforms(image: str, specs: Specs, candidates: Sequence[DescribedNode]) -> None:
    if ANY_PLATFORM not in specs and (unknown := [node.name for node in candidates if not node.platform]):
        raise CommandError(
            f"the platform of {some(unknown)} is not known",
            f"give it with --platform; {image} is built for {', '.join(sorted(specs))}",
        )


def _report(subject: str, verdicts: Mapping[str, Verdict], whole: bool, output: str | None) -> None:
    fitting = sum(verdict.compatible for verdict in verdicts.values())
    if output:
        nodes = [{"name": name, **describe_verdict(verdict)} for name, verdict in verdicts.items()]
        print_data({"subject": subject, "compatible": fitting, "total": len(nodes), "nodes": nodes}, output)
        return
    say(f"{share(fitting, len(verdicts))} compatible with {subject}.")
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
