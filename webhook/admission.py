"""Gathers what the policy needs to know about a new pod."""

import logging

from compatgate.cluster.profiles import Profiles
from compatgate.cluster.queries import queries_for
from compatgate.config.model import Webhook
from compatgate.objects import Json
from compatgate.registry.cache.lookups import Lookups
from webhook.policy import Answers, admit, is_exempt, needs_lookup
from webhook.review import Admit, Deny, Review

log = logging.getLogger(__name__)


class Admission:
    def __init__(self, settings: Webhook, namespace: str, lookups: Lookups, profiles: Profiles) -> None:
        self._settings = settings
        self._never = ("kube-system", namespace)
        self._lookups = lookups
        self._profiles = profiles

    def __call__(self, review: Review) -> Admit | Deny:
        pod = review.pod
        if pod is None or review.namespace in self._never or is_exempt(pod):
            return Admit("exempt")
        answers = self._answers(pod, review.namespace) if needs_lookup(pod) else {}
        result = admit(pod, answers, self._profiles.for_new_pod(review.namespace))
        if isinstance(result, Deny):
            log.info("rejected a pod", extra={"namespace": review.namespace, "why": result.message})
        return result

    def _answers(self, pod: Json, namespace: str) -> Answers:
        settings = self._settings
        patience = settings.node_name_deadline if pod["spec"].get("nodeName") else settings.lookup_deadline
        answers = self._lookups.wait(queries_for(pod, namespace), patience)
        return {query.image: answer for query, answer in answers.items()}
