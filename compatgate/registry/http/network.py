"""Opens connections: DNS, the address policy, proxies and TLS."""

import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from compatgate.config.load import ConfigError
from compatgate.config.registries import Registries, RegistryHost
from compatgate.image.answers import FailureCause
from compatgate.kube.proxy import Proxy, ProxyRefused, proxy_for
from compatgate.registry.failure import RegistryError
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.reach import Origin, forbidden_kind, is_listed
from compatgate.registry.memo import Background, BoundedCache
from compatgate.text import plain

_PROXY_REMEDY = "ask the operator to check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"


@dataclass(frozen=True, slots=True)
class Channel:
    connection: socket.socket
    prefix: str = ""
    """What goes before each request's path: a proxy for plain HTTP needs the whole URL."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)


class Network:
    """Shared by all look-ups. It holds nothing that depends on a credential."""

    def __init__(self, settings: Registries) -> None:
        self._settings = settings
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
        if proxy := proxy_for(origin.scheme, origin.name, origin.port):
            # The proxy resolves the name that counts, and ours may not resolve outside names at all.
            with suppress(OSError):
                self._permitted(origin, deadline.share(10))
            channel = _through(proxy, origin, deadline)
        else:
            channel = Channel(_connect(self._permitted(origin, deadline), origin.port, deadline))
        if origin.scheme == "http":
            return channel
        with channel.connection as bare:  # Wrapping detaches it, so this closes it only after an error.
            bare.settimeout(deadline.timeout())
            return Channel(self._context(entry).wrap_socket(bare, server_hostname=origin.name.strip("[]")))

    def _permitted(self, origin: Origin, deadline: Deadline) -> list[str]:
        def resolve() -> list[str]:
            found = socket.getaddrinfo(origin.name.strip("[]"), None, type=socket.SOCK_STREAM)
            return list(dict.fromkeys(str(info[4][0]) for info in found))

        addresses = self._dns.call(origin.name, resolve, deadline)
        listed = is_listed(origin.authority, self._settings)
        for address in addresses:
            if kind := forbidden_kind(address, listed):
                detail = f"{origin.host} has a {kind} address, which is not allowed"
                raise RegistryError(
                    FailureCause.NOT_ALLOWED, detail, "" if kind == "loopback" else "use another registry"
                )
        return addresses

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


def _through(url: str, origin: Origin, deadline: Deadline) -> Channel:
    try:
        proxy = Proxy(url)
        if origin.scheme == "http":
            return Channel(_connect([proxy.name], proxy.port, deadline), str(origin), proxy.headers)
        return Channel(proxy.tunnel(origin.name.strip("[]"), origin.port, deadline.timeout()))
    except TimeoutError:
        raise
    except ValueError:
        detail = "the proxy's URL is not a valid http:// URL"
    except ProxyRefused as refusal:
        detail = f"the proxy would not connect to {origin.host} ({refusal})"
    except OSError:
        detail = "cannot reach the proxy"
    raise RegistryError(FailureCause.UNREACHABLE, detail, _PROXY_REMEDY)


def _connect(addresses: Sequence[str], port: int, deadline: Deadline) -> socket.socket:
    """To the very addresses that were checked: resolving again could give others."""
    first, *others = addresses[:6]
    try:
        connection = socket.create_connection((first, port), deadline.timeout() / (4 if others else 1))
    except OSError:
        if not others:
            raise
        return _connect(others, port, deadline)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
