from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from compatgate.cli.inputs.nodes import pointing_to_features
from compatgate.cli.options import (
    Cluster,
    RegistryFlags,
    all_option,
    cluster_options,
    output_option,
    registry_options,
    tags_option,
)
from compatgate.cli.render.agreement import Agreement, on_features, on_verdicts
from compatgate.cli.render.output import Cell, bad, good, note, print_data, print_table
from compatgate.cli.render.verdicts import group_rows
from compatgate.matching.requirement import Requirement


@click.command("groups")
@click.argument("image", required=False)
@click.option(
    "--pool-label",
    "pool_labels",
    multiple=True,
    metavar="LABEL",
    help="A node label that names pools, besides the profiles' poolLabel.",
)
@tags_option("Count only sets with one of these tags, as a pod can ask.")
@all_option
@registry_options
@cluster_options
@output_option
def command(
    image: str | None,
    pool_labels: tuple[str, ...],
    tags: tuple[str, ...],
    whole: bool,
    registry: RegistryFlags,
    cluster: Cluster,
    output: str | None,
) -> None:
    """Say whether the nodes of each group or pool agree.

    With an IMAGE, they agree if it fits them all equally well, or none. Without, if their features are equal.
    """
    from compatgate.cli.inputs.groupings import read_groupings, without_identity
    from compatgate.cli.inputs.inventory import installed_config, read_fleet
    from compatgate.cli.inputs.registries import specs_of
    from compatgate.decision.node_fit import describe_nodes

    if tags and image is None:
        raise click.UsageError("--tags goes with an IMAGE.")
    config = installed_config(cluster)
    specs = None if image is None else specs_of(image, registry, config.registries)
    instead = "try a pool with `compatgate check IMAGE --features nodes.yaml -l LABEL=VALUE`"
    with pointing_to_features(instead):
        fleet = read_fleet(cluster, config)
    verdicts = describe_nodes(Requirement.of(specs, tags), fleet) if specs else None

    def agreement_of(nodes: list[str]) -> Agreement:
        if verdicts is None:
            return on_features([without_identity(fleet, name) for name in nodes])
        return on_verdicts({name: verdicts[name] for name in nodes})

    groups = [
        (kind, name, agreement_of(nodes))
        for kind, name, nodes in read_groupings(cluster, config, fleet, pool_labels)
    ]
    if output:
        data = [{"kind": kind, "name": name, **asdict(agreement)} for kind, name, agreement in groups]
        print_data({"groups": data}, output)
    elif groups:
        rows: list[Sequence[Cell]] = []
        for kind, name, agreement in groups:
            rows += _rows(kind, name, agreement, whole)
        print_table(("KIND", "NAME", "AGREE", "COUNT", "NODES", "REMARKS"), rows)
    else:
        note(f"Namespace {config.node_features.namespace} has no NodeFeatureGroup, and no node is in a pool.")
        note("Name the label of your pools with --pool-label.")


def _rows(kind: str, name: str, agreement: Agreement, whole: bool) -> Iterator[Sequence[Cell]]:
    """Yield one group's rows. Only the first names the group, and says whether its nodes agree."""
    rows = []
    for part in agreement.parts:
        rows += [cells for _label, *cells in group_rows("", part.nodes, part.remarks, whole)]
    first, *rest = rows or [["0", "", ""]]
    yield kind, name, good("yes") if agreement.agree else bad("no"), *first
    for row in rest:
        yield "", "", "", *row
