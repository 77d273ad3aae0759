"""Gathers what `admit` needs to know about a new pod."""

import logging
from dataclasses import dataclass, replace

from compatgate.cluster.platforms import NodePlatforms
from compatgate.cluster.policies import Policies
from compatgate.cluster.profiles import Profiles, never_in_scope
from compatgate.config.model import Webhook
from compatgate.decision.admit import Admit, Reject, admit, as_written, is_exempt, needs_lookup
from compatgate.decision.needs import needs_of
from compatgate.decision.sourcing import Sources, queries_for
from compatgate.placement.view import view_of
from compatgate.registry.cache.lookups import Lookups
from compatgate.sources.binaries import Readings
from webhook.review import Review

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Admission:
    settings: Webhook
    namespace: str
    lookups: Lookups
    profiles: Profiles
    policies: Policies
    platforms: NodePlatforms
    readings: Readings

    def __call__(self, review: Review) -> Admit | Reject:
        if review.pod is None or never_in_scope(review.namespace, self.namespace) or is_exempt(review.pod):
            return Admit("exempt")
        body, lifting = as_written(review.pod)
        pod, profile = view_of(body), self.profiles.for_new_pod(review.namespace)
        sources = Sources(review.namespace, self.policies.current(), self.readings)
        patience = self.settings.node_name_deadline if pod.node else self.settings.lookup_deadline
        answered = self.lookups.wait(
            queries_for(pod, sources, profile) if needs_lookup(pod) else (), patience
        )
        needs = needs_of(pod, {query.image: answer for query, answer in answered.items()}, sources, profile)
        result = admit(pod, needs, profile, self.platforms.of)
        if isinstance(result, Reject):
            log.info("rejected a pod", extra={"namespace": review.namespace, "why": result.message})
        elif lifting:
            return replace(result, patch=(*lifting, *result.patch))
        return result
