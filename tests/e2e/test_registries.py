"""Quirky, private and failing registries, as the real webhook and controller meet them."""

import json
import socket
import threading
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

import pytest

from compatgate.kube.resources import EVENTS, SECRETS
from compatgate.names import DECISION_ANNOTATION, DEFAULT_NAMESPACE, GATE, STATE_LABEL
from sandbox.configuration import overlay
from sandbox.distribution import LOGIN, PASSWORD
from sandbox.objects import features, gates
from sandbox.registry_front import BODY_MARK, Front, Reply, error, index
from sandbox.waiting import wait_for
from tests.cli.running import cli
from tests.registry.content import AMX, AVX, EMPTY, SVE, Repo, encoded, pull_secret
from tests.registry.quirks import QUIRKS

# With a timeout beyond any test's patience, nothing here can pass by merely outlasting a hung look-up.
pytestmark = pytest.mark.values(config={"registries": {"timeout": "10m", "cache": {"ttl": "2s"}}})

FAILED = "CompatibilityLookupFailed"
PULL = {"imagePullSecrets": [{"name": "pull"}]}


@pytest.fixture(autouse=True)
def nodes(fleet):
    fleet.add("fast", features("AVX512F"))
    fleet.add("slow", features())


@pytest.fixture
def new_front(sandbox):
    with ExitStack() as stack:

        def make(**options):
            front = stack.enter_context(Front(sandbox.registry.address, **options))
            front.users["me"] = PASSWORD
            return front

        yield make


@pytest.fixture
def front(new_front):
    return new_front()


@pytest.fixture
def repo(sandbox):
    return Repo(sandbox.registry.address)


def state(pod):
    return pod["metadata"]["labels"].get(STATE_LABEL)


def assert_placed(sandbox, namespace, name):
    pod = namespace.wait_released(name)
    assert (state(pod), sandbox.admitted(pod)) == ("placed", {"fast"})
    return pod


def test_artifacts_are_found_behind_each_kind_of_quirk(sandbox, namespace, repo, new_front):
    repo.attach(repo.image(), AVX, listed={"artifactType": EMPTY, "annotations": {}})
    fronts = {name: new_front(referrers=False) for name in ("status", "page", "redirect")}
    fronts |= {name: new_front() for name in ("api", "paged", "digestless")}
    page = Reply(200, {"Content-Type": "text/html"}, b"<html>")
    fronts["status"].on("/referrers/", error(406))
    fronts["page"].on("/referrers/", page)
    fronts["redirect"].on("/referrers/", Reply(303, {"Location": f"{fronts['page'].url}/referrers/"}))
    fronts["paged"].on("/referrers/[^?]*$", index([], {"Link": '<?page=2>; rel="next"'}))
    fronts["digestless"].on("HEAD", Reply(200))
    for name, front in fronts.items():
        namespace.run(name, repo.at(front))
    for name in fronts:
        assert_placed(sandbox, namespace, name)
        assert namespace.wait_bound(name) == "fast"


def test_each_platform_of_an_index_has_its_own_artifact(sandbox, fleet, namespace, repo, front):
    for name, architecture, flag in (
        ("arm-sve", "arm64", "SVE"),
        ("arm-avx", "arm64", "AVX512F"),
        ("power", "ppc64le", "AVX512F"),
    ):
        fleet.add(name, features(flag), {"kubernetes.io/arch": architecture})
    repo.index(
        repo.build("linux/amd64"), repo.build("linux/arm64", SVE), repo.build("unknown/unknown"), spec=AVX
    )
    namespace.run("app", repo.at(front))
    assert sandbox.admitted(namespace.wait_released("app")) == {"fast", "arm-sve"}


def test_hosted_registries_hold_no_plain_pod_and_hide_no_artifact(sandbox, namespace, repo, new_front):
    repo.image(AVX)
    repo.image(tag="plain")
    for name, quirk in QUIRKS.items():
        quirk(front := new_front(referrers=False, auth="bearer"))
        front.users[""] = ""
        namespace.run(name, repo.at(front))
        namespace.run(f"{name}-plain", repo.at(front, ":plain"))
    for name in QUIRKS:
        assert_placed(sandbox, namespace, name)
        assert sandbox.admitted(namespace.wait_released(f"{name}-plain")) == {"fast", "slow"}


