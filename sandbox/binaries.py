"""The real programs that the sandbox runs: pinned, and installed once into the user's cache."""

import asyncio
import fcntl
import hashlib
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Final

from sandbox.errors import SandboxError

OWN_FOLDER_VARIABLE: Final = "COMPATGATE_SANDBOX_BIN"
CHANNEL: Final = "conda-forge"
PINS: Final = (
    ("kubernetes-server", "1.34.3"),
    ("kubernetes-client", "1.34.3"),
    ("kubernetes-helm", "4.2.0"),
    ("etcd", "3.4.16"),
    ("oras", "1.2.3"),
    ("crane", "0.21.6"),
)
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


def ensure_binaries() -> Path:
    """The absolute folder that holds all of PROGRAMS, installed first if need be."""
    if own := os.environ.get(OWN_FOLDER_VARIABLE):
        folder = Path(own).expanduser().absolute()
        if missing := _missing(folder):
            raise SandboxError(f"{OWN_FOLDER_VARIABLE} is {folder}, which lacks {', '.join(missing)}")
        return folder
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SandboxError(
            f"{CHANNEL} has the sandbox's programs for x86-64 Linux only, and this is "
            f"{platform.machine()} {platform.system()}. "
            f"Set {OWN_FOLDER_VARIABLE} to a folder that holds {', '.join(PROGRAMS)}."
        )
    folder = cache_folder() / f"bin-{hashlib.sha256(repr(PINS).encode()).hexdigest()[:12]}"
    if _missing(folder):
        try:
            _install_once(folder)
        except OSError as error:
            raise SandboxError(
                f"cannot install the sandbox's programs in {folder}: {error.strerror}. "
                "XDG_CACHE_HOME chooses another place."
            ) from None
    return folder


def cache_folder() -> Path:
    chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (chosen if chosen.is_absolute() else Path.home() / ".cache") / "compatgate"


def _missing(folder: Path) -> list[str]:
    return [name for name in PROGRAMS if not shutil.which(folder / name)]


def _install_once(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "install.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say("Waiting for another process that is installing the sandbox's programs")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _missing(folder):
            return
        for killed_midway in folder.parent.glob("partial-*"):
            shutil.rmtree(killed_midway)
        _say(f"Installing the sandbox's programs from {CHANNEL} into {folder} (once)")
        with tempfile.TemporaryDirectory(prefix="partial-", dir=folder.parent) as name:
            work = Path(name)
            asyncio.run(_download(work))
            staged = work / "staged"
            staged.mkdir()
            for program in PROGRAMS:
                (work / "prefix" / "bin" / program).resolve().rename(staged / program)
            shutil.rmtree(folder, ignore_errors=True)
            staged.rename(folder)


async def _download(work: Path) -> None:
    import rattler  # Slow to import, and needed on the first run only.

    try:
        records = await rattler.solve(
            [CHANNEL],
            [f"{name}=={version}" for name, version in PINS],
            gateway=rattler.Gateway(cache_dir=work / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        # The packages' dependencies are the kubelet and libraries that these programs never load.
        wanted = [record for record in records if record.name.normalized in dict(PINS)]
        for record in wanted:
            _say(f"  {record.name.normalized} {record.version}, {(record.size or 0) / 1e6:.0f} MB")
        await rattler.install(
            wanted, work / "prefix", cache_dir=work / "packages", show_progress=sys.stderr.isatty()
        )
    except Exception as error:  # rattler's exceptions have no common base
        raise SandboxError(
            f"cannot install the sandbox's programs from {CHANNEL}: {error}\n"
            f"Try again, or set {OWN_FOLDER_VARIABLE} to a folder that holds {', '.join(PROGRAMS)}."
        ) from None


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
