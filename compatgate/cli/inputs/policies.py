"""Policies from files. What reads them is imported only when there is one."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.documents import File, read_file
from compatgate.cli.render.findings import is_error
from compatgate.safe_yaml.nodes import Node
from compatgate.spec.limits import MAX_BYTES
from compatgate.spec.lint import Finding
from compatgate.text import decoded

if TYPE_CHECKING:
    from compatgate.policies.files import PolicyFile
    from compatgate.policies.model import Policy

_HEADER: Final = re.compile(
    r"""(?:^|[\r{,])[ \t-]*"?"""
    r"""(?:kind"?:\s*["']?\w*CompatibilityPolicy|apiVersion"?:\s*["']?compatgate\.io/)""",
    re.MULTILINE,
)


def holds_policies(file: File) -> bool:
    """Whether a file holds policies rather than a spec.

    Only the header is looked at, so that a broken policy is still recognised as one.
    """
    try:
        return bool(_HEADER.search(decoded(file.data)))
    except UnicodeDecodeError:
        return False


def policies_in(file: File, namespace: str) -> list["Policy"]:
    from compatgate.policies.files import read_policy_file

    return _valid(read_policy_file(file.data, namespace), file.name)


def policies_among(objects: Iterable[Node], file_name: str, namespace: str) -> list["Policy"]:
    from compatgate.policies.files import read_policy_objects

    return _valid(read_policy_objects(objects, namespace), file_name)


def _valid(result: "PolicyFile", file_name: str) -> list["Policy"]:
    if errors := [finding for finding in result.findings if is_error(finding)]:
        raise CommandError(*(_error_line(file_name, error) for error in errors))
    return result.policies


def _error_line(name: str, error: Finding) -> str:
    field = f"{error.field}: " if error.field else ""
    return f"{name}: line {error.line}: {field}{error.message}"


def read_policies(paths: Iterable[str], namespace: str) -> list["Policy"]:
    """Return the policies in the files. `namespace` is for a tenant's policy that names none."""
    return [policy for path in paths for policy in policies_in(read_file(path, MAX_BYTES), namespace)]
