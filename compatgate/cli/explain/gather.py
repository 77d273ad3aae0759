"""Reads all that bears on one pod, from the cluster and the registries."""

from compatgate.cli.errors import CommandError
from compatgate.cli.explain.reasoning import ImageFacts, PodFacts
from compatgate.cli.inputs.inventory import installed_config, read_fleet, recorded_requirement
from compatgate.cli.inputs.registries import look_up, without_artifact
from compatgate.cli.options import Cluster, RegistryFlags
from compatgate.cli.render.output import warn
from compatgate.cluster.profiles import NamespaceChoice, UnknownProfile, chosen_profile, read_choice
from compatgate.config.model import Configuration, Profile
from compatgate.fleet.groups import Confinement, confinement, read_members
from compatgate.image.answers import Absent, Found, Invalid, Unknown
from compatgate.image.reference import pinned
from compatgate.kube.errors import Forbidden
from compatgate.kube.resources import EVENTS, NAMESPACES, NODE_FEATURE_GROUPS, PODS
from compatgate.matching.requirement import Requirement
from compatgate.objects import Json
from compatgate.placement.pods import images, tags
from compatgate.placement.receipt import CheckedImage, receipt_of


def gather(cluster: Cluster, name: str, flags: RegistryFlags) -> PodFacts:
    if (pod := cluster.client.find(PODS, name, cluster.namespace)) is None:
        raise CommandError(f"namespace {cluster.namespace} has no pod {name}")
    config = installed_config(cluster)
    choice = _choice(cluster)
    profile = chosen_profile(config, cluster.namespace, choice or NamespaceChoice())
    decision = receipt_of(pod)
    checked = {each.image: each for each in decision.images} if decision else {}
    return PodFacts(
        pod=pod,
        choice=choice,
        profile=profile,
        images=[
            _as_recorded(cluster, checked.get(image))
            or _looked_up(pod, image, checked.get(image), flags, config)
            for image in images(pod)
        ],
        fleet=read_fleet(cluster, config),
        within=_confinement(cluster, config, profile),
        events=_events(cluster, pod),
    )


def _choice(cluster: Cluster) -> NamespaceChoice | None:
    try:
        return read_choice(cluster.client.get(NAMESPACES, cluster.namespace))
    except Forbidden:
        warn(f"you may not read the namespace {cluster.namespace}, so the default profile is assumed")
        return None


def _as_recorded(cluster: Cluster, checked: CheckedImage | None) -> ImageFacts | None:
    """A released pod is judged by what was checked, whatever the registry holds since."""
    if checked is None or checked.unverified:
        return None
    if checked.requirement is None:
        return ImageFacts(
            checked.image, checked.digest, notes=("It had no compatibility artifact at release.",)
        )
    if requirement := recorded_requirement(cluster, checked.requirement):
        return ImageFacts(checked.image, checked.digest, checked.artifacts, requirement)
    return None


def _looked_up(
    pod: Json, image: str, checked: CheckedImage | None, flags: RegistryFlags, config: Configuration
) -> ImageFacts:
    answer = look_up(
        pinned(image, checked.digest) if checked and checked.digest else image, flags, config.registries
    )
    match answer:
        case Found():
            artifacts = tuple(sorted({artifact.digest for artifact in answer.artifacts.values() if artifact}))
            changed = checked and checked.artifacts and set(checked.artifacts) != set(artifacts)
            notes = (
                ("Its artifact has changed since the pod was released; this is the new one.",)
                if changed
                else ()
            )
            return ImageFacts(image, answer.digest, artifacts, Requirement.of(answer.specs, tags(pod)), notes)
        case Absent():
            return ImageFacts(image, answer.digest, notes=(f"It {without_artifact(answer)}.",))
        case Invalid():
            fault = f"Its spec is invalid: {answer.fault}"
            return ImageFacts(image, answer.digest, (answer.artifact,), notes=(fault,), unreadable=True)
        case Unknown():
            failure = f"It cannot be looked up from here: {answer.detail}", f"To mend that, {answer.remedy}."
            return ImageFacts(image, None, notes=failure, unreadable=True)


def _confinement(
    cluster: Cluster, config: Configuration, profile: Profile | UnknownProfile
) -> Confinement | None:
    names = () if isinstance(profile, UnknownProfile) else profile.node_feature_groups
    groups = {
        name: cluster.client.find(NODE_FEATURE_GROUPS, name, config.node_features.namespace) for name in names
    }
    return confinement(names, {name: read_members(group) for name, group in groups.items() if group}.get)


def _events(cluster: Cluster, pod: Json) -> list[Json]:
    try:
        return list(
            cluster.client.items(EVENTS, cluster.namespace, fields=f"regarding.uid={pod['metadata']['uid']}")
        )
    except Forbidden:
        warn(f"you may not list the events of namespace {cluster.namespace}")
        return []
