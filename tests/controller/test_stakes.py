from compatgate.cluster.stakes_record import STAKES_KEY, STAKES_RECORD
from compatgate.fleet.autoscaling import NODE_POOL_LABEL
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import Build, ImageFacts
from compatgate.image.cpu_levels import CpuLevel
from compatgate.objects import Key
from compatgate.placement.view import view_of
from controller.needs import NeedsReader
from controller.records.stakes import StakesReconciler
from controller.records.store import RecordStore
from sandbox import objects
from tests.controller.rig import Rig, see, unsee, work
from tests.decision.cases import DIGEST, profile


def started():
    rig = Rig()
    store = RecordStore("stakes", STAKES_RECORD, rig.caches.stakes, rig.api, "ours")
    part = StakesReconciler(rig.context, store)
    part.watch()
    rig.node("best", *CpuLevel.V4.flags)
    return rig, store, part


def test_the_stakes_follow_the_nodes_at_once_and_are_recorded():
    rig, store, part = started()
    woken = []
    part.on_change(lambda: woken.append(part.current().cpu))
    work(part)

    rig.node("old")
    assert part.current().cpu
    work(part)
    assert store.desired(STAKES_KEY).cpu

    unsee(rig.caches.nodes, objects.node("old"))
    work(part)
    assert store.desired(STAKES_KEY) == ScanStakes(False, True, frozenset({"linux/amd64"}))
    assert woken == [False, True, False]


def test_a_starting_controller_goes_by_the_record_and_starts_no_read_without_one():
    rig, _, part = started()
    rig.caches.features.synced.clear()
    scans = []
    image = ImageFacts(DIGEST, {"linux/amd64": Build(DIGEST, {})})
    reader = NeedsReader(rig.caches.policies, lambda *_: image, scans.append, part.current)

    def is_waiting():
        pod = view_of(objects.pod("p", "app"))
        return bool(reader.read(Key("shop", "p"), pod, profile(), reader.follower(list)).scanning)

    assert (is_waiting(), scans) == (True, [])
    rig.store(STAKES_RECORD.to_config_map(ScanStakes(cpu=False)), rig.caches.stakes)
    assert (is_waiting(), scans) == (False, [])


def test_binaries_are_worth_reading_from_when_an_autoscaler_appears():
    rig, store, part = started()
    work(part)
    node_pools, _ = rig.caches.autoscalers.informers

    see(node_pools, {"metadata": {"name": "all"}})
    work(part)

    assert store.desired(STAKES_KEY).cpu


def test_an_autoscaler_that_shows_only_in_a_nodes_label_counts_at_once():
    rig, _, part = started()

    rig.node("bought", *CpuLevel.V4.flags, labels={NODE_POOL_LABEL: "all"})

    assert part.current().cpu
