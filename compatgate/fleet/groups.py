"""NodeFeatureGroups, as a profile names them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from sys import intern

from compatgate.objects import Json


@dataclass(frozen=True, slots=True)
class Confinement:
    groups: tuple[str, ...]
    nodes: frozenset[str]
    missing: tuple[str, ...] = ()

    def __str__(self) -> str:
        absent = f" ({', '.join(self.missing)} not found)" if self.missing else ""
        return f"the profile's NodeFeatureGroups {', '.join(self.groups)}{absent}"


def read_members(group: Json) -> frozenset[str]:
    return frozenset(intern(node["name"]) for node in (group.get("status") or {}).get("nodes") or ())


def confinement(groups: Sequence[str], members: Callable[[str], frozenset[str] | None]) -> Confinement | None:
    """A node in any of the groups will do. A group that does not exist has no nodes."""
    if not groups:
        return None
    found = [nodes for nodes in map(members, groups) if nodes is not None]
    nodes = found[0] if len(found) == 1 else frozenset[str]().union(*found)
    return Confinement(tuple(groups), nodes, tuple(name for name in groups if members(name) is None))
