"""The entry point: finds the command, runs it, and turns whatever happens into an exit code."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import click

from compatgate.cli import commands
from compatgate.cli.errors import ERROR, CommandError
from compatgate.cli.options import global_options
from compatgate.cli.render.output import complain
from compatgate.kube.errors import ApiError, Unauthorized

COMPLETE_VARIABLE: Final = "_COMPATGATE_COMPLETE"
# What a shell reports after SIGPIPE, a signal that Windows lacks.
_CLOSED_PIPE: Final = 141


class _LazyGroup(click.Group):
    """Imports only the command that is run."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        names = (module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))
        self.commands = {name: click.Command(name) for name in names}

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@global_options
@click.version_option(package_name="compatgate", message="compatgate %(version)s")
def cli() -> None:
    """Write and attach images' compatibility specs, and see where pods may run.

    Exits with 0 for yes, 1 for no and 2 for an error.
    """


def run(arguments: Sequence[str], name: str = "compatgate") -> int:
    try:
        with cli.make_context(name, list(arguments)) as context:
            cli.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.UsageError as error:
        error.show()
    except click.ClickException as error:
        complain(*error.format_message().splitlines())
    except CommandError as error:
        complain(*error.args)
    except Unauthorized as error:
        complain(str(error), "the API server refused the kubeconfig's credentials; log in again")
    except ApiError as error:
        complain(str(error))
    except (KeyboardInterrupt, click.Abort):
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return _CLOSED_PIPE
    except OSError as error:
        _discard_output()
        if error.filename:
            complain(f"{error.filename}: {error.strerror}")
        else:
            complain(error.strerror or str(error))
    except Exception as error:
        if os.environ.get("COMPATGATE_DEBUG"):
            raise
        complain(
            f"unexpected {type(error).__name__}: {error}",
            "This is a bug in compatgate. Set COMPATGATE_DEBUG=1 to see where it arose.",
        )
    else:
        return 0
    return ERROR


def _discard_output() -> None:
    """Throw away what is left of standard output if it cannot be written.

    Python flushes once more as it exits, and would report the same fault with a traceback.
    """
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    # Otherwise pydantic searches every installed package for plugins, which slows the start.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # Importing makes many objects and little garbage, and nothing needs collecting at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if instruction := os.environ.get(COMPLETE_VARIABLE):
        from click.shell_completion import shell_complete

        sys.exit(shell_complete(cli, {}, "compatgate", COMPLETE_VARIABLE, instruction))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    as_plugin = Path(sys.argv[0]).name.startswith("kubectl-")
    sys.exit(run(sys.argv[1:], "kubectl compatgate" if as_plugin else "compatgate"))
