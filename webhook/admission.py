"""Gathers what `admit` needs to know about a new pod."""

import logging

from compatgate.cluster.profiles import Profiles
from compatgate.cluster.queries import queries_for
from compatgate.config.model import Webhook
from compatgate.decision.admit import Admit, Reject, admit, is_exempt, needs_lookup
from compatgate.decision.needs import Answers, needs_of
from compatgate.placement.view import PodView, view_of
from compatgate.registry.cache.lookups import Lookups
from webhook.review import Review

log = logging.getLogger(__name__)


class Admission:
    def __init__(self, settings: Webhook, namespace: str, lookups: Lookups, profiles: Profiles) -> None:
        self._settings = settings
        self._never = ("kube-system", namespace)
        self._lookups = lookups
        self._profiles = profiles

    def __call__(self, review: Review) -> Admit | Reject:
        if review.pod is None or review.namespace in self._never or is_exempt(review.pod):
            return Admit("exempt")
        pod, profile = view_of(review.pod), self._profiles.for_new_pod(review.namespace)
        answers = self._answers(pod, review.namespace) if needs_lookup(pod) else {}
        result = admit(pod, needs_of(pod, answers, profile), profile)
        if isinstance(result, Reject):
            log.info("rejected a pod", extra={"namespace": review.namespace, "why": result.message})
        return result

    def _answers(self, pod: PodView, namespace: str) -> Answers:
        settings = self._settings
        patience = settings.node_name_deadline if pod.node else settings.lookup_deadline
        answers = self._lookups.wait(queries_for(pod, namespace), patience)
        return {query.image: answer for query, answer in answers.items()}
