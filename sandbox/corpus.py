"""Real packaged programs, as images to read and as folders to run under qemu, which tells what they need."""

import asyncio
import random
import subprocess
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Final

from sandbox.binaries import CHANNEL, cached
from sandbox.debian import unpack_with_dependencies, unpacked
from sandbox.errors import SandboxError
from sandbox.layered import OciLayout
from sandbox.processes import run

CPUS: Final = {"kvm64": "baseline", "Nehalem": "x86-64-v2", "SandyBridge": "AVX", "Haswell": "x86-64-v3"}
"""qemu's models, oldest first, and the most that each offers. Not qemu64, on which OpenBLAS picks 3DNow."""

_DEBIAN_LIBRARIES: Final = "/usr/lib/x86_64-linux-gnu"
_ALTERNATIVES: Final = (f"{_DEBIAN_LIBRARIES}/lapack", f"{_DEBIAN_LIBRARIES}/blas")
_GO_PROGRAM: Final = 'package main\n\nimport "fmt"\n\nfunc main() { fmt.Println("ok") }\n'


@dataclass(frozen=True, slots=True)
class Shelf:
    """One image, and the programs to try in it."""

    name: str
    root: Callable[[], Path]
    commands: Sequence[str]
    """They run in a folder that holds `in.fa`."""


def shelves(whole: bool) -> list[Shelf]:
    """Without `whole`, the few that the tests try."""
    kalign = [
        f"/usr/lib/kalign/kalign-{build} -i in.fa -o out" for build in ("plain", "sse4.1", "avx", "avx2")
    ]
    last = [f"/usr/lib/last-align/lastdb-{build} db in.fa" for build in ("plain", "ssse3", "avx", "avx2")]
    few = [
        _debian(("kalign", "last-align"), [*kalign, *last]),
        Shelf("glibc of AlmaLinux 9", partial(_conda_root, "2.34"), ["/usr/bin/getconf PAGESIZE"]),
        Shelf("glibc of Rocky Linux 10", partial(_conda_root, "2.39"), ["/usr/bin/getconf PAGESIZE"]),
    ]
    if not whole:
        return few
    builds = ("sse4.1", "avx", "avx2")
    return [
        *few,
        Shelf("glibc of AlmaLinux 8", partial(_conda_root, "2.28"), ["/usr/bin/getconf PAGESIZE"]),
        _debian(
            ("plink2", "mmseqs2", "raxml", "wtdbg2", "minimap2", "spoa"),
            [
                *(f"/usr/lib/plink2/plink2-{build} --dummy 50 200 --freq" for build in ("sse2", *builds)),
                *(f"/usr/bin/mmseqs-{build} createdb in.fa db" for build in ("sse3", *builds)),
                *(f"/usr/lib/wtdbg2/kbm2-{build} -t 1 -i in.fa -d in.fa -fo out" for build in builds),
                *(
                    f"/usr/bin/raxmlHPC-PTHREADS{build} -T 2 -y -p 1 -m GTRGAMMA -s in.fa -n out"
                    for build in ("", "-AVX")
                ),
                "/usr/bin/minimap2 in.fa in.fa",
                "/usr/bin/spoa in.fa",
            ],
        ),
        _debian(
            (
                "ffmpeg",
                "openssl",
                "python3-minimal",
                "redis-tools",
                "zstd",
                "xz-utils",
                "isal",
                "x265",
                "dav1d",
            ),
            [
                "/usr/bin/ffmpeg -nostdin -f lavfi -i testsrc=d=0.2 -c:v libx264 out.mp4",
                "/usr/bin/openssl sha512 in.fa",
                "/usr/bin/python3 -I -c pass",
                "/usr/bin/redis-check-rdb --version",
                "/usr/bin/zstd in.fa",
                "/usr/bin/xz -k in.fa",
                "/usr/bin/igzip -k in.fa",
                "/usr/bin/x265 --version",
                "/usr/bin/dav1d --version",
            ],
        ),
        *(
            Shelf(
                f"mongodb {version}",
                partial(_conda_root, "2.28", f"mongodb={version}"),
                ["/opt/bin/mongod --version"],
            )
            for version in ("6.0", "7.0", "8.0")
        ),
        Shelf("Go", _go_root, [f"/bin/hello-v{level}" for level in (1, 2, 3)]),
    ]


def image_of(root: Path, folder: Path) -> Path:
    """An OCI layout. Its variable stands in for the links that Debian's installer would make."""
    layout = OciLayout(folder)
    with tarfile.open(folder / "layer", "w") as tar:
        tar.add(root, ".")
    layout.image(folder / "layer", Env=[f"LD_LIBRARY_PATH={':'.join(_ALTERNATIVES)}"])
    return folder


