"""The one place where a pod's needs are gathered, for the servers and the CLI alike."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from compatgate.decision.claimed_gpus import ReadClaim, awaiting_claims, read_claims, without_other_devices
from compatgate.decision.needs import ImageNeeds, Needs, Pending, Problem, Unscanned
from compatgate.decision.scan_choice import as_built, launches_to_scan, leaves_a_gap, other_platform
from compatgate.decision.source_choice import ImageSources, choose_sources
from compatgate.fleet.device_classes import Claimed
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import Answer, Detail, ImageFacts, LookupFailure, Query
from compatgate.image.reference import pinned
from compatgate.image.scans import BinaryScan, ScanRequest
from compatgate.names import ARCH_LABEL, GATE, SKIP_LABEL, EventReason, SourceName
from compatgate.placement.constraints import Constraints
from compatgate.placement.nodes import Puller
from compatgate.placement.view import PodView
from compatgate.policies.budget import MAX_POD_IMAGES
from compatgate.policies.model import PolicySet
from compatgate.sources.claims import Claim, Defect
from compatgate.sources.plugin import ImageContext, source_named
from compatgate.text import plain

_NOT_ASKED = ImageFacts(digest=None)
_TOO_MANY_IMAGES = Defect(
    EventReason.OVER_BUDGET,
    f"The pod is over the limit of {MAX_POD_IMAGES} different images",
    f"Split it, or label it {SKIP_LABEL}=true",
)


@dataclass(frozen=True, slots=True)
class FactProvider:
    """All that the resolver may ask. The servers answer from caches, and the CLI fetches as it is asked."""

    policies: PolicySet | None
    """None while a policy may exist that has not been seen."""
    look_up: Callable[[Sequence[Query]], Mapping[Query, Answer | None]]
    """Gives None, or nothing, for a query that has no answer yet."""
    scan: Callable[[ScanRequest], BinaryScan | None]
    """Gives None while there is no result."""
    stakes: ScanStakes = field(default_factory=ScanStakes)
    """What a scan could find that matters on the cluster's nodes. No other scan is asked for."""
    pullers: frozenset[Puller] | None = None
    """How the cluster's nodes pull images. None if any node might be asked about."""
    node_platforms: Callable[[], Set[str]] = frozenset
    """Gives the platforms of the nodes that the pod is tied to: those that it names, or runs on."""
    read_claim: ReadClaim = lambda _namespace, _claim: Claimed.MAYBE_GPU
    """Gives what kind of device a ResourceClaim, or a template for one, is for."""


def resolve_needs(
    pod: PodView, namespace: str, enabled: Sequence[SourceName], provider: FactProvider
) -> Needs:
    """Gather what each image of a pod needs, from the `enabled` sources."""
    if len(pod.images) > MAX_POD_IMAGES:
        return Needs(tuple(ImageNeeds(image, problems=(_TOO_MANY_IMAGES,)) for image in pod.images))
    if provider.policies is None and SourceName.POLICY in enabled:
        problems = (Pending("compatgate to read the policies"),)
        return Needs(tuple(ImageNeeds(image, problems=problems) for image in pod.images))
    policies = provider.policies or PolicySet()
    if device_claims := read_claims(pod, namespace, provider.read_claim):
        pod = without_other_devices(pod, device_claims)

    # 1. Choose each image's sources by its name, and ask its registry for what they read.
    chosen = {image: choose_sources(pod, image, namespace, enabled, policies) for image in pod.images}
    queries = {
        image: _query(pod, namespace, image, sources.reads)
        for image, sources in chosen.items()
        if sources.asks_registry
    }
    answers = _look_up(queries, provider)

    # 2. A tag's digest can bring in other policies, and with them sources that read more.
    further = {}
    for image, answer in answers.items():
        by_name = chosen[image]
        if by_name.policies.depends_on_digest and isinstance(answer, ImageFacts) and answer.digest:
            by_digest = chosen[image] = choose_sources(
                pod, image, namespace, enabled, policies, answer.digest
            )
            if not by_digest.reads <= by_name.reads:
                further[image] = _query(pod, namespace, pinned(image, answer.digest), by_digest.reads)
    answers |= _look_up(further, provider)

    # 3. Ask for what sources can do without, unless the registry has yet to answer or has just failed.
    optional = {
        image: _query(pod, namespace, image, reads)
        for image, sources in chosen.items()
        if (reads := sources.optional_reads) and isinstance(answers.get(image, _NOT_ASKED), ImageFacts)
    }
    optional_answers = _look_up(optional, provider)

    # 4. Have each source say what it makes of the facts.
    images = (
        _image_needs(
            pod,
            namespace,
            sources,
            answers.get(image, _NOT_ASKED),
            optional_answers.get(image, _NOT_ASKED),
            provider,
        )
        for image, sources in chosen.items()
    )
    if device_claims and GATE in pod.gates:
        return Needs(tuple(awaiting_claims(image, pod, device_claims) for image in images))
    return Needs(tuple(images))


