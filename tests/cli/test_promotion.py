"""Specs on their way between files and registries: `show` into `attach`, `copy` and `detach`."""

import json
import subprocess

import pytest

from sandbox.objects import features, needs
from sandbox.registry_front import error
from tests.cli.running import cli
from tests.registry.content import AMX, AVX, MANIFEST, SVE, Repo

ANY = needs().replace("cpu.cpuid", "kernel.version")


@pytest.fixture
def crane_copy(binaries, crane):
    def run(image, *flags):
        copy = Repo(crane.address).at(crane)
        subprocess.run([binaries / "crane", "copy", *flags, image, copy], check=True, capture_output=True)
        return copy

    return run


@pytest.fixture
def image(crane):
    """amd64 and both variants of arm have specs of their own, and arm64 has that of the index."""
    repo = Repo(crane.address)
    builds = {"linux/amd64": AVX, "linux/arm64": None, "linux/arm/v6": ANY, "linux/arm/v7": ANY}
    repo.index(*(repo.build(*build) for build in builds.items()), spec=SVE)
    return repo.at(crane)


def placed(image):
    """Each platform's spec, and what it is attached to."""
    artifacts = cli("show", image, "-o", "json").data["artifacts"]
    return {name: (each["spec"], each["subject"]) for each in artifacts for name in each["platforms"]}


def test_show_into_attach_puts_each_spec_where_it_was(image, crane_copy):
    copy, shown = crane_copy(image), cli("show", image).out
    assert placed(copy) == {}
    result = cli("attach", copy, "-", stdin=shown)
    assert (result.code, result.err) == (0, "")
    assert placed(copy) == placed(image)
    assert cli("attach", image, "-", "-o", "json", stdin=shown).data["changed"] is False


def test_a_lone_platforms_spec_does_not_move_to_the_index(crane, crane_copy):
    repo = Repo(crane.address)
    repo.index(repo.build("linux/amd64", AVX), repo.build("linux/arm64"))
    copy = crane_copy(repo.at(crane))
    cli("attach", copy, "-", stdin=cli("show", repo.at(crane)).out)
    assert placed(copy) == placed(repo.at(crane))
    assert placed(copy)["linux/arm64"] == (None, None)


def test_a_file_for_a_platform_that_the_image_lacks_changes_nothing_unless_one_is_chosen(image, crane):
    lone, shown = crane.push(), cli("show", image).out
    refused = cli("attach", lone, "-", stdin=shown)
    assert (refused.code, placed(lone)) == (2, {})
    assert "no linux/arm build" in refused.err
    assert cli("attach", lone, "-", "--platform=linux/amd64", stdin=shown).code == 0
    assert placed(lone)["linux/amd64"][0] == AVX


def test_an_x86_rule_on_an_index_is_warned_of_and_the_cure_works(crane):
    repo = Repo(crane.address)
    repo.index(repo.build("linux/amd64"), repo.build("linux/arm64"))
    image = repo.at(crane)
    result = cli("attach", image, "-", stdin=AVX)
    assert result.code == 0
    assert "no linux/arm64 node can run this image now, since none has AVX512F" in result.err
    assert f"`compatgate detach {image}` and attach with --platform linux/amd64" in result.err
    cli("detach", image)
    assert cli("attach", image, "-", "--platform", "linux/amd64", stdin=AVX).err == ""
    assert placed(image)["linux/arm64"] == (None, None)


def test_copy_restores_what_a_copied_image_lost(image, crane_copy, write):
    copy = crane_copy(image)
    node = write("n.json", features("AVX512F"))
    check = "check", copy, "--features", node, "--platform=linux/amd64", "--require-artifact", "-o", "json"
    assert (cli(*check).code, cli(*check).data["artifacts"]) == (1, [])
    result = cli("copy", image, copy)
    assert (result.code, result.err) == (0, "")
    assert placed(copy) == placed(image)
    assert cli(*check).code == 0
    shown = {each["digest"] for each in cli("show", copy, "-o", "json").data["artifacts"]}
    assert {each["digest"] for each in cli(*check).data["artifacts"]} == shown
    assert "already" in cli("copy", image, copy).out


@pytest.mark.parametrize(
    ("platform", "spec"), [("linux/amd64", AVX), ("linux/arm64", SVE)], ids=["own", "index"]
)
def test_a_copy_of_one_platform_gets_the_spec_that_governed_it(image, crane_copy, platform, spec):
    copy = crane_copy(image, "--platform", platform)
    assert cli("copy", image, copy).code == 0
    assert placed(copy)[platform][0] == spec


