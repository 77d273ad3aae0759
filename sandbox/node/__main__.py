"""`make test-node`: fetches what is needed, then runs tests/node where it can harm nothing.

Every process, mount, interface and file of the run lives in namespaces that end with it.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sandbox.binaries import cache_folder
from sandbox.errors import SandboxError
from sandbox.helm import CHECKOUT
from sandbox.lifetime import Stopped, raise_when_stopped
from sandbox.node.kubelet import ADDRESS, ADDRESS_VARIABLE
from sandbox.node.supplies import ensure_supplies


def main(arguments: list[str]) -> int:
    if os.geteuid():
        raise SandboxError("a real kubelet needs root: run `sudo make test-node`. `make test` needs none.")
    if missing := [name for name in ("apt-get", "git", "setpriv", "unshare") if not shutil.which(name)]:
        raise SandboxError(f"this needs Debian 12, and the machine lacks {', '.join(missing)}")
    raise_when_stopped()
    environment = {**os.environ, **ensure_supplies().environment(), ADDRESS_VARIABLE: ADDRESS}
    environment["COMPATGATE_NODE_CACHE"] = str(cache_folder())
    command = [
        *("setpriv", "--pdeathsig=KILL"),
        *("unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--propagation=private"),
        *("--fork", "--kill-child", "--mount-proc"),
        *("sh", str(Path(__file__).with_name("enter.sh"))),
        *(
            sys.executable,
            "-m",
            "pytest",
            "-pno:cacheprovider",
            "-pno:hypothesispytest",
            "-o",
            "testpaths=tests/node",
        ),
        *(
            "-o",
            "addopts=--import-mode=importlib --strict-markers -v --tb=short",
            "--timeout=900",
            *arguments,
        ),
    ]
    return subprocess.run(command, cwd=CHECKOUT, env=environment, check=False).returncode


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SandboxError as error:
        sys.exit(f"test-node: {error}")
    except Stopped:
        sys.exit(130)
