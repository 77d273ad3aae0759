"""Placement on an autoscaled cluster. `tests/autoscalers` checks these rules against the real programs."""

import random

import jsonpatch
import pytest

from compatgate.decision.admit import admit
from compatgate.decision.binding import Allowed, may_bind
from compatgate.decision.decide import decide
from compatgate.decision.eligibility import Eligibility
from compatgate.decision.misdirection import NO_LAUNCH_SECONDS, misdirection
from compatgate.decision.outcomes import Release
from compatgate.fleet.autoscaling import NFD_WAIT_SECONDS, NODE_POOL_LABEL
from compatgate.fleet.pools import DRIVER_SECONDS
from compatgate.fleet.samples import PoolKey
from compatgate.names import GATE, HOSTNAME_LABEL, NODE_LABEL_PREFIX, Autoscaler, EventReason
from compatgate.placement.constraints import required_terms
from compatgate.placement.gpus import GPU_CLASS
from compatgate.placement.patch import search_patch
from compatgate.placement.pods import node_affinity
from compatgate.placement.receipt import receipt_of
from compatgate.placement.restored import own_affinity
from compatgate.placement.view import gated_view, view_of
from sandbox import objects
from sandbox.affinity import admits
from sandbox.objects import features, label_in, required
from tests.decision import test_promise as promise
from tests.decision.cases import AMX, AVX2, admitted_nodes, after_admission, gated, needing, profile, released
from tests.fleet.build import World, asking, gfd
from tests.spec.specs import term

FAMILY = "karpenter.k8s.aws/instance-family"
FAMILIES = ["old", "mid", "new"]
INFERRED = AVX2.leniently
KARPENTER, CLUSTER_AUTOSCALER = Autoscaler


class Cloud(World):
    """A world with an autoscaler, and the part of the controller that writes what is decided."""

    def __init__(self, autoscaler):
        super().__init__()
        self.autoscaler = autoscaler
        self.fleet.expects_nfd = lambda: True

    def launch(self, name, *flags, described=True, **labels):
        labels |= {FAMILY: name.partition("-")[0], NODE_POOL_LABEL: "all"}
        self.add(name, features(*flags) if described else None, labels, created=self.now)

    def decide(self, pod, needs, chosen=None, **state):
        self.label_for(*needs.beyond_platform)
        with self.view(autoscaler=self.autoscaler, **state) as cluster:
            return decide(gated_view(pod), needs, chosen or profile(), cluster, self.now)

    def step(self, pod, needs, chosen=None):
        """The pod once a decision about it has been written."""
        decided = self.decide(pod, needs, chosen)
        if isinstance(decided, Release):
            return released(pod, decided)
        return jsonpatch.apply_patch(pod, search_patch(pod, decided.search.change)) if decided.search else pod

    def would_buy(self, pod, **labels):
        """The families that the autoscaler would choose from, by the rules that the real ones showed."""
        terms = required_terms(node_affinity(pod))
        labels |= {"node.kubernetes.io/instance-type": "any"}
        machines = {
            name: objects.node("new", {FAMILY: name, NODE_POOL_LABEL: "all", **labels}) for name in FAMILIES
        }
        if self.autoscaler is CLUSTER_AUTOSCALER:
            # A group's next node is taken for a copy of a present one.
            for name, node in self.nodes.items():
                copied = node["metadata"]["labels"] | {HOSTNAME_LABEL: "new"}
                machines[name.partition("-")[0]] = objects.node("new", copied)
            return [name for name in FAMILIES if admits(pod, machines[name])]
        clauses = [clause for each in terms for clause in each.get("matchExpressions", ())]
        if any("matchFields" in each for each in terms) or any(c["key"] == HOSTNAME_LABEL for c in clauses):
            return []
        for each in terms:
            absent = {c["key"] for c in each["matchExpressions"] if c["operator"] == "DoesNotExist"}
            read = [c for c in each["matchExpressions"] if c["key"] not in absent]
            alone = {"spec": {"affinity": required({"matchExpressions": read})}}
            if possible := [name for name in FAMILIES if admits(alone, machines[name])]:
                return possible
        return []

    def misdirection(self, pod, needs):
        with self.view(autoscaler=self.autoscaler) as cluster:
            eligible = Eligibility.of(view_of(pod, receipt_of(pod)), needs, profile(), cluster, self.now)
            return misdirection(eligible, released=0)


@pytest.fixture(params=Autoscaler)
def cloud(request):
    return Cloud(request.param)


def admitted_by_webhook(pod, needs):
    return after_admission(pod, admit(view_of(pod), needs, profile(), autoscaled=True))


