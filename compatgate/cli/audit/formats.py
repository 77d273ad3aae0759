"""Prints an audit in the format that was asked for."""

import click

from compatgate.cli.audit.data import audit_data
from compatgate.cli.audit.printing import print_audit
from compatgate.cli.audit.running import AuditResult
from compatgate.cli.audit.sarif import sarif_log
from compatgate.cli.audit.summary import totals
from compatgate.cli.render.output import note, print_data
from compatgate.operations.audit.status import Status


def print_report(result: AuditResult, output: str | None, bar: Status, whole: bool) -> None:
    if output in ("html", "sarif"):
        # These go to a file, and would leave a failed job's log empty.
        note(totals(result))
    if output == "html":
        # Jinja takes long to import.
        from compatgate.cli.audit.page import audit_page

        click.echo(audit_page(result, whole).encode(), nl=False)
    elif output == "sarif":
        print_data(sarif_log(result, bar), "json")
    elif output:
        print_data(audit_data(result, whole), output)
    else:
        print_audit(result, whole)
