"""The manual's tasks, pasted into a sandbox as a reader would paste them.

Each `sh` block is run, unless a comment before it says that it is for outside the sandbox. A `text` block
after it shows part of what it prints: spacing does not count, and `...` or an empty line stands for anything.
"""

import re
import subprocess
import time
from typing import NamedTuple

import pytest

from sandbox import tour
from sandbox.helm import CHECKOUT
from sandbox.processes import local_environment
from sandbox.stack import start_sandbox
from sandbox.waiting import PATIENCE, wait_for

TASKS = CHECKOUT / "docs" / "tasks"
_STEP = re.compile(
    r"^(?P<outside><!-- outside the sandbox -->\n)?```sh\n(?P<commands>.*?)^```\n"
    r"(\n```text\n(?P<shown>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)


class Step(NamedTuple):
    commands: str
    shown: str | None


def steps_of(page):
    steps = [Step(m["commands"], m["shown"]) for m in _STEP.finditer(page.read_text()) if not m["outside"]]
    assert steps
    return steps


def shows(shown, printed):
    rest = " ".join(printed.split())
    for piece in re.split(r"\.\.\.|\n\n", shown):
        piece = " ".join(piece.split())
        if piece not in rest:
            return False
        rest = rest[rest.index(piece) + len(piece) :]
    return True


@pytest.fixture(scope="module")
def paste(binaries, tmp_path_factory):
    """`paste(step)` runs a step in a sandbox that has been set up as the first task says."""
    folder = tmp_path_factory.mktemp("sandbox")
    environment = local_environment() | dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "DOCKER_CONFIG"), str(folder)
    )
    with start_sandbox() as sandbox:
        script = tour.prepare(sandbox, folder)

        def run(commands):
            done = subprocess.run(
                ["bash", "-e", "-c", f". {script}\n{commands}"],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            return done.returncode, done.stdout.replace(sandbox.registry.address, tour.EXAMPLE_REGISTRY)

        def paste(step):
            code, printed = run(step.commands)
            if step.shown is None:
                assert code == 0, printed
                return
            # A step with output only reads, so it is repeated until the cluster has caught up.
            deadline = time.monotonic() + PATIENCE
            while not shows(step.shown, printed):
                assert time.monotonic() < deadline, f"{step.commands}printed:\n{printed}"
                code, printed = run(step.commands)
            assert code in (0, 1)

        # The nodes come first, as they do for a reader, so that the pods spread as the tasks show.
        assert run("kubectl apply -f fleet.yaml -f cuda-node.yaml")[0] == 0
        sandbox.settle()
        for step in steps_of(TASKS / "sandbox.md"):
            paste(step)
        paste.settle = lambda: wait_for(lambda: _is_restored(sandbox), "the shop's pods to be bound")
        yield paste


def _is_restored(sandbox):
    sandbox.settle()
    nodes = sandbox.kubectl("get", "pods", "-n", "shop", "-o", "jsonpath={.items[*].spec.nodeName}")
    return len(nodes.split()) == 8


@pytest.mark.parametrize("page", sorted(TASKS.glob("*.md")), ids=lambda page: page.stem)
def test_a_task_prints_what_it_shows(paste, page):
    paste.settle()
    for step in steps_of(page):
        paste(step)


def test_a_wrong_sample_is_noticed():
    assert shows("a  b ... d\n\nf", "a b c d e f")
    assert not shows("a c", "a b c")
    assert not shows("c ... a", "a b c")


@pytest.mark.parametrize(
    "page",
    [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").rglob("*.md"))],
    ids=lambda page: str(page.relative_to(CHECKOUT)),
)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}, (
                link
            )
