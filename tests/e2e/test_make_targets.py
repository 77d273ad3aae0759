"""`make sandbox` and `make demo`, run as a user runs them."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import urllib3
import yaml

from compatgate.kube.client import Client
from compatgate.kube.resources import CONFIG_MAPS, NODE_FEATURES, NODES, PODS
from compatgate.names import DEFAULT_NAMESPACE
from sandbox.helm import CHECKOUT
from sandbox.processes import process_parents
from sandbox.waiting import wait_for

pytestmark = pytest.mark.usefixtures("binaries", "sigint_not_ignored")


@pytest.fixture
def sigint_not_ignored():
    """A shell without job control has its background jobs ignore SIGINT, and make would inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


class Make:
    """make in a folder of its own, so that a sandbox which runs from the checkout is not disturbed."""

    def __init__(self, folder, scratch, arguments):
        (folder / "sandbox").symlink_to(CHECKOUT / "sandbox")
        self.env_file = folder / ".sandbox" / "env.json"
        self.scratch = scratch
        self._output = folder / "output"
        command = [
            "make",
            "-f",
            CHECKOUT / "Makefile",
            "--old-file=install",
            f"BIN={Path(sys.executable).parent}",
        ]
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*command, *arguments],
                cwd=folder,
                env=os.environ | {"TMPDIR": str(scratch)},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def output(self):
        return self._output.read_text()

    def alive(self):
        """The processes of make's session: all that it started, whoever their parent is by now."""
        members = set()
        for pid in process_parents():
            with suppress(ProcessLookupError):
                if os.getsid(pid) == self.process.pid:
                    members.add(pid)
        return members

    def wait_ready(self):
        wait_for(lambda: self.env_file.exists() or self.process.poll() is not None, "env.json")
        assert self.env_file.exists(), self.output()
        return json.loads(self.env_file.read_text())

    def assert_nothing_is_left(self):
        self.process.wait(90)
        wait_for(lambda: not self.alive(), "every process to end")
        wait_for(lambda: not any(self.scratch.iterdir()), "the temporary folder to be removed")
        wait_for(lambda: not self.env_file.exists(), "env.json to be removed")


@contextmanager
def make(folder, *arguments):
    with tempfile.TemporaryDirectory() as scratch:
        run = Make(folder, Path(scratch), arguments)
        try:
            yield run
        finally:
            for pid in run.alive():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            run.process.wait()


def test_make_sandbox_describes_itself_and_stops_cleanly_on_a_sigint_to_make_alone(tmp_path):
    (tmp_path / "my config.yaml").write_text("profiles: [{name: lenient, nodeName: Allow}]\n")

    with make(tmp_path, "sandbox", "CONFIG=my config.yaml") as run:
        env = run.wait_ready()

        assert env.keys() >= {"kubeconfig", "registry", "bin", "pids"}
        assert env["pids"].keys() >= {"webhook", "controller", "apiserver"}
        assert set(env["pids"].values()) < run.alive()
        assert all(Path(env[key]).is_absolute() for key in ("kubeconfig", "bin"))
        assert {"kubectl", "oras", "crane", "helm"} <= {path.name for path in Path(env["bin"]).iterdir()}
        assert re.fullmatch(r"127\.0\.0\.1:\d+", env["registry"])
        assert urllib3.request("GET", f"http://{env['registry']}/v2/").status == 200
        (admin,) = yaml.safe_load(Path(env["kubeconfig"]).read_text())["users"]
        assert list(admin["user"]) == ["token"]
        client = Client.connect(env["kubeconfig"])
        assert [*client.items(NODES), *client.items(NODE_FEATURES), *client.items(PODS)] == []
        config = yaml.safe_load(
            client.get(CONFIG_MAPS, "compatgate-config", DEFAULT_NAMESPACE)["data"]["config.yaml"]
        )
        assert config["profiles"] == [{"name": "lenient", "nodeName": "Allow"}]
        assert config["registries"]["hosts"] == [{"host": "127.0.0.1:*", "plainHTTP": True}]

        second = subprocess.run(
            [sys.executable, "-m", "sandbox"], cwd=tmp_path, capture_output=True, text=True
        )
        assert (second.returncode, "already runs" in second.stderr) == (1, True)
        assert json.loads(run.env_file.read_text()) == env

        run.process.send_signal(signal.SIGINT)
        run.assert_nothing_is_left()
        assert "Traceback" not in run.output()


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGINT),
        (os.killpg, signal.SIGKILL),
    ],
    ids=["SIGTERM to make", "SIGKILL to make", "Ctrl-C", "SIGKILL to make and the sandbox"],
)
def test_a_sandbox_that_is_stopped_while_starting_leaves_nothing(tmp_path, send, number):
    with make(tmp_path, "sandbox") as run:
        wait_for(lambda: any(run.scratch.glob("*/logs/registry.log")), "the first servers to start")

        send(run.process.pid, number)

        run.assert_nothing_is_left()
        assert "Traceback" not in run.output()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "profiles: [{name: a, nodename: Allow}]",
            "profiles[0].nodename: unknown field; did you mean nodeName?",
        ),
        (None, "config.yaml: No such file or directory"),
    ],
)
def test_a_bad_config_is_refused_before_anything_starts(tmp_path, content, message):
    if content:
        (tmp_path / "config.yaml").write_text(content)

    with make(tmp_path, "sandbox", "CONFIG=config.yaml") as run:
        assert run.process.wait(90) != 0
        assert message in run.output()
        assert "Starting" not in run.output()
        assert "Traceback" not in run.output()


def test_make_demo_plays_its_scenes_and_leaves_nothing(tmp_path):
    with make(tmp_path, "demo") as run:
        assert run.process.wait(200) == 0, run.output()

        contexts = (
            r"without compatgate: [1-6] of 6.*Catalog.*no gate.*Policy"
            r".*NoCompatibleNodes.*bound to gpu-1.*rejected.*matchFields"
        )
        assert re.search(contexts, run.output(), re.DOTALL), run.output()
        run.assert_nothing_is_left()
