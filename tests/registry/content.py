"""Pushes manifests of any shape to a real registry, faster than a client program could."""

import base64
import hashlib
import json
import secrets
from urllib.parse import urljoin

import urllib3

from sandbox.images import ARTIFACT_TYPE, SPEC_TYPE
from sandbox.objects import needs
from sandbox.registry_front import INDEX

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
EMPTY = "application/vnd.oci.empty.v1+json"
CREATED = "org.opencontainers.image.created"
AVX, AMX, SVE = needs("AVX512F"), needs("AMXTILE"), needs("SVE")


class Repo:
    """A new repository. Referrers go under the fallback tag, from where a front can serve them."""

    def __init__(self, address, name=None):
        self.name = name or f"team/app-{secrets.token_hex(4)}"
        self._url = f"http://{address}/v2/{self.name}/"
        self._referrers = {}

    def at(self, front, target=":v1"):
        return f"{front.address}/{self.name}{target}"

    def _send(self, method, path, body=b"", media_type="application/octet-stream"):
        url, headers = urljoin(self._url, path), {"Content-Type": media_type}
        response = urllib3.request(method, url, body=body, headers=headers)
        assert response.status < 300, response.data
        return response

    def blob(self, content, media_type):
        descriptor = describe(content, media_type)
        upload = self._send("POST", "blobs/uploads/").headers["Location"]
        self._send("PUT", f"{upload}{'&' if '?' in upload else '?'}digest={descriptor['digest']}", content)
        return descriptor

    def manifest(self, document, tag=None):
        content = json.dumps({"schemaVersion": 2, **document}).encode()
        descriptor = describe(content, document["mediaType"])
        self._send("PUT", f"manifests/{tag or descriptor['digest']}", content, document["mediaType"])
        return descriptor

    def delete(self, digest):
        self._send("DELETE", f"manifests/{digest}")

    def image(self, spec=None, tag="v1", architecture="amd64", media_type=MANIFEST, **settings):
        config = json.dumps(
            {"os": "linux", "architecture": architecture, "author": secrets.token_hex(8), "config": settings}
        )
        config = self.blob(config.encode(), "application/vnd.oci.image.config.v1+json")
        image = self.manifest({"mediaType": media_type, "config": config, "layers": []}, tag)
        if spec is not None:
            self.attach(image, spec)
        return image

    def build(self, platform, spec=None):
        """An untagged image, described for an index."""
        fields = dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
        return {**self.image(spec, None, fields["architecture"]), "platform": fields}

    def index(self, *entries, spec=None, tag="v1", media_type=INDEX):
        index = self.manifest({"mediaType": media_type, "manifests": entries}, tag)
        if spec is not None:
            self.attach(index, spec)
        return index

    def attach(self, image, spec, created="2026-01-01T00:00:00Z", listed=None, **fields):
        """`fields` override the artifact's manifest, and `listed` its descriptor among the referrers."""
        manifest = {
            "mediaType": MANIFEST,
            "artifactType": ARTIFACT_TYPE,
            "config": self.blob(b"{}", EMPTY),
            "layers": [self.blob(spec.encode(), SPEC_TYPE)],
            "subject": image,
            "annotations": {CREATED: created} if created else {},
            **fields,
        }
        copied = {key: manifest[key] for key in ("artifactType", "annotations")}
        descriptor = {**self.manifest(manifest), **copied, **(listed or {})}
        referrers = self._referrers.setdefault(image["digest"], [])
        referrers.append(descriptor)
        self.index(*referrers, tag=image["digest"].replace(":", "-"))
        return descriptor


def describe(content, media_type):
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {"mediaType": media_type, "digest": digest, "size": len(content)}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def pull_secret(auths, name="pull"):
    """`auths` gives each key a `user:password`, or a whole entry."""
    entries = {key: {"auth": encoded(v)} if isinstance(v, str) else v for key, v in auths.items()}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "type": "kubernetes.io/dockerconfigjson",
        "data": {".dockerconfigjson": encoded(json.dumps({"auths": entries}))},
    }
