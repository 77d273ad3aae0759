"""What to do next about the CA, the caBundle and the serving certificate.

Each step is one write, and the state after any of them admits pods. A new CA goes through these:

1. It is stored, with the CAs that it replaces.
2. All of them are published as the caBundle.
3. Once every API server has had time to see that, it signs a serving certificate.
4. Once every kubelet has had time to deliver that, the old CAs are dropped.
"""

from dataclasses import dataclass, replace

from cryptography import x509

from certs.pki import Pair, as_pem, issued, unexpired
from compatgate.certificates import (
    Certificates,
    dns_names,
    expires,
    in_date,
    read_certificates,
    signed_by,
    vouched_for,
)

_RENEW_AT = 2 / 3


@dataclass(frozen=True, slots=True)
class Issuance:
    names: tuple[str, ...]
    lifetime: float
    ca_lifetime: float
    trust_delay: float
    """How long a new CA is published before it signs."""
    overlap: float
    """How long an old CA stays trusted after the new one has signed."""


@dataclass(frozen=True, slots=True)
class Authority:
    pair: Pair
    previous: Certificates = ()
    published_at: float | None = None

    @property
    def bundle(self) -> Certificates:
        return (self.pair.certificate, *self.previous)


@dataclass(frozen=True, slots=True)
class Observed:
    """What is missing and what is broken look alike."""

    authority: Authority | None = None
    serving: Pair | None = None
    chain: Certificates = ()
    """All of the serving Secret's tls.crt."""
    serving_trust: Certificates = ()
    """Its ca.crt."""
    serving_is_ours: bool = True
    published: tuple[bytes, ...] = ()
    """Each webhook's caBundle. Empty while the MutatingWebhookConfiguration does not exist."""


@dataclass(frozen=True, slots=True)
class CreateAuthority:
    previous: Certificates
    why: str


@dataclass(frozen=True, slots=True)
class UpdateAuthority:
    authority: Authority
    why: str


@dataclass(frozen=True, slots=True)
class Publish:
    bundle: Certificates
    why: str = "the caBundle is not the trusted CAs"


@dataclass(frozen=True, slots=True)
class Issue:
    authority: Authority
    why: str


@dataclass(frozen=True, slots=True)
class UpdateTrust:
    serving: Pair
    bundle: Certificates
    why: str = "ca.crt is not the trusted CAs"


@dataclass(frozen=True, slots=True)
class Rest:
    until: float


@dataclass(frozen=True, slots=True)
class Blocked:
    """Only the operator can mend it."""

    why: str


Write = CreateAuthority | UpdateAuthority | Publish | Issue | UpdateTrust
Step = Write | Rest | Blocked


def plan(seen: Observed, policy: Issuance, now: float) -> Step:
    authority = seen.authority
    if _belongs_to_someone_else(seen):
        return Blocked(
            "the serving Secret holds a certificate that compatgate did not make: "
            "delete the Secret, or set the chart's certs.source to secret or cert-manager"
        )
    if authority is None:
        # Pods may still serve a certificate from a CA of which only the published half is left.
        published = [each for bundle in seen.published for each in read_certificates(bundle)]
        return CreateAuthority(unexpired([*published, *seen.serving_trust], now), "there is no usable CA")
    if _due(authority.pair.certificate, policy.ca_lifetime, now):
        return CreateAuthority(unexpired(authority.bundle, now), "the CA is due for renewal")
    if _differs(seen.published, authority.bundle):
        return Publish(authority.bundle)
    if authority.published_at is None:
        return UpdateAuthority(replace(authority, published_at=now), "the CA is published")
    return _plan_serving(seen, authority, authority.published_at, policy, now)


def plan_publishing(seen: Observed, now: float) -> Publish | Rest | Blocked:
    """For a Secret that the operator keeps."""
    if seen.serving is None:
        return Blocked("the serving Secret is missing, or its tls.crt and tls.key are not a pair")
    if not vouched_for(seen.chain, seen.serving_trust, now):
        return Blocked("the serving Secret's ca.crt holds no valid CA that signed its tls.crt")
    if _differs(seen.published, seen.serving_trust):
        return Publish(seen.serving_trust)
    return Rest(float("inf"))


def _plan_serving(
    seen: Observed, authority: Authority, published_at: float, policy: Issuance, now: float
) -> Step:
    serving = seen.serving
    if serving and seen.serving_trust != authority.bundle:
        return UpdateTrust(serving, authority.bundle)
    if serving is None or not signed_by(serving.certificate, authority.pair.certificate):
        # With no other CA, or an expired certificate, nothing works that haste could break.
        working = authority.previous and (serving is None or in_date(serving.certificate, now))
        if working and now < published_at + policy.trust_delay:
            return Rest(published_at + policy.trust_delay)
        return Issue(authority, "the CA is new" if serving else "there is no usable certificate")
    if not dns_names(serving.certificate) >= set(policy.names):
        return Issue(authority, "the certificate lacks a name")
    if _due(serving.certificate, policy.lifetime, now):
        return Issue(authority, "the certificate is due for renewal")
    retire_at = issued(serving.certificate) + policy.overlap
    needed = unexpired(authority.previous, now) if now < retire_at else ()
    if needed != authority.previous:
        return UpdateAuthority(replace(authority, previous=needed), "an old CA is no longer needed")
    return Rest(
        min(
            _renew_at(authority.pair.certificate, policy.ca_lifetime),
            _renew_at(serving.certificate, policy.lifetime),
            *(min(retire_at, expires(each)) for each in needed),
        )
    )


def _belongs_to_someone_else(seen: Observed) -> bool:
    if seen.serving is None or seen.serving_is_ours:
        return False
    ours = seen.authority.bundle if seen.authority else ()
    return not any(signed_by(seen.serving.certificate, each) for each in ours)


def _differs(published: tuple[bytes, ...], bundle: Certificates) -> bool:
    return any(each != as_pem(bundle) for each in published)


def _due(certificate: x509.Certificate, lifetime: float, now: float) -> bool:
    return not in_date(certificate, now) or now >= _renew_at(certificate, lifetime)


def _renew_at(certificate: x509.Certificate, lifetime: float) -> float:
    """A lifetime that the operator has shortened applies to the present certificate too."""
    start = issued(certificate)
    return start + _RENEW_AT * min(lifetime, expires(certificate) - start)