def test_signatures_variants_and_a_rate_limit_do_not_mislead(sandbox, namespace, repo, new_front):
    signed = repo.image(AVX, "signed")
    for number in range(33):
        repo.attach(signed, str(number), None, {"artifactType": EMPTY}, artifactType="application/x.bundle")
    repo.index(repo.build("linux/amd64/v4", AMX), repo.build("linux/amd64", AVX), tag="levels")
    repo.index(repo.build("linux/386", AVX), tag="narrow")
    front, limited, allowance = new_front(referrers=False), new_front(), threading.Semaphore(0)
    limited.on("HEAD .*/levels", lambda _: allowance.release())
    limited.on("GET .*/manifests/", lambda _: None if allowance.acquire(blocking=False) else error(429))
    images = {tag: repo.at(front, f":{tag}") for tag in ("signed", "levels", "narrow")}
    for name, image in (images | {"limited": repo.at(limited, ":levels")}).items():
        namespace.run(name, image)
        assert_placed(sandbox, namespace, name)


def test_a_node_is_judged_by_the_build_that_it_pulls(sandbox, fleet, namespace, repo, front):
    windows = {"kubernetes.io/os": "windows"}
    for name, flag in (("avx", "AVX512F"), ("amx", "AMXTILE")):
        fleet.add(name, features(flag), windows | {"node.kubernetes.io/windows-build": "10.0.20348"})
    fleet.add("arm", features("SVE"), {"kubernetes.io/arch": "arm64"})
    builds = repo.build("windows/amd64", AVX), repo.build("windows/amd64", AMX)
    for build, version in zip(builds, ("10.0.17763.1", "10.0.20348.1"), strict=True):
        build["platform"]["os.version"] = version
    repo.index(*builds, repo.build("linux/arm/v7", SVE))
    namespace.run("anywhere", repo.at(front))
    namespace.run("windows", repo.at(front), nodeSelector=windows)
    assert sandbox.admitted(namespace.wait_released("anywhere")) == {"amx", "arm"}
    assert sandbox.admitted(namespace.wait_released("windows")) == {"amx"}


def test_a_lone_manifest_keeps_to_the_platform_in_its_config(sandbox, fleet, namespace, push):
    fleet.add("arm", features("AVX512F"), {"kubernetes.io/arch": "arm64"})
    namespace.run("app", push(AVX))
    assert_placed(sandbox, namespace, "app")


def test_each_fault_holds_the_pod_and_says_why_until_the_registry_recovers(
    sandbox, namespace, repo, new_front
):
    repo.image(AVX)
    said = {
        "down": "HTTP 503",
        "limited": "rate limit",
        "oversized": "larger than 4 MiB",
        "corrupt": "wrong digest",
        "looping": "redirected more than",
        "endless": "pages",
    }
    fronts = {name: new_front() for name in said}
    fronts["down"].on("", error(503))
    fronts["limited"].on("", error(429, {"Retry-After": "1"}))
    fronts["oversized"].on("GET .*/manifests/", Reply(200, {}, b" " * (5 << 20)))
    fronts["corrupt"].on("/blobs/", Reply(200, {}, AMX.encode()))
    fronts["looping"].on("", lambda request: Reply(307, {"Location": request.path}))
    fronts["endless"].on("/referrers/", index([], {"Link": '<?more>; rel="next"'}))
    for name, front in fronts.items():
        assert GATE in gates(namespace.run(name, repo.at(front)))
    for name, front in fronts.items():
        assert repo.at(front) in namespace.wait_event(name, FAILED, said[name])
        assert GATE in gates(namespace.pod(name))
        front.mend()
    for name in fronts:
        assert_placed(sandbox, namespace, name)


def test_the_event_for_a_preloaded_image_names_the_policy_that_frees_it(sandbox, namespace, repo, front):
    namespace.run("app", repo.at(front))
    namespace.wait_event("app", FAILED, "only on the nodes, write a CompatibilityPolicy with ignore")
    policy = {
        "apiVersion": "compatgate.io/v1alpha1",
        "kind": "CompatibilityPolicy",
        "metadata": {"name": "preloaded", "namespace": namespace.name},
        "spec": {
            "images": [{"repository": repo.at(front, "")}],
            "ignore": ["Artifact", "Platform", "CUDA", "Binaries"],
        },
    }
    sandbox.plane.kubectl("apply", "--filename=-", stdin=json.dumps(policy))
    assert namespace.wait_bound("app")


