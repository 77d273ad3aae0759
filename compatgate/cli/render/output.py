"""Everything that reaches the terminal. Results go to stdout, all else to stderr.

Text is made printable here, so callers pass other people's text as it is.
"""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Final, NamedTuple

import click

from compatgate.text import plain

if TYPE_CHECKING:
    from rich.status import Status

_SLOW_SECONDS: Final = 1.0
_spinners: list["Status"] = []


class Styled(NamedTuple):
    text: str
    color: str | None = None
    bold: bool = False


Cell = str | Styled


def good(text: str) -> Styled:
    return Styled(text, "green")


def bad(text: str) -> Styled:
    return Styled(text, "red")


def doubtful(text: str) -> Styled:
    return Styled(text, "yellow")


def strong(text: str) -> Styled:
    return Styled(text, bold=True)


def _render(cell: Cell) -> str:
    if isinstance(cell, str):
        return plain(cell)
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return plain(cell.text)
    return click.style(plain(cell.text), fg=cell.color, bold=cell.bold or None)


def say(*cells: Cell) -> None:
    """Print one line of the result."""
    click.echo("".join(map(_render, cells)))


def note(*cells: Cell) -> None:
    """Print one line that is not part of the result."""
    click.echo("".join(map(_render, cells)), err=True)


def warn(text: str) -> None:
    note(doubtful("warning: "), text)


def complain(*lines: str) -> None:
    for position, line in enumerate(lines):
        note("       " if position else bad("error: "), line)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Cell]], indent: int = 0) -> None:
    """Print columns as kubectl does: never cut, never wrapped, and fit for grep."""
    lines = [[_render(cell) for cell in row] for row in [header, *rows] if row]
    widths = [max(map(_visible_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell + " " * (width - _visible_width(cell)) for cell, width in zip(line, widths, strict=True)
        )
        click.echo((" " * indent + "   ".join(cells)).rstrip())


def _visible_width(text: str) -> int:
    return len(click.unstyle(text))


def print_source(text: str) -> None:
    """Print a file's lines, and keep their tabs."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    click.echo("\n".join("\t".join(map(plain, line.split("\t"))) for line in lines))


def print_data(data: object, output: str) -> None:
    """Print `data`, which JSON must be able to hold, in the format `output`: `json` or `yaml`."""
    text = json.dumps(data, indent=2)
    if output == "json":
        click.echo(text)
    else:
        from compatgate.cli.inputs.documents import dump_yaml

        click.echo(dump_yaml(json.loads(text)), nl=False)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def dry_run_suffix(dry_run: bool) -> str:
    return " (dry run)" if dry_run else ""


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Show a spinner on a terminal. Elsewhere print one line, and only if the step turns out slow."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        console = Console(stderr=True)
        if not console.is_dumb_terminal:
            with console.status(Text(plain(activity)), spinner_style="none") as spinner:
                _spinners.append(spinner)
                try:
                    yield
                finally:
                    _spinners.remove(spinner)
            return
    timer = threading.Timer(_SLOW_SECONDS, note, [f"{activity}..."])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def without_spinner() -> Iterator[None]:
    """Leave the terminal to another program, whose prompt a spinner would draw over."""
    for spinner in _spinners:
        spinner.stop()
    try:
        yield
    finally:
        for spinner in _spinners:
            spinner.start()
