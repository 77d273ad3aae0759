"""What crashes tell of an image's needs, where nothing else does."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Final

from compatgate.decision.running import statuses
from compatgate.fleet.table import NodeTable
from compatgate.objects import Json
from compatgate.placement.pods import containers

SIGILL: Final = "SIGILL (exit code 132)"
EXEC_FORMAT: Final = "exec format error"


@dataclass(frozen=True, slots=True)
class Crash:
    image: str
    cause: str
    crashed_on: list[str]
    runs_on: list[str]
    flags: list[str]
    """Every node where it runs has these, and every node where it crashed lacks them."""
    platforms: list[str]
    """Those on which it has only crashed."""


class CrashLog:
    def __init__(self) -> None:
        self._crashed: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._ran: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, pod: Json) -> set[str]:
        """Returns the images that crashed in this pod."""
        crashed: set[str] = set()
        if not (node := pod["spec"].get("nodeName")):
            return crashed
        reported = statuses(pod)
        for container in containers(pod):
            status = reported.get(container.path, {})
            state = status.get("state") or {}
            if cause := _cause(state) or _cause(status.get("lastState") or {}):
                self._crashed[container.image][cause].add(node)
                crashed.add(container.image)
            elif "running" in state or state.get("terminated", {}).get("exitCode") == 0:
                self._ran[container.image].add(node)
        return crashed

    def lessons(self, fleet: NodeTable) -> Iterator[Crash]:
        for image, by_cause in sorted(self._crashed.items()):
            good = self._ran[image].difference(*by_cause.values())
            for cause, bad in sorted(by_cause.items()):
                failing = _platforms(fleet, bad)
                # The flags of one architecture say nothing of another's build.
                alike = {name for name in good if _platforms(fleet, {name}) <= failing}
                have, lack = _flags(fleet, alike), _flags(fleet, bad)
                flags = set.intersection(*have).difference(*lack) if have and lack else set()
                platforms = failing - _platforms(fleet, good)
                yield Crash(image, cause, sorted(bad), sorted(good), sorted(flags), sorted(platforms))


def _cause(state: Json) -> str:
    ended = state.get("terminated") or state.get("waiting") or {}
    if EXEC_FORMAT in ended.get("message", "").lower():
        return EXEC_FORMAT
    return SIGILL if ended.get("exitCode") == 132 or ended.get("signal") == 4 else ""


def _platforms(fleet: NodeTable, names: Set[str]) -> set[str]:
    return {fleet.nodes[name].platform for name in names if name in fleet.nodes}


def _flags(fleet: NodeTable, names: Set[str]) -> list[set[str]]:
    published = (fleet.facts(name).elements("cpu.cpuid") for name in names if name in fleet.nodes)
    return [set(each.flags) for each in published if each and each.flags is not None]
