"""The real programs that the sandbox runs: pinned, and installed once into the user's cache."""

import asyncio
import fcntl
import hashlib
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Final

from sandbox.errors import SandboxError
from sandbox.processes import run

OWN_FOLDER_VARIABLE: Final = "COMPATGATE_SANDBOX_BIN"
KUBERNETES_VARIABLE: Final = "COMPATGATE_SANDBOX_KUBERNETES"
HELM_VARIABLE: Final = "COMPATGATE_SANDBOX_HELM"
CHANNEL: Final = "conda-forge"
# The first of each is the default.
KUBERNETES: Final = {"1.34": "1.34.3", "1.30": "1.30.3"}
HELM: Final = {"4": "4.2.0", "3": "3.19.0"}
PROGRAMS: Final = (
    "etcd",
    "kube-apiserver",
    "kube-scheduler",
    "kube-controller-manager",
    "kubectl",
    "helm",
    "oras",
    "crane",
)

Pins = tuple[tuple[str, str], ...]


def ensure_binaries() -> Path:
    """The absolute folder that holds all of PROGRAMS, installed first if need be."""
    if own := os.environ.get(OWN_FOLDER_VARIABLE):
        folder = Path(own).expanduser().absolute()
        if missing := [name for name in PROGRAMS if not shutil.which(folder / name)]:
            raise SandboxError(f"{OWN_FOLDER_VARIABLE} is {folder}, which lacks {', '.join(missing)}")
        return folder
    kubernetes = chosen(KUBERNETES_VARIABLE, KUBERNETES)
    pins = (
        ("kubernetes-server", kubernetes),
        ("kubernetes-client", kubernetes),
        ("kubernetes-helm", chosen(HELM_VARIABLE, HELM)),
        ("etcd", "3.4.16"),
        ("oras", "1.2.3"),
        ("crane", "0.21.6"),
    )
    return from_conda(pins, PROGRAMS)


def chosen(variable: str, releases: Mapping[str, str]) -> str:
    """The pinned release of the version that an environment variable names."""
    wanted = os.environ.get(variable) or next(iter(releases))
    if wanted not in releases:
        raise SandboxError(f"{variable} is {wanted!r}, but must be {' or '.join(releases)}")
    return releases[wanted]


def version_of(*command: str | Path) -> tuple[int, int]:
    """The major and minor version that a command prints."""
    major, minor = re.findall(r"v(\d+)\.(\d+)", run(command))[0]
    return int(major), int(minor)


def from_conda(pins: Pins, programs: Sequence[str]) -> Path:
    """A folder with these programs of these packages."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SandboxError(
            f"{CHANNEL} has the sandbox's programs for x86-64 Linux only, and this is "
            f"{platform.machine()} {platform.system()}. "
            f"Set {OWN_FOLDER_VARIABLE} to a folder that holds {', '.join(PROGRAMS)}."
        )
    return cached("bin", pins, programs, partial(_install, pins, programs))


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    try:
        return (home if home.is_absolute() else Path.home() / ".cache") / "compatgate"
    except RuntimeError:
        raise SandboxError("there is no home folder for the sandbox's programs: set XDG_CACHE_HOME") from None


def cached(name: str, recipe: object, files: Sequence[str], make: Callable[[Path, Path], None]) -> Path:
    """The cache's folder for this recipe. Unless it holds `files`, `make(folder, scratch)` fills it anew."""
    cache = cache_folder()
    folder = cache / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"

    def whole() -> bool:
        return all((folder / file).exists() for file in files)

    if whole():
        return folder
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say("Waiting for another process that is installing the sandbox's programs")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not whole():
                _fill(folder, make)
    except OSError as error:
        raise SandboxError(
            f"cannot install the sandbox's programs in {folder}: {error.strerror}. "
            "XDG_CACHE_HOME chooses another place."
        ) from None
    return folder


def _fill(folder: Path, make: Callable[[Path, Path], None]) -> None:
    for killed_midway in folder.parent.glob("partial-*"):
        shutil.rmtree(killed_midway)
    say(f"Installing the sandbox's programs into {folder} (once)")
    with tempfile.TemporaryDirectory(prefix="partial-", dir=folder.parent) as name:
        staged = Path(name, "staged")
        staged.mkdir()
        make(staged, Path(name))
        shutil.rmtree(folder, ignore_errors=True)
        staged.rename(folder)


def _install(pins: Pins, programs: Sequence[str], folder: Path, work: Path) -> None:
    asyncio.run(_download(pins, work))
    for program in programs:
        (work / "prefix" / "bin" / program).resolve().rename(folder / program)


async def _download(pins: Pins, work: Path) -> None:
    import rattler  # Slow to import, and needed on the first run only.

    try:
        records = await rattler.solve(
            [CHANNEL],
            [f"{name}=={version}" for name, version in pins],
            gateway=rattler.Gateway(cache_dir=work / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        # The packages' dependencies are other programs, and libraries that these never load.
        wanted = [record for record in records if record.name.normalized in dict(pins)]
        for record in wanted:
            say(f"  {record.name.normalized} {record.version}, {(record.size or 0) / 1e6:.0f} MB")
        await rattler.install(
            wanted, work / "prefix", cache_dir=work / "packages", show_progress=sys.stderr.isatty()
        )
    except Exception as error:  # rattler's exceptions have no common base
        raise SandboxError(
            f"cannot install the sandbox's programs from {CHANNEL}: {error}\n"
            f"Try again, or set {OWN_FOLDER_VARIABLE} to a folder that holds {', '.join(PROGRAMS)}."
        ) from None


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
