"""Serves the webhook over TLS, from one event loop."""

import asyncio
import logging
import math
import socket
import ssl
import threading
import time
from collections.abc import Callable

import click
import uvloop
from aiohttp import web

from compatgate.runtime.flags import Address

log = logging.getLogger(__name__)

# Longer than the API server's 90 s, so that it is never we who close a connection as a request is sent.
_KEEPALIVE_SECONDS = 120
_FINISH_SECONDS = 12
_BEAT_SECONDS = 0.2
_STUCK_AFTER = 30.0


class WebhookServer:
    """Listens from the moment that it is made. `tls` is asked anew for each connection."""

    name = "the webhook's server"

    def __init__(self, address: Address, tls: Callable[[], ssl.SSLContext]) -> None:
        ipv6 = ":" in address.host
        try:
            self.socket = socket.create_server(
                address, family=socket.AF_INET6 if ipv6 else socket.AF_INET, dualstack_ipv6=ipv6
            )
        except (OSError, ValueError) as error:
            raise click.ClickException(f"cannot listen on {address}: {error}") from None
        self._tls = tls
        self._beat = time.monotonic()

    def stuck(self) -> bool:
        return time.monotonic() - self._beat > _STUCK_AFTER

    def run(self, app: web.Application, stop: threading.Event, drain_seconds: float) -> None:
        """Goes on for a while after `stop`, until the API servers have heard that this pod is going."""
        uvloop.run(self._serve(app, stop, drain_seconds))

    async def _serve(self, app: web.Application, stop: threading.Event, drain_seconds: float) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version, context.sni_callback = ssl.TLSVersion.TLSv1_2, self._choose_certificate
        runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=_KEEPALIVE_SECONDS,
            shutdown_timeout=_FINISH_SECONDS,
        )
        await runner.setup()
        await web.SockSite(runner, self.socket, ssl_context=context, backlog=socket.SOMAXCONN).start()
        while not stop.is_set():
            await asyncio.sleep(_BEAT_SECONDS)
            self._beat = time.monotonic()
        log.info("draining", extra={"seconds": drain_seconds})
        self._beat = math.inf
        await asyncio.sleep(drain_seconds)
        await runner.cleanup()

    def _choose_certificate(self, connection: ssl.SSLSocket | ssl.SSLObject, *_hello: object) -> int | None:
        try:
            connection.context = self._tls()
        except ssl.SSLError:
            return ssl.ALERT_DESCRIPTION_INTERNAL_ERROR
        return None
