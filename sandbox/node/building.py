"""Images that really run: the Dockerfile's, built with buildah, and small ones of busybox."""

import json
import secrets
import tarfile
from collections.abc import Mapping
from pathlib import Path

from sandbox.node.supplies import RELEASED, Supplies, git
from sandbox.processes import run


class Builder:
    def __init__(self, supplies: Supplies, registry: str, folder: Path) -> None:
        self._supplies = supplies
        self._registry = registry
        self._folder = folder
        self._policy = folder / "policy.json"
        self._policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
        (folder / "registries.conf").touch()
        self._base = ""

    def released_checkout(self) -> Path:
        checkout = self._folder / "released"
        checkout.mkdir()
        git("archive", f"--output={checkout}.tar", RELEASED)
        run(["tar", "--extract", f"--file={checkout}.tar"], cwd=checkout)
        return checkout

    def product(self, checkout: Path, tag: str) -> str:
        """Build a checkout's Dockerfile as it is, and push the image."""
        image = f"{self._registry}/compatgate:{tag}"
        self._base = self._base or self._commit_base()
        offline = ["--isolation=chroot", f"--volume={self._supplies.wheels}:/wheels:ro"]
        self._buildah("build", *offline, f"--build-arg=BASE_IMAGE={self._base}", f"--tag={image}", checkout)
        self._buildah("push", "--tls-verify=false", "--compression-level=1", image)
        return image

    def sleeper(self, files: Mapping[str, Path] | None = None) -> str:
        """Push a new image that sleeps. `files` are added to it, by their paths there."""
        name = f"app-{secrets.token_hex(4)}"
        image, layer = f"{self._registry}/{name}:v1", self._folder / f"{name}.tar"
        with tarfile.open(layer, "w", dereference=True) as tar:
            for path, source in {
                "bin/busybox": self._supplies.debian / "bin/busybox",
                **(files or {}),
            }.items():
                tar.add(source, path)
        self.crane("append", "--oci-empty-base", f"--new_layer={layer}", f"--new_tag={image}")
        settings = [
            "--entrypoint=/bin/busybox,sleep,86400",
            f"--env=NAME={name}",
            "--set-platform=linux/amd64",
        ]
        self.crane("mutate", *settings, image)
        layer.unlink()
        return image

    def crane(self, *arguments: str) -> str:
        return run([self._supplies.binaries / "crane", "--insecure", *arguments])

    def _commit_base(self) -> str:
        """Debian with Python. Its pip takes wheels from a folder, since there is no route out."""
        settings = self._folder / "pip.conf"
        settings.write_text("[global]\nno-index = true\nfind-links = /wheels\n")
        container = self._buildah("from", "scratch")
        self._buildah("add", container, self._supplies.base, "/")
        self._buildah("copy", container, settings, "/etc/pip.conf")
        self._buildah("config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", container)
        self._buildah("commit", "--rm", container, "localhost/base")
        return "localhost/base"

    def _buildah(self, verb: str, *arguments: str | Path) -> str:
        shared = ["--storage-driver=overlay", f"--registries-conf={self._folder / 'registries.conf'}"]
        policy = [] if verb == "config" else [f"--signature-policy={self._policy}"]
        return run(["buildah", *shared, verb, *policy, *arguments]).strip()
