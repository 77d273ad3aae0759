import gzip
import itertools
import socket
import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from compatgate.image.answers import FailureCause
from compatgate.registry.http.session import retry_after
from sandbox.registry_front import BODY_MARK, INDEX, Reply, error, index
from sandbox.waiting import wait_for
from tests.registry.client import failed, specs
from tests.registry.content import AVX, describe

STEPS = ["HEAD .*/v1", "/referrers/", "GET .*/manifests/sha256:", "/blobs/"]
OK = b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    ("step", "status", "cause"),
    [
        *((step, 503, FailureCause.SERVER_ERROR) for step in STEPS),
        *((step, 429, FailureCause.RATE_LIMITED) for step in STEPS),
        *((step, 403, FailureCause.DENIED) for step in STEPS if step != "/referrers/"),
    ],
)
def test_an_error_at_any_step_is_unknown(repo, front, client, step, status, cause):
    repo.image(AVX)
    front.on(step, error(status))
    assert f"{front.address} (HTTP {status})" in failed(client.ask(repo.at(front)), cause)
    assert client.count("lookups", cause) >= 1


def test_a_refused_connection(client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        answer = client.ask(f"127.0.0.1:{unused.getsockname()[1]}/app")
    assert "connection refused" in failed(answer, FailureCause.UNREACHABLE)
    assert "only on the nodes" in answer.remedy


@pytest.mark.parametrize(
    "start",
    [b"", OK + b"X-Slow: ", OK + b"Content-Length: 99999\r\n\r\n", OK + b"\r\n"],
    ids=["status", "headers", "body", "body of no stated length"],
)
def test_a_dripping_response_is_given_up(repo, front, new_client, start):
    repo.image()
    front.drip("/referrers/", start)
    client = new_client(timeout="400ms")
    failed(client.ask(repo.at(front)), FailureCause.TIMEOUT)
    wait_for(lambda: client.count("lookups", "timeout"), "the look-up's thread to be free")


def test_a_silent_tls_handshake_is_given_up(new_client):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = new_client(timeout="300ms", hosts=[{"host": "127.0.0.1:*"}])
        failed(client.ask(f"127.0.0.1:{silent.getsockname()[1]}/app"), FailureCause.TIMEOUT)
        wait_for(lambda: client.count("lookups", "timeout"), "the look-up's thread to be free")


def test_slow_dns_is_given_up(new_client, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: over.wait() and [])
    client = new_client(timeout="300ms")
    failed(client.ask("slow.test/app"), FailureCause.TIMEOUT)
    wait_for(lambda: client.count("lookups", "timeout"), "the look-up's thread to be free")
    client.lookups.close()
    over.set()


def test_an_unknown_name(client, monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    assert "cannot resolve" in failed(client.ask("typo.test/app"), FailureCause.UNREACHABLE)
    client.lookups.close()


def endless(start):
    return lambda _: itertools.chain([start], itertools.repeat(b" " * 65536))


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, {}, b" " * (5 << 20)),
        Reply(200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * (5 << 20))),
        endless(OK + b"\r\n"),
        endless(OK + b"Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n"),
    ],
    ids=["stated", "compressed", "unstated", "chunked"],
)
def test_an_oversized_manifest_is_refused(repo, front, client, reply):
    repo.image(AVX)
    front.on("GET .*/manifests/sha256:", reply)
    assert "larger than 4 MiB" in failed(client.ask(repo.at(front)), FailureCause.BAD_RESPONSE)


@pytest.mark.parametrize("step", ["GET .*/manifests/sha256:", "GET .*/manifests/sha256-", "/blobs/"])
def test_content_with_the_wrong_digest_is_refused(repo, new_front, client, step):
    front = new_front(referrers=False)
    repo.image(AVX)
    front.on(step, lambda request: replace(reply := front.serve(request), body=reply.body + b"\n"))
    assert "wrong digest" in failed(client.ask(repo.at(front)), FailureCause.BAD_RESPONSE)


def test_another_digest_than_the_one_asked_for_is_refused(repo, front, client):
    image, other = repo.image(AVX), repo.image(tag="plain")
    front.on("HEAD", Reply(200, {"Docker-Content-Digest": other["digest"]}))
    assert "wrong digest" in failed(
        client.ask(repo.at(front, f"@{image['digest']}")), FailureCause.BAD_RESPONSE
    )


