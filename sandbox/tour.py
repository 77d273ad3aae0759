"""What the manual's tasks need of a sandbox: example images, and a copy of the examples that names them."""

import shlex
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Final, NamedTuple

from sandbox.helm import CHECKOUT
from sandbox.layered import OciLayout, elf_file
from sandbox.stack import Sandbox

EXAMPLE_REGISTRY: Final = "registry.example.com"
_MACHINES: Final = {"amd64": 62, "arm64": 183}


class _Image(NamedTuple):
    architectures: tuple[str, ...] = ("amd64", "arm64")
    level: int = 0
    """The x86-64 level that its program is built for."""
    environment: tuple[str, ...] = ()
    spec: str = ""
    """The example spec that is attached to it."""


_IMAGES: Final = {
    f"compatgate:{version('compatgate')}": _Image(),
    "library/mongo:7": _Image(),
    "shop/web:1.4": _Image(),
    "shop/payments:2.0": _Image(("amd64",)),
    "shop/search:3.1": _Image(level=3),
    "shop/recommender:0.9": _Image(("amd64",), environment=("NVIDIA_REQUIRE_CUDA=cuda>=13.0",)),
    "shop/simulator:5.0": _Image(("amd64",), spec="avx512.yaml"),
    "vendor/solver:2.1": _Image(("amd64",)),
}


def prepare(sandbox: Sandbox, folder: Path) -> Path:
    """Push the example images, and return a shell script in `folder` that enters the sandbox."""
    for name, image in _IMAGES.items():
        _push(sandbox, name, image)
    examples = folder / "examples"
    shutil.rmtree(examples, ignore_errors=True)
    shutil.copytree(CHECKOUT / "examples", examples)
    for file in examples.rglob("*.yaml"):
        file.write_text(file.read_text().replace(EXAMPLE_REGISTRY, sandbox.registry.address))

    programs = shlex.quote(f"{sandbox.plane.bin}:{sandbox.product.programs}")
    script = folder / "enter"
    script.write_text(
        f"export KUBECONFIG={shlex.quote(str(sandbox.plane.kubeconfig))}\n"
        f'export PATH={programs}:"$PATH"\n'
        f"export REGISTRY={sandbox.registry.address}\n"
        f"cd {shlex.quote(str(examples))}\n"
    )
    return script


def _push(sandbox: Sandbox, name: str, image: _Image) -> None:
    """Push a stand-in: an image whose one program is well formed, and does nothing."""
    layout = OciLayout(sandbox.supervisor.folder / "tour" / name)
    program = f"/usr/bin/{name.rpartition('/')[2].partition(':')[0]}"
    builds = []
    for architecture in image.architectures:
        binary = elf_file(
            machine=_MACHINES[architecture], level=image.level if architecture == "amd64" else 0
        )
        files = {program.lstrip("/"): binary}
        builds.append(
            layout.image(files, platform=f"linux/{architecture}", Cmd=[program], Env=image.environment)
        )
    layout.index(builds)
    reference = sandbox.registry.push_layout(layout.folder, name)
    if image.spec:
        sandbox.registry.attach(reference, (CHECKOUT / "examples" / "specs" / image.spec).read_text())