def test_a_pod_with_nine_specs_of_a_megabyte_is_released(sandbox, namespace, repo, front):
    for number in range(9):
        repo.image(f"{AVX}# {number}{'.' * 1_000_000}\n", str(number))
    namespace.run("app", *(repo.at(front, f":{number}") for number in range(9)))
    assert_placed(sandbox, namespace, "app")


def test_correcting_the_image_frees_the_pod(sandbox, namespace, repo, front):
    repo.image(AVX)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        wrong = {
            "typo": (repo.at(front, ":v2"), "image not found"),
            "refused": (f"127.0.0.1:{unused.getsockname()[1]}/app", "connection refused"),
            "nonsense": ("A B/../x?y", "not a valid image reference"),
        }
        for name, (image, cause) in wrong.items():
            namespace.run(name, image)
            namespace.wait_event(name, FAILED, cause)
            namespace.patch_pod(
                name, [{"op": "replace", "path": "/spec/containers/0/image", "value": repo.at(front)}]
            )
            assert_placed(sandbox, namespace, name)


def test_correcting_the_secret_frees_the_pod(sandbox, namespace, stored, new_distribution, front):
    by_password, by_token = new_distribution(auth="htpasswd"), new_distribution(auth=front)
    namespace.create(pull_secret({by_password.address: "me:wrong"}))
    namespace.run("wrong", stored.at(by_password), **PULL)
    namespace.run("missing", stored.at(by_token), imagePullSecrets=[{"name": "late"}])
    for name, said in (("wrong", "tried secret pull"), ("missing", "secret late (not found)")):
        note = namespace.wait_event(name, FAILED, "access denied")
        assert said in note
        assert "imagePullSecret" in note

    good = pull_secret({by_password.address: LOGIN, by_token.address: LOGIN}, "late")
    sandbox.client.patch(SECRETS, "pull", {"data": good["data"]}, namespace.name)
    namespace.create(good)
    for name in ("wrong", "missing"):
        assert_placed(sandbox, namespace, name)


def test_secrets_are_read_as_by_the_kubelet_and_an_expired_token_is_replaced(
    sandbox, namespace, repo, new_front
):
    front = new_front(auth="bearer")
    front.users["spent"] = "word"
    front.on("", lambda request: error(429) if front.bearer(request) == "spent" else None)
    repo.image(AVX)
    repo.image(AVX, "v2")
    config = {"Auths": {"a.test": None, front.address: {"UserName": "me", "PASSWORD": PASSWORD}}}
    namespace.create(pull_secret({front.address: "spent:word"}, "spent"))
    namespace.create(pull_secret({}) | {"data": {".dockerconfigjson": encoded(json.dumps(config))}})
    secrets = [{"name": "spent"}, {"name": "pull"}]
    namespace.run("first", repo.at(front), imagePullSecrets=secrets)
    assert_placed(sandbox, namespace, "first")
    assert "spent" in map(front.bearer, front.seen())

    expired = {f"Bearer {token}" for token in list(front.tokens)}
    refusal = error(401, {"WWW-Authenticate": 'Bearer realm="mailto:nobody"'})
    front.on("", lambda request: refusal if request.headers["Authorization"] in expired else None)
    namespace.run("later", repo.at(front, ":v2"), imagePullSecrets=secrets)
    assert_placed(sandbox, namespace, "later")


def test_a_lost_artifact_holds_the_pod_until_a_cure_that_its_event_names(
    sandbox, namespace, new_distribution, tmp_path, monkeypatch
):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    repo = Repo((registry := new_distribution()).address)
    repo.image(AVX, "collected")
    registry.collect_garbage()
    repo.delete(repo.attach(repo.image(SVE, "deleted"), AMX, "2026-02-01T00:00:00Z")["digest"])
    for name, cure in (("deleted", "compatgate attach"), ("collected", "compatgate detach")):
        namespace.run(name, repo.at(registry, f":{name}"))
        assert cure in namespace.wait_event(name, FAILED, "does not have it")
        assert GATE in gates(namespace.pod(name))

    assert cli("attach", repo.at(registry, ":deleted"), "-", stdin=AVX).code == 0
    assert cli("detach", repo.at(registry, ":collected")).code == 0
    assert_placed(sandbox, namespace, "deleted")
    assert sandbox.admitted(namespace.wait_released("collected")) == {"fast", "slow"}


