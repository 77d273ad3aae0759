"""gunicorn, set up for an API server's traffic."""

import logging
import select
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker

from compatgate.runtime.flags import Address

# Threads mostly wait for look-ups, so there are many.
_THREADS = 64
# Longer than the API server's 90 s, so that it is never we who close a connection as a request is sent.
_KEEPALIVE_SECONDS = 120
_FINISH_SECONDS = 12
_LINGER_MILLISECONDS = 500


@dataclass(frozen=True, slots=True)
class Worker:
    """What a worker process serves. It is built after the fork, which threads do not survive."""

    app: Flask
    tls: Callable[[], ssl.SSLContext]
    draining: threading.Event


class _SharedLog(Logger):  # type: ignore[misc]
    """gunicorn's messages go through our handler, and there is no access log."""

    def setup(self, cfg: Any) -> None:
        self.loglevel = logging.getLogger().level
        self.error_log.propagate = True

    def access(self, *args: Any) -> None:
        pass


class _ThreadWorker(ThreadWorker):  # type: ignore[misc]
    def init_process(self) -> None:
        self._lingerers = threading.Semaphore(_THREADS // 2)
        super().init_process()

    def handle(self, conn: Any) -> object:
        """Stay with a busy connection: passing it to the main thread and back costs more than a review."""
        while (keep_alive := super().handle(conn)) is True and self.alive and self._speaks_again(conn.sock):
            pass
        return keep_alive

    def _speaks_again(self, connection: ssl.SSLSocket) -> bool:
        if not self._lingerers.acquire(blocking=False):
            return False
        try:
            poll = select.poll()
            poll.register(connection, select.POLLIN)
            return bool(poll.poll(_LINGER_MILLISECONDS))
        finally:
            self._lingerers.release()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Keep serving until the news that this pod is going has reached the API servers."""
        finish = super().handle_exit

        def drain() -> None:
            self.app.worker.draining.set()
            time.sleep(self.app.drain_seconds)
            finish(sig, frame)

        threading.Thread(target=drain, name="drain", daemon=True).start()


class WebhookServer(BaseApplication):  # type: ignore[misc]
    def __init__(
        self, address: Address, cert_dir: Path, drain_seconds: int, build: Callable[[], Worker]
    ) -> None:
        self.drain_seconds = drain_seconds
        self._address = address
        self._cert_dir = cert_dir
        self._build = build
        super().__init__()

    def load_config(self) -> None:
        settings = {
            "bind": str(self._address),
            # One process, so that all requests share one cache and one look-up per image.
            "workers": 1,
            "worker_class": _ThreadWorker,
            "threads": _THREADS,
            "keepalive": _KEEPALIVE_SECONDS,
            "graceful_timeout": self.drain_seconds + _FINISH_SECONDS,
            "certfile": str(self._cert_dir / "tls.crt"),
            "ssl_context": lambda _config, _default: self.worker.tls(),
            "logger_class": _SharedLog,
            "control_socket_disable": True,
        }
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        self.worker = self._build()
        return self.worker.app
