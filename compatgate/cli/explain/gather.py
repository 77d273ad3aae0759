"""Reads all that bears on one pod, from the cluster and the registries."""

from functools import partial

from compatgate.cli.errors import CommandError
from compatgate.cli.explain.facts import PodFacts
from compatgate.cli.inputs.inventory import (
    installed_config,
    namespace_choice,
    read_cluster,
    read_sources,
    recorded_requirement,
)
from compatgate.cli.inputs.registries import look_up
from compatgate.cli.options import Cluster, RegistryFlags
from compatgate.cli.render.output import warn
from compatgate.cluster.profiles import NamespaceChoice, chosen_profile
from compatgate.decision.needs import ImageNeeds, Needs, needs_of, recorded_needs
from compatgate.decision.sourcing import queries_for
from compatgate.image.reference import pinned
from compatgate.kube.errors import Forbidden
from compatgate.kube.resources import EVENTS, PODS
from compatgate.objects import Json, created_at
from compatgate.placement.receipt import Receipt, receipt_of
from compatgate.placement.view import view_of


def gather(cluster: Cluster, name: str, flags: RegistryFlags) -> PodFacts:
    if (body := cluster.client.find(PODS, name, cluster.namespace)) is None:
        raise CommandError(f"namespace {cluster.namespace} has no pod {name}")
    config, receipt = installed_config(cluster), receipt_of(body)
    choice = namespace_choice(cluster, config)
    pod = view_of(body, receipt)
    profile = chosen_profile(config, cluster.namespace, choice or NamespaceChoice())
    recorded = _recorded(cluster, receipt or Receipt())
    sources = read_sources(cluster, cluster.namespace, profile)
    answers = {}
    for query in queries_for(pod, sources, profile):
        if (checked := recorded.get(query.image)) is None or not checked.known:
            asked = pinned(query.image, checked.digest) if checked and checked.digest else query.image
            answers[query.image] = look_up(asked, flags, config.registries, query.reads)
    fresh = needs_of(pod, answers, sources, profile).images
    images = tuple(was if (was := recorded.get(each.image)) and was.known else each for each in fresh)
    needs = Needs(images, reading_since=created_at(body))
    return PodFacts(
        pod, receipt, choice, profile, needs, read_cluster(cluster, config), _events(cluster, body)
    )


def _recorded(cluster: Cluster, receipt: Receipt) -> dict[str, ImageNeeds]:
    """By each name that the image may now have in the pod."""
    needs = recorded_needs(receipt, partial(recorded_requirement, cluster))
    checked = [each for each, was in zip(needs.images, receipt.images, strict=True) if not was.unverified]
    return {name: each for each in checked for name in (each.image, pinned(each.image, each.digest or ""))}


def _events(cluster: Cluster, pod: Json) -> list[Json]:
    try:
        return list(
            cluster.client.items(EVENTS, cluster.namespace, fields=f"regarding.uid={pod['metadata']['uid']}")
        )
    except Forbidden:
        warn(f"you may not list the events of namespace {cluster.namespace}")
        return []