@pytest.mark.parametrize(
    "policy",
    [
        "Hold",
        pytest.param("Release", marks=pytest.mark.profile(onLookupFailure="Release", releaseAfter="0s")),
    ],
)
def test_an_invalid_spec_holds_until_the_artifact_is_corrected(sandbox, namespace, repo, front, policy):
    image = repo.image(AVX.replace("Exists", "Exist"))
    namespace.run("app", repo.at(front))
    assert "Exist" in namespace.wait_event("app", "InvalidCompatibilitySpec")
    assert GATE in gates(namespace.pod("app"))
    repo.attach(image, AVX, "2027-01-01T00:00:00Z")
    assert_placed(sandbox, namespace, "app")


@pytest.mark.profile(onLookupFailure="Release", releaseAfter="3s")
def test_release_lets_go_after_its_grace_and_still_honours_the_other_images(sandbox, namespace, repo, front):
    repo.image(AVX)
    front.on("/down/", error(503))
    created = namespace.run("app", f"{front.address}/down/app", repo.at(front))["metadata"][
        "creationTimestamp"
    ]
    pod = namespace.wait_released("app")
    assert (state(pod), sandbox.admitted(pod)) == ("unverified", {"fast"})
    assert "HTTP 503" in namespace.wait_event("app", "ReleasedUnverified")
    released = namespace.events("app", "ReleasedUnverified")[0]["eventTime"]
    assert (datetime.fromisoformat(released) - datetime.fromisoformat(created)).total_seconds() >= 3


def test_an_image_that_is_never_pulled_goes_unverified_only_if_it_cannot_be_looked_up(
    sandbox, namespace, repo, front
):
    repo.image(AVX)
    for name, tag in (("local", ":local"), ("known", ":v1")):
        namespace.run(
            name, containers=[{"name": "c", "image": repo.at(front, tag), "imagePullPolicy": "Never"}]
        )
    assert state(namespace.wait_released("local")) == "unverified"
    namespace.wait_event("local", "ReleasedUnverified", repo.at(front, ":local"))
    assert_placed(sandbox, namespace, "known")


@pytest.mark.profile(pinDigests=True)
def test_pin_digests_makes_what_runs_what_was_checked(sandbox, namespace, new_namespace, repo, front):
    main, setup = repo.index(repo.build("linux/amd64"), spec=AVX), repo.image(AVX, "setup")
    unpinned = new_namespace()
    for each in (namespace, unpinned):
        each.run("app", repo.at(front), initContainers=[{"name": "setup", "image": repo.at(front, ":setup")}])
    pod = assert_placed(sandbox, namespace, "app")
    assert pod["spec"]["containers"][0]["image"] == repo.at(front, f":v1@{main['digest']}")
    assert pod["spec"]["initContainers"][0]["image"] == repo.at(front, f":setup@{setup['digest']}")
    assert main["digest"] in pod["metadata"]["annotations"][DECISION_ANNOTATION]
    assert assert_placed(sandbox, unpinned, "app")["spec"]["containers"][0]["image"] == repo.at(front)


def test_an_outage_is_bridged_by_the_last_answer_but_a_denial_is_not(sandbox, namespace, repo, front):
    def stale():
        metrics = sandbox.product.controller.ops.metrics()
        return metrics.get("compatgate_lookup_cache_total", result="stale")

    repo.image(AVX)
    namespace.run("before", repo.at(front))
    assert_placed(sandbox, namespace, "before")
    earlier, log = stale(), sandbox.product.controller.log
    front.on("", error(503))
    wait_for(lambda: f"server error at {front.address} " in log(), "the controller's refresh to fail")
    namespace.run("during", repo.at(front))
    assert_placed(sandbox, namespace, "during")
    assert stale() > earlier

    # No node fits this pod, so it is still there to be told.
    namespace.run("after", repo.at(front), nodeSelector={"pool": "none"})
    front.on("", error(403))
    namespace.wait_event("after", FAILED, "access denied")