def oldest_cpu(root: Path, command: str, work: Path) -> str:
    """The first of `CPUS` on which the command succeeds. Other input might need a later one."""
    program, *arguments = command.split()
    places = ("/lib64", "/usr/lib64", "/lib/x86_64-linux-gnu", _DEBIAN_LIBRARIES, *_ALTERNATIVES)
    folders = [root / place[1:] for place in (*places, f"{_DEBIAN_LIBRARIES}/pulseaudio")]
    # The image's own loader is named, or this machine's would be used. A static program has none.
    loaders = (folder / "ld-linux-x86-64.so.2" for folder in folders)
    loader = next((path for path in loaders if path.resolve().is_relative_to(root) and path.exists()), None)
    start = [loader, "--inhibit-cache", "--library-path", ":".join(map(str, folders))] if loader else []
    qemu = unpacked("qemu-user-static") / "usr/bin/qemu-x86_64-static"
    for cpu in CPUS:
        (work / cpu).mkdir(parents=True)
        (work / cpu / "in.fa").write_text(_sequences())
        line = [
            "sh",
            "-c",
            'ulimit -c 0; exec "$@"',
            "sh",
            qemu,
            "-cpu",
            cpu,
            *start,
            root / program[1:],
            *arguments,
        ]
        done = subprocess.run(
            list(map(str, line)), cwd=work / cpu, capture_output=True, timeout=200, check=False
        )
        if done.returncode == 0:
            return cpu
        # glibc and Go refuse in words of their own, and all else dies of SIGILL.
        if done.returncode != -4 and not any(
            w in done.stderr for w in (b"CPU ", b"AMD64 processors", b"llegal")
        ):
            break
    raise SandboxError(f"{command} ended with {done.returncode} on {cpu}: {done.stderr[-500:]!r}")


def _sequences() -> str:
    chance = random.Random(1)
    common = chance.choices("ACGT", k=1500)
    mutants = (
        "".join(chance.choice("ACGT") if chance.random() < 0.05 else base for base in common)
        for _ in range(5)
    )
    return "".join(f">s{number}\n{sequence}\n" for number, sequence in enumerate(mutants))


def _debian(packages: Sequence[str], commands: Sequence[str]) -> Shelf:
    make = partial(unpack_with_dependencies, packages, every=True)
    return Shelf("Debian", partial(cached, "corpus", packages, ["usr"], make), commands)


def _conda_root(glibc: str, *specs: str) -> Path:
    """conda-forge's copy of a distribution's glibc, with other packages in /opt."""

    def make(folder: Path, work: Path) -> None:
        asyncio.run(_install([f"sysroot_linux-64={glibc}"], work / "glibc", work))
        for part in (work / "glibc/x86_64-conda-linux-gnu/sysroot").iterdir():
            part.rename(folder / part.name)
        for unused in [*folder.glob("**/locale-archive*"), *folder.glob("**/*.a")]:
            unused.unlink(missing_ok=True)
        if specs:
            asyncio.run(_install(specs, folder / "opt", work))

    return cached("corpus", (glibc, specs), ["usr"], make)


def _go_root() -> Path:
    def make(folder: Path, work: Path) -> None:
        asyncio.run(_install(["go-nocgo=1.26"], work / "go", work))
        (work / "hello.go").write_text(_GO_PROGRAM)
        for level in ("v1", "v2", "v3"):
            settings = {
                "GOAMD64": level,
                "CGO_ENABLED": "0",
                "GOCACHE": str(work / "cache"),
                "GOTOOLCHAIN": "local",
            }
            target = folder / f"bin/hello-{level}"
            run(
                [work / "go/bin/go", "build", "-ldflags=-s -w", "-o", target, "hello.go"],
                cwd=work,
                environment=settings,
            )

    return cached("corpus", "go", ["bin"], make)


async def _install(specs: Sequence[str], prefix: Path, work: Path) -> None:
    import rattler  # Slow to import, and needed on the first run only.

    glibc = rattler.GenericVirtualPackage(
        rattler.PackageName("__glibc"), rattler.Version("2.28"), rattler.BuildString("0")
    )
    others = [each.into_generic() for each in rattler.VirtualPackage.detect()]
    system = [glibc, *(each for each in others if each.name.normalized in ("__linux", "__unix"))]
    try:
        gateway = rattler.Gateway(cache_dir=work / "index")
        records = await rattler.solve([CHANNEL], specs, gateway=gateway, virtual_packages=system)
        await rattler.install(records, prefix, cache_dir=work / "packages", show_progress=False)
    except Exception as error:  # rattler's exceptions have no common base
        raise SandboxError(f"cannot install {', '.join(specs)} from {CHANNEL}: {error}") from None
