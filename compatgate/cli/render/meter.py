"""Progress through a known number of bytes, or of things."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from compatgate.cli.render.output import note
from compatgate.text import plain

_LINE_SECONDS: Final = 5.0


@contextmanager
def meter(activity: str, things: str = "") -> Iterator[Callable[[int, int], None]]:
    """Gives a function of what is done and the total. A bar on a terminal, or a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import (
            BarColumn,
            DownloadColumn,
            MofNCompleteColumn,
            Progress,
            TextColumn,
            TimeRemainingColumn,
        )

        if not (console := Console(stderr=True)).is_dumb_terminal:
            title = TextColumn("{task.description}", markup=False)
            columns = (
                title,
                BarColumn(),
                MofNCompleteColumn() if things else DownloadColumn(),
                TimeRemainingColumn(),
            )
            with Progress(*columns, console=console, transient=True) as bar:
                task = bar.add_task(plain(activity), total=None)
                yield lambda done, total: bar.update(task, completed=done, total=total)
            return
    due = time.monotonic() + 1 if things else 0.0

    def tell(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            scale = 1 if things else 1e6
            note(f"{activity}: {done / scale:,.0f} of {total / scale:,.0f} {things or 'MB'}")

    yield tell