def test_a_namespace_without_the_secret_gains_nothing_and_nothing_leaks(
    sandbox, namespace, new_namespace, repo, new_front
):
    front, other = new_front(auth="bearer"), new_namespace()
    image = repo.image(AVX)
    namespace.create(pull_secret({front.address: LOGIN}))
    namespace.run("app", repo.at(front), **PULL)
    assert_placed(sandbox, namespace, "app")

    other.run("borrower", repo.at(front), **PULL)
    other.run("anonymous", repo.at(front))
    for name in ("borrower", "anonymous"):
        other.wait_event(name, FAILED, "access denied")
        assert GATE in gates(other.pod(name))
    seen_by_other = json.dumps([other.pods(), list(sandbox.client.items(EVENTS, other.name))])
    assert image["digest"] not in seen_by_other
    assert "AVX512F" not in seen_by_other

    def echo(request):
        if token := request.headers["Authorization"]:
            return replace(error(500), body=f"{BODY_MARK} {token}".encode())
        return None

    front.on("/manifests/echo", echo)
    front.on("/manifests/junk", lambda _: [f"{BODY_MARK}\r\n".encode()])
    for name, cause in (("echo", "HTTP 500"), ("junk", "not valid HTTP")):
        namespace.run(name, repo.at(front, f":{name}"), **PULL)
        namespace.wait_event(name, FAILED, cause)
    servers = sandbox.product.webhook, sandbox.product.controller
    wait_for(
        lambda: all(repo.at(front, ":junk") in each.log() for each in servers), "both to log the failure"
    )
    logs = [server.log() for server in servers]
    written = json.dumps([*logs, namespace.pods(), list(sandbox.client.items(EVENTS))])
    for secret in (PASSWORD.partition(":")[0], encoded(LOGIN), BODY_MARK, *front.tokens):
        assert secret not in written


def test_fifty_hanging_images_hold_up_neither_admission_nor_other_images(
    sandbox, namespace, repo, front, push
):
    repo.image(AVX)
    front.hang("/hang-")
    for pod in range(5):
        images = (f"{front.address}/hang-{pod}-{n}" for n in range(10))
        assert GATE in gates(namespace.run(f"stuck-{pod}", *images))
    wait_for(lambda: len({request.path for request in front.seen("/hang-")}) == 50, "all to be asked for")
    namespace.run("elsewhere", push(AVX))
    namespace.run("same-registry", repo.at(front))
    assert_placed(sandbox, namespace, "elsewhere")
    assert_placed(sandbox, namespace, "same-registry")
    assert all(GATE in gates(namespace.pod(f"stuck-{pod}")) for pod in range(5))


def test_the_operators_ca_secret_mirror_and_timeout_apply(
    sandbox, namespace, repo, new_front, stored, new_distribution
):
    private, origin = new_distribution(auth="htpasswd", tls=True), new_front(referrers=False)
    cache = new_distribution(upstream=origin.url)
    origin.drip("/manifests/dripping", b"HTTP/1.1 200 OK\r\nX-Slow: ")
    repo.image(AVX)
    name = f"shared-{namespace.name}"
    sandbox.client.create(SECRETS, pull_secret({private.address: LOGIN}, name), DEFAULT_NAMESPACE)
    with Front(cache.address, referrers=False) as mirror:
        hosts = [
            {"host": private.address, "caBundle": private.ca.read_text()},
            {"host": origin.address, "plainHTTP": True, "mirrors": [mirror.address], "askOrigin": True},
            {"host": mirror.address, "plainHTTP": True},
            {"host": "localhost:*"},
        ]
        credentials = {"podSecrets": False, "secrets": [name]}
        registries = {"timeout": "3s", "hosts": hosts, "credentials": credentials}
        sandbox.product.upgrade(overlay(sandbox.product.values, {"config": {"registries": registries}}))
        namespace.run("dripping", repo.at(origin, ":dripping"))
        namespace.run("mirrored", repo.at(origin))
        namespace.run("trusted", stored.at(private))
        namespace.run("untrusted", stored.at(private).replace("127.0.0.1", "localhost"))
        assert_placed(sandbox, namespace, "mirrored")
        assert {request.parameters["ns"][0] for request in mirror.seen("/referrers/")} == {origin.address}
        assert_placed(sandbox, namespace, "trusted")
        assert "caBundle" in namespace.wait_event("untrusted", FAILED, "TLS")
        namespace.wait_event("dripping", FAILED, "timeout")
