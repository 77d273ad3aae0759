"""The flags that commands share. As with kubectl, they may stand before or after the command."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final

import click

from compatgate.cli.render.output import without_spinner
from compatgate.names import DEFAULT_NAMESPACE

if TYPE_CHECKING:
    from compatgate.kube.client import Client

Callback = Callable[..., Any]
DATA_FORMATS: Final = ("json", "yaml")
REPORT_FORMATS: Final = (*DATA_FORMATS, "sarif", "html")
_GIVEN: Final = "compatgate.flags"


@dataclass(frozen=True)
class Cluster:
    """What the flags say of the cluster. Nothing is read or imported until it is used."""

    kubeconfig: str | None = None
    context: str | None = None
    given_namespace: str | None = None
    install_namespace: str = DEFAULT_NAMESPACE

    @functools.cached_property
    def client(self) -> "Client":
        from compatgate.kube.client import Client

        with without_spinner():
            return Client.connect(self.kubeconfig, self.context, agent="compatgate-cli")

    @functools.cached_property
    def namespace(self) -> str:
        """The namespace that `-n` gives, or else the context's."""
        return self.given_namespace or self.client.connection.default_namespace()


def _remember(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value:
        context.meta.setdefault(_GIVEN, {})[parameter.name] = value


def _flag(*names: str, **settings: Any) -> Callable[[Callback], Callback]:
    return click.option(*names, expose_value=False, callback=_remember, **settings)


def check_name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or not name.isprintable():
        raise click.BadParameter(f"{name!r} is not a valid name")
    return name


def _cluster_flags(callback: Callback) -> Callback:
    flags = [
        _flag("--kubeconfig", type=click.Path(), metavar="FILE", help="The kubeconfig file to use."),
        _flag("--context", metavar="NAME", help="The kubeconfig context to use."),
        _flag(
            "-n",
            "--namespace",
            "given_namespace",
            type=_name_or_nothing,
            metavar="NAME",
            help="The namespace of the pods. [default: the context's]",
        ),
        _flag(
            "--install-namespace",
            type=_name_or_nothing,
            metavar="NAME",
            help=f"Where compatgate is installed. [default: {DEFAULT_NAMESPACE}]",
        ),
    ]
    for flag in reversed(flags):
        callback = flag(callback)
    return callback


def _name_or_nothing(text: str) -> str:
    # kubectl takes `-n=NAME`, of which click leaves the sign.
    return check_name(text.removeprefix("=")) if text else ""


class _Format(click.Choice[str]):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(value.removeprefix("="), param, ctx)


def _output_flag(formats: Sequence[str]) -> Callable[[Callback], Callback]:
    return _flag("-o", "--output", type=_Format(formats), help="Print this format instead of text.")


def global_options(callback: Callback) -> Callback:
    return _cluster_flags(_output_flag(REPORT_FORMATS)(callback))


def given_cluster(context: click.Context) -> Cluster:
    flags = context.meta.get(_GIVEN, {})
    return Cluster(**{name: value for name, value in flags.items() if name != "output"})


def cluster_options(callback: Callback) -> Callback:
    """Add the cluster's flags to a command, which receives them as `cluster: Cluster`."""

    @functools.wraps(callback)
    def with_cluster(**arguments: Any) -> Any:
        return callback(cluster=given_cluster(click.get_current_context()), **arguments)

    return _cluster_flags(with_cluster)


def output_option(callback: Callback, formats: Sequence[str] = DATA_FORMATS) -> Callback:
    """Add `-o` to a command, which receives it as `output`: one of the formats, or None for text."""

    @functools.wraps(callback)
    def with_output(**arguments: Any) -> Any:
        output = click.get_current_context().meta.get(_GIVEN, {}).get("output")
        # Before the command, `-o` takes the formats of every command.
        if output and output not in formats:
            raise click.UsageError(f"this command has no -o {output}; use {' or '.join(formats)}")
        return callback(output=output, **arguments)

    return _output_flag(formats)(with_output)


@dataclass(frozen=True, slots=True)
class RegistryFlags:
    plain_http: bool = False
    ca_file: str | None = None


def registry_options(callback: Callback) -> Callback:
    """Add the registry's flags to a command, which receives them as `registry: RegistryFlags`."""

    @click.option(
        "--plain-http", is_flag=True, help="Speak HTTP to the registry. On loopback this is found out."
    )
    @click.option("--ca-file", type=click.Path(), metavar="FILE", help="Also trust these PEM certificates.")
    @functools.wraps(callback)
    def with_registry(plain_http: bool, ca_file: str | None, **arguments: Any) -> Any:
        return callback(registry=RegistryFlags(plain_http, ca_file), **arguments)

    return with_registry


def platform_option(purpose: str) -> Callable[[Callback], Callback]:
    def platform(text: str) -> str:
        if not re.fullmatch(r"[a-z0-9]+/[a-z0-9_]+(/[a-z0-9.]+)?", text):
            raise ValueError(f"expected a platform such as linux/amd64, not {text!r}")
        return text

    return click.option("--platform", type=platform, metavar="OS/ARCH", help=purpose)


def tags_option(purpose: str) -> Callable[[Callback], Callback]:
    def split(
        _context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]
    ) -> tuple[str, ...]:
        tags = [tag.strip() for value in values for tag in value.split(",")]
        return tuple(tag for tag in tags if tag)

    return click.option("--tags", multiple=True, callback=split, metavar="TAG,...", help=purpose)


all_option = click.option("--all", "whole", is_flag=True, help="List every node and reason, however many.")
