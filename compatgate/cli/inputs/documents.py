"""Files in, and YAML out."""

import re
import sys
from pathlib import Path
from typing import Final, NamedTuple

import click
import yaml

from compatgate.cli.errors import CommandError

_STDIN_READ: Final = "compatgate.stdin"
# What Go's YAML reads as a number or a boolean, though Python's would leave it a string.
_AMBIGUOUS: Final = re.compile(r"[-+]?\.?[0-9][0-9a-fA-FxXoO_.+-]*|[yYnN]")


class File(NamedTuple):
    name: str
    data: bytes


def read_file(path: str, limit: int) -> File:
    """`-` is standard input. One byte more than `limit` is read, so that the caller can tell."""
    try:
        if path != "-":
            with Path(path).open("rb") as file:
                return File(path, file.read(limit + 1))
        meta = click.get_current_context().meta
        if meta.get(_STDIN_READ):
            raise CommandError("standard input (-) can be read only once")
        meta[_STDIN_READ] = True
        return File("<stdin>", sys.stdin.buffer.read(limit + 1))
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}") from None


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else '"' if _AMBIGUOUS.fullmatch(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1000)
