"""Many look-ups at once."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Final, TypeVar

from compatgate.cli.inputs.parallel import for_each_image
from compatgate.cli.inputs.registries import Finder
from compatgate.cluster.secrets import find_secret
from compatgate.config.registries import Credentials
from compatgate.image.answers import Answer, FailureCause, LookupFailure, Query
from compatgate.kube.client import Client
from compatgate.kube.errors import Forbidden
from compatgate.kube.resources import SERVICE_ACCOUNTS
from compatgate.operations.audit.workloads import NextPod
from compatgate.operations.lookup_results import details_of
from compatgate.registry.credentials.cluster import ClusterCredentials, Skipped
from compatgate.registry.credentials.keyring import Credential
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.oci.repository import Repository

T = TypeVar("T")

_THREADS: Final = 32
# A registry that has let this many look-ups time out, and answered none, is not asked again.
_MOST_TIMEOUTS: Final = 3
# How many different lists of pull secrets are tried for one image.
_MOST_SECRET_LISTS: Final = 8


class BulkFinder:
    """Looks up many images in parallel, and with a `client` also tries the pods' pull secrets."""

    def __init__(self, finder: Finder, platforms: frozenset[str], client: Client | None) -> None:
        self._finder = finder
        self._platforms = platforms
        self._secrets: ClusterCredentials | None = None
        self._account_secrets: Callable[[str, str], tuple[str, ...]] = lambda _namespace, _name: ()
        if client:
            self._secrets = ClusterCredentials(Credentials(), cache(partial(find_secret, client)), "")
            self._account_secrets = cache(partial(_account_secrets, client))
        self._timeouts: Counter[str] = Counter()
        self._responsive: set[str] = set()
        self._queries: dict[str, Sequence[Query]] = {}

    def as_admitted(self, template: NextPod, namespace: str) -> NextPod:
        """Give a template that has no pull secrets those of its ServiceAccount, as admission would."""
        if self._secrets is None or template.view.pull_secrets:
            return template
        secrets = self._account_secrets(namespace, template.account)
        return replace(template, view=replace(template.view, pull_secrets=secrets))

    def look_up_all(self, asked: Mapping[str, Sequence[Query]]) -> dict[str, Answer]:
        """Return the answer for each image, given the queries about it."""
        for queries in asked.values():
            self._queries |= {query.image: queries for query in queries}
        return for_each_image(
            "Looking up images", list(asked), lambda image: self._look_up(image, asked[image]), _THREADS
        )

    def read(self, image: str, work: Callable[[Repository], T], seconds: float) -> T | LookupFailure:
        """Do `work` on an image's repository, with the credentials that its look-up had."""
        more = partial(self._pull_secrets, self._queries.get(image, ()))
        return self._finder.read(image, work, seconds, more)

    def _look_up(self, image: str, queries: Sequence[Query]) -> Answer:
        registry = image.partition("/")[0]
        if self._timeouts[registry] >= _MOST_TIMEOUTS and registry not in self._responsive:
            detail = f"{registry} did not answer in time for other images"
            return LookupFailure(
                FailureCause.TIMEOUT, detail, "check that it is up and can be reached from here"
            )
        reads = details_of(queries)
        answer = self._finder.look_up(image, reads, self._platforms, partial(self._pull_secrets, queries))
        cause = answer.cause if isinstance(answer, LookupFailure) else None
        if cause is FailureCause.TIMEOUT:
            self._timeouts[registry] += 1
        elif cause is not FailureCause.BAD_REFERENCE:
            self._responsive.add(registry)
        if isinstance(answer, LookupFailure) and cause is FailureCause.DENIED and self._secrets is None:
            return replace(answer, remedy=f"{answer.remedy}, or pass --pull-secrets")
        return answer

    def _pull_secrets(
        self, queries: Sequence[Query], name: str, deadline: Deadline
    ) -> Iterator[Credential | Skipped]:
        if self._secrets is None:
            return
        distinct = {(query.namespace, query.pull_secrets): query for query in queries if query.pull_secrets}
        for query in list(distinct.values())[:_MOST_SECRET_LISTS]:
            yield from self._secrets.candidates(query, name, deadline)


def _account_secrets(client: Client, namespace: str, name: str) -> tuple[str, ...]:
    try:
        account = client.find(SERVICE_ACCOUNTS, name, namespace) or {}
    except Forbidden:
        return ()
    return tuple(secret.get("name", "") for secret in account.get("imagePullSecrets") or ())