def test_a_known_family_is_the_only_one_bought_and_a_present_node_is_still_used(cloud):
    cloud.launch("old-1")
    cloud.launch("mid-1", "AVX2")
    cloud.add("static", features("AVX2"))
    pod = cloud.step(gated(), needing(AVX2))
    assert (cloud.would_buy(pod), admitted_nodes(cloud, pod)) == (["mid"], {"mid-1", "static"})


def test_families_are_ruled_out_one_by_one_while_the_pod_keeps_its_gate(cloud):
    needs, own = needing(AVX2), required(label_in("zone", "a"), label_in("zone", "b"))
    pod = admitted_by_webhook(gated(affinity=own), needs)
    choices = []
    for name, flags in {"old-1": [], "mid-1": [], "new-1": ["AVX2"]}.items():
        pod = cloud.step(pod, needs)
        assert objects.gates(pod) == [GATE]
        assert not cloud.decide(pod, needs).search.change.narrowing
        choices.append(cloud.would_buy(pod, zone="b"))
        cloud.launch(name, *flags, zone="b")
    pod = cloud.step(pod, needs)

    assert choices == [["old", "mid", "new"], ["mid", "new"], ["new"]]
    assert (objects.gates(pod), admitted_nodes(cloud, pod)) == ([], {"new-1"})
    # A copy from a backup loses all that was added, in however many steps.
    assert required_terms(own_affinity(pod)) == required_terms(own["nodeAffinity"]) * 3


def test_the_events_tell_of_each_family_once(cloud):
    cloud.launch("old-1")
    first = cloud.decide(gated(), needing(AVX2))
    pod = cloud.step(gated(), needing(AVX2))
    cloud.launch("mid-1")
    second = cloud.decide(pod, needing(AVX2))

    assert (set(first.search.story), set(second.search.story)) == ({"", "old"}, {"mid"})
    assert f'{FAMILY}=mid does not meet the requirements of app: rule "cpu"' in second.search.story["mid"][1]
    assert second.reason is EventReason.NO_COMPATIBLE_NODES
    assert f"Ruled out: {FAMILY} mid, old" in second.notes[0][1]


@pytest.mark.parametrize(
    ("pod", "state", "why"),
    [
        (
            gated() | {"spec": gated()["spec"] | {"schedulingGates": [{"name": "queue"}, {"name": GATE}]}},
            {},
            "queue",
        ),
        (gated(), {"may_search": lambda *_: False}, "Another pod of its workload"),
    ],
)
def test_nothing_is_bought_behind_another_gate_or_for_a_second_replica(cloud, pod, state, why):
    hold = cloud.decide(pod, needing(AVX2), **state)
    assert hold.search is None
    assert why in hold.notes[0][1]


def test_a_family_of_two_kinds_is_not_bought_but_its_fitting_node_is_used(cloud):
    cloud.launch("mid-1")
    cloud.launch("mid-2", "AVX2")
    pod = cloud.step(gated(), needing(AVX2))
    assert (cloud.would_buy(pod), admitted_nodes(cloud, pod)) == (["old", "new"], {"mid-2"})


def test_a_bad_machine_that_has_been_removed_still_counts_against_its_family(cloud):
    cloud.launch("mid-1", "AVX2")
    cloud.now = 100
    cloud.launch("mid-2")
    cloud.remove("mid-2")
    assert "mid" not in cloud.would_buy(cloud.step(gated(), needing(AVX2)))


def test_what_is_known_of_a_family_outlives_its_nodes_and_is_forgotten_in_time(cloud):
    for name, flags in {"old-1": [], "mid-1": ["AVX2"]}.items():
        cloud.launch(name, *flags)
        cloud.remove(name)
    assert cloud.would_buy(cloud.step(gated(), needing(AVX2))) == ["mid"]
    cloud.now = 3601
    assert cloud.would_buy(cloud.step(gated(), needing(AVX2))) == FAMILIES


def test_an_inferred_need_closes_only_the_families_known_to_fail(cloud):
    cloud.launch("old-1")
    cloud.launch("mid-1", "AVX2")
    assert cloud.would_buy(cloud.step(gated(), needing(INFERRED))) == ["mid", "new"]


def test_a_pod_with_an_inferred_need_waits_for_nfd_on_a_new_node_but_not_for_ever(cloud):
    needs = needing(INFERRED)
    cloud.launch("old-1", described=False)
    cloud.pools.learn(cloud.pools.record(PoolKey(FAMILY, "old"), cloud.now))

    def may_start():
        goes = isinstance(cloud.decide(gated(), needs), Release)
        with cloud.view() as cluster:
            binds = isinstance(may_bind(needs, "old-1", cluster, steered=view_of(gated())), Allowed)
            assert isinstance(may_bind(needs, "old-1", cluster), Allowed)
        return goes, binds, NODE_LABEL_PREFIX + INFERRED.key in cloud.nodes["old-1"]["metadata"]["labels"]

    assert may_start() == (False, False, False)
    cloud.now = NFD_WAIT_SECONDS
    assert may_start() == (True, True, True)


