"""compatgate-controller: wires the parts together."""

import socket
import threading
import time
import uuid
from functools import partial
from pathlib import Path
from typing import Any

import click

from compatgate.cluster.scan_records import SCAN_RECORDS
from compatgate.cluster.secrets import find_secret
from compatgate.cluster.stakes_record import STAKES_RECORD
from compatgate.config.model import Configuration
from compatgate.kube.client import Client
from compatgate.kube.events import Recorder
from compatgate.kube.informer import Informer
from compatgate.kube.lease import Election
from compatgate.kube.resources import VALIDATING_CONFIGURATIONS
from compatgate.names import LEASE_NAME, STALE_ANNOTATION
from compatgate.objects import Key
from compatgate.registry.cache.lookups import Lookups
from compatgate.runtime.callers import RegisteredPaths
from compatgate.runtime.flags import Address, ServerCommand, address_option, config_option, server_options
from compatgate.runtime.informers import export_informers, stale_caches, unsynced_caches
from compatgate.runtime.ops import new_registry, none_stuck, serve_ops
from compatgate.runtime.process import collect_less_often, stop_on_signal
from compatgate.runtime.serving import Server
from compatgate.runtime.tls import ServingCertificate
from controller.api import Api
from controller.audit.misplaced import MisplacedReconciler
from controller.binding.app import BindMetrics, create_app
from controller.binding.check import BindCheck
from controller.binding.patience import await_current
from controller.binding.receipts import PendingReceipts
from controller.caches import Caches
from controller.daemonsets import DaemonSetReconciler
from controller.device_claims import ClaimReader
from controller.extender.server import serve_extender
from controller.extender.verbs import Extender
from controller.gate import GateReconciler
from controller.labels import NodeLabeller
from controller.manager import run
from controller.metrics import Counters, Gauges
from controller.missing_events import MissingEvents
from controller.needs import NeedsReader
from controller.placed.bounced import BouncedReconciler
from controller.placed.drift import DriftReconciler
from controller.placed.eviction import Evictor
from controller.placed.misdirected import MisdirectedReconciler
from controller.placed.refused import RefusedReconciler
from controller.placed.stranded import StrandedReconciler
from controller.placed.thresholds import ThresholdReconciler
from controller.policies import PolicyReconciler
from controller.reconciler import Context, Reconciler
from controller.records.image_collector import ImageCollector, ImageLearner
from controller.records.images import ImageStore
from controller.records.migration import RecordMigrator
from controller.records.pools import PoolReconciler
from controller.records.requirement_collector import RequirementCollector
from controller.records.requirements import RequirementStore
from controller.records.restoring import RecordRestorer
from controller.records.scan_collector import ScanCollector
from controller.records.stakes import StakesReconciler
from controller.records.store import RecordStore
from controller.scanner import BinaryScanner, scan_with_pod_credentials
from controller.searches import Searches
from controller.stripped_gates import StrippedGates


