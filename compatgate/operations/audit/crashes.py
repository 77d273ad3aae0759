"""What crashes tell of an image's needs, where nothing else does."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Final

from compatgate.decision.running import statuses
from compatgate.fleet.autoscaling import INSTANCE_TYPE_LABEL
from compatgate.fleet.table import NodeTable
from compatgate.matching.derived import X86_64_LEVELS
from compatgate.names import HOSTNAME_LABEL
from compatgate.objects import Json
from compatgate.placement.pods import containers
from compatgate.text import some

SIGILL: Final = "SIGILL (exit code 132)"
EXEC_FORMAT: Final = "exec format error"
# What programs are commonly built to need, the least first.
_USUAL_NEEDS: Final = (*X86_64_LEVELS.values(), frozenset({"ATOMICS"}))
_MACHINE_LABELS: Final = (INSTANCE_TYPE_LABEL, HOSTNAME_LABEL)


@dataclass(frozen=True, slots=True)
class Crash:
    image: str
    cause: str
    crashed_on: list[str]
    runs_on: list[str]
    flags: list[str]
    """The CPU flags that every node where the image runs has, and every node where it crashed lacks."""
    platforms: list[str]
    """The platforms on which the image has only crashed."""
    architectures: list[str]
    """The architectures of the nodes where it crashed."""
    suspects: list[str]
    """The fewest flags that would explain the crashes, which is a guess."""
    machines: tuple[str, list[str]] | None
    """A label that tells kinds of machine apart, with its values where the image crashed."""
    other_platforms: bool
    """Whether the cluster has a platform on which the image has not crashed."""

    def __str__(self) -> str:
        what = f"{self.image} crashed with {self.cause} on {some(self.crashed_on)}"
        if self.flags:
            flags = ", ".join(self.flags)
            return f"{what}. Every node where it runs has, and every node where it crashed lacks: {flags}"
        if not self.runs_on:
            return f"{what}. No healthy pod exists to compare with"
        if self.platforms:
            return f"{what}. It runs on no node that is {' or '.join(self.platforms)}"
        return f"{what}. No known CPU flag tells those from the nodes where it runs"


class CrashLog:
    """Collects the nodes on which each image ran, and those on which it crashed as if on the wrong CPU."""

    def __init__(self) -> None:
        self._crashed: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._ran: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, pod: Json) -> set[str]:
        """Record where a pod's containers ran or crashed, and return the images that crashed."""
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

    def compare_nodes(self, fleet: NodeTable) -> Iterator[Crash]:
        """Yield each image's crashes by cause, with what sets their nodes apart from those where it runs."""
        for image, by_cause in sorted(self._crashed.items()):
            runs_on = self._ran[image].difference(*by_cause.values())
            for cause, crashed_on in sorted(by_cause.items()):
                yield _compared(image, cause, crashed_on, runs_on, fleet)


def _compared(image: str, cause: str, crashed_on: Set[str], runs_on: Set[str], fleet: NodeTable) -> Crash:
    failing_platforms = _platforms(fleet, crashed_on)
    flags = _missing_flags(fleet, crashed_on, runs_on)
    if flags:
        suspects = _least_usual_need(flags) or flags
    else:
        suspects = _least_usual_need(_flags_elsewhere(fleet, crashed_on, runs_on))
    return Crash(
        image,
        cause,
        crashed_on=sorted(crashed_on),
        runs_on=sorted(runs_on),
        flags=sorted(flags),
        platforms=sorted(failing_platforms - _platforms(fleet, runs_on)),
        architectures=sorted({platform.partition("/")[2] for platform in failing_platforms if platform}),
        suspects=sorted(suspects),
        machines=_machines(fleet, crashed_on, runs_on),
        other_platforms=not _platforms(fleet, fleet.nodes.keys()) <= failing_platforms,
    )


def _cause(state: Json) -> str:
    """Return the cause of a container's crash if it points to the wrong CPU, and otherwise nothing."""
    details = state.get("terminated") or state.get("waiting") or {}
    if EXEC_FORMAT in details.get("message", "").lower():
        return EXEC_FORMAT
    if details.get("exitCode") == 132 or details.get("signal") == 4:
        return SIGILL
    return ""


def _missing_flags(fleet: NodeTable, crashed_on: Set[str], runs_on: Set[str]) -> set[str]:
    """Return the CPU flags that all the nodes where an image runs have, and none where it crashed."""
    where_it_runs = _flags(fleet, _comparable(fleet, runs_on, crashed_on))
    where_it_crashed = _flags(fleet, crashed_on)
    if not where_it_runs or not where_it_crashed:
        return set()
    return set.intersection(*where_it_runs).difference(*where_it_crashed)


def _flags_elsewhere(fleet: NodeTable, crashed_on: Set[str], runs_on: Set[str]) -> set[str]:
    """Return the flags that only other nodes have, for an image that has run on no node to compare with."""
    where_it_crashed = _flags(fleet, crashed_on)
    if not where_it_crashed or _comparable(fleet, runs_on, crashed_on):
        return set()
    elsewhere = _flags(fleet, _comparable(fleet, fleet.nodes.keys(), crashed_on))
    return set.union(*elsewhere).difference(*where_it_crashed)


def _least_usual_need(flags: set[str]) -> set[str]:
    """Return those of the flags that belong to the lowest level. Asking for more could exclude good nodes."""
    return next((flags & need for need in _USUAL_NEEDS if flags & need), set())


def _comparable(fleet: NodeTable, names: Set[str], crashed_on: Set[str]) -> set[str]:
    """Return the nodes that run the build that crashed. One architecture's flags say nothing of another."""
    failing_platforms = _platforms(fleet, crashed_on)
    return {name for name in names if name in fleet.nodes and fleet.nodes[name].platform in failing_platforms}


def _machines(fleet: NodeTable, crashed_on: Set[str], runs_on: Set[str]) -> tuple[str, list[str]] | None:
    crashed = [fleet.nodes[name].labels for name in crashed_on if name in fleet.nodes]
    running = [fleet.nodes[name].labels for name in runs_on if name in fleet.nodes]
    for label in _MACHINE_LABELS:
        values = {labels.get(label, "") for labels in crashed}
        if values and all(values) and not any(labels.get(label) in values for labels in running):
            return label, sorted(values)
    return None


def _platforms(fleet: NodeTable, names: Set[str]) -> set[str]:
    return {fleet.nodes[name].platform for name in names if name in fleet.nodes}


def _flags(fleet: NodeTable, names: Set[str]) -> list[set[str]]:
    published = (fleet.facts(name).elements("cpu.cpuid") for name in names if name in fleet.nodes)
    return [set(cpuid.flags) for cpuid in published if cpuid and cpuid.flags is not None]
