"""The nodes that a command is about: the cluster's or those of files, and of them the selected."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.feature_files import EXPORT_COMMAND, read_candidates
from compatgate.cli.options import Callback, Cluster
from compatgate.cli.render.verdicts import DescribedNode
from compatgate.kube.errors import Forbidden
from compatgate.placement.selector import Selector, parse_selector, selects

if TYPE_CHECKING:
    from compatgate.config.model import Configuration


@contextmanager
def pointing_to_features(usage: str = "pass --features nodes.yaml") -> Iterator[None]:
    """Turn a refusal to list the nodes, or their features, into an error that says how to do without."""
    try:
        yield
    except Forbidden as error:
        raise CommandError(
            str(error),
            f"To do without that right, have an administrator run `{EXPORT_COMMAND} > nodes.yaml`,",
            f"and {usage}.",
        ) from None


@dataclass(frozen=True, slots=True)
class NodeChoice:
    files: tuple[str, ...]
    """The files that describe the nodes. With none, the cluster's nodes are meant."""
    selector: Selector

    def with_files_among(self, words: Sequence[str], every: bool = False) -> tuple[Self, list[str]]:
        """Return this choice with the files among a command's arguments added, and the other arguments.

        click has no option of several values, so the files after the first arrive as arguments.
        With `every`, each argument is taken for a file.
        """
        if not self.files:
            return self, list(words)
        files = [word for word in words if every or word == "-" or Path(word).is_file()]
        return replace(self, files=(*self.files, *files)), [word for word in words if word not in files]

    def read(
        self, cluster: Cluster, config: "Configuration | None" = None, platform: str | None = None
    ) -> list[DescribedNode]:
        """Return the selected nodes.

        `config` is the cluster's, if it has been read; `platform` is that of the nodes in files.
        """
        if self.files:
            nodes = read_candidates(self.files, platform)
            if self.selector and all(node.labels is None for node in nodes):
                raise CommandError("--selector needs labels; add the output of `kubectl get nodes -o yaml`")
        else:
            from compatgate.cli.inputs.inventory import candidates_in, installed_config, read_fleet

            with pointing_to_features():
                nodes = candidates_in(read_fleet(cluster, config or installed_config(cluster)))
        return [node for node in nodes if selects(self.selector, node.labels or {})]


def node_options(callback: Callback) -> Callback:
    """Add --features and --selector to a command, and pass them to it as `nodes: NodeChoice`."""

    @click.option(
        "--features",
        multiple=True,
        type=click.Path(readable=False),
        metavar="FILE...",
        help="These nodes, not the cluster's: NodeFeatures, Nodes, ResourceSlices, or `nfd export features`.",
    )
    @click.option(
        "-l", "--selector", type=parse_selector, metavar="SELECTOR", help="Only the nodes with these labels."
    )
    @functools.wraps(callback)
    def with_nodes(features: tuple[str, ...], selector: Selector | None, **arguments: Any) -> Any:
        return callback(nodes=NodeChoice(features, selector or ()), **arguments)

    return with_nodes
