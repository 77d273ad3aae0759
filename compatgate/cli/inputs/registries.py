"""Registries as seen from the user's machine."""

import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Final

from compatgate.cli.errors import CommandError
from compatgate.cli.options import RegistryFlags
from compatgate.cli.render.output import note, progress
from compatgate.config.registries import Registries, RegistryHost, split_port
from compatgate.image.answers import Absent, Answer, FailureCause, Found, Invalid, Unknown
from compatgate.image.reference import BadReference, Reference, parse_reference
from compatgate.matching.requirement import ANY_PLATFORM
from compatgate.registry import local
from compatgate.spec.model import Spec

_TIMEOUT_SECONDS: Final = 30.0
_PROBE_SECONDS: Final = 2.0
_ANY_HOST: Final = tuple(".".join("*" * labels) + ":*" for labels in range(1, 10))


def read_reference(image: str) -> Reference:
    try:
        return parse_reference(image)
    except BadReference as error:
        raise CommandError(f"{image!r} is not a valid image reference: {error}") from None


def settings_for(
    reference: Reference, flags: RegistryFlags, installed: Registries | None = None
) -> Registries:
    """Of the installed settings, those that change the answer carry over.

    Whom to trust with the user's credentials (plain HTTP, CAs) is for the user's own flags to say.
    """
    name, port = split_port(reference.registry)
    loopback = _is_loopback(name)
    plain_http = flags.plain_http or (loopback and not _speaks_tls(name, int(port or 443)))
    shared = {"plain_http": plain_http, "ca_file": _checked(flags.ca_file)}
    theirs = installed.for_host(reference.registry) if installed else None
    kept = {"mirrors": theirs.mirrors, "ignore": theirs.ignore} if theirs else {}
    # The token service and the blob store may be at other ports or, behind the same CA, on other hosts.
    hosts = [
        RegistryHost.model_construct(host=reference.registry).model_copy(update=shared | kept),
        RegistryHost.model_construct(host=f"{name}:*").model_copy(update=shared),
        *(
            RegistryHost.model_construct(host=host, ca_file=flags.ca_file)
            for host in _ANY_HOST
            if flags.ca_file
        ),
    ]
    allowed = installed.allowed if installed else ()
    return Registries().model_copy(
        update={"hosts": tuple(hosts), "allowed": allowed, "timeout": _TIMEOUT_SECONDS}
    )


def _is_loopback(name: str) -> bool:
    with suppress(ValueError):
        return ip_address(name.strip("[]")).is_loopback
    return name == "localhost"


def _speaks_tls(name: str, port: int) -> bool:
    """Nothing is sent over this connection; the look-up verifies the certificate on its own."""
    try:
        with socket.create_connection((name.strip("[]"), port), _PROBE_SECONDS) as connection:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
                connection, server_hostname="localhost"
            ).close()
    except ssl.SSLCertVerificationError:
        return True
    except OSError:
        return False
    return True


def _checked(ca_file: str | None) -> str | None:
    if ca_file is not None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(Path(ca_file))
        except OSError as error:
            fault = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise CommandError(f"--ca-file {ca_file}: {fault}") from None
    return ca_file


def look_up(image: str, flags: RegistryFlags, installed: Registries | None = None) -> Answer:
    try:
        reference = parse_reference(image)
    except BadReference:
        return local.look_up(image, Registries())
    with progress(f"Looking up {image}"):
        answer = local.look_up(image, settings_for(reference, flags, installed))
    return for_the_user(answer, reference) if isinstance(answer, Unknown) else answer


def certain(image: str, answer: Answer) -> Found | Absent:
    if isinstance(answer, Unknown):
        raise CommandError(f"cannot look up {image}: {answer.detail}", answer.remedy)
    if isinstance(answer, Invalid):
        raise CommandError(
            f"the spec attached to {image} is invalid: {answer.fault}",
            f"attach a corrected one; the artifact is {answer.artifact}",
        )
    return answer


def for_the_user(failure: Unknown, reference: Reference) -> Unknown:
    """The servers' remedies speak of pods and of the operator's settings."""
    remedy = {
        FailureCause.DENIED: f"check the image's name, and log in with `docker login {reference.registry}`",
        FailureCause.RATE_LIMITED: f"wait, or log in with `docker login {reference.registry}`",
        FailureCause.TLS: "give its CA with --ca-file, or use --plain-http if it does not speak TLS",
        FailureCause.TIMEOUT: "check that the registry is up and can be reached from here",
        FailureCause.UNREACHABLE: "check the registry's name, and that it can be reached from here",
        FailureCause.BAD_RESPONSE: "check the registry, its artifacts and any proxy before it",
    }.get(failure.cause, failure.remedy)
    return Unknown(failure.cause, failure.detail, remedy)


def without_artifact(answer: Absent) -> str:
    """Completes a sentence about the image."""
    return (
        "has no compatibility artifact"
        if answer.digest
        else "is in a registry that compatgate is set to ignore"
    )


def specs_of(image: str, flags: RegistryFlags, installed: Registries | None) -> Mapping[str, Spec | None]:
    answer = certain(image, look_up(image, flags, installed))
    if isinstance(answer, Found):
        return answer.specs
    note(f"{image} {without_artifact(answer)}, so any node fits.")
    return {ANY_PLATFORM: None}
