"""Runs a sandbox in the foreground, and says in .sandbox/env.json how to reach it."""

import fcntl
import json
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from compatgate.kube.errors import ApiError
from sandbox import tour
from sandbox.configuration import read_config
from sandbox.errors import SandboxError
from sandbox.stack import Sandbox, start_sandbox


@click.command()
@click.option("--config", type=click.Path(path_type=Path), help="A configuration to lay over the sandbox's.")
def main(config: Path | None) -> None:
    """Run a local control plane and registry, with compatgate installed, until SIGINT or SIGTERM."""
    try:
        values = {"config": read_config(config) if config else {}}
        with _claim(Path(".sandbox").absolute()) as env_file:
            print("Starting the sandbox", flush=True)
            with start_sandbox(values) as sandbox:
                script = tour.prepare(sandbox, env_file.parent)
                with _published(sandbox, env_file):
                    _greet(sandbox, script, env_file)
                    _report_exits(sandbox)
    except (SandboxError, ApiError, OSError) as error:
        raise click.ClickException(str(error)) from None


@contextmanager
def _claim(folder: Path) -> Iterator[Path]:
    """The path of env.json, which only one sandbox at a time may write."""
    folder.mkdir(exist_ok=True)
    env_file = folder / "env.json"
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SandboxError(f"a sandbox already runs from this folder; {env_file} describes it") from None
        env_file.unlink(missing_ok=True)
        yield env_file


@contextmanager
def _published(sandbox: Sandbox, env_file: Path) -> Iterator[None]:
    description = {
        "kubeconfig": str(sandbox.plane.kubeconfig),
        "registry": sandbox.registry.address,
        "bin": str(sandbox.plane.bin),
        "pids": {name: sandbox.processes[name].pid for name in ("webhook", "controller", "apiserver")},
    }
    sandbox.supervisor.remove_if_killed(env_file)
    try:
        pending = env_file.with_suffix(".new")
        pending.write_text(json.dumps(description, indent=2) + "\n")
        pending.replace(env_file)
        yield
    finally:
        env_file.unlink(missing_ok=True)


def _greet(sandbox: Sandbox, script: Path, env_file: Path) -> None:
    print(
        "The sandbox is ready, with no nodes. Ctrl-C stops it. In another shell:\n\n"
        f"  . {shlex.quote(str(script))}\n"
        "  kubectl apply -f fleet.yaml -f cuda-node.yaml -f shop.yaml\n\n"
        f"Registry: {sandbox.registry.address} (plain HTTP)\n"
        f"Logs:     {sandbox.supervisor.logs}\n"
        f"As JSON:  {env_file}",
        flush=True,
    )


def _report_exits(sandbox: Sandbox) -> None:
    """A server that exits stays down and the rest go on: watching that is one use of a sandbox."""
    running = list(sandbox.processes.values())
    while True:
        time.sleep(0.5)
        for process in [process for process in running if not process.running]:
            running.remove(process)
            print(
                f"{process.name} exited with status {process.wait()}; see {process.log_path}", file=sys.stderr
            )
