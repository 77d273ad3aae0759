"""Progress through a known number of bytes."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from compatgate.cli.render.output import note
from compatgate.text import plain

_LINE_SECONDS: Final = 5.0


@contextmanager
def meter(activity: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of the bytes done and their total. A bar on a terminal, or a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

        if not (console := Console(stderr=True)).is_dumb_terminal:
            title = TextColumn("{task.description}", markup=False)
            columns = (title, BarColumn(), DownloadColumn(), TimeRemainingColumn())
            with Progress(*columns, console=console, transient=True) as bar:
                task = bar.add_task(plain(activity), total=None)
                yield lambda done, total: bar.update(task, completed=done, total=total)
            return
    due = 0.0

    def tell(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            note(f"{activity}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB")

    yield tell