def test_a_copy_with_another_manifest_is_known_by_its_config(crane, binaries):
    repo = Repo(crane.address)
    repo.image(AVX)
    manifest = json.loads(subprocess.check_output([binaries / "crane", "manifest", repo.at(crane)]))
    repo.manifest(manifest | {"mediaType": MANIFEST, "annotations": {"pushed": "again"}}, "v2")
    assert cli("copy", repo.at(crane), repo.at(crane, ":v2")).code == 0
    assert placed(repo.at(crane, ":v2"))["linux/amd64"][0] == AVX


def test_copy_refuses_another_image_and_says_no_without_a_spec(image, crane, crane_copy):
    other = crane.push()
    refused = cli("copy", image, other)
    assert (refused.code, placed(other)) == (2, {})
    assert "is not a copy of" in refused.err
    assert "not found" in cli("copy", image, Repo(crane.address).at(crane)).err
    assert cli("copy", other, crane_copy(other)).code == 1


def test_copy_warns_of_a_spec_that_the_copy_keeps(image, crane_copy):
    copy = crane_copy(image)
    cli("attach", copy, "-", "--platform=linux/arm64", stdin=ANY)
    assert "keeps another spec for linux/arm64" in cli("copy", image, copy).err


@pytest.fixture(params=["tag", "api", "distribution"])
def registry(request, crane, new_front):
    """The address to fill it at, and what the commands are pointed at."""
    if request.param != "distribution":
        return crane.address, new_front(referrers=request.param == "api")
    real = request.getfixturevalue("new_distribution")()
    return real.address, real


def test_detach_revives_no_older_spec_and_keeps_other_referrers(registry, binaries):
    address, front = registry
    repo = Repo(address)
    index = repo.index(repo.build("linux/amd64", AVX), repo.build("linux/arm64"), spec=AMX)
    repo.attach(index, SVE, created="2026-02-01T00:00:00Z")
    sbom = repo.attach(index, "{}", artifactType="application/spdx+json")
    image = repo.at(front)
    before = placed(image)
    assert len(cli("detach", image, "--dry-run", "-o", "json").data["detached"]) == 3
    assert placed(image) == before

    assert "still governs linux/amd64" in cli("detach", image, "--platform", "linux/amd64").err
    assert placed(image)["linux/amd64"][0] == SVE
    result = cli("detach", image, "-o", "json")
    assert (result.code, [each["deleted"] for each in result.data["detached"]]) == (0, [True, True])
    assert cli("show", image).code == 1
    found = subprocess.check_output([binaries / "oras", "discover", "--plain-http", "--format=json", image])
    assert [entry["digest"] for entry in json.loads(found)["manifests"]] == [sbom["digest"]]
    assert (cli("detach", image).code, cli("attach", image, "-", stdin=ANY).code) == (0, 0)


def test_detach_clears_the_entry_of_an_artifact_that_was_deleted_by_hand(crane):
    repo = Repo(crane.address)
    repo.delete(repo.attach(repo.image(), AVX)["digest"])
    assert cli("show", repo.at(crane)).code == 2
    assert (cli("detach", repo.at(crane)).code, cli("show", repo.at(crane)).code) == (0, 1)


def test_detach_does_not_delete_another_images_artifact(crane):
    repo = Repo(crane.address)
    theirs = repo.attach(repo.image(tag="other"), AVX)
    repo.index(theirs, tag=repo.image()["digest"].replace(":", "-"))
    assert (cli("detach", repo.at(crane)).code, cli("show", repo.at(crane)).code) == (0, 1)
    assert cli("show", repo.at(crane, ":other")).code == 0


@pytest.mark.parametrize(("has_api", "codes"), [(False, (0, 1)), (True, (2, 0))])
def test_a_registry_that_deletes_nothing_can_only_let_go_of_a_tags_entry(crane, new_front, has_api, codes):
    front = new_front(referrers=has_api)
    front.on("DELETE", error(405))
    image = front.image(crane.push(AVX))
    result = cli("detach", image)
    assert (result.code, cli("show", image).code) == codes
    assert ("does not delete manifests" if has_api else "keeps an artifact's manifest") in result.err
