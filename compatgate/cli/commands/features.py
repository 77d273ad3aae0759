from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Final

import click

from compatgate.cli.errors import NO
from compatgate.cli.inputs.nodes import NodeChoice, node_options
from compatgate.cli.options import Cluster, all_option, cluster_options, output_option
from compatgate.cli.render.output import counted, note, print_data, print_table
from compatgate.matching.facts import NodeFacts
from compatgate.matching.feature_counts import Published, feature_counts, search
from compatgate.text import closest, plain, some

# More than any CPU has flags, and far fewer than a kernel has options.
_ELEMENTS_SHOWN: Final = 200
_VALUES_SHOWN: Final = 5


@click.command("features")
@click.argument("words", metavar="[WORD]", nargs=-1)
@node_options
@all_option
@cluster_options
@output_option
def command(
    words: tuple[str, ...], nodes: NodeChoice, whole: bool, cluster: Cluster, output: str | None
) -> None:
    """List what the nodes publish, and how many have each, to find a name for a spec.

    WORD is looked for in names and values, and may be any spelling of a CPU flag.
    Exits with 1 if nothing is found.
    """
    nodes, rest = nodes.with_files_among(words)
    word = " ".join(rest)
    chosen = nodes.read(cluster)
    everything = feature_counts(
        NodeFacts.of(node.platform, node.features, node.labels, node.gpu) for node in chosen
    )
    matches = search(everything, word) if word else everything
    if output:
        print_data({"total": len(chosen), "features": [asdict(entry) for entry in matches]}, output)
    elif matches:
        print_table(("FEATURE", "ELEMENT", "NODES", "VALUES"), _rows(matches, len(chosen), whole))
    if not matches:
        close = closest(word, {entry.element for entry in everything}, 0.7)
        hint = f" Did you mean {close}?" if close else ""
        note(f"None of {counted(len(chosen), 'node')} publishes {word or 'anything'}.{hint}")
        raise click.exceptions.Exit(NO)


def _rows(matches: Sequence[Published], total: int, whole: bool) -> Iterator[tuple[str, ...]]:
    for feature, grouped in groupby(matches, lambda entry: entry.feature):
        entries = list(grouped)
        if len(entries) > _ELEMENTS_SHOWN and not whole:
            yield feature, "...", "", f"{len(entries):,} elements; narrow the WORD, or see --all"
            continue
        for entry in entries:
            values = [f"{plain(value, None if whole else 40)} ({n})" for value, n in entry.values.items()]
            shown = some(values, len(values) if whole else _VALUES_SHOWN)
            yield feature, entry.element, f"{entry.nodes}/{total}", shown
