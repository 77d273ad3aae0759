"""`attach`, `show` and `check IMAGE` on a real registry, and on a front that imitates other kinds."""

import base64
import json
import os
import socket
import subprocess
from datetime import datetime

import pytest
import yaml

from compatgate.registry.oci.attachment import date_after
from compatgate.registry.oci.manifests import ARTIFACT_TYPE, INDEX_TYPES, SPEC_TYPE
from sandbox.distribution import LOGIN, PASSWORD, USER
from sandbox.objects import compatibility, features, needs, spec
from sandbox.registry_front import Reply, error
from tests.cli.running import cli
from tests.registry.content import Repo

AVX2, AVX512 = needs("AVX2"), needs("AVX512F")


@pytest.fixture
def oras(binaries):
    return lambda *words: subprocess.check_output([binaries / "oras", *words, "--plain-http"], text=True)


@pytest.fixture
def discover(oras):
    """The type of each referrer that the real oras finds, by digest."""

    def run(image):
        found = json.loads(oras("discover", "--format=json", image))["manifests"]
        return {entry["digest"]: entry["artifactType"] for entry in found}

    return run


@pytest.fixture
def multi_platform(crane, oras, write):
    name = crane.push().rpartition(":")[0]
    entries = []
    for platform in ("linux/amd64", "linux/arm64/v8", "linux/arm/v6", "linux/arm/v7", "unknown/unknown"):
        image = crane.push(name=f"{name.partition('/')[2]}:part")
        described = dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
        entries.append(json.loads(oras("manifest", "fetch", "--descriptor", image)) | {"platform": described})
    index = {"schemaVersion": 2, "mediaType": INDEX_TYPES[0], "manifests": entries}
    oras("manifest", "push", f"{name}:multi", write("index.json", index))
    return f"{name}:multi"


def attach(image, text, *flags):
    result = cli("attach", image, "-", "-o", "json", *flags, stdin=text)
    assert result.code == 0, result.err
    return result


def in_force(image, *flags):
    artifacts = cli("show", image, "-o", "json", *flags).data["artifacts"]
    return {platform: artifact["spec"] for artifact in artifacts for platform in artifact["platforms"]}


@pytest.mark.parametrize("has_api", [False, True])
def test_the_real_oras_finds_and_pulls_what_is_attached(has_api, crane, new_front, discover, oras, tmp_path):
    proxy = new_front(referrers=has_api)
    image = proxy.image(crane.push())
    artifact = attach(image, AVX2).data["artifact"]
    assert discover(image) == {artifact: ARTIFACT_TYPE}
    assert bool(proxy.seen("PUT .*/manifests/sha256-")) != has_api
    reference = f"{image.rpartition(':')[0]}@{artifact}"
    oras("pull", reference)
    assert (tmp_path / "spec.yaml").read_text() == AVX2
    assert json.loads(oras("manifest", "fetch", reference))["layers"][0]["mediaType"] == SPEC_TYPE


def test_other_referrers_stay_under_the_fallback_tag(crane, oras, discover, write):
    image = crane.push(AVX2)
    oras("attach", "--artifact-type=application/spdx+json", image, write("sbom.json", {}))
    before = discover(image)
    artifact = attach(image, AVX512).data["artifact"]
    assert len(before) == 2
    assert discover(image) == before | {artifact: ARTIFACT_TYPE}


def test_an_entry_that_another_writer_drops_is_put_back(crane, new_front, discover):
    proxy = new_front(referrers=False)
    image, lost = proxy.image(crane.push()), iter([Reply(201)])
    proxy.on("PUT .*/manifests/sha256-", lambda _: next(lost, None))
    artifact = attach(image, AVX2).data["artifact"]
    assert list(discover(image)) == [artifact]


def test_a_fallback_tag_that_holds_an_image_is_not_overwritten(crane, oras):
    image = crane.push()
    tag = oras("resolve", image).strip().replace(":", "-")
    squatter = crane.push(name=f"{image.partition('/')[2].partition(':')[0]}:{tag}")
    before = oras("resolve", squatter)
    result = cli("attach", image, "-", stdin=AVX2)
    assert (result.code, oras("resolve", squatter)) == (2, before)
    assert "is not an index" in result.err


def test_the_last_attached_wins_within_a_second_and_against_a_clock_that_is_ahead(crane, oras, write):
    image = crane.push()
    flags = f"--artifact-type={ARTIFACT_TYPE}", image, write("theirs.yaml", AVX512)
    attach(image, AVX2)
    oras("attach", *flags)
    assert in_force(image) == {"linux/amd64": AVX512}
    oras("attach", "--annotation=org.opencontainers.image.created=2100-01-01T00:00:00Z", *flags)
    for text in (AVX2, AVX512, needs("SHA"), AVX2):
        attach(image, text)
        assert in_force(image) == {"linux/amd64": text}


