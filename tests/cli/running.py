"""Runs the CLI in this process."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from compatgate.cli.main import run

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "specs"
PROGRAMS = Path(sys.executable).parent


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)

    @property
    def lines(self):
        """Those of stdout, with the padding of tables taken out."""
        return [" ".join(line.split()) for line in self.out.splitlines()]


def cli(*arguments, stdin=""):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    source = io.TextIOWrapper(io.BytesIO(stdin.encode()))
    with redirect_stdout(out), redirect_stderr(err), patch("sys.stdin", source):
        code = run([str(argument) for argument in arguments])
    assert "This is a bug" not in err.getvalue(), err.getvalue()
    return Result(code, out.buffer.getvalue().decode(), err.getvalue())
