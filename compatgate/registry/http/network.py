"""Opens connections: DNS, the address policy, proxies and TLS."""

import base64
import os
import socket
import ssl
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from compatgate.config.load import ConfigError
from compatgate.config.registries import Registries, RegistryHost
from compatgate.image.answers import FailureCause
from compatgate.registry.failure import RegistryError
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.reach import Origin, Url, forbidden_kind, is_listed, proxy_for
from compatgate.registry.http.wire import RegistryConnection
from compatgate.registry.memo import Background, BoundedCache
from compatgate.text import plain

_PROXY_REMEDY = "ask the operator to check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"


@dataclass(frozen=True, slots=True)
class Channel:
    connection: RegistryConnection
    prefix: str = ""
    """What goes before each request's path: a proxy for plain HTTP needs the whole URL."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)


class Network:
    """Shared by all look-ups. It holds nothing that depends on a credential."""

    def __init__(self, settings: Registries) -> None:
        self._settings = settings
        self._environment = dict(os.environ)
        self._dns: Background[list[str]] = Background()
        self._contexts: BoundedCache[ssl.SSLContext] = BoundedCache(len(settings.hosts) + 1)
        for number, entry in enumerate(settings.hosts):
            if entry.ca_file:
                try:
                    self._context(entry)
                except RegistryError as failure:
                    raise ConfigError(f"registries.hosts[{number}].caFile: {failure}") from None

    def open(self, origin: Origin, deadline: Deadline) -> Channel:
        entry = self._settings.for_host(origin.authority)
        if origin.scheme == "http" and not (entry and entry.plain_http):
            raise RegistryError(
                FailureCause.NOT_ALLOWED,
                f"plain HTTP to {origin.host} is not allowed",
                "ask the operator to set plainHTTP for this host in registries.hosts",
            )
        if proxy := proxy_for(origin, self._environment):
            # The proxy resolves the name that counts, and ours may not resolve outside names at all.
            with suppress(OSError):
                self._permitted(origin, deadline.share(10))
            channel = self._through(proxy, origin, deadline)
        else:
            channel = Channel(_connect(self._permitted(origin, deadline), origin.port, deadline))
        with ExitStack() as on_error:
            on_error.callback(channel.connection.close)
            if origin.scheme == "https":
                channel.connection.start_tls(self._context(entry), origin.name.strip("[]"))
            on_error.pop_all()
        return channel

    def _resolve(self, origin: Origin, deadline: Deadline) -> list[str]:
        def addresses() -> list[str]:
            found = socket.getaddrinfo(origin.name.strip("[]"), None, type=socket.SOCK_STREAM)
            return list(dict.fromkeys(str(info[4][0]) for info in found))

        return self._dns.call(origin.name, addresses, deadline)

    def _permitted(self, origin: Origin, deadline: Deadline) -> list[str]:
        addresses = self._resolve(origin, deadline)
        listed = is_listed(origin.authority, self._settings)
        for address in addresses:
            if kind := forbidden_kind(address, listed):
                detail = f"{origin.host} has a {kind} address, which is not allowed"
                raise RegistryError(
                    FailureCause.NOT_ALLOWED, detail, "" if kind == "loopback" else "use another registry"
                )
        return addresses

    def _through(self, proxy: str, origin: Origin, deadline: Deadline) -> Channel:
        try:
            via, parts = Url.parse(proxy).origin, urlsplit(proxy)
        except ValueError:
            raise RegistryError(
                FailureCause.UNREACHABLE, "the proxy's URL is not valid", _PROXY_REMEDY
            ) from None
        if via.scheme != "http":
            raise RegistryError(FailureCause.UNREACHABLE, "only http:// proxies are supported", _PROXY_REMEDY)
        headers = {}
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        try:
            connection = _connect(self._resolve(via, deadline), via.port, deadline)
        except OSError:
            raise RegistryError(
                FailureCause.UNREACHABLE, f"cannot reach the proxy {via.host}", _PROXY_REMEDY
            ) from None
        if origin.scheme == "http":
            return Channel(connection, str(origin), headers)
        with ExitStack() as on_error:
            on_error.callback(connection.close)
            authority = origin.authority
            with connection.request("CONNECT", authority, {"Host": authority, **headers}) as response:
                if response.status != 200:
                    detail = f"the proxy would not connect to {origin.host} (HTTP {response.status})"
                    raise RegistryError(FailureCause.UNREACHABLE, detail, _PROXY_REMEDY)
            on_error.pop_all()
        return Channel(connection)

    def _context(self, entry: RegistryHost | None) -> ssl.SSLContext:
        bundle, file = (entry.ca_bundle, entry.ca_file) if entry else (None, None)
        try:
            key = (bundle, Path(file).read_bytes() if file else None)
            if (context := self._contexts.get(key)) is None:
                context = ssl.create_default_context()
                # Python 3.13 turned this on. It refuses private CAs that container runtimes accept.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
                context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                if bundle or file:
                    context.load_verify_locations(cafile=file, cadata=bundle)
                self._contexts.put(key, context)
        except OSError as error:
            fault = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            detail = f"cannot read the CA file {plain(file or '')}: {fault}"
            raise RegistryError(FailureCause.TLS, detail, "ask the operator to correct caFile") from None
        return context


def _connect(addresses: Sequence[str], port: int, deadline: Deadline) -> RegistryConnection:
    """To the very addresses that were checked: resolving again could give others."""
    *earlier, last = addresses[:6]
    for address in earlier:
        with suppress(OSError):
            connection = RegistryConnection(address, port, deadline.share(4))
            connection.deadline = deadline
            return connection
    return RegistryConnection(last, port, deadline)
