"""Lists a manifest's referrers, by the Referrers API and by the fallback tag."""

import re

from compatgate.image.answers import FailureCause
from compatgate.registry.decoding import json_object
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.reach import Url
from compatgate.registry.http.session import Response
from compatgate.registry.oci.manifests import Descriptor, descriptors, digest_of, fallback_tag, is_index
from compatgate.registry.oci.repository import ACCEPT_MANIFESTS, Repository, claimed_digest

# These two hold only for a credential that has just been shown the image. They come from the projects'
# trackers: the first from nvcr.io, Harbor up to 2.7, Artifactory and GHCR, and the second from Artifactory
# and GitLab.
_NO_SUCH_API = (400, 401, 403, 404, 405, 406, 501)
_NO_SUCH_TAG = (400, 403, 404)
_MAX_PAGES = 32
_MAX_REFERRERS = 10_000
_LINK = re.compile(r"<([^<>]*+)>([^<]*+)")
_NEXT = re.compile(r'rel\s*+=\s*+"?next\b', re.IGNORECASE)


def api_referrers(repository: Repository, subject: str) -> list[Descriptor] | None:
    """Return what the Referrers API lists, or None if the registry lacks the API.

    Referrers of every type are asked for, since some registries filter wrongly.
    """
    if subject not in repository.listings:
        deadline = repository.deadline.share(1.25)  # The rest is for what the fallback tag lists.
        page = _first_page(repository, subject, deadline)
        repository.listings[subject] = None if page is None else _read_pages(repository, page, deadline)
    return repository.listings[subject]


def tagged_referrers(repository: Repository, subject: str) -> list[Descriptor]:
    """Return what the fallback tag lists. A manifest that is not an index counts as the one referrer."""
    tag = fallback_tag(subject)
    if tag not in repository.listings:
        repository.listings[tag] = _read_tag(repository, subject)
    return repository.listings[tag] or []


def fallback_content(repository: Repository, subject: str) -> bytes | None:
    """Return what the fallback tag holds. Registries count and limit GETs, so HEAD goes first."""
    path = f"manifests/{fallback_tag(subject)}"
    response = repository.request(repository.head_method, path, probing=True)
    # GitLab takes the tag for the digest that it is named after.
    if response.status in _NO_SUCH_TAG or claimed_digest(response) == subject:
        return None
    if response.status == 200 and not response.body:
        if cached := repository.cached(claimed_digest(response)):
            return cached
        response = repository.request("GET", path)
    if response.status != 200:
        raise response.failure()
    repository.verify_and_cache(claimed_digest(response) or digest_of(response.body), response.body)
    return None if digest_of(response.body, subject) == subject else response.body


def _read_tag(repository: Repository, subject: str) -> list[Descriptor]:
    content = fallback_content(repository, subject)
    if content is None:
        return []
    document = repository.parse_manifest(content)
    if is_index(document):
        return descriptors(document, "manifests")
    return [Descriptor.of({"digest": digest_of(content)})]


def _first_page(repository: Repository, subject: str, deadline: Deadline) -> Response | None:
    """Ask the Referrers API, and return None if the answer shows that there is no such API."""
    url = repository.url(f"referrers/{subject}")
    try:
        response = repository.client.request(
            "GET", url, ACCEPT_MANIFESTS, deadline, follow=is_not_github, probing=True
        )
    except RegistryError as failure:
        if failure.cause is not FailureCause.DENIED:
            raise
        # The token service will not grant what this route asks for.
        repository.referrers_refused = True
        return None
    if response.status in (401, 403):
        repository.referrers_refused = True
    # Harbor 2.8 to 2.10 sends an empty object for a subject that it has not stored.
    if response.status in _NO_SUCH_API or _is_web_page(response) or json_object(response.body) == {}:
        return None
    return response


def _read_pages(repository: Repository, response: Response, deadline: Deadline) -> list[Descriptor]:
    referrers: list[Descriptor] = []
    for _ in range(_MAX_PAGES):
        if response.status != 200:
            raise response.failure()
        page = json_object(response.body)
        if page is None or not is_index(page):
            raise bad_response(f"{repository.host} sent a list of referrers that is not an OCI index")
        referrers += descriptors(page, "manifests")
        if len(referrers) > _MAX_REFERRERS:
            break
        next_url = _next_page(response)
        if next_url is None:
            return referrers
        if next_url.origin != response.url.origin:
            raise bad_response(f"{repository.host} continues its list of referrers on another host")
        response = repository.client.request("GET", next_url, ACCEPT_MANIFESTS, deadline)
    raise bad_response(f"{repository.host} lists over {_MAX_PAGES} pages or {_MAX_REFERRERS} referrers")


def is_not_github(url: Url) -> bool:
    """Whether a redirect leads anywhere but GitHub's web site.

    GHCR redirects paths that it does not know to there, and a cluster may not reach it.
    """
    return url.origin.name != "github.com"


def _is_web_page(response: Response) -> bool:
    if response.is_redirect:
        return True
    if response.status != 200:
        return False
    start = response.body[:256].lstrip().lower()
    return start.startswith((b"<!doctype html", b"<html")) or (
        response.media_type == "text/html" and not start.startswith(b"{")
    )


def _next_page(response: Response) -> Url | None:
    links = _LINK.findall(", ".join(response.headers.get_all("Link", [])))
    for link, parameters in links:
        if _NEXT.search(parameters):
            return response.url.join(link)
    return None