def test_a_pod_that_must_be_spread_waits_for_the_nodes_that_were_bought_together():
    cloud, needs = Cloud(KARPENTER), needing(AVX2)
    cloud.launch("mid-1", "AVX2", zone="a")
    spread = [{"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]
    pods = [cloud.step(gated(topologySpreadConstraints=constraints), needs) for constraints in (spread, [])]

    def may_start(seconds_later):
        cloud.now += seconds_later
        with cloud.view() as cluster:
            verdicts = [may_bind(needs, "mid-1", cluster, view_of(pod, receipt_of(pod))) for pod in pods]
        return [isinstance(verdict, Allowed) for verdict in verdicts]

    cloud.launch("mid-2", described=False, zone="b")
    assert may_start(5) == [False, True]
    cloud.describe("mid-2", features("AVX2"))
    assert may_start(5) == [False, True]
    cloud.label_for(AVX2)
    assert (may_start(0), may_start(2)) == ([False, True], [True, True])
    cloud.launch("mid-3", described=False, zone="c")
    assert may_start(NFD_WAIT_SECONDS - 10) == [True, True]


def test_a_family_is_not_ruled_out_until_its_driver_has_had_time(cloud):
    needs = needing(asking(term("gpu.nvidia", "cuda", "Ge", "12", type="version")))
    cloud.launch("mid-1")
    cloud.launch("old-1", **gfd("11.4"))
    cloud.now = DRIVER_SECONDS - 1
    assert cloud.would_buy(cloud.step(gated(), needs)) == ["mid", "new"]
    cloud.now = DRIVER_SECONDS + 1
    assert cloud.would_buy(cloud.step(gated(), needs)) == ["new"]


def test_a_family_is_ruled_out_by_its_resource_slices_even_once_its_nodes_are_gone(cloud):
    needs = needing(asking(term("gpu.nvidia", "cuda", "Ge", "13", type="version")))
    cloud.launch("old-1")
    cloud.offer(objects.gpu_slice("old-1", "470.82.1", "11.4.0"))
    assert cloud.would_buy(cloud.step(gated(), needs)) == ["mid", "new"]
    cloud.withdraw("old-1-gpu")
    cloud.remove("old-1")
    assert cloud.would_buy(cloud.step(gated(), needs)) == ["mid", "new"]


def test_a_limit_on_a_device_class_starts_no_search_though_no_node_lists_it(cloud):
    cloud.launch("mid-1", "AVX2")
    pod = gated()
    pod["spec"]["containers"][0]["resources"] = {"limits": {GPU_CLASS: "1"}}
    assert isinstance(cloud.decide(pod, needing(AVX2)), Release)


@pytest.mark.parametrize("present", [True, False])
@pytest.mark.parametrize(
    ("resource", "provided", "has_gpu", "searches"),
    [
        ("nvidia.com/gpu", {"nvidia.com/gpu": "gpu.nvidia.com"}, True, False),
        ("example.com/gpu", {"example.com/gpu": "gpu.nvidia.com"}, True, False),
        ("example.com/nic", {"example.com/nic": "dra.net"}, False, False),
        ("nvidia.com/gpu", {"nvidia.com/gpu": "gpu.nvidia.com"}, False, True),
        ("nvidia.com/gpu", {}, True, True),
    ],
)
def test_an_extended_resource_that_dra_provides_starts_no_search(
    cloud, present, resource, provided, has_gpu, searches
):
    cloud.launch("mid-1", "AVX2")
    if has_gpu:
        cloud.offer(objects.gpu_slice("mid-1", "580.65.6", "13.0.0"))
    if not present:
        cloud.remove("mid-1")
    pod = gated()
    pod["spec"]["containers"][0]["resources"] = {"limits": {resource: "1"}}

    decided = cloud.decide(pod, needing(AVX2), dra_resources=lambda: provided)

    assert isinstance(decided, Release) is not searches


def test_a_fitting_node_that_could_never_take_the_pod_does_not_end_the_search(cloud):
    cloud.launch("mid-1", "AVX2")
    pod = gated()
    pod["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": "1"}}
    assert cloud.decide(pod, needing(AVX2)).search


def test_a_node_that_keeps_its_label_for_a_running_pod_is_left_out_without_its_name(cloud):
    cloud.launch("mid-1", "AVX2")
    cloud.launch("new-1", "AVX2")
    cloud.label_for(AVX2)
    cloud.ledger.depend("mid-1", [AVX2.key], +1)
    cloud.describe("mid-1", features())
    pod = cloud.step(gated(), needing(AVX2))
    assert NODE_LABEL_PREFIX + AVX2.key in cloud.nodes["mid-1"]["metadata"]["labels"]
    assert (cloud.would_buy(pod), admitted_nodes(cloud, pod)) == (["new"], {"new-1"})


@pytest.mark.parametrize("later", [needing(AMX), needing()])
def test_a_pod_whose_needs_change_during_a_search_must_be_made_again(cloud, later):
    pod = cloud.step(gated(), needing(AVX2))
    assert cloud.decide(pod, later).needs_new_pod
    assert not cloud.decide(pod, needing(AVX2, AMX)).needs_new_pod


def test_a_released_pod_is_misdirected_once_a_node_that_was_bought_for_it_fails(cloud):
    needs = needing(AVX2)
    cloud.launch("mid-1", "AVX2")
    pod = cloud.step(gated(), needs)
    cloud.launch("mid-2", described=False)
    assert cloud.misdirection(pod, needs) is None
    cloud.describe("mid-2", features())
    assert "counts on node mid-2" in cloud.misdirection(pod, needs).why
    assert cloud.misdirection(cloud.step(gated(), needs), needs) is None


def test_cluster_autoscaler_is_given_other_families_when_the_known_ones_bring_no_node():
    cloud, needs = Cloud(CLUSTER_AUTOSCALER), needing(AVX2)
    cloud.launch("mid-1", "AVX2")
    pod = cloud.step(gated(), needs)
    cloud.now = NO_LAUNCH_SECONDS + 1
    assert cloud.misdirection(pod, needs).families_failed

    second = released(gated(), cloud.decide(gated(), needs, trusts_families=lambda _: False))
    assert (cloud.would_buy(second), cloud.misdirection(second, needs)) == (FAMILIES, None)


def test_pools_admits_no_machine_on_karpenter_before_it_is_known_to_fit():
    cloud = Cloud(KARPENTER)
    cloud.launch("mid-1", "AVX2")
    pod = cloud.step(gated(), needing(AVX2), profile(placement="Pools", poolLabel=NODE_POOL_LABEL))
    cloud.launch("old-1", described=False)
    assert admitted_nodes(cloud, pod) == {"mid-1"}


def test_terms_that_admission_did_not_repeat_go_by_family(cloud):
    cloud.launch("old-1", zone="a")
    cloud.launch("mid-1", "AVX2", zone="a")
    pod = cloud.step(gated(affinity=required(label_in("zone", "a"))), needing(AVX2))
    assert cloud.would_buy(pod, zone="a") == ["mid"]


@pytest.mark.parametrize(("autoscaler", "hostname"), [(None, False), (KARPENTER, True)])
def test_a_name_has_its_hostname_beside_it_only_on_karpenter(autoscaler, hostname):
    cloud = Cloud(autoscaler)
    cloud.launch("mid-1", "AVX2")
    (only,) = required_terms(node_affinity(cloud.step(gated(), needing(AVX2), profile(placement="Names"))))
    assert ("matchFields" in only, "matchExpressions" in only) == (True, hostname)


@pytest.mark.parametrize("inferred", [False, True])
def test_lanes_only_narrow_and_admit_exactly_the_fitting_nodes_that_the_pod_admits(cloud, inferred):
    """Nodes join at random while a random pod searches, until it is released."""
    requirement = INFERRED if inferred else AVX2
    needs, after_search = needing(requirement), 0
    for seed in range(150):
        rng, world, fits = random.Random(seed), Cloud(cloud.autoscaler), set()
        written = promise.random_pod(rng, ["old-0", "mid-1"])
        written["spec"]["schedulingGates"] = [{"name": GATE}]
        pod = admitted_by_webhook(written, needs)
        for number in range(8):
            name, flags = f"{rng.choice(FAMILIES)}-{number}", rng.choice([[], [], ["AVX2"]])
            world.launch(name, *flags, zone=rng.choice(promise.ZONES), rank=rng.choice(["1", "5"]))
            fits |= {name} if flags else set()
            before, pod = pod, world.step(pod, needs)
            assert_only_appended(before, pod)
            if not objects.gates(pod):
                after_search += receipt_of(before) is not None
                break
        expected = fits & admitted_nodes(world, written)
        if objects.gates(pod):
            assert not expected
            continue
        assert admitted_nodes(world, pod) == expected
        world.launch("mid-later", described=False, zone="a", rank="5")
        world.label_for(requirement)
        if cloud.autoscaler is KARPENTER:
            assert admitted_nodes(world, pod) == expected
        assert admitted_nodes(world, pod) <= admitted_nodes(world, written)
    assert after_search > 20


def assert_only_appended(before, after):
    old, new = (required_terms(node_affinity(each)) for each in (before, after))
    assert not old or len(new) == len(old)
    for old_term, new_term in zip(old, new, strict=False):
        assert old_term or not new_term
        assert all(new_term[kind][: len(clauses)] == clauses for kind, clauses in old_term.items())
