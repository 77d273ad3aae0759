"""Pods through the real control plane. The floor is the same pods in a namespace that has not opted in.

A latency pools 15 short turns of each side, and a rate is the median of three. Lookups are cached beforehand,
and writes are counted by the API server's own metrics. `burst` has two floors: in the first the scheduler
binds the pods, which slows both sides, and in the second they name a scheduler that does not exist.

A gated pod's cost to the API server follows the size of its affinity. A strategic merge patch, or a core
event, is no cheaper. In a profile of the webhook, gunicorn and Flask take about half, and the rest is flat.
"""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from statistics import median

import orjson

from bench.cluster import SPEC, cpu_seconds, populate
from bench.load import Run, run_pods
from bench.report import Progress, Report, Row, at_least, at_most
from compatgate.kube.resources import EVENTS
from compatgate.names import EventReason
from compatgate.placement.forms import Form
from compatgate.placement.receipt import receipt_of
from sandbox.endpoint import Metrics
from sandbox.errors import SandboxError
from sandbox.stack import Sandbox, start_sandbox
from sandbox.waiting import wait_for

_SMALL_FLEET, _LARGE_FLEET = 40, 5_000
_BURST, _CLIENTS = 2_000, 16
# The floor and compatgate take turns, so that both meet the same changes in the machine's speed.
_ROUNDS = 3
SHORT_TURNS = 15


@contextmanager
def _cluster(nodes: int) -> Iterator[tuple[Sandbox, str]]:
    with start_sandbox() as sandbox:
        # The scheduler's own rate limit would otherwise be all that a rate measures.
        sandbox.plane.start_scheduler(qps=5000).wait_ready()
        populate(sandbox, nodes, trimmed=True)
        image = sandbox.registry.push(SPEC)
        for opted_in in (False, True):
            run_pods(sandbox, image, opted_in, count=20, clients=4)
        yield sandbox, image


def latency() -> Report:
    with _cluster(_SMALL_FLEET) as (sandbox, image):
        times: dict[bool, list[float]] = {False: [], True: []}
        for opted_in in (False, True) * SHORT_TURNS:
            times[opted_in] += run_pods(
                sandbox, image, opted_in, 20, clients=4, per_second=10, scheduled=False
            ).latencies()
    floor, ours = (1000 * median(times[opted_in]) for opted_in in (False, True))
    return Report(
        [
            at_most("create to ungated, p50, 10 pods a second", ours / floor, 3.2, "x floor", 2),
            Row("  floor / ours", f"{floor:.1f} / {ours:.1f} ms"),
        ]
    )


@dataclass(frozen=True, slots=True)
class _Burst:
    floor: Run
    ours: Run
    controller_ms: float
    webhook_ms: float
    patches: float
    event_writes: float
    events: int


def _one_burst(sandbox: Sandbox, image: str) -> _Burst:
    floor = run_pods(sandbox, image, False, _BURST, _CLIENTS)
    _wait_for_events(sandbox, floor)
    product = sandbox.product
    pids = [product.controller.pid, product.webhook.pid, *product.webhook.children()]
    cpu_before, writes_before = list(map(cpu_seconds, pids)), count_writes(sandbox)
    ours = run_pods(sandbox, image, True, _BURST, _CLIENTS)
    # The queue's depth leaves out the writes that are under way.
    with suppress(SandboxError):
        wait_for(
            lambda: _wait_for_events(sandbox, ours)[EventReason.COMPATIBLE_NODES_FOUND] >= _BURST,
            "events",
            15,
        )
    events = _wait_for_events(sandbox, ours)
    cpu = [1000 * (cpu_seconds(pid) - before) / _BURST for pid, before in zip(pids, cpu_before, strict=True)]
    patches, event_writes = map(operator.sub, count_writes(sandbox), writes_before)
    found = events[EventReason.COMPATIBLE_NODES_FOUND]
    return _Burst(floor, ours, cpu[0], sum(cpu[1:]), patches, event_writes - (events.total() - found), found)


def _unscheduled_burst(sandbox: Sandbox, image: str, opted_in: bool) -> tuple[float, float]:
    """The rate, and the API server's CPU for each pod, its event included."""
    pid = sandbox.plane.apiserver.pid
    before = cpu_seconds(pid)
    run = run_pods(sandbox, image, opted_in, _BURST, _CLIENTS, scheduled=False)
    _wait_for_our_events(sandbox)
    return run.rate(run.ungated), 1000 * (cpu_seconds(pid) - before) / _BURST


def _without_scheduler(sandbox: Sandbox, image: str) -> list[Row]:
    """A harder floor, which has nothing in it but the creation of a pod."""
    rounds = [
        [_unscheduled_burst(sandbox, image, opted_in) for opted_in in (False, True)] for _ in range(_ROUNDS)
    ]
    ratio = median(ours / floor for (floor, _), (ours, _) in rounds)
    return [
        at_least("the same, of pods that no scheduler serves: rate", ratio, 0.3, "x floor"),
        _each_round(
            "pods a second, floor / ours", (f"{floor[0]:.0f}/{ours[0]:.0f}" for floor, ours in rounds)
        ),
        _each_round("API server's ms a pod", (f"{floor[1]:.1f}/{ours[1]:.1f}" for floor, ours in rounds)),
    ]