@pytest.mark.parametrize("newest", [0.0, 999.9995, 1000.5, 5e9])
def test_a_new_date_follows_the_newest(newest):
    assert datetime.fromisoformat(date_after(newest, now=1000.5)).timestamp() > newest


def test_attaching_the_same_spec_again_writes_nothing(crane, new_front):
    proxy = new_front()
    image = proxy.image(crane.push())
    first = attach(image, AVX2).data
    proxy.requests.clear()
    again = attach(image, AVX2).data
    assert (again["artifact"], first["changed"], again["changed"]) == (first["artifact"], True, False)
    assert not proxy.seen("PUT|POST")


def test_the_same_spec_is_pushed_if_the_listed_one_is_another_images(crane):
    repo = Repo(crane.address)
    repo.attach(repo.image(), AVX2, subject=repo.image(tag="other"))
    assert attach(repo.at(crane), AVX2).data["changed"]
    assert in_force(repo.at(crane)) == {"linux/amd64": AVX2}


def test_a_spec_with_an_error_never_reaches_the_registry(crane, new_front):
    proxy = new_front()
    result = cli("attach", proxy.image(crane.push()), "-", stdin=AVX2.replace("Exists", "Exist"))
    assert (result.code, proxy.requests) == (2, [])
    assert "Exists" in result.err


def test_a_platforms_own_spec_beats_that_of_the_index(multi_platform):
    neon = needs("ASIMD")
    attach(multi_platform, neon, "--platform", "linux/arm64")
    assert in_force(multi_platform) == {"linux/amd64": None, "linux/arm": None, "linux/arm64": neon}
    assert "linux/arm64" in attach(multi_platform, AVX2).err
    assert in_force(multi_platform) == {"linux/amd64": AVX2, "linux/arm": AVX2, "linux/arm64": neon}
    assert in_force(multi_platform, "--platform", "linux/arm64") == {"linux/arm64": neon}
    assert len(list(yaml.safe_load_all(cli("show", multi_platform).out))) == 2
    assert cli("show", multi_platform, "--as-group").code == 1


def test_a_platform_must_name_exactly_one_build(multi_platform, crane):
    for image, platform, message in [
        (multi_platform, "linux/s390x", "it has linux/amd64, linux/arm64/v8, linux/arm/v6, linux/arm/v7\n"),
        (multi_platform, "linux/arm", "several builds"),
        (crane.push(), "linux/arm64", "it has linux/amd64\n"),
    ]:
        result = cli("attach", image, "-", "--platform", platform, stdin=AVX2)
        assert result.code == 2
        assert message in result.err
    attach(multi_platform, AVX2, "--platform", "linux/arm/v7")
    attach(crane.push(), AVX2, "--platform", "linux/amd64")


def test_an_offline_check_of_an_index_needs_the_nodes_platform(multi_platform, write):
    attach(multi_platform, AVX2)
    raw = features("AVX2")
    check = "check", multi_platform, "--features", write("node.json", raw)
    assert "give it with --platform" in cli(*check).err
    assert cli(*check, "--platform", "linux/amd64").code == 0
    assert "is linux/s390x, but the image is built for" in cli(*check, "--platform", "linux/s390x").out
    raw["attributes"]["kernel.config"] = {"elements": {"X86_64": "y"}}
    write("node.json", raw)
    assert cli(*check).code == 0


@pytest.mark.parametrize("auth", ["basic", "bearer"])
@pytest.mark.parametrize("store", ["file", "helper"])
def test_the_users_docker_login_is_used(
    auth, store, stored, new_distribution, new_front, write, tmp_path, monkeypatch
):
    private = new_distribution(auth="htpasswd" if auth == "basic" else new_front())
    image = stored.at(private)
    refused = cli("attach", image, "-", stdin=AVX2)
    assert refused.code == 2
    assert f"docker login {private.address}" in refused.err
    if store == "file":
        login = base64.b64encode(LOGIN.encode()).decode()
        write("config.json", {"auths": {private.address: {"auth": login}}})
    else:
        answer = json.dumps({"Username": USER, "Secret": PASSWORD})
        (tmp_path / write("docker-credential-test", f"#!/bin/sh\ncat >/dev/null\necho '{answer}'")).chmod(
            0o755
        )
        write("config.json", {"credHelpers": {private.address: "test"}})
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    attach(image, AVX2)
    assert in_force(image) == {"linux/amd64": AVX2}


