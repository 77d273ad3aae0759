"""How fast `compatgate draft` reads a large image from a registry, and one of many files.

The large image is compared with `crane blob | gzip -t` from the same registry, each the better of two runs.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Final

from isal import igzip

from bench.report import Report, Row, at_most
from sandbox.binaries import ensure_binaries
from sandbox.errors import SandboxError
from sandbox.images import Registry
from sandbox.layered import OciLayout, elf_file
from sandbox.processes import Supervisor, local_environment

_BYTES: Final = 10**9
_FILES: Final = 10_000
_PEAK: Final = """
import atexit, sys
from compatgate.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
main()
"""


def report(size: int = _BYTES, files: int = _FILES) -> Report:
    binaries = ensure_binaries()
    with Supervisor() as supervisor, tempfile.TemporaryDirectory() as name:
        registry, layout = Registry(supervisor, binaries), OciLayout(Path(name))
        registry.process.wait_ready()

        def push(layer: Path) -> tuple[str, str]:
            before = set(layout.folder.glob("blobs/*/*"))
            layout.image(layer, {"app": elf_file(level=3)}, Cmd=["/app"])
            stored = max(set(layout.folder.glob("blobs/*/*")) - before, key=lambda path: path.stat().st_size)
            return registry.push_layout(layout.folder), f"sha256:{stored.name}"

        image, digest = push(_real_files(Path(name, "layer"), binaries, size))
        fetch = shlex.join([str(binaries / "crane"), "blob", f"{image}@{digest}"])
        plain = min(_timed(["bash", "-o", "pipefail", "-c", f"{fetch} | gzip -t"])[0] for _ in range(2))
        seconds, peak = min(_draft(image) for _ in range(2))
        few, many = (
            _draft(push(_small_files(Path(name, "layer"), count))[0]) for count in (files, 10 * files)
        )
    title = f"draft, {size / 1e9:g} GB image"
    return Report(
        [
            Row(f"{title}: time, and that of download and gzip -t", f"{seconds:.1f} s, {plain:.1f} s"),
            at_most(f"{title}: ratio", seconds / plain, 1.5, "x", 2),
            at_most(f"{title}: peak memory", peak, 200, "MiB", 0),
            at_most(f"draft, {10 * files:,} files against {files:,}: time", many[0] / few[0], 10, "x"),
            at_most(f"draft, {10 * files:,} files: peak memory", many[1], 200, "MiB", 0),
        ]
    )


def _draft(image: str) -> tuple[float, float]:
    """Seconds, and MiB."""
    seconds, output = _timed([sys.executable, "-c", _PEAK, "draft", image])
    if "name: x86-64-v3" not in output:
        raise SandboxError(f"the draft lacks its rule: {output}")
    return seconds, int(output.split()[-1]) / 1024


def _timed(command: Sequence[str]) -> tuple[float, str]:
    began, environment = time.perf_counter(), local_environment() | {"DOCKER_CONFIG": os.devnull + ".d"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    return time.perf_counter() - began, done.stdout


def _real_files(path: Path, binaries: Path, size: int) -> Path:
    """This Python's packages and the sandbox's programs, over and over: small files and large."""
    sources = [*sorted(Path(sysconfig.get_path("purelib")).rglob("*")), *sorted(binaries.iterdir())]
    with igzip.open(path, "wb", 1) as packed, tarfile.open(fileobj=packed, mode="w|") as tar:  # type: ignore[no-untyped-call]
        for number, source in enumerate(cycle(filter(Path.is_file, sources))):
            if tar.offset >= size:
                break
            tar.inodes.clear()  # type: ignore[attr-defined]
            tar.add(source, f"site-packages/{number // 50}/{number}-{source.name}")
    return path


def _small_files(path: Path, count: int) -> Path:
    with igzip.open(path, "wb", 1) as packed:  # type: ignore[no-untyped-call]
        for number in range(count):
            entry = tarfile.TarInfo(f"modules/{number // 400}/{number // 20}/{number}.js")
            entry.size = 512
            packed.write(entry.tobuf(tarfile.USTAR_FORMAT) + os.urandom(256).hex().encode())
    return path
