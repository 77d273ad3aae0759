"""The wheel, installed outside the checkout with the locked run-time dependencies and nothing else."""

import shutil
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest

from sandbox.helm import CHECKOUT
from sandbox.objects import features, needs
from sandbox.processes import run

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps"]


def copy_what_the_image_is_built_from(target):
    for line in (CHECKOUT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            source, copy = CHECKOUT / line[1:], target / line[1:]
            copy.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)


def link_locked_dependencies(environment):
    """From the tests' own environment, so that nothing is downloaded."""
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    for line in (CHECKOUT / "requirements" / "runtime.lock").read_text().splitlines():
        if "==" in line:
            locked = distribution(line.partition("==")[0])
            for top in {file.parts[0] for file in locked.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(locked.locate_file(top))


@pytest.fixture
def installed(tmp_path):
    """The bin folder of the new environment."""
    source, environment = tmp_path / "source", tmp_path / "environment"
    copy_what_the_image_is_built_from(source)
    run([*PIP, "wheel", *OFFLINE, "--no-build-isolation", "--wheel-dir", tmp_path, source])
    shutil.rmtree(source)
    venv.create(environment, symlinks=True)
    link_locked_dependencies(environment)
    pip = [*PIP, "--python", environment / "bin" / "python"]
    run([*pip, "install", *OFFLINE, *tmp_path.glob("*.whl")], cwd=tmp_path)
    run([*pip, "check"], cwd=tmp_path)
    return environment / "bin"


def test_the_installed_programs_place_a_pod(installed, sandbox, fleet, namespace, push, tmp_path):
    where = run([installed / "python", "-c", "import compatgate; print(compatgate.__file__)"], cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(installed.parent)
    sandbox.product.programs = installed
    sandbox.product.restart()
    fleet.add("fast", features("AVX512F"))
    fleet.add("slow", features())

    namespace.run("app", push(needs("AVX512F")))

    assert namespace.wait_bound("app") == "fast"
    assert sandbox.admitted(namespace.pod("app")) == {"fast"}
    status = [installed / "kubectl-compatgate", "status", f"--kubeconfig={sandbox.plane.kubeconfig}"]
    assert "2 of 2 nodes" in run(status, cwd=tmp_path)
    assert "AVX" in run([installed / "compatgate", "catalog", "mongo:7"], cwd=tmp_path)

    audit = [
        installed / "compatgate",
        "audit",
        f"--kubeconfig={sandbox.plane.kubeconfig}",
        "-n",
        namespace.name,
    ]
    assert "<table>" in run([*audit, "--sources=Artifact", "-o", "html"], cwd=tmp_path)
