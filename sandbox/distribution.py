"""The real Distribution registry, with what crane lacks: logins, TLS, pull-through, deletes, collection."""

import base64
import json
import secrets
import time
from pathlib import Path
from typing import Any, Final, Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from sandbox.endpoint import Endpoint
from sandbox.keys import write_loopback_certificate
from sandbox.processes import Supervisor, run
from sandbox.registry_front import Front, Reply, Request, error

PACKAGE: Final = "docker-registry"
USER: Final = "me"
PASSWORD: Final = "hunter2:é"
LOGIN: Final = f"{USER}:{PASSWORD}"
_HTPASSWD = f"{USER}:$2b$04$j2Qbr.9rEThU91dAHgpONOZ0H4wmT4gCZp/ubBb.qP.ccTzbYpe8W"


class Distribution:
    """Those of one supervisor serve the same images, unless they are a cache for `upstream`."""

    def __init__(
        self,
        supervisor: Supervisor,
        root: Path,
        *,
        auth: Literal["htpasswd"] | Front | None = None,
        tls: bool = False,
        upstream: str = "",
        storage: str = "",
    ) -> None:
        """`root` holds the unpacked package. A front as `auth` becomes the token service.

        Requests for blobs are redirected to the URL `storage`.
        """
        name = f"distribution-{secrets.token_hex(4)}"
        self.address = supervisor.ports.address()
        self._program = root / "usr/bin/docker-registry"
        self._folder = folder = supervisor.folder / name
        folder.mkdir()
        self.ca, self._key = folder / "tls.crt", folder / "tls.key"
        write_loopback_certificate(self.ca, self._key)
        store = folder / "cache" if upstream else supervisor.folder / "distribution"
        health = supervisor.ports.address()
        config: dict[str, Any] = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(store)}, "delete": {"enabled": True}},
            "http": {"addr": self.address, "relativeurls": True, "debug": {"addr": health}},
        }
        if tls:
            config["http"]["tls"] = {"certificate": str(self.ca), "key": str(self._key)}
        if upstream:
            config["proxy"] = {"remoteurl": upstream}
        if storage:
            config["middleware"] = {"storage": [{"name": "redirect", "options": {"baseurl": storage}}]}
        if isinstance(auth, Front):
            auth.on("/token", self._issue)
            token = {
                "realm": auth.realm,
                "service": "sandbox",
                "issuer": "sandbox",
                "rootcertbundle": str(self.ca),
            }
            config["auth"] = {"token": token}
        elif auth:
            (folder / "htpasswd").write_text(_HTPASSWD)
            config["auth"] = {"htpasswd": {"realm": "sandbox", "path": str(folder / "htpasswd")}}
        (folder / "config.yml").write_text(json.dumps(config))
        command = [self._program, "serve", folder / "config.yml"]
        self.process = supervisor.add(name, [*map(str, command)], Endpoint(health, "/debug/health")).start()
        self.process.wait_for(
            lambda: f"listening on {self.address}" in self.process.log(), f"{name} to listen"
        )

    def collect_garbage(self) -> None:
        run([self._program, "garbage-collect", "--delete-untagged", self._folder / "config.yml"])

    def _issue(self, request: Request) -> Reply:
        """Distribution checks tokens but issues none. These grant whatever `LOGIN` asks for."""
        if request.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return error(401)
        scopes = (scope.split(":") for scope in request.parameters.get("scope", []))
        access = [
            {"type": kind, "name": name, "actions": actions.split(",")} for kind, name, actions in scopes
        ]
        claims = {"iss": "sandbox", "aud": "sandbox", "exp": int(time.time()) + 600, "access": access}
        certificate = x509.load_pem_x509_certificate(self.ca.read_bytes()).public_bytes(
            serialization.Encoding.DER
        )
        header = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(certificate).decode()]}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in (header, claims))
        key = serialization.load_pem_private_key(self._key.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        halves = utils.decode_dss_signature(key.sign(signed.encode(), ec.ECDSA(hashes.SHA256())))
        signature = _encoded(b"".join(half.to_bytes(32) for half in halves))
        return Reply(200, {}, json.dumps({"token": f"{signed}.{signature}"}).encode())


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