def _query(pod: PodView, namespace: str, image: str, reads: frozenset[Detail]) -> Query:
    # Binaries are a look-up of their own, which starts from the digest that this one finds.
    return Query(image, namespace, pod.pull_secrets, reads - {Detail.BINARIES}, _names_a_platform(pod.own))


def _names_a_platform(own: Constraints) -> bool:
    """Whether the pod asks for an architecture or for Windows, perhaps one that the cluster has never had."""
    asked = list(own.selector)
    for term in own.terms:
        for clause in term.expressions:
            asked.extend((clause.key, value) for value in clause.values)
    return any(key.endswith(ARCH_LABEL) or value == "windows" for key, value in asked)


def _look_up(queries: Mapping[str, Query], provider: FactProvider) -> dict[str, Answer | None]:
    if not queries:
        return {}
    answers = provider.look_up(list(queries.values()))
    return {image: answers.get(query) for image, query in queries.items()}


def _image_needs(
    pod: PodView,
    namespace: str,
    chosen: ImageSources,
    answer: Answer | None,
    optional: Answer | None,
    provider: FactProvider,
) -> ImageNeeds:
    name = plain(chosen.image, 300)
    facts = answer if isinstance(answer, ImageFacts) else _NOT_ASKED
    problems: list[Problem] = []
    # A pod with nodeName cannot wait, and must not be rejected for an answer that it can do without.
    if answer is None or (optional is None and not pod.node):
        problems.append(Pending(f"the registry of {name}"))
    elif isinstance(answer, LookupFailure):
        problems.append(answer)

    launches = launches_to_scan(pod, chosen, facts, provider.stakes, provider.node_platforms)
    finished = {}
    for launch in launches:
        request = ScanRequest(chosen.image, facts.digest or "", launch, namespace, pod.pull_secrets)
        if (scan := provider.scan(request)) is not None:
            finished[launch] = scan
    for scan in finished.values():
        if leaves_a_gap(scan, facts, provider.stakes):
            problems.append(Unscanned(scan.failure, scan.retrying, other_platform(facts)))
    if len(finished) < len(launches):
        problems.append(Unscanned(other_platform=other_platform(facts)))
    facts, scans = as_built(facts, finished)

    context = ImageContext(
        name,
        chosen.reference,
        chosen.containers,
        pod.tags,
        chosen.policies.in_force,
        facts,
        scans,
        (),
        optional_facts=optional if isinstance(optional, ImageFacts) else _NOT_ASKED,
        runtime_class=pod.runtime_class,
        pullers=provider.pullers,
    )
    claims: list[Claim] = []
    for source in map(source_named, chosen.sources):
        if source.reads and not isinstance(answer, ImageFacts):
            continue
        if len(claims) > len(context.earlier_claims):
            context = replace(context, earlier_claims=tuple(claims))
        for finding in source.find(context):
            if isinstance(finding, Claim):
                claims.append(finding)
            else:
                problems.append(finding)

    artifacts = facts.artifact_digests if Detail.ARTIFACTS in chosen.reads else ()
    return ImageNeeds(
        chosen.image,
        facts.digest,
        artifacts,
        tuple(dict.fromkeys(claims)),
        tuple(dict.fromkeys(problems)),
        facts.last_known,
    )
