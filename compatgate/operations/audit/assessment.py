"""What an audit concludes about one workload."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from compatgate.decision.needs import Needs
from compatgate.objects import Json
from compatgate.operations.audit.context import NodesByFit
from compatgate.operations.audit.status import Status
from compatgate.operations.audit.workloads import WorkloadKey, WrittenAt


@dataclass(frozen=True, slots=True)
class Trouble:
    """Something to report about a workload. A `Safe` trouble changes no status, but is still shown."""

    status: Status
    reason: str
    step: str = ""
    images: tuple[str, ...] = ()
    """The images that cause it, as the workload names them."""
    origin: WrittenAt | None = None
    """Where the pod template that has it is written, for a workload from a file."""

    @property
    def place(self) -> tuple[str, int] | None:
        """The file and the line to point at: an image's if one is the cause, or else the template's."""
        if self.origin is None:
            return None
        lines = dict(self.origin.image_lines)
        line = next((lines[image] for image in self.images if image in lines), self.origin.line)
        return self.origin.file, line


@dataclass(slots=True)
class Assessment:
    key: WorkloadKey
    troubles: list[Trouble] = field(default_factory=list)
    """The worst trouble comes first."""
    nodes: NodesByFit = NodesByFit(frozenset(), frozenset(), frozenset())  # noqa: RUF009
    """The nodes that the workload may use; with several templates, those of the one that fits fewest."""
    misplaced: Counter[str] = field(default_factory=Counter)
    """How many of the workload's pods are on each node that fails them."""
    crashed_on: frozenset[str] = frozenset()
    """The nodes on which it crashed for no known reason."""
    needs: list[Needs] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    origin: WrittenAt | None = None
    policies: list[Json] = field(default_factory=list)
    """Policies that would keep the workload off the kinds of node where it crashed."""

    def add(self, troubles: Iterable[Trouble]) -> None:
        distinct = dict.fromkeys((*self.troubles, *troubles))
        self.troubles = sorted(distinct, key=lambda trouble: trouble.status.rank)

    @property
    def step(self) -> str:
        """What to do about the worst trouble."""
        return self.troubles[0].step if self.troubles else ""

    @property
    def failing_images(self) -> list[str]:
        """The images that some node of the workload's is known to fail."""
        known = (trouble for trouble in self.troubles if trouble.status is not Status.UNKNOWN)
        return sorted({image for trouble in known for image in trouble.images})

    @property
    def status(self) -> Status:
        return self.troubles[0].status if self.troubles else Status.SAFE

    @property
    def certain(self) -> bool:
        return all(trouble.status is not Status.UNKNOWN for trouble in self.troubles)

    @property
    def fits(self) -> int:
        """The number of nodes that the workload may use and that are known to fit."""
        return len(self.nodes.fit - self.crashed_on) if self.certain else 0
