from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from compatgate.cli.errors import NO
from compatgate.cli.inputs.source_options import SourceChoice, source_options
from compatgate.cli.options import (
    REPORT_FORMATS,
    Callback,
    Cluster,
    RegistryFlags,
    cluster_options,
    output_option,
    registry_options,
)
from compatgate.operations.audit.status import Status
from compatgate.placement.selector import Selector, parse_selector

if TYPE_CHECKING:
    from compatgate.operations.audit.whatif import Edit


_BARS = [status.value for status in Status if status is not Status.SAFE]


def _selector(text: str) -> Selector:
    if not (selector := parse_selector(text)):
        raise ValueError("the selector is empty")
    return selector


def _edit_option(flag: str, metavar: str, purpose: str) -> Callable[[Callback], Callback]:
    """Return the option --set or --unset, whose parser is imported only if the option is used."""

    def edit(text: str) -> Any:
        from compatgate.operations.audit.whatif import parse_edit

        return parse_edit(text, removes=flag == "unset")

    return click.option(f"--{flag}", f"to_{flag}", type=edit, multiple=True, metavar=metavar, help=purpose)


@click.command("audit")
@click.argument("more_files", nargs=-1, type=click.Path(readable=False), metavar="[FILE]...")
@click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace. This is the default without -n.")
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    type=click.Path(readable=False),
    metavar="FILE...",
    help="Judge the manifests in these files or folders, in place of the cluster's workloads.",
)
@click.option(
    "--features",
    "node_files",
    multiple=True,
    type=click.Path(readable=False),
    metavar="FILE",
    help="These nodes, not the cluster's: the output of `kubectl get nodes,nodefeatures -A -o yaml`.",
)
@click.option(
    "--fail-on",
    type=click.Choice(_BARS, case_sensitive=False),
    default=Status.UNKNOWN.value,
    metavar="STATUS",
    help=f"Exit with 1 at this status or a worse one. Worst first: {', '.join(_BARS)}. [default: Unknown]",
)
@click.option("--allow-empty", is_flag=True, help="Pass even if the manifests hold no workload.")
@click.option(
    "--without", type=_selector, multiple=True, metavar="SELECTOR", help="What if these nodes went?"
)
@_edit_option("set", "FEATURE.ELEMENT=VALUE", "What if nodes had this?")
@_edit_option("unset", "FEATURE.ELEMENT", "What if nodes lacked this?")
@click.option(
    "--on", type=_selector, multiple=True, metavar="SELECTOR", help="The nodes to change. [default: all]"
)
@source_options("all")
@click.option("--pull-secrets", is_flag=True, help="Also try the pods' pull secrets, after your own logins.")
@click.option("--all", "whole", is_flag=True, help="List every workload and reason, the safe ones too.")
@registry_options
@cluster_options
@partial(output_option, formats=REPORT_FORMATS)
def command(
    more_files: tuple[str, ...],
    all_namespaces: bool,
    files: tuple[str, ...],
    node_files: tuple[str, ...],
    fail_on: str,
    allow_empty: bool,
    without: tuple[Selector, ...],
    to_set: tuple["Edit", ...],
    to_unset: tuple["Edit", ...],
    on: tuple[Selector, ...],
    choice: SourceChoice,
    pull_secrets: bool,
    whole: bool,
    registry: RegistryFlags,
    cluster: Cluster,
    output: str | None,
) -> None:
    """Show what runs on a wrong node, or what a change would break.

    It only reads, and needs nothing installed. With -f and --features it needs no cluster either.
    Each FILE is a manifest, as after -f.
    """
    from compatgate.cli.audit.formats import print_report
    from compatgate.cli.audit.request import AuditRequest
    from compatgate.cli.audit.running import run_audit
    from compatgate.operations.audit.whatif import Alteration

    if on and not (to_set or to_unset):
        raise click.UsageError("--on chooses the nodes for --set or --unset")
    request = AuditRequest(
        namespace=None if all_namespaces else cluster.given_namespace,
        files=(*files, *more_files),
        node_files=node_files,
        choice=choice,
        alteration=Alteration(without, (*to_unset, *to_set), on),
        pull_secrets=pull_secrets,
        allow_empty=allow_empty,
    )
    if pull_secrets and request.offline:
        raise click.UsageError("--pull-secrets needs the cluster, which is not asked with -f and --features")
    result = run_audit(request, cluster, registry)
    bar = Status(fail_on)
    print_report(result, output, bar, whole)
    if result.report.fails(bar):
        raise click.exceptions.Exit(NO)
