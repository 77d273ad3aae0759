"""Runs a program that prints a credential: a kubelet credential provider, or a Docker credential helper."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from compatgate.registry.credentials.keyring import Unusable


def run_helper(command: Sequence[str], request: bytes, variables: Mapping[str, str], seconds: float) -> bytes:
    """Run a program on `request` and return its output. Its stderr may hold a secret, and is dropped."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **variables},
            process_group=0,
        )
    except OSError as error:
        raise Unusable(f"it cannot be run: {error.strerror}") from None
    with process:
        try:
            output, _ = process.communicate(request, seconds)
        except subprocess.TimeoutExpired:
            _kill(process)
            raise Unusable("it did not answer in time") from None
    if process.returncode:
        raise Unusable(f"it exited with status {process.returncode}")
    return output


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """End a helper with whatever it has started, where the system has process groups."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
