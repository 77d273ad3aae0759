"""From a pod's candidate nodes to the form of affinity that it gets."""

from collections.abc import Set
from dataclasses import dataclass, replace

from compatgate.config.model import Profile
from compatgate.decision.needs import Needs
from compatgate.decision.outcomes import Hold
from compatgate.fleet.candidates import Candidates
from compatgate.fleet.fleet import FleetView
from compatgate.matching.requirement import Requirement
from compatgate.names import EventReason
from compatgate.objects import Json
from compatgate.placement.affinity import Narrowing, in_every_term, joined, labelled
from compatgate.placement.forms import MOST_NAMES, Form, all_but, by_pools, label_preferences, label_term
from compatgate.placement.platforms import by_platform
from compatgate.placement.view import PodView

# Each of a pod's own terms gets the whole list of hostnames, and etcd takes 1.5 MB an object.
_MOST_HOSTNAMES = 5000


@dataclass(frozen=True, slots=True)
class Placement:
    form: Form | None
    """None if it names no node: the pod is kept to its platforms at most."""
    narrowing: Narrowing
    nodes: int
    remark: str = ""
    labels: tuple[Requirement, ...] = ()
    """Those whose node labels must be kept up for it, or that it would have used."""


@dataclass(frozen=True, slots=True)
class Placer:
    pod: PodView
    needs: Needs
    profile: Profile
    fleet: FleetView
    candidates: Candidates
    now: float

    def place(self) -> Placement | Hold | None:
        """None if the pod has nowhere to go."""
        own, candidates, wanted = self.pod.own, self.candidates, self.profile.placement
        if own.pinned is not None:
            return self._by_names() if candidates.any_eligible else None
        if not self.needs.declared and (placement := self._by_exclusion()):
            return placement
        if (
            wanted == "Pools"
            and self.profile.pool_label
            and (placement := self._by_pools(self.profile.pool_label))
        ):
            return placement
        if not candidates.any_eligible:
            return None
        # Only a list of names can say which nodes are in a NodeFeatureGroup.
        if wanted == "Extender" and not candidates.within:
            return Placement(Form.EXTENDER, Narrowing(), len(candidates.compatible))
        too_long = len(own.terms) > 1 and len(own.terms) * len(candidates.eligible) > _MOST_HOSTNAMES
        if candidates.within or not self.fleet.labels.capacity or (wanted == "Names" and not too_long):
            return self._frozen()
        return self._with_labels(too_long)

    def _by_exclusion(self) -> Placement | None:
        """Without a declared need, any node that is not known to fail will do, future ones too."""
        candidates, nodes = self.candidates, self.fleet.nodes
        if (on_platform := self._on_platform({})) is None:
            return None
        failing = self.fleet.remember(("failing", candidates, self.needs.beyond_platform), self._failing)
        if not failing:
            return Placement(None, on_platform, len(candidates.compatible))
        if not candidates.any_eligible or self.profile.placement == "Extender":
            return None
        if exclusion := self._other_pools(failing):
            form = Form.POOLS
        elif len(failing) <= MOST_NAMES:
            form, exclusion = (
                Form.NAMES,
                self.fleet.remember(("all but", failing), lambda: all_but(nodes, failing)),
            )
        else:
            return None
        narrowing = self._on_platform(exclusion)
        return Placement(form, narrowing, len(candidates.compatible)) if narrowing else None

    def _failing(self) -> frozenset[str]:
        """The nodes that nothing else keeps the pod from."""
        nodes, platforms = self.fleet.nodes, self.needs.platforms
        others = (nodes[name] for name in nodes.keys() - self.candidates.compatible)
        return frozenset(
            node.name
            for node in others
            if (platforms is None or node.platform in platforms) and self.pod.own.admits(node)
        )

    def _other_pools(self, failing: Set[str]) -> Json:
        if self.profile.placement != "Pools" or not (label := self.profile.pool_label):
            return {}
        pools = {self.fleet.nodes[name].labels.get(label) for name in failing}
        spared = any(
            self.fleet.nodes[name].labels.get(label) not in pools for name in self.candidates.eligible
        )
        return labelled(label, filter(None, pools), "NotIn") if spared and all(pools) else {}

    def _by_pools(self, label: str) -> Placement | None:
        fleet, candidates = self.fleet, self.candidates
        # Pools also change with the clock and with their records, so an answer serves for a second at most.
        pools = fleet.remember(
            (label, candidates, int(self.now)), lambda: fleet.pools.suitable(label, candidates, self.now)
        )
        if pools is None:
            return None
        narrowing = by_pools(self.pod.own, label, pools.scores)
        if self.needs.platforms and (on_platform := self._on_platform(labelled(label, pools.scores))):
            narrowing = replace(narrowing, required=on_platform.required)
        return Placement(
            Form.POOLS,
            narrowing,
            pools.nodes,
            f"; released toward the pools {', '.join(sorted(pools.scores))}",
        )

    def _with_labels(self, too_long: bool) -> Placement | Hold:
        """A label reaches nodes that join later, which a list of names cannot."""
        fleet, ledger, own, count = (
            self.fleet,
            self.fleet.labels,
            self.pod.own,
            len(self.candidates.compatible),
        )
        wanted = tuple(
            each
            for each in self.needs.beyond_platform
            if not each.inferred or len(fleet.match(each).nodes) < len(fleet.nodes)
        )
        misleading = fleet.remember(
            ("misleading", wanted),
            lambda: frozenset(
                n for each in wanted for n in ledger.carriers(each.key) - fleet.match(each).nodes
            ),
        )
        by_label = self._on_platform(label_term((each.key for each in wanted), misleading))
        if not wanted or not by_label or len(misleading) > MOST_NAMES:
            return self._frozen(wanted)
        preferred = bool(own.terms) or count > MOST_NAMES or self.profile.placement == "NodeLabel"
        ready = all(ledger.ready(each.key) for each in wanted)
        if own.terms and not ready:
            if all(
                ledger.coming(each.key, self.now) or (too_long and ledger.has_room(each.key))
                for each in wanted
            ):
                note = EventReason.CHECK_PENDING, "Waiting for the compatible nodes to be labelled"
                return Hold((note,), at_most=1, wake_on=wanted, labels=wanted)
            # A large fleet takes minutes, and the scheduler can start on the nodes that are done.
            ready = all(
                each.key in ledger.tracked() and len(ledger.carriers(each.key)) > MOST_NAMES
                for each in wanted
            )
        if preferred and ready:
            scores = {each.key: fleet.match(each).scores for each in wanted}
            return Placement(
                Form.NODE_LABEL, replace(by_label, preferred=label_preferences(scores)), count, labels=wanted
            )
        if own.terms or not all(ledger.has_room(each.key) for each in wanted):
            return self._frozen(wanted)
        # Terms are ORed. The labels need writing only if the names turn out not to be enough.
        names = self._by_names(tuple(each for each in wanted if preferred or ledger.carriers(each.key)))
        return replace(
            names, narrowing=replace(names.narrowing, required=names.narrowing.required + by_label.required)
        )

    def _frozen(self, labels: tuple[Requirement, ...] = ()) -> Placement | Hold:
        """Names alone, which the pod can never leave."""
        eligible = self.candidates.eligible
        if all(self.fleet.nodes[name].draining(self.pod.tolerations) for name in eligible):
            note = (
                f"Every compatible node ({len(eligible)}) is cordoned or being drained. Waiting for another"
            )
            return Hold(((EventReason.NO_COMPATIBLE_NODES, note),), wake_on=self.needs.requirements)
        return self._by_names(labels)

    def _by_names(self, labels: tuple[Requirement, ...] = ()) -> Placement:
        compatible, eligible = len(self.candidates.compatible), len(self.candidates.eligible)
        remark = "" if eligible == compatible else f"; the pod's other constraints leave {eligible}"
        return Placement(Form.NAMES, self.candidates.by_names, compatible, remark, labels)

    def _on_platform(self, addition: Json) -> Narrowing | None:
        """`addition` in every term, with the pod's platforms. None if its own constraints rule those out."""
        own, platforms = self.pod.own, self.needs.platforms
        if (terms := () if platforms is None else by_platform(own, platforms)) is None:
            return None
        if not terms:
            return Narrowing(in_every_term(own, addition))
        additions = in_every_term(own, addition) if own.terms else [addition] * len(terms)
        return Narrowing(tuple(joined(*pair) for pair in zip(terms, additions, strict=True)))