def test_an_upload_sent_to_another_host_carries_no_credential(crane, new_front, write):
    proxy, store = new_front(auth="bearer"), new_front()
    proxy.users["author"] = "hidden-password"
    write("config.json", {"auths": {proxy.address: {"username": "author", "password": "hidden-password"}}})

    def elsewhere(request):
        if (reply := proxy.serve(request)).status == 401:
            return reply
        return Reply(reply.status, {"Location": store.url + reply.headers["Location"]})

    proxy.on("POST .*/uploads/", elsewhere)
    attach(proxy.image(crane.push()), needs("UPLOADED_ELSEWHERE"))
    assert store.seen("PUT")
    assert not any("Authorization" in request.headers for request in store.requests)


def test_a_private_ca_is_trusted_only_when_given(stored, new_distribution, write):
    private = new_distribution(tls=True)
    image = stored.at(private)
    for result in cli("show", image), cli("attach", image, "-", stdin=AVX2):
        assert result.code == 2
        assert "--ca-file" in result.err
    assert "no PEM certificate" in cli("show", image, "--ca-file", write("empty.pem", "")).err
    attach(image, AVX2, "--ca-file", private.ca)
    assert in_force(image, "--ca-file", private.ca) == {"linux/amd64": AVX2}


@pytest.mark.parametrize(
    ("pattern", "reply", "message"),
    [
        ("PUT .*/manifests/sha256:", error(400), "refused the upload (HTTP 400)"),
        ("PUT .*/manifests/sha256-", error(500), "server error"),
        ("POST", error(403), "cannot push: access denied"),
        ("POST", Reply(202), "did not say where to upload"),
        ("referrers", error(429), "rate limit"),
        ("HEAD .*/manifests/v1", error(404), "image not found"),
    ],
)
def test_a_push_that_fails_is_an_error(pattern, reply, message, crane, new_front):
    proxy = new_front(referrers=False)
    proxy.on("HEAD .*/blobs/", error(404))
    proxy.on(pattern, reply)
    result = cli("attach", proxy.image(crane.push()), "-", stdin=AVX2)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_registry_that_is_down_or_misnamed_is_an_error_not_a_no(write):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{closed.getsockname()[1]}/app"
        for image, message in (down, "connection refused"), ("127.0.0.1/A B", "not a valid image reference"):
            for result in (
                cli("show", image),
                cli("attach", image, "-", stdin=AVX2),
                cli("check", image, "--features", write("n.json", features())),
            ):
                assert result.code == 2
                assert message in result.err


def test_what_show_prints_names_the_digests_and_is_itself_a_spec(crane, oras, discover):
    image = crane.push(f"# \u202e2J\n{AVX2}")
    shown = cli("show", image).out
    assert oras("resolve", image).strip() in shown
    assert next(iter(discover(image))) in shown
    assert shown.endswith(f"# \\u202e2J\n{AVX2}")
    assert cli("lint", "-", stdin=shown).code == 0


def test_an_image_without_an_artifact_shows_nothing_and_fits_anywhere(crane, write):
    image = crane.push()
    result = cli("show", image)
    assert (result.code, result.out) == (1, "")
    assert result.err.endswith(f"{image} has no compatibility artifact.\n")
    assert cli("check", "--features", write("n.json", features()), image).code == 0


def test_an_invalid_attached_spec_is_an_error_with_its_line(crane):
    result = cli("show", crane.push("version: v1alpha1\ncompatibilites: []"))
    assert result.code == 2
    assert "line 2" in result.err


def test_a_group_has_a_rule_for_each_set_and_keeps_values_as_text(crane):
    device = {"feature": "pci.device", "matchExpressions": {"device": {"op": "In", "value": ["1e04", "y"]}}}
    second = {"rules": [{"name": "device", "matchFeatures": [device]}]}
    printed = cli("show", crane.push(spec(compatibility("AVX2"), second)), "--as-group").out
    group = yaml.safe_load(printed)
    assert (group["kind"], len(group["spec"]["featureGroupRules"])) == ("NodeFeatureGroup", 2)
    assert '- "1e04"' in printed
    assert '- "y"' in printed


def test_a_spec_with_no_equivalent_group_says_why(crane):
    templated = compatibility("AVX2")
    templated["rules"][0]["varsTemplate"] = "a=1"
    result = cli("show", crane.push(spec(templated)), "--as-group")
    assert (result.code, result.out) == (1, "")
    assert "ORs a group's rules" in result.err
