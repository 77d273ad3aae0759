"""What `explain` says. Field names are single words, as they are also the keys of its JSON."""

from dataclasses import dataclass

from compatgate.objects import Json


@dataclass(frozen=True, slots=True)
class NodesWithValue:
    """The nodes that have one value of what a rule asks about."""

    has: str
    passed: bool
    nodes: list[str]


@dataclass(frozen=True, slots=True)
class Need:
    needed: str
    alternative: int | None
    """The position of the `matchAny` item that has this need, from 1."""
    found: list[NodesWithValue]


@dataclass(frozen=True, slots=True)
class RuleReport:
    name: str
    helper: bool
    matched: int
    needs: list[Need]


@dataclass(frozen=True, slots=True)
class SetReport:
    name: str
    weight: int
    platforms: list[str]
    """The platforms that the set applies to. Empty unless the image's platforms have different specs."""
    matched: int
    judged: int
    rules: list[RuleReport]


@dataclass(frozen=True, slots=True)
class ClaimReport:
    source: str
    origin: str
    compatible: int
    exempt: int
    """How many of the compatible nodes are of a platform that the claim's rules are not for."""
    unchecked: int
    """How many of them pass an inferred claim only because they do not publish what it reads."""
    sets: list[SetReport]


@dataclass(frozen=True, slots=True)
class ImageReport:
    image: str
    digest: str | None
    artifacts: list[str]
    notes: list[str]
    compatible: int | None
    """The number of compatible nodes. None if the image has no claim, or if it could not be read."""
    sets: list[SetReport]
    """The sets of all the image's claims."""
    claims: list[ClaimReport]


@dataclass(frozen=True, slots=True)
class NodeGroup:
    eligible: bool
    nodes: list[str]
    why: list[str]


@dataclass(frozen=True, slots=True)
class ThresholdReport:
    threshold: str
    tolerated: list[str]
    notes: list[str]


@dataclass(frozen=True, slots=True)
class EventReport:
    type: str
    reason: str
    note: str


@dataclass(frozen=True, slots=True)
class CheckedImageReport:
    image: str
    digest: str | None
    claims: list[str]
    unverified: bool


@dataclass(frozen=True, slots=True)
class ReceiptReport:
    nodes: int | None
    """How many nodes the pod was released toward."""
    images: list[CheckedImageReport]


@dataclass(frozen=True, slots=True)
class CrashReport:
    image: str
    cause: str
    crashed: list[str]
    """The nodes on which the namespace's pods of this image crashed."""
    running: list[str]
    flags: list[str]
    policy: Json | None


@dataclass(frozen=True, slots=True)
class Explanation:
    pod: str
    status: str
    state: str
    profile: str
    form: str | None
    tags: list[str]
    node: str | None
    placeable: bool
    summary: list[str]
    images: list[ImageReport]
    nodes: list[NodeGroup]
    thresholds: list[ThresholdReport]
    events: list[EventReport]
    crashes: list[CrashReport]
    receipt: ReceiptReport | None
    judged: bool
    """Whether the decision was made again. If not, `images`, `nodes` and `thresholds` are empty."""
    forbidden: list[str]


@dataclass(frozen=True, slots=True)
class PodReport:
    name: str
    status: str
    node: str | None


@dataclass(frozen=True, slots=True)
class WorkloadExplanation:
    workload: str
    kind: str
    placeable: bool
    summary: list[str]
    counts: dict[str, int]
    pods: list[PodReport]
    events: list[EventReport]
    explained: list[Explanation]
    forbidden: list[str]
