"""A real registry, with images and compatibility artifacts that the real `oras` puts there."""

import hashlib
import io
import json
import secrets
import tarfile
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

from sandbox.endpoint import Endpoint
from sandbox.processes import Supervisor, run

ARTIFACT_TYPE: Final = "application/vnd.nfd.image-compatibility.v1alpha1"
SPEC_TYPE: Final = "application/vnd.nfd.image-compatibility.spec.v1alpha1+yaml"


class Registry:
    """`crane registry serve`: in memory, plain HTTP, anonymous, and without the Referrers API."""

    def __init__(self, supervisor: Supervisor, binaries: Path, address: str | None = None) -> None:
        self.address = address or supervisor.ports.address()
        self._bin = binaries
        self._folder = supervisor.folder
        command = [str(binaries / "crane"), "registry", "serve", f"--address={self.address}"]
        self.process = supervisor.add("registry", command, Endpoint(self.address, "/v2/")).start()

    def push(self, spec: str | None = None, name: str | None = None, env: Sequence[str] = ()) -> str:
        """Push a tiny image, attach `spec` if there is one, and give the image's reference.

        Every push has a digest of its own. Without a `name` (`repository:tag`) it has a new
        repository too, so that no cache knows it.
        """
        image = f"{self.address}/{name or f'app-{secrets.token_hex(4)}:v1'}"
        layer = _layer(secrets.token_bytes(16))
        config = {
            "os": "linux",
            "architecture": "amd64",
            "config": {"Env": list(env)},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
        }
        self._oras(
            {"config.json": json.dumps(config).encode(), "layer.tar": layer},
            "push",
            "--config=config.json:application/vnd.oci.image.config.v1+json",
            image,
            "layer.tar:application/vnd.oci.image.layer.v1.tar",
        )
        if spec is not None:
            self.attach(image, spec)
        return image

    def push_layout(self, folder: Path, name: str | None = None) -> str:
        """Push the one image or index of an OCI layout, and give its reference."""
        image = f"{self.address}/{name or f'app-{secrets.token_hex(4)}:v1'}"
        run([self._bin / "crane", "push", folder, image], environment={"DOCKER_CONFIG": str(folder)})
        return image

    def attach(self, image: str, spec: str) -> None:
        """Attach a spec, which is newer than any before it even within one second."""
        self._oras(
            {"spec.yaml": spec.encode()},
            "attach",
            f"--artifact-type={ARTIFACT_TYPE}",
            f"--annotation=org.opencontainers.image.created={datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            image,
            f"spec.yaml:{SPEC_TYPE}",
        )

    def _oras(self, files: dict[str, bytes], *arguments: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            for file, content in files.items():
                Path(name, file).write_bytes(content)
            command = [str(self._bin / "oras"), *arguments, "--plain-http"]
            run(command, cwd=Path(name), environment={"DOCKER_CONFIG": name})


def _layer(content: bytes) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("content")
        entry.size = len(content)
        tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()
