"""Makes a front behave as hosted registries are reported to."""

import re
from dataclasses import replace

from sandbox.registry_front import Reply, error, index


def _missing_tags(front, status):
    front.on(
        "(HEAD|GET) .*/manifests/sha256-", lambda r: error(status) if front.serve(r).status == 404 else None
    )


def _nvcr(front):
    challenge = f'Bearer realm="{front.realm}",service="front"'
    front.on("/referrers/", error(401, {"WWW-Authenticate": challenge}))


def _artifactory(front):
    front.on("/referrers/", error(406))
    _missing_tags(front, 403)


def _gitlab(front):
    def resolve(request):
        if front.serve(request).status == 404:
            return front.serve(replace(request, path=re.sub("/sha256-", "/sha256:", request.path)))
        return None

    front.on("(HEAD|GET) .*/manifests/sha256-", resolve)


def _quay(front):
    """It takes note of a subject, but serves a list from before."""
    front.on("/referrers/", index([]))

    def noted(request):
        reply = front.serve(request)
        return replace(reply, headers={**reply.headers, "OCI-Subject": "noted"})

    front.on("PUT .*/manifests/sha256:", noted)


QUIRKS = {
    "nvcr": _nvcr,
    "referrers-403": lambda front: front.on("/referrers/", error(403)),
    "referrers-501": lambda front: front.on("/referrers/", error(501)),
    "artifactory": _artifactory,
    "missing-tag-400": lambda front: _missing_tags(front, 400),
    "harbor": lambda front: front.on("/referrers/", Reply(200, {}, b"{}")),
    "empty-list": lambda front: front.on("/referrers/", index([])),
    "gitlab": _gitlab,
    "quay": _quay,
}
"""Each is for a front without the Referrers API."""
