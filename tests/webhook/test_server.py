"""The real server and its routes, before an admission that waits when it is told to."""

import socket
import ssl
import threading
from contextlib import ExitStack, closing
from http.client import HTTPSConnection

import click
import orjson
import pytest

from compatgate.decision.admit import Admit
from compatgate.runtime.flags import Address
from compatgate.runtime.ops import new_registry
from compatgate.runtime.tls import ServingCertificate
from sandbox.keys import write_loopback_certificate
from sandbox.waiting import wait_for
from tests.webhook.test_review import review
from webhook.app import create_app
from webhook.server import WebhookServer


class Served:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.stop, self.answered, self.waiting = threading.Event(), threading.Event(), []
        self.certificate = ServingCertificate(folder, new_registry())
        self.server = WebhookServer(Address("127.0.0.1", 0), self.certificate.context)
        self.address = self.server.socket.getsockname()
        self.thread = threading.Thread(
            target=self.server.run, args=(create_app(self, new_registry()), self.stop, 0)
        )
        self.thread.start()
        for step in (self.thread.join, self.stop.set, self.answered.set):
            stack.callback(step)

    def __call__(self, asked):
        self.waiting.append(asked.uid)
        self.answered.wait(60)
        return Admit("gated")

    def at_once(self, asked):
        return None if asked.uid == "slow" else Admit("untouched")

    def renew(self):
        write_loopback_certificate(self.folder / "tls.crt", self.folder / "tls.key")
        self.certificate.refresh()

    def connect(self):
        """Trusts only the newest certificate."""
        trust = ssl.create_default_context(cafile=self.folder / "tls.crt")
        return self.stack.enter_context(closing(HTTPSConnection(*self.address, context=trust, timeout=30)))

    def send(self, uid, connection=None, **fields):
        connection = connection or self.connect()
        connection.request("POST", "/mutate", orjson.dumps(review(uid=uid, **fields)))
        return connection


@pytest.fixture
def served(tmp_path):
    with ExitStack() as stack:
        yield Served(tmp_path, stack)


def answer(connection):
    return orjson.loads(connection.getresponse().read())["response"]["uid"]


def test_it_starts_without_a_certificate_and_each_new_connection_gets_the_newest(served):
    with (
        socket.create_connection(served.address, 30) as early,
        pytest.raises((ssl.SSLError, ConnectionError)),
    ):
        ssl.create_default_context().wrap_socket(early, server_hostname="localhost")
    served.renew()
    kept = served.send("first")
    assert answer(kept) == "first"
    served.renew()
    assert answer(served.send("new")) == "new"
    assert answer(served.send("kept", kept)) == "kept"


def test_more_waiting_reviews_than_threads_hold_up_no_other(served):
    served.renew()
    served.stack.enter_context(socket.create_connection(served.address))
    slow = [served.send("slow") for _ in range(80)]
    wait_for(lambda: len(served.waiting) == 64, "every thread to wait")
    assert answer(served.send("quick")) == "quick"
    served.answered.set()
    assert set(map(answer, slow)) == {"slow"}


def test_a_large_review_goes_to_a_thread_and_one_past_the_limit_is_refused(served):
    served.renew()
    served.answered.set()
    assert answer(served.send("large", ballast="x" * 2**20)) == "large"
    assert served.waiting == ["large"]
    assert served.send("huge", ballast="x" * 2**24).getresponse().status == 413


def test_a_review_under_way_is_answered_before_the_server_ends(served):
    served.renew()
    slow = served.send("slow")
    wait_for(lambda: served.waiting, "the review")
    served.stop.set()
    wait_for(lambda: served.server.socket.fileno() < 0, "the listener to close")
    served.answered.set()
    assert answer(slow) == "slow"


def test_a_loop_that_has_stopped_turning_is_stuck(monkeypatch):
    server = WebhookServer(Address("127.0.0.1", 0), ssl.create_default_context)
    with server.socket:
        assert not server.stuck()
        monkeypatch.setattr("webhook.server._STUCK_AFTER", -1)
        assert server.stuck()


def test_a_port_in_use_is_said_plainly(served):
    with pytest.raises(click.ClickException, match=r"cannot listen on 127\.0\.0\.1"):
        WebhookServer(Address(*served.address), served.certificate.context)
