"""Reads the files that a command is given, and writes YAML."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

import click
import orjson
import yaml

from compatgate.cli.errors import CommandError
from compatgate.kube.decoding import decode
from compatgate.safe_yaml.hints import no_break_space
from compatgate.safe_yaml.loader import Rules, read_documents, read_text
from compatgate.safe_yaml.nodes import Node, YamlError
from compatgate.safe_yaml.values import as_text, to_python

STDIN_NAME: Final = "<stdin>"
_NEXT_JSON_OBJECT: Final = re.compile(r"(\}[\r\n]+)\{")
_STDIN_READ: Final = "compatgate.stdin"
# What Go's YAML reads as a number or a boolean, though Python's would leave it a string.
_AMBIGUOUS: Final = re.compile(r"[-+]?\.?[0-9][0-9a-fA-FxXoO_.+-]*|[yYnN]")


class File(NamedTuple):
    name: str
    data: bytes


def read_file(path: str, limit: int) -> File:
    """Read the file at `path`, or standard input for `-`.

    One byte more than `limit` is read, so that the caller can tell that the file is too large.
    """
    try:
        if path != "-":
            with Path(path).open("rb") as file:
                return File(path, file.read(limit + 1))
        meta = click.get_current_context().meta
        if meta.get(_STDIN_READ):
            raise CommandError("standard input (-) can be read only once")
        meta[_STDIN_READ] = True
        return File(STDIN_NAME, sys.stdin.buffer.read(limit + 1))
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}") from None


def object_rules(max_size: int, tags: frozenset[str] | None) -> Rules:
    """Return the rules for a file of Kubernetes objects, which may be a dump of a whole cluster."""
    return Rules(
        max_size=max_size,
        max_depth=64,
        max_written_nodes=max_size,
        max_expanded_nodes=100_000_000,
        max_expanded_text=2 << 30,
        tags=tags,
        last_key_wins=True,
    )


def parse_trees(file: File, rules: Rules) -> Iterator[Node]:
    """Yield the root of each document of a YAML or JSON file. Its nodes keep their lines."""
    try:
        text = _as_one_stream(read_text(file.data, rules))
        if advice := no_break_space(text):
            raise YamlError(advice)
        for document in read_documents(text, rules):
            yield document.root
    except YamlError as error:
        raise CommandError(error.in_file(file.name)) from None


def _as_one_stream(text: str) -> str:
    """Make files that were joined end to end one stream of YAML, as kubectl takes them. No line moves."""
    text = text.replace("\n\ufeff", "\n")
    if text.lstrip().startswith("{"):
        return _NEXT_JSON_OBJECT.sub(r"\1--- {", text)
    return text


def parse_documents(file: File, rules: Rules) -> list[object]:
    """Return the value of a JSON file, or each document of a YAML file that is not empty.

    The scalars of a YAML file stay text.
    """
    if len(file.data) <= rules.max_size:
        with suppress(orjson.JSONDecodeError):
            return [decode(file.data)]
    values = (to_python(root, as_text) for root in parse_trees(file, rules))
    return [value for value in values if value]


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if "\n" in text:
            style = "|"
        elif _AMBIGUOUS.fullmatch(text):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1000)
