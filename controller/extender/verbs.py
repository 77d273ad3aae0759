"""`filter` and `prioritize`, in kube-scheduler's wire format."""

from collections.abc import Callable, Mapping

from compatgate.fleet.fleet import Fleet
from compatgate.matching.requirement import Requirement
from compatgate.objects import Json
from compatgate.placement.forms import Form
from compatgate.placement.receipt import receipt_of

_TOP_SCORE = 10


class BadRequest(Exception):
    pass


class CannotTell(Exception):
    """The scheduler is told so, and tries the pod again."""


class Extender:
    def __init__(
        self, fleet: Fleet, ready: Callable[[], bool], fetch: Callable[[str], Requirement | None]
    ) -> None:
        self.in_use = False
        """Whether any scheduler has called."""
        self._fleet = fleet
        self._ready = ready
        self._fetch = fetch

    def filter(self, arguments: Json) -> Json:
        self.in_use = True
        pod, names, nodes = _read(arguments)
        failed: dict[str, str] = {}
        if requirements := self._requirements(pod):
            with self._fleet.lock:
                for image, requirement in requirements.items():
                    compatible = self._fleet.match(requirement).nodes
                    for name in set(names).difference(compatible, failed):
                        failed[name] = self._why(image, requirement, name)
        # Unresolvable, because preempting other pods would not make a node compatible.
        result: Json = {"FailedAndUnresolvableNodes": failed}
        if nodes is None:
            return result | {"NodeNames": [name for name in names if name not in failed]}
        return result | {
            "Nodes": {"items": [node for node in nodes if node["metadata"]["name"] not in failed]}
        }

    def prioritize(self, arguments: Json) -> list[Json]:
        pod, names, _ = _read(arguments)
        totals: dict[str, int] = {}
        if requirements := set(self._requirements(pod).values()):
            with self._fleet.lock:
                for name in names:
                    scores = [self._fleet.score(requirement, name) for requirement in requirements]
                    if None not in scores:
                        totals[name] = sum(filter(None, scores))
        lowest = min(totals.values(), default=0)
        spread = max(totals.values(), default=0) - lowest or 1
        return [
            {"Host": name, "Score": _TOP_SCORE * (totals.get(name, lowest) - lowest) // spread}
            for name in names
        ]

    def _requirements(self, pod: Json) -> Mapping[str, Requirement]:
        """Empty for a pod that is not ours."""
        decision = receipt_of(pod)
        if decision is None or not decision.requirements:
            return {}
        if not self._ready():
            raise CannotTell("compatgate has not read the cluster's nodes and their features yet")
        found = {}
        for image in decision.images:
            if image.requirement and (requirement := self._fetch(image.requirement)):
                found[image.image] = requirement
            elif image.requirement and decision.form is Form.EXTENDER:
                raise CannotTell("compatgate's record of this pod's requirements is gone; recreate the pod")
        return found

    def _why(self, image: str, requirement: Requirement, name: str) -> str:
        """The scheduler counts equal messages, as in "3 node(s) ...", so none names its node."""
        if name not in self._fleet.nodes:
            return "node(s) not yet known to compatgate"
        reasons: dict[str, str] = self._fleet.remember(("reasons", requirement), dict)
        if name not in reasons:
            reasons[name] = self._fleet.verdict(requirement, name).reasons[0].cause.many
        return f"node(s) not compatible with {image}: they {reasons[name]}"


def _read(arguments: Json) -> tuple[Json, list[str], list[Json] | None]:
    try:
        # Go reads JSON keys in any letter case, and its own spelling of these has changed over time.
        fields = {name.lower(): value for name, value in arguments.items()}
        pod, nodes = fields["pod"], None
        if (names := fields.get("nodenames")) is None:
            nodes = fields["nodes"].get("items") or []
            names = [node["metadata"]["name"] for node in nodes]
        if (
            isinstance(pod["metadata"], dict)
            and isinstance(names, list)
            and all(type(n) is str for n in names)
        ):
            return pod, names, nodes
    except (AttributeError, KeyError, TypeError):
        pass
    raise BadRequest("expected Pod, and either NodeNames or Nodes")
