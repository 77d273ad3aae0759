"""A proxy before the real API server, which causes the faults that the server will not cause on request."""

import json
import ssl
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler
from queue import SimpleQueue
from urllib.parse import parse_qsl, urlencode

from compatgate.kube.client import Client
from tests.e2e.tls_server import serving_tls

EXPIRED = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}
SILENCE, EXPIRY = object(), object()


class Proxy:
    def __init__(self, plane):
        self.plane = plane
        self.page_size = None
        """If set, it replaces the limit of every list, so that a small cluster takes many pages."""
        self.before_gone = {}
        """By plural: a function to call before answering the next request for a later page with 410."""
        self.refuse = lambda method, plural, watch: None
        """May give a status and a Retry-After to answer with."""
        self.whole_lists = Counter()
        self.watches = {}
        self.closed = threading.Event()

    def watched(self):
        return set(self.watches.copy().values())

    def silence_watches(self):
        """The open watches deliver nothing more, and never end, as behind a NAT that has forgotten them."""
        for inbox in self.watches.copy():
            inbox.put(SILENCE)

    def expire_watches(self):
        for inbox in self.watches.copy():
            inbox.put(EXPIRY)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, HTTPException):
            super().handle()

    def forward(self):
        proxy = self.server.proxy
        path, _, text = self.path.partition("?")
        query, plural = dict(parse_qsl(text)), path.rpartition("/")[2]
        if "limit" in query and proxy.page_size:
            query["limit"] = proxy.page_size
        if "continue" in query and (meanwhile := proxy.before_gone.pop(plural, None)):
            meanwhile()
            self.answer(410, json.dumps(EXPIRED).encode())
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if refusal := proxy.refuse(self.command, plural, "watch" in query):
            status, retry_after = refusal
            self.answer(status, json.dumps({"message": f"refused with {status}"}).encode(), retry_after)
            return
        trust = ssl.create_default_context(cafile=proxy.plane.ca)
        upstream = HTTPSConnection(proxy.plane.address, context=trust)
        upstream.request(self.command, f"{path}?{urlencode(query)}", body or None, dict(self.headers))
        response = upstream.getresponse()
        if "watch" in query and response.status == 200:
            self.relay(upstream, response, plural)
            return
        with closing(upstream):
            content = response.read()
        self.answer(response.status, content)
        if (
            "limit" in query
            and response.status == 200
            and not json.loads(content)["metadata"].get("continue")
        ):
            proxy.whole_lists[plural] += 1

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def answer(self, status, body, retry_after=None):
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", str(retry_after))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def relay(self, upstream, response, plural):
        proxy, inbox = self.server.proxy, SimpleQueue()

        def read():
            with closing(upstream), suppress(OSError, HTTPException):
                for line in response:
                    inbox.put(line)
            inbox.put(b"")

        threading.Thread(target=read, daemon=True).start()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        proxy.watches[inbox] = plural
        try:
            while isinstance(line := inbox.get(), bytes) and line:
                self.chunk(line)
        finally:
            del proxy.watches[inbox]
        if line is SILENCE:
            proxy.closed.wait()
        elif line is EXPIRY:
            self.chunk(json.dumps({"type": "ERROR", "object": EXPIRED}).encode() + b"\n")
        self.chunk(b"")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


@contextmanager
def proxied(plane):
    """A running proxy. Its `client` is the admin's, by way of it."""
    proxy = Proxy(plane)
    with serving_tls(plane, Handler) as server:
        server.proxy, proxy.url = proxy, server.url
        proxy.client = Client.connect(
            plane.write_kubeconfig("proxied-admin", {"token": plane.token}, server.url)
        )
        try:
            yield proxy
        finally:
            proxy.closed.set()


@contextmanager
def controller_behind_proxy(sandbox):
    """Replace the controller by one that reaches the API server through the proxy that is given."""
    product = sandbox.product
    with proxied(sandbox.plane) as proxy:
        token = product.write_token("compatgate-controller")
        kubeconfig = sandbox.plane.write_kubeconfig("proxied", {"tokenFile": str(token)}, proxy.url)
        product.controller.stop()
        product.start("controller", flags={"--kubeconfig": str(kubeconfig)}).wait_ready()
        try:
            yield proxy
        finally:
            product.controller.kill()