def burst() -> Report:
    with _cluster(_SMALL_FLEET) as (sandbox, image):
        rounds = [_one_burst(sandbox, image) for _ in range(_ROUNDS)]
        unscheduled = _without_scheduler(sandbox, image)
    rates = [(r.floor.rate(r.floor.ungated), r.ours.rate(r.ours.ungated)) for r in rounds]
    ratios = [ours / floor for floor, ours in rates]
    tails = [r.ours.latencies()[int(0.99 * _BURST)] for r in rounds]
    lags = [r.ours.watch_lags()[int(0.99 * _BURST)] for r in rounds]
    cpu = [r.controller_ms + r.webhook_ms for r in rounds]
    pods = _BURST * _ROUNDS
    patches, writes = sum(r.patches for r in rounds), sum(r.event_writes for r in rounds)
    lost = pods - sum(r.events for r in rounds)
    rows = [
        at_least("burst of 2,000 pods from 16 clients: rate", median(ratios), 0.28, "x floor"),
        _each_round("pods a second, floor / ours", (f"{floor:.0f}/{ours:.0f}" for floor, ours in rates)),
        at_most("  create to ungated, p99", median(tails), 1, "s", 2),
        _each_round("seconds", (f"{tail:.2f}" for tail in tails)),
        _each_round("the API server's watch lag, p99", (f"{lag:.2f}" for lag in lags)),
        at_most("  our CPU per pod", median(cpu), 3, "ms", 2),
        _each_round(
            "ms, controller + webhook", (f"{r.controller_ms:.1f}+{r.webhook_ms:.1f}" for r in rounds)
        ),
        Row("  patches per pod", f"{patches / pods:.3f}", "1", patches == pods),
        Row("  event writes per pod", f"{writes / pods:.3f}", "1", writes == pods),
        Row("  events lost", str(lost), "0", lost == 0),
        *unscheduled,
    ]
    typical = rounds[ratios.index(median(ratios))]
    runs = {"floor": typical.floor, "compatgate": typical.ours}
    curves = {name: run.progress(run.ungated) for name, run in runs.items()}
    return Report(rows, [Progress("Burst on 40 nodes: pods ungated", curves)])


def scale() -> Report:
    with _cluster(_LARGE_FLEET) as (sandbox, image):

        def by_label() -> bool:
            decision = receipt_of(run_pods(sandbox, image, True, count=1, clients=1).last)
            return decision is not None and decision.form is Form.NODE_LABEL

        queued = sandbox.product.controller.ops.metrics
        wait_for(lambda: queued().get("compatgate_queue_depth", queue="node-labels") == 0, "the labels", 600)
        wait_for(by_label, "a pod to go by label")

        def run(opted_in: bool) -> Run:
            result = run_pods(sandbox, image, opted_in, 1_000, _CLIENTS)
            # Or its last events would be written in the next run's time.
            _wait_for_events(sandbox, result)
            return result

        rounds = [{"floor": run(False), "compatgate": run(True)} for _ in range(_ROUNDS)]
    rates = [[run.rate(run.bound) for run in runs.values()] for runs in rounds]
    ratios = [ours / floor for floor, ours in rates]
    size = max(len(orjson.dumps(runs["compatgate"].last["spec"]["affinity"])) for runs in rounds)
    rows = [
        at_most("5,000 nodes: size of the affinity", size, 500, "bytes", 0),
        at_least("  1,000 pods bound: rate", median(ratios), 0.4, "x floor"),
        _each_round("pods a second, floor / ours", (f"{floor:.0f}/{ours:.0f}" for floor, ours in rates)),
    ]
    curves = {name: run.progress(run.bound) for name, run in rounds[ratios.index(median(ratios))].items()}
    return Report(rows, [Progress("5,000 nodes: pods bound", curves)])


def _each_round(what: str, figures: Iterable[str]) -> Row:
    return Row(f"    by round, {what}: {', '.join(figures)}", "")


def _wait_for_our_events(sandbox: Sandbox) -> None:
    ours = sandbox.product.controller.ops.metrics
    wait_for(lambda: ours().get("compatgate_queue_depth", queue="events") == 0, "our events to be written")


def _wait_for_events(sandbox: Sandbox, run: Run) -> Counter[str]:
    """The run's events by reason, once our queue is empty and the scheduler has written its own."""
    _wait_for_our_events(sandbox)

    def counted() -> Counter[str] | None:
        events = Counter(event["reason"] for event in sandbox.client.items(EVENTS, run.namespace.name))
        return events if events["Scheduled"] >= len(run.sent) else None

    return wait_for(counted, "the scheduler's events")


def count_writes(sandbox: Sandbox) -> tuple[float, float]:
    """Patches of pods and writes of events, failed ones included, as the API server counts them."""
    metrics = Metrics(sandbox.kubectl("get", "--raw", "/metrics"))

    def requests(resource: str, verb: str) -> float:
        return metrics.get("apiserver_request_total", resource=resource, subresource="", verb=verb) or 0

    return requests("pods", "PATCH"), requests("events", "POST") + requests("events", "PATCH")
