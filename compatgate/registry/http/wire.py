"""One HTTP connection, every byte of which is sent and read against a deadline.

The timeouts of HTTP libraries apply to each read, so a server that drips bytes would hold a thread for ever.
"""

import errno
import http.client
import io
import os
import select
import socket
import ssl
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar, cast

from compatgate.registry.http.deadline import Deadline

T = TypeVar("T")


class TooLarge(Exception):
    pass


class RegistryConnection:
    def __init__(self, address: str, port: int, deadline: Deadline) -> None:
        self.deadline = deadline
        self._socket = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            self._socket.setblocking(False)
            if (code := self._socket.connect_ex((address, port))) == errno.EINPROGRESS:
                self._wait(select.POLLOUT)
                code = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if code:
                raise OSError(code, os.strerror(code))
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def start_tls(self, context: ssl.SSLContext, name: str) -> None:
        secured = context.wrap_socket(self._socket, server_hostname=name, do_handshake_on_connect=False)
        self._socket = secured
        self._retry(secured.do_handshake, select.POLLIN)

    def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> http.client.HTTPResponse:
        """Returns once the headers are in. `headers` must have `Host`."""
        client = http.client.HTTPConnection("")
        client.sock = _Stream(self)
        client.request(method, target, body, headers)
        return client.getresponse()

    def send(self, data: bytes) -> None:
        while data:
            data = data[self._retry(partial(self._socket.send, data), select.POLLOUT) :]

    def receive(self, buffer: memoryview) -> int:
        return self._retry(partial(self._socket.recv_into, buffer), select.POLLIN)

    def _retry(self, operation: Callable[[], T], event: int) -> T:
        self.deadline.check()
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                self._wait(select.POLLIN)
            except ssl.SSLWantWriteError:
                self._wait(select.POLLOUT)
            except BlockingIOError:
                self._wait(event)

    def _wait(self, event: int) -> None:
        poller = select.poll()
        poller.register(self._socket, event)
        self.deadline.wait(lambda seconds: poller.poll(seconds * 1000))


class _Stream(io.RawIOBase):
    """As much of a socket as http.client uses. Closing it leaves the connection open."""

    def __init__(self, connection: RegistryConnection) -> None:
        self._connection = connection

    def sendall(self, data: bytes) -> None:
        self._connection.send(data)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Stream(self._connection))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._connection.receive(cast(memoryview, buffer))


def read_body(response: http.client.HTTPResponse, limit: int) -> bytes:
    """At most `limit` bytes, both as sent and as decompressed."""
    if (response.length or 0) > limit:
        raise TooLarge
    body, buffer = bytearray(), bytearray(64 << 10)
    # Unlike read(), readinto() stays within its buffer whatever chunk sizes are announced.
    while count := response.readinto(buffer):
        body += buffer[:count]
        if len(body) > limit:
            raise TooLarge
    if response.length:
        raise ConnectionResetError
    if not body or response.headers.get("Content-Encoding", "").lower() not in ("gzip", "x-gzip", "deflate"):
        return bytes(body)
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    if len(inflated := inflater.decompress(body, limit + 1)) > limit:
        raise TooLarge
    if not inflater.eof:
        raise zlib.error
    return inflated
