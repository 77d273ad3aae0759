"""Gathers what `admit` needs to know about a new pod."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from compatgate.cluster.image_records import RecordedImages
from compatgate.cluster.platforms import NodePlatforms
from compatgate.cluster.policies import Policies
from compatgate.cluster.profiles import Profiles, never_in_scope
from compatgate.config.model import Webhook
from compatgate.decision.admit import (
    Admit,
    Reject,
    admit,
    as_written,
    gate_provisionally,
    is_exempt,
    needs_lookup,
)
from compatgate.decision.resolver import FactProvider, resolve_needs
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import Answer, ImageFacts, LookupFailure, Query
from compatgate.image.scans import BinaryScan, ScanRequest
from compatgate.placement.view import PodView, view_of
from compatgate.policies.model import PolicySet
from webhook.review import Review
from webhook.waiting import LookupWaiter

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Admission:
    settings: Webhook
    namespace: str
    waiter: LookupWaiter
    profiles: Profiles
    policies: Policies
    platforms: NodePlatforms
    scan: Callable[[ScanRequest], BinaryScan | None]
    images: RecordedImages
    stakes: Callable[[], ScanStakes]

    def provisional(self, review: Review) -> Admit:
        """Gate the pod of a review, without reading anything of the cluster."""
        if review.pod is None or never_in_scope(review.namespace, self.namespace) or is_exempt(review.pod):
            return Admit("exempt")
        return gate_provisionally(review.pod)

    def __call__(self, review: Review) -> Admit | Reject:
        """Admit or reject the pod of a review. This may wait for a registry, or for the API server."""
        if review.pod is None or never_in_scope(review.namespace, self.namespace) or is_exempt(review.pod):
            return Admit("exempt")
        pod = view_of(as_written(review.pod))
        profile = self.profiles.for_new_pod(review.namespace)
        with self.policies.for_pod(review.namespace) as policies:
            provider = self._provider(pod, review.namespace, policies)
            needs = resolve_needs(pod, review.namespace, profile.sources, provider)
        result = admit(pod, needs, profile, self.platforms.of, self.platforms.autoscaled())
        if isinstance(result, Reject):
            log.info("rejected a pod", extra={"namespace": review.namespace, "why": result.message})
        return result

    def _provider(self, pod: PodView, namespace: str, policies: PolicySet | None) -> FactProvider:
        """Return a provider that answers from the caches, and waits a little for look-ups under way."""
        patience = self.settings.node_name_deadline if pod.node else self.settings.lookup_deadline
        arrived = time.monotonic()

        def look_up(queries: Sequence[Query]) -> Mapping[Query, Answer | None]:
            # The resolver may ask twice, and both waits together must end before the API server gives up.
            nonlocal patience
            if not needs_lookup(pod):
                return {}
            began = time.monotonic()
            answers = self.waiter.wait(namespace, queries, patience, arrived)
            patience = max(0.0, patience - (time.monotonic() - began))
            if pod.node:
                return {query: self._or_last_known(query, answer) for query, answer in answers.items()}
            return answers

        def node_platforms() -> set[str]:
            return set(filter(None, map(self.platforms.of, pod.named_nodes)))

        return FactProvider(
            policies, look_up, self.scan, self.stakes(), self.platforms.pullers, node_platforms
        )

    def _or_last_known(self, query: Query, answer: Answer | None) -> Answer | None:
        """Fall back on what was last known, for a pod that cannot be gated to wait for the controller."""
        if answer is None:
            answer = self.waiter.cached(query)
            if isinstance(answer, ImageFacts):
                return replace(answer, last_known="its registry did not answer in time")
        if isinstance(answer, LookupFailure):
            return self.images.or_last_known(query, answer)
        return answer