@click.command(cls=ServerCommand)
@config_option
@address_option("--bind-check-address", None, "Serves the check at bind time over TLS. Off unless given.")
@address_option("--extender-address", None, "Serves the scheduler extender over TLS. Off unless given.")
@click.option(
    "--cert-dir", type=click.Path(path_type=Path), help="The folder with tls.crt and tls.key, for those two."
)
@click.option(
    "--drain-seconds",
    type=click.IntRange(min=0),
    default=5,
    show_default=True,
    help="How long to go on serving those two after giving up the Lease.",
)
@server_options
def main(
    config: Configuration,
    bind_check_address: Address | None,
    extender_address: Address | None,
    cert_dir: Path | None,
    drain_seconds: int,
    kubeconfig: str | None,
    namespace: str,
    ops_address: Address,
) -> None:
    """Place gated pods on compatible nodes, and watch over them afterwards."""
    if bind_check_address and not cert_dir:
        raise click.UsageError("--bind-check-address needs --cert-dir")
    if extender_address and not cert_dir:
        raise click.UsageError("--extender-address needs --cert-dir")
    if not extender_address and any(profile.placement == "Extender" for profile in config.profiles):
        raise click.UsageError("a profile has placement: Extender, which needs --extender-address")
    collect_less_often()
    stop = stop_on_signal()
    metrics = new_registry()
    counters = Counters(metrics)

    # Every replica reads the cluster.
    client = Client.connect(kubeconfig, agent="compatgate-controller")
    caches = Caches(client, config, namespace)

    # Only the leader writes. The election calls these two functions once `run` has started it.
    def take_over() -> None:
        recorder.resume()
        for store in stores:
            store.resume()
        scanner.resume()
        for reconciler in reconcilers:
            reconciler.resume()

    def lease_notes() -> dict[str, str | None]:
        stale = {STALE_ANNOTATION: stale_caches(caches.running)}
        return {**stale, **missing_events.lease_note(), **misplaced.lease_note()}

    identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
    election = Election(client, Key(namespace, LEASE_NAME), identity, take_over, lease_notes)
    writer = client.fenced(election.leading)
    recorder = Recorder(writer, "compatgate.io/controller", identity)
    api = Api(writer, namespace)

    # Each kind of record has a store.
    requirement_store = RequirementStore(api, caches)
    pool_store = RecordStore("pool-records", caches.pool_records, caches.pools, api, namespace)
    scan_store = RecordStore("binaries-records", SCAN_RECORDS, caches.scans, api, namespace)
    image_store = ImageStore(api, caches, config.registries.cache.stale_for)
    stakes_store = RecordStore("stakes-record", STAKES_RECORD, caches.stakes, api, namespace)
    stores: list[RecordStore[Any]] = [requirement_store, pool_store, scan_store, image_store, stakes_store]
    context = Context(api, caches, requirement_store, recorder, config.controller)

    # Look-ups and scans say what a pod needs, and wake the pods that wait for them.
    lookups = Lookups(
        config.registries,
        partial(find_secret, client),
        namespace,
        metrics,
        lambda query: needs.answer_changed(query),
        caches.platforms.all,
    )
    scan = partial(scan_with_pod_credentials, lookups, config)
    scanner = BinaryScanner(context, scan_store, scan, counters.scanned)
    stakes = StakesReconciler(context, stakes_store)
    needs: NeedsReader = NeedsReader(
        caches.policies,
        image_store.backing(lookups.get),
        scanner.get,
        stakes.current,
        lambda: caches.platforms.pullers,
        caches.platforms.of,
        ClaimReader(api.find_claim, caches.device_classes),
    )
    scanner.on_change = needs.answer_changed

    # The reconcilers act on all of that.
    evictor = Evictor(context, counters.evictions.inc)
    labeller = NodeLabeller(context)
    searches = Searches()
    gate = GateReconciler(context, labeller, needs, searches, counters.released)
    drift = DriftReconciler(context, evictor)
    stranded = StrandedReconciler(context, evictor, labeller)
    refused = RefusedReconciler(context, counters.evictions.inc)
    missing_events = MissingEvents(context, election)
    misplaced = MisplacedReconciler(context, needs)
    daemon_sets = DaemonSetReconciler(context, labeller, needs)
    for judge in (gate, misplaced, daemon_sets):
        stakes.on_change(judge.resume)
    learner = ImageLearner(context, needs, image_store)
    reconcilers: list[Reconciler[Any]] = [
        labeller,
        gate,
        drift,
        stranded,
        refused,
        BouncedReconciler(context),
        MisdirectedReconciler(context, searches, counters.evictions.inc),
        missing_events,
        misplaced,
        PoolReconciler(context, pool_store),
        RequirementCollector(context, labeller),
        ThresholdReconciler(context),
        daemon_sets,
        stakes,
        RecordRestorer(context, needs),
        RecordMigrator(context),
        StrippedGates(context),
        PolicyReconciler(context),
        ScanCollector(context, scan_store),
        learner,
        ImageCollector(context, image_store, learner),
    ]
    for reconciler in reconcilers:
        reconciler.watch()
    writers = [store.loop for store in stores] + [reconciler.loop for reconciler in reconcilers]
    loops = [*writers, scanner.loop, recorder.loop]

    # The check at bind time, the extender, the metrics and the probes are served by every replica.
    bind_metrics = BindMetrics(metrics)
    registrations: list[Informer[Any]] = []
    certificate = None
    if cert_dir and (bind_check_address or extender_address):
        certificate = ServingCertificate(cert_dir, metrics)
        certificate.start(stop)
    if certificate and bind_check_address:
        receipts = PendingReceipts(api.find_pod)
        caches.gated.on_object(receipts.see)
        await_caches = partial(await_current, caches.about_nodes)
        check = BindCheck(namespace, receipts, requirement_store.fetch, caches.view, await_caches)
        paths = RegisteredPaths(client, VALIDATING_CONFIGURATIONS)
        paths.informer.start(threading.Event())
        registrations.append(paths.informer)
        Server(bind_check_address, create_app(check.answer, paths, bind_metrics), certificate.context)
    if certificate and extender_address:
        serve_extender(extender_address, Extender(caches.view, requirement_store.fetch), certificate.context)

    gauges = Gauges(
        leading=election.leading,
        loops=loops,
        backlogs={scanner.loop.name: scanner.waiting},
        held=gate.held,
        drifted=drift.count,
        stranded=stranded.count,
        refused=refused.count,
        misplaced=misplaced.count,
        labelled=labeller.count,
    )
    metrics.register(gauges)
    export_informers([*caches.running, *registrations], metrics)

    def why_not_ready() -> list[str]:
        reasons = ["shutting down"] if stop.is_set() else []
        reasons += unsynced_caches([*caches.all, *registrations])
        if certificate:
            reasons += certificate.faults()
        return reasons

    serve_ops(
        ops_address, metrics, none_stuck([*caches.running, *registrations, *loops, election]), why_not_ready
    )

    run(context, election, writers, scanner.loop, stop)
    if certificate:
        # Calls keep coming until this replica has been taken out of the Service.
        time.sleep(drain_seconds)
    lookups.close()
