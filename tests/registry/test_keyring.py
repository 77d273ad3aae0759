import json

import pytest

from compatgate.registry.credentials.keyring import Unusable, key_matches, matching, normal_key, read_secret
from compatgate.registry.http.auth import parse_challenges
from tests.registry.content import encoded, pull_secret


@pytest.mark.parametrize(
    ("key", "name", "matches"),
    [
        ("a.test", "a.test/x", True),
        ("https://a.test/v2/", "a.test/x", True),
        ("http://a.test/v1/team", "a.test/team/x", True),
        ("a.test/team", "a.test/teammate/x", True),
        ("a.test/team", "a.test/other/x", False),
        ("a.test", "a.test:5000/x", False),
        ("a.test:5000", "a.test/x", False),
        ("*.a.test", "eu.a.test/x", True),
        ("*.a.test", "a.test/x", False),
        ("*.test", "eu.a.test/x", False),
        ("*-docker.pkg.test", "eu-docker.pkg.test/x", True),
        ("a.test", "a.test.example/x", False),
        ("https://index.docker.io/v1/", "docker.io/library/nginx", True),
        ("docker.io", "docker.io/team/app", True),
        ("[fd00::1]:5000", "[fd00::1]:5000/x", True),
        ("[fd00::1]:5000", "f:5000/x", False),
    ],
)
def test_keys_match_as_in_the_kubelet(key, name, matches):
    assert key_matches(normal_key(key), name) is matches


def test_the_more_specific_key_comes_first():
    auths = {"*.test": "glob:x", "a.test": "host:x", "b.test": "other:x", "a.test/team": "path:x"}
    found = matching(read_secret(pull_secret(auths), "secret"), "a.test/team/app")
    assert [credential.username for credential in found] == ["path", "host", "glob"]


@pytest.mark.parametrize(
    "entry",
    [
        {"username": "me", "password": "p:ww"},
        {"auth": encoded("me:p:ww")},
        {"auth": encoded("me:p:ww").rstrip("=")},
        {"auth": encoded("me:p:ww"), "username": "loser", "password": "loses"},
    ],
)
def test_each_way_to_write_a_login(entry):
    [(_, credential)] = read_secret(pull_secret({"a.test": entry}), "secret")
    assert (credential.username, credential.password) == ("me", "p:ww")
    assert "p:ww" not in repr(credential)


def test_the_old_secret_type_is_read():
    data = {".dockercfg": encoded(json.dumps({"a.test": {"auth": encoded("me:pw")}}))}
    [(key, credential)] = read_secret({"type": "kubernetes.io/dockercfg", "data": data}, "secret")
    assert (key, credential.password) == ("a.test", "pw")


@pytest.mark.parametrize(
    "secret",
    [
        {**pull_secret({"a.test": "me:pw"}), "type": "Opaque"},
        {**pull_secret({}), "data": None},
        {**pull_secret({}), "data": {".dockerconfigjson": encoded("[]")}},
        {**pull_secret({}), "data": {".dockerconfigjson": encoded("{}")}},
        pull_secret({"a.test": "no-colon"}),
        pull_secret({"a.test": {"auth": "!"}}),
        pull_secret({"a.test": {"password": 5}}),
        pull_secret({"a.test": 5}),
    ],
)
def test_a_malformed_secret_is_unusable(secret):
    with pytest.raises(Unusable):
        read_secret(secret, "secret")


def test_challenges_keep_commas_within_quotes_and_their_schemes_apart():
    headers = [
        'Basic realm="x", BEARER realm="https://a.test/t?a=1,2",Service=s, scope="r:a:pull,push"',
        "Other",
    ]
    assert parse_challenges(headers) == {
        "basic": {"realm": "x"},
        "bearer": {"realm": "https://a.test/t?a=1,2", "service": "s", "scope": "r:a:pull,push"},
        "other": {},
    }
