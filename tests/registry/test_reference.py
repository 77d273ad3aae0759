import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compatgate.image.reference import BadReference, parse_reference, pinned

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("text", "registry", "repository", "target"),
    [
        ("nginx", "docker.io", "library/nginx", "latest"),
        ("nginx:1.27", "docker.io", "library/nginx", "1.27"),
        ("team/app", "docker.io", "team/app", "latest"),
        ("index.docker.io/nginx", "docker.io", "library/nginx", "latest"),
        ("localhost", "docker.io", "library/localhost", "latest"),
        ("localhost:5000", "docker.io", "library/localhost", "5000"),
        ("localhost/app", "localhost", "app", "latest"),
        ("Registry/app", "registry", "app", "latest"),
        ("host:5000/a/b__c.d--e:V_1", "host:5000", "a/b__c.d--e", "V_1"),
        ("[fd00::1]:5000/app", "[fd00::1]:5000", "app", "latest"),
        (f"example.com/app:v1@{DIGEST}", "example.com", "app", DIGEST),
    ],
)
def test_a_reference_is_read_as_runtimes_read_it(text, registry, repository, target):
    reference = parse_reference(text)
    assert (reference.registry, reference.repository, reference.target) == (registry, repository, target)


@pytest.mark.parametrize(
    "text",
    [
        *("", " nginx", "nginx\n", "A B/../x?y", "a/../b", "a//b", "a/", "Nginx", "app:", "app:-x", "app@"),
        *("app@sha256:abc", "app@md5:" + "a" * 32, "https://example.com/app", "user:pw@example.com/app"),
        *("host:0/app", "host:65536/app", "host:/app", "a..b/app", "exämple.com/app", "a" * 300),
        pytest.param("a-" * 500_000, id="huge"),
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(BadReference):
        parse_reference(text)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("ab1./:@-_?#% A\n", max_size=12))
def test_what_is_accepted_is_safe_in_a_url(text):
    with suppress(BadReference):
        reference = parse_reference(text)
        assert re.fullmatch(r"[\w./:@-]+", str(reference))
        assert ".." not in reference.repository


@pytest.mark.parametrize(
    ("image", "name"),
    [("nginx", "nginx"), ("Host:5000/app:v1", "Host:5000/app:v1"), (f"app:v1@{DIGEST}", "app:v1")],
)
def test_pinning_keeps_the_users_spelling(image, name):
    assert pinned(image, DIGEST) == f"{name}@{DIGEST}"
