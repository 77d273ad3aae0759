"""The kubelet's credential providers: programs that trade a cloud identity for a registry password."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import orjson
import yaml
from pydantic import ConfigDict, Field, ValidationError, field_validator

from compatgate.config.fields import Duration, Section, parse_duration
from compatgate.config.load import ConfigError
from compatgate.config.registries import Providers
from compatgate.registry.credentials.keyring import Keyring, Unusable, key_matches, normal_key, read_auths
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.session import json_object
from compatgate.registry.memo import Background, BoundedCache
from compatgate.text import plain

_RUN_SECONDS = 60
_FAILURE_SECONDS = 5


class _Variable(Section):
    name: str
    value: str = ""


class _Declared(Section):
    model_config = ConfigDict(extra="ignore")

    name: str = Field(pattern=r"^[^/ ]+$")
    match_images: tuple[str, ...] = Field(min_length=1)
    default_cache_duration: Duration
    api_version: str = Field(pattern=r"^credentialprovider\.kubelet\.k8s\.io/v1((alpha|beta)1)?$")
    args: tuple[str, ...] | None = None
    env: tuple[_Variable, ...] | None = None

    @field_validator("default_cache_duration", mode="before")
    @classmethod
    def _zero_needs_no_unit(cls, value: object) -> object:
        return "0s" if value == "0" else value


class _File(Section):
    model_config = ConfigDict(extra="ignore")

    kind: Literal["CredentialProviderConfig"]
    providers: tuple[_Declared, ...]


class Provider:
    def __init__(self, declared: _Declared, program: Path) -> None:
        self.source = f"provider {plain(declared.name)}"
        self._declared = declared
        self._program = program
        self._keyrings: BoundedCache[Keyring | str] = BoundedCache(1024)
        self._runs: Background[Keyring | str] = Background()

    def covers(self, name: str) -> bool:
        return any(key_matches(normal_key(pattern), name) for pattern in self._declared.match_images)

    def keyring(self, name: str, deadline: Deadline) -> Keyring | str:
        """The credentials for `REGISTRY/REPOSITORY`, or why there are none."""
        for key in _cache_keys(name).values():
            if (known := self._keyrings.get(key)) is not None:
                return known
        return self._runs.call(name, lambda: self._run(name), deadline)

    def _run(self, name: str) -> Keyring | str:
        try:
            return self._ask(name)
        except Unusable as fault:
            self._keyrings.put(name, str(fault), _FAILURE_SECONDS)
            return str(fault)

    def _ask(self, name: str) -> Keyring:
        declared, version = self._declared, self._declared.api_version
        request = {"apiVersion": version, "kind": "CredentialProviderRequest", "image": name}
        variables = {variable.name: variable.value for variable in declared.env or ()}
        command = [str(self._program), *(declared.args or ())]
        response = json_object(run_helper(command, orjson.dumps(request), variables, _RUN_SECONDS)) or {}
        if response.get("kind") != "CredentialProviderResponse" or response.get("apiVersion") != version:
            raise Unusable(f"its output is not a CredentialProviderResponse of {version}")
        if (key := _cache_keys(name).get(str(response.get("cacheKeyType")))) is None:
            raise Unusable("its cacheKeyType is not Image, Registry or Global")
        seconds = declared.default_cache_duration
        if (duration := response.get("cacheDuration")) is not None:
            try:
                seconds = parse_duration(duration)
            except ValueError:
                # Go also writes durations that are negative, or under a millisecond.
                seconds = 0
        self._keyrings.put(key, keyring := read_auths(response.get("auth") or {}, self.source), seconds)
        return keyring


def _cache_keys(name: str) -> dict[str, str]:
    return {"Image": name, "Registry": name.partition("/")[0], "Global": ""}


def run_helper(command: Sequence[str], request: bytes, variables: Mapping[str, str], seconds: float) -> bytes:
    """The program's output. What it writes to stderr is dropped, since that may hold a credential."""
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
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise Unusable("it did not answer in time") from None
    if process.returncode:
        raise Unusable(f"it exited with status {process.returncode}")
    return output


def load_providers(settings: Providers) -> list[Provider]:
    if settings.config_file is None or settings.bin_dir is None:
        return []
    path = Path(settings.config_file)
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix in (".json", ".yaml", ".yml"))
    providers = []
    for declared in (declared for file in files for declared in _read(file)):
        program = Path(settings.bin_dir).absolute() / declared.name
        if not (program.is_file() and os.access(program, os.X_OK)):
            raise ConfigError(plain(f"registries.credentials.providers.binDir: {program} is not a program"))
        providers.append(Provider(declared, program))
    return providers


def _read(file: Path) -> tuple[_Declared, ...]:
    try:
        return _File.model_validate(yaml.safe_load(file.read_bytes())).providers
    except OSError as error:
        fault = str(error.strerror)
    except yaml.YAMLError:
        fault = "not YAML"
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc'])) or 'the document'}: {first['msg']}"
    raise ConfigError(plain(f"registries.credentials.providers.configFile: {file}: {fault}"))