@pytest.mark.parametrize("step", STEPS)
def test_a_redirect_loop_ends(repo, front, client, step):
    repo.image(AVX)
    front.on(step, lambda request: Reply(307, {"Location": request.path}))
    assert "redirected more than 5 times" in failed(client.ask(repo.at(front)), FailureCause.BAD_RESPONSE)


def test_endless_pages_end(repo, front, client):
    repo.image()
    front.on("/referrers/", index([], {"Link": '<?more>; rel="next"'}))
    assert "over 32 pages" in failed(client.ask(repo.at(front)), FailureCause.BAD_RESPONSE)


def test_a_page_on_another_host_is_not_read(repo, new_front, client):
    front, other = new_front(), new_front()
    repo.image()
    front.on("/referrers/", index([], {"Link": f'<{other.url}/more>; rel="next"'}))
    assert "another host" in failed(client.ask(repo.at(front)), FailureCause.BAD_RESPONSE)
    assert not other.requests


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", FailureCause.UNREACHABLE),
        (OK + b'Content-Length: 99\r\n\r\n{"manifests": []}', FailureCause.UNREACHABLE),
        (BODY_MARK.encode() + b"\r\n", FailureCause.BAD_RESPONSE),
        (OK + b"Content-Encoding: gzip\r\n\r\n" + BODY_MARK.encode(), FailureCause.BAD_RESPONSE),
        (
            b"HTTP/1.1 302 Found\r\nLocation: gopher:" + BODY_MARK.encode() + b"\r\n\r\n",
            FailureCause.BAD_RESPONSE,
        ),
        (OK + b"\r\n" + b"[" * 100_000, FailureCause.BAD_RESPONSE),
    ],
    ids=["nothing", "cut short", "not HTTP", "not gzip", "not a URL", "deep JSON"],
)
def test_a_broken_response_is_unknown_and_not_quoted(repo, front, client, caplog, raw, cause):
    repo.image()
    front.on("/referrers/", lambda _: [raw])
    assert front.address in failed(client.ask(repo.at(front)), cause)
    assert "look-up failed" in caplog.text
    assert BODY_MARK not in repr([vars(record) for record in caplog.records])


@pytest.mark.parametrize(
    "junk", [None, 5, {"digest": "../../x"}, {"digest": [], "annotations": 1, "size": "x"}]
)
def test_a_descriptor_without_a_digest_is_unknown(repo, front, client, junk):
    repo.image()
    front.on("/referrers/", index([junk]))
    assert "without a valid digest" in failed(client.ask(repo.at(front)), FailureCause.BAD_RESPONSE)


def test_a_web_server_that_says_yes_to_everything_is_not_a_registry(repo, front, client):
    front.on("", Reply(200, {"Content-Type": "text/html"}, b"<html>"))
    assert "not a manifest" in failed(client.ask(repo.at(front)), FailureCause.BAD_RESPONSE)


def test_an_index_that_cannot_be_read_is_unknown(repo, front, client):
    front.on(
        "HEAD", Reply(200, {"Docker-Content-Digest": describe(b"", INDEX)["digest"], "Content-Type": INDEX})
    )
    failed(client.ask(repo.at(front)), FailureCause.NOT_FOUND)


def test_a_kept_connection_that_the_server_closed_is_replaced(repo, front, client):
    image = repo.image(AVX)
    front.on("HEAD", lambda _: [OK + f"Docker-Content-Digest: {image['digest']}\r\n\r\n".encode()])
    assert specs(client.ask(repo.at(front))) == {"linux/amd64": AVX}


def test_retry_after_is_honoured_for_the_whole_repository(repo, front, client, clock):
    repo.image(AVX)
    front.on("", error(429, {"Retry-After": "120"}))
    failed(client.ask(repo.at(front)), FailureCause.RATE_LIMITED)
    front.mend()
    clock.skip(119)
    failed(client.ask(repo.at(front)), FailureCause.RATE_LIMITED)
    failed(client.ask(repo.at(front, ":other")), FailureCause.RATE_LIMITED)
    assert len(front.requests) == 1
    clock.skip(11)
    assert specs(client.ask(repo.at(front))) == {"linux/amd64": AVX}


def test_both_forms_of_retry_after_are_read_and_capped():
    assert [retry_after(text) for text in ("7", "", "soon", "-1", "9" * 400)] == [7, 0, 0, 0, 3600]
    assert 1000 < retry_after(formatdate(time.time() + 2000, usegmt=True)) <= 2000
