"""A look-up from a user's own machine, with the credentials that `docker login` left there."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from compatgate.config.registries import Registries
from compatgate.image.answers import Answer, FailureCause, Unknown
from compatgate.image.reference import DOCKER_HUB, Reference
from compatgate.registry.credentials.cluster import Skipped
from compatgate.registry.credentials.keyring import Credential, Unusable, matching, normal_key, read_auths
from compatgate.registry.credentials.providers import run_helper
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.session import json_object
from compatgate.registry.memo import Background
from compatgate.registry.oci.manifests import section
from compatgate.registry.resolver import Resolver, screen
from compatgate.text import plain


def look_up(image: str, settings: Registries) -> Answer:
    """Blocks for at most `settings.timeout`."""
    reference = screen(image, settings)
    if not isinstance(reference, Reference):
        return reference
    answer = Resolver(settings).look_up(reference, docker_credentials, Deadline(settings.timeout)).answer
    if isinstance(answer, Unknown) and answer.cause in (FailureCause.DENIED, FailureCause.RATE_LIMITED):
        remedy = f"check the image's name, and log in with `docker login {reference.registry}`"
        return Unknown(answer.cause, answer.detail, remedy)
    return answer


def docker_credentials(name: str, deadline: Deadline) -> Iterator[Credential | Skipped]:
    """What the user's Docker config and its credential helpers hold for `REGISTRY/REPOSITORY`."""
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    source = plain(str(path))
    try:
        if (config := json_object(path.read_bytes())) is None:
            raise Unusable("malformed: not a JSON object")
        yield from _from_helper(config, name.partition("/")[0], deadline)
        yield from matching(read_auths(config.get("auths") or {}, source), name)
    except FileNotFoundError:
        return
    except OSError as error:
        yield Skipped(source, str(error.strerror))
    except Unusable as fault:
        yield Skipped(source, str(fault))


def _from_helper(
    config: Mapping[str, Any], registry: str, deadline: Deadline
) -> Iterator[Credential | Skipped]:
    helpers = {normal_key(key): helper for key, helper in section(config, "credHelpers").items()}
    if not (helper := helpers.get(registry) or config.get("credsStore")):
        return
    program = plain(f"docker-credential-{helper}")
    server = "https://index.docker.io/v1/" if registry == DOCKER_HUB else registry
    runs: Background[bytes] = Background()
    try:
        output = runs.call(
            server, lambda: run_helper([program, "get"], server.encode(), {}), deadline.share(2)
        )
    except (Unusable, TimeoutError) as fault:
        yield Skipped(program, str(fault) or "no answer in time")
        return
    match json_object(output):
        case {"Username": "<token>", "Secret": str(token)}:
            yield Credential(program, identity_token=token)
        case {"Username": str(username), "Secret": str(password)} if password:
            yield Credential(program, username, password)
        case _:
            yield Skipped(program, "it gave no credential")
