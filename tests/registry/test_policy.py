"""Pure functions: nothing here opens a socket."""

import pytest

from compatgate.config.load import ConfigError, parse_config
from compatgate.config.registries import host_matches
from compatgate.kube.proxy import proxy_for
from compatgate.registry.http.reach import Url, forbidden_kind, is_listed
from tests.registry.client import settings


@pytest.mark.parametrize(
    ("address", "unlisted", "listed"),
    [
        ("192.0.2.1", None, None),
        ("10.0.0.1", None, None),
        ("fd12::1", None, None),
        ("127.0.0.1", "loopback", None),
        ("127.9.9.9", "loopback", None),
        ("::1", "loopback", None),
        ("::ffff:127.0.0.1", "loopback", None),
        ("169.254.169.254", "link-local", "link-local"),
        ("::ffff:169.254.169.254", "link-local", "link-local"),
        ("64:ff9b::a9fe:a9fe", "link-local", "link-local"),
        ("2002:a9fe:a9fe::", "link-local", "link-local"),
        ("fe80::1%eth0", "link-local", "link-local"),
        ("fd00:ec2::254", "metadata", "metadata"),
        ("100.100.100.200", "metadata", "metadata"),
        ("0.0.0.0", "reserved", "reserved"),
        ("::", "reserved", "reserved"),
        ("224.0.0.1", "reserved", "reserved"),
    ],
)
def test_which_addresses_are_forbidden(address, unlisted, listed):
    assert (forbidden_kind(address, False), forbidden_kind(address, True)) == (unlisted, listed)


def test_hosts_and_mirrors_count_as_listed_but_ignored_hosts_do_not():
    registries = settings(
        hosts=[{"host": "a.test", "mirrors": ["m.test:1/x"]}, {"host": "b.test", "ignore": True}]
    )
    hosts = ("a.test", "m.test:1", "m.test", "b.test", "c.test")
    assert [host for host in hosts if is_listed(host, registries)] == ["a.test", "m.test:1"]


@pytest.mark.parametrize(
    ("pattern", "host", "matches"),
    [
        ("127.0.0.1:*", "127.0.0.1:5000", True),
        ("127.0.0.1:*", "127.0.0.1", True),
        ("a.test", "a.test:443", True),
        ("a.test:443", "a.test", True),
        ("a.test", "a.test:5000", False),
        ("a.test:5000", "a.test", False),
        ("*.test", "A.test", True),
        ("*.test", "a.b.test", False),
        ("a.test", "a.test.example", False),
        ("docker.io", "registry-1.docker.io", True),
        ("[::1]:*", "[::1]:5000", True),
    ],
)
def test_host_patterns(pattern, host, matches):
    assert host_matches(pattern, host) is matches


@pytest.mark.parametrize(
    ("url", "no_proxy", "proxied"),
    [
        ("https://a.test", "", True),
        ("http://a.test", "", False),
        ("https://127.0.0.1:5000", "", False),
        ("https://localhost", "", False),
        ("https://a.test", "*", False),
        ("https://x.a.test", "b.test, A.test", False),
        ("https://xa.test", "a.test", True),
        ("https://a.test", ".a.test", True),
        ("https://x.a.test", "*.a.test", False),
        ("https://a.test:5000", "a.test:5000", False),
        ("https://a.test", "a.test:5000", True),
        ("https://10.1.2.3", "10.0.0.0/8", False),
        ("https://192.0.2.1", "10.0.0.0/8", True),
    ],
)
def test_no_proxy(url, no_proxy, proxied, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    origin = Url.parse(url).origin
    assert proxy_for(origin.scheme, origin.name, origin.port) == ("proxy.test:3128" if proxied else "")


def test_a_url_loses_its_login_and_is_made_safe_for_a_request_line():
    assert str(Url.parse("https://u:p@A.test:443/a b?c\r\nd#e")) == "https://a.test/a%20b?c%0D%0Ad"


@pytest.mark.parametrize(
    ("section", "fault"),
    [
        ("hosts: [{host: 'https://a.test'}]", r"hosts\[0\].host: expected a host with no scheme"),
        ("hosts: [{host: 'a.test:99999'}]", r"hosts\[0\].host: expected a host"),
        ("hosts: [{host: a.test, mirrors: ['*.test']}]", r"mirrors\[0\]: expected a host and optional path"),
        ("hosts: [{host: a.test, caBundle: LS0t}]", "caBundle: expected certificates in PEM form"),
        ("hosts: [{host: a.test, caBundle: ''}]", "caBundle: expected certificates in PEM form"),
        ("allowed: [a.test/team]", r"allowed\[0\]: expected a host"),
        ("credentials: {providers: {binDir: /bin}}", "configFile and binDir go together"),
        ("cache: {ttl: 0s}", "cache.ttl: expected a duration above zero"),
    ],
)
def test_a_bad_setting_is_named(section, fault):
    with pytest.raises(ConfigError, match=fault):
        parse_config(f"registries: {{{section}}}")
