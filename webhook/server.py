"""Runs the webhook under gunicorn: a master process, and one threaded worker that the master keeps alive."""

import logging
import os
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

import click
from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger

from compatgate.runtime.flags import Address
from webhook.worker import REQUEST_SECONDS, Worker

THREADS: Final = 256
"""The most requests that are served at once. A thread is started only when no other is idle."""

# Longer than the API server's 90 s, so that it is never we who close a connection as a request is sent.
_KEEPALIVE_SECONDS: Final = 120


@dataclass(frozen=True, slots=True)
class Service:
    """What a worker process serves."""

    app: Flask
    tls: Callable[[], ssl.SSLContext]
    """Called for each new connection, so that a renewed certificate needs no restart."""


class WebhookServer(BaseApplication):  # type: ignore[misc]
    """Listens from the moment that it is made, and serves from `run` until the process exits.

    Threads do not survive a fork, so `start` is called in each new worker process. It is given an event
    that is set when the worker begins to drain.

    By gunicorn's defaults, a worker holds up to 1,000 connections, and is replaced if it dies or hangs for
    30 seconds. The new worker starts with empty counters and caches.
    """

    def __init__(
        self, address: Address, drain_seconds: int, start: Callable[[threading.Event], Service]
    ) -> None:
        self.drain_seconds = drain_seconds
        self.draining = threading.Event()
        self._start = start
        self._listener = _listen(address).detach()
        super().__init__()

    def load_config(self) -> None:
        settings = {
            "bind": f"fd://{self._listener}",
            # One process, so that all reviews share one cache and one look-up for each image.
            "workers": 1,
            "worker_class": Worker,
            "threads": THREADS,
            "keepalive": _KEEPALIVE_SECONDS,
            "graceful_timeout": self.drain_seconds + REQUEST_SECONDS,
            # This only turns TLS on. The file must exist, and the certificate may not be issued yet.
            "certfile": os.devnull,
            "ssl_context": lambda _config, _default: self._service.tls(),
            "errorlog": None,
            "logger_class": _RootLogger,
            # The socket would be made under HOME, which the image does not have.
            "control_socket_disable": True,
        }
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        try:
            self._service = self._start(self.draining)
        except click.ClickException as error:
            error.show()
            # On this status the master exits too, and does not start another worker.
            sys.exit(Arbiter.WORKER_BOOT_ERROR)
        return self._service.app


class _RootLogger(Logger):  # type: ignore[misc]
    """Leaves the level and the format of gunicorn's messages to the program's root logger."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.setLevel(logging.NOTSET)
        self.error_log.propagate = True


def _listen(address: Address) -> socket.socket:
    """Return a listening socket. gunicorn would retry a taken address for seconds before it gave up."""
    ipv6 = ":" in address.host
    family = socket.AF_INET6 if ipv6 else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=ipv6)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot listen on {address}: {error}") from None
