import random
from dataclasses import replace

import pytest

from certs import pki
from certs.plan import (
    Authority,
    Blocked,
    CreateAuthority,
    Issuance,
    Issue,
    Observed,
    Publish,
    Rest,
    UpdateAuthority,
    UpdateTrust,
    plan,
    plan_publishing,
)
from compatgate.certificates import expires, in_date, read_certificates, vouched_for

START = 1_800_000_000
HOUR, DAY = 3600, 86400
POLICY = Issuance(("webhook.svc",), lifetime=90 * DAY, ca_lifetime=900 * DAY, trust_delay=60, overlap=HOUR)
EMPTY = Observed(published=(b"",))


def after(seen, step, policy, now):
    match step:
        case CreateAuthority(previous):
            return replace(seen, authority=Authority(pki.new_authority(now, policy.ca_lifetime), previous))
        case UpdateAuthority(authority):
            return replace(seen, authority=authority)
        case Publish(bundle):
            return replace(seen, published=(pki.as_pem(bundle),))
        case Issue(authority):
            pair = pki.issue(authority.pair, policy.names, now, policy.lifetime)
            return replace(seen, serving=pair, serving_trust=authority.bundle)
        case UpdateTrust(_, bundle):
            return replace(seen, serving_trust=bundle)


def settle(seen, now, policy=POLICY):
    """The state at rest, the kinds of step that led there, and the rest."""
    steps = []
    while not isinstance(step := plan(seen, policy, now), Rest):
        steps.append(type(step))
        seen = after(seen, step, policy, now)
        assert len(steps) < 10, steps
    assert step.until > now
    return seen, steps, step


@pytest.fixture
def settled():
    return settle(EMPTY, START)[0]


def test_a_first_start_trusts_the_ca_and_then_issues_without_waiting():
    seen, steps, rest = settle(EMPTY, START)
    assert steps == [CreateAuthority, Publish, UpdateAuthority, Issue]
    assert vouched_for((seen.serving.certificate,), read_certificates(seen.published[0]), START)
    assert rest == Rest(START + 60 * DAY)


def test_the_certificate_is_made_before_the_webhook_is_registered():
    assert settle(Observed(), START)[1] == [CreateAuthority, UpdateAuthority, Issue]


@pytest.mark.parametrize("bundle", [b"", b"junk", pki.as_pem([pki.new_authority(START, DAY).certificate])])
def test_a_wiped_or_foreign_bundle_is_restored(settled, bundle):
    assert settle(replace(settled, published=(bundle,)), START + 1)[:2] == (settled, [Publish])


def test_the_certificate_is_renewed_after_two_thirds_of_its_life(settled):
    assert settle(settled, START + 60 * DAY - 1)[1] == []
    assert settle(settled, START + 60 * DAY)[1] == [Issue]


@pytest.mark.parametrize("change", [{"lifetime": DAY}, {"names": ("webhook.svc", "other.svc")}])
def test_a_changed_policy_applies_to_the_present_certificate(settled, change):
    assert settle(settled, START + DAY, replace(POLICY, **change))[1] == [Issue]


def test_a_new_ca_is_trusted_before_it_signs_and_the_old_one_until_well_after(settled):
    now = START + 600 * DAY
    old = settle(settled, now - DAY)[0]

    seen, steps, rest = settle(old, now)
    assert (steps, rest) == ([CreateAuthority, Publish, UpdateAuthority, UpdateTrust], Rest(now + 60))
    assert seen.serving == old.serving

    seen, steps, rest = settle(seen, now + 60)
    assert (steps, rest) == ([Issue], Rest(now + 60 + HOUR))
    assert old.authority.pair.certificate in read_certificates(seen.published[0])

    seen = settle(seen, rest.until)[0]
    assert read_certificates(seen.published[0]) == seen.serving_trust == (seen.authority.pair.certificate,)


def test_with_both_secrets_lost_the_pods_certificate_stays_trusted(settled):
    seen, _, rest = settle(Observed(published=settled.published), START + 5)
    assert vouched_for((settled.serving.certificate,), read_certificates(seen.published[0]), START + 5)
    assert (seen.serving, rest) == (None, Rest(START + 65))


def test_when_everything_has_expired_nothing_is_waited_for(settled):
    seen, steps, _ = settle(settled, START + 1000 * DAY)
    assert steps[-1] is Issue
    assert seen.authority.previous == ()


def test_a_certificate_never_outlives_its_ca():
    seen = settle(EMPTY, START, replace(POLICY, ca_lifetime=DAY))[0]
    assert expires(seen.serving.certificate) == START + DAY


def test_someone_elses_certificate_is_not_overwritten(settled):
    assert isinstance(plan(replace(settled, authority=None, serving_is_ours=False), POLICY, START), Blocked)
    assert isinstance(plan(replace(settled, serving_is_ours=False), POLICY, START), Rest)


def test_an_operators_ca_is_published_only_if_it_vouches_for_the_certificate(settled):
    own = replace(settled, authority=None, published=(b"",), chain=(settled.serving.certificate,))
    assert plan_publishing(own, START) == Publish(settled.serving_trust)
    assert isinstance(plan_publishing(replace(own, published=settled.published), START), Rest)
    other = (pki.new_authority(START, DAY).certificate,)
    for broken in ({"serving_trust": ()}, {"serving_trust": other}, {"serving": None}):
        assert isinstance(plan_publishing(replace(own, **broken), START), Blocked)


@pytest.mark.parametrize("seed", range(10))
def test_whatever_a_slow_pod_serves_a_slow_api_server_trusts(seed):
    """Through renewals and lost Secrets, with API servers up to 50 s behind and kubelets up to 300 s."""
    rng = random.Random(seed)
    policy = Issuance(("webhook.svc",), lifetime=3000, ca_lifetime=7000, trust_delay=60, overlap=400)
    seen = settle(EMPTY, START, policy)[0]
    bundles, served = {START: seen.published[0]}, {START: seen.serving.certificate}

    def in_use(history, since):
        first = max((at for at in history if at <= since), default=START)
        return {value for at, value in history.items() if at >= first}

    for now in range(START + 10, START + 15_000, 10):
        if rng.random() < 0.004:
            no_serving = {"serving": None, "serving_trust": ()}
            lost = rng.choice([{"authority": None}, no_serving, {"authority": None} | no_serving])
            seen = replace(seen, **lost)
        if isinstance(step := plan(seen, policy, now), Rest):
            continue
        seen = after(seen, step, policy, now)
        bundles[now] = seen.published[0]
        if seen.serving:
            served[now] = seen.serving.certificate
        for certificate in in_use(served, now - 300):
            assert in_date(certificate, now)
            for bundle in in_use(bundles, now - 50):
                assert vouched_for((certificate,), read_certificates(bundle), now)
    assert len(set(bundles.values())) > 4
