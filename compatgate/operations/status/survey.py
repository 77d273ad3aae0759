"""Runs every check on its facts."""

import time
from collections.abc import Iterator

from compatgate.config.model import Configuration
from compatgate.installation import CERTS, CONTROLLER, WEBHOOK
from compatgate.kube.errors import Forbidden
from compatgate.operations.removal.gates import gated_pods
from compatgate.operations.status import servers, workloads
from compatgate.operations.status.facts import Installation
from compatgate.operations.status.finding import Diagnosis, Level


def survey(facts: Installation) -> Iterator[tuple[str, Diagnosis]]:
    """Each finding, with the name of its check."""
    checks = {
        "configuration": _configuration,
        "webhook": _webhook,
        "certificate": _certificate,
        "controller": _controller,
        "nodes": _nodes,
        "namespaces": _namespaces,
        "pods": _pods,
    }
    for name, check in checks.items():
        try:
            for finding in check(facts):
                yield name, finding
        except Forbidden as error:
            yield name, Diagnosis(Level.UNKNOWN, str(error), "Run this as a user who may read that.")


def _configuration(facts: Installation) -> Iterator[Diagnosis]:
    yield servers.check_config(facts.config, facts.namespace)


def _webhook(facts: Installation) -> Iterator[Diagnosis]:
    yield from servers.check_registration(facts.registration, facts.namespace)
    if facts.registration:
        spaces = workloads.opted_in(facts.labelled_namespaces, facts.namespace)
        live = (each["metadata"]["name"] for each in spaces if "deletionTimestamp" not in each["metadata"])
        name = next(live, None)
        yield servers.check_trial(name, facts.trial_admission(name) if name else None, facts.namespace)
    yield from servers.check_replicas(WEBHOOK, facts.deployment(WEBHOOK), facts.namespace)


def _certificate(facts: Installation) -> Iterator[Diagnosis]:
    yield servers.check_certificate(*facts.serving_secret(), facts.registration, facts.namespace, time.time())
    # With cert-manager there is none.
    if deployment := facts.deployment(CERTS):
        yield from servers.check_replicas(CERTS, deployment, facts.namespace)


def _controller(facts: Installation) -> Iterator[Diagnosis]:
    yield servers.check_leader(facts.lease(), facts.namespace, time.time())
    yield from servers.check_replicas(CONTROLLER, facts.deployment(CONTROLLER), facts.namespace)


def _nodes(facts: Installation) -> Iterator[Diagnosis]:
    settings = (_valid_config(facts) or Configuration()).node_features
    yield workloads.check_coverage(facts.nodes(), facts.described_nodes(), settings)


def _namespaces(facts: Installation) -> Iterator[Diagnosis]:
    yield from workloads.check_namespaces(facts.labelled_namespaces, facts.namespace, _valid_config(facts))


def _pods(facts: Installation) -> Iterator[Diagnosis]:
    pods = gated_pods(facts.client)
    events = facts.warnings({pod["metadata"]["namespace"] for pod in pods})
    yield from workloads.check_held(pods, events, time.time())


def _valid_config(facts: Installation) -> Configuration | None:
    try:
        return facts.config if isinstance(facts.config, Configuration) else None
    except Forbidden:
        return None
