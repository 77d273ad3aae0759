"""What becomes of new pods while no webhook answers, if the operator has chosen not to refuse them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from compatgate.cli.main import run
from compatgate.kube.errors import ApiError
from compatgate.kube.resources import PODS
from compatgate.names import GATE, GATED_BY_ANNOTATION, SKIP_LABEL, STATE_LABEL
from compatgate.objects import annotations_of, labels_of
from sandbox import objects
from sandbox.binaries import version_of
from sandbox.objects import gates, needs
from sandbox.waiting import wait_for
from tests.e2e.stream import FLEET, Stream

with_policy = pytest.mark.values(admissionPolicy={"enabled": True})
MARK = {GATED_BY_ANNOTATION: "admission-policy"}


@pytest.fixture
def served(binaries):
    if version_of(binaries / "kube-apiserver", "--version") < (1, 34):
        pytest.skip("this Kubernetes has no MutatingAdmissionPolicy")


@pytest.fixture
def policy(served, sandbox, namespace, push):
    """Waits until the API server applies the policy, which shows only while the webhook is down."""
    image, webhook = push(), sandbox.product.webhook

    def applied():
        try:
            return gates(trial(sandbox, namespace, objects.pod("trial", image)))
        except ApiError:
            return False

    webhook.kill()
    wait_for(applied, "the admission policy to take effect")
    webhook.start().wait_ready()


def trial(sandbox, namespace, pod):
    return sandbox.client.request("POST", f"{PODS.path(namespace.name)}?dryRun=All", pod)


def status(sandbox, capsys):
    run(["status", "-o", "json", f"--kubeconfig={sandbox.plane.kubeconfig}"])
    return capsys.readouterr().out


@with_policy
def test_with_the_policy_a_burst_is_placed_though_the_webhook_is_killed_in_it(
    policy, sandbox, fleet, namespace, new_namespace, push, capsys
):
    for name, features in FLEET.items():
        fleet.add(name, features)
    assert "answers the API server" in status(sandbox, capsys)
    burst, image = new_namespace(), push(needs("SHA"))

    with Stream(sandbox, namespace) as stream, ThreadPoolExecutor(8) as clients:
        stream.wait_until_flowing()
        creating = [clients.submit(burst.run, f"pod-{number}", image) for number in range(120)]
        creating[20].result()
        sandbox.product.webhook.kill()
        created = [each.result() for each in creating] + [burst.run("last", image)]
        stream.wait_until_flowing()

    assert stream.refusals == []
    assert all(gates(pod) == [GATE] for pod in created)
    assert [GATED_BY_ANNOTATION in annotations_of(created[each]) for each in (20, -1)] == [False, True]
    assert set(burst.wait_all_bound(len(created)).values()) == {"crypto"}
    assert sandbox.admitted(burst.pod("last")) == {"crypto"}

    with pytest.raises(ApiError, match=r'failed calling webhook "node-name\.pods\.compatgate\.io"'):
        namespace.run("pinned", image, nodeName="slow")
    assert not gates(namespace.run("skipped", image, labels={SKIP_LABEL: "true"}))
    assert not gates(new_namespace(enabled=False).run("elsewhere", image))
    assert "no pod with nodeName can be created" in status(sandbox, capsys)


@with_policy
def test_a_live_webhook_lifts_the_policys_gate_from_a_plain_pod_but_never_the_pods_own(
    policy, sandbox, namespace, push
):
    plain, demanding = push(), push(needs("SHA"))

    def admitted(image, *own_gates, **fields):
        body = objects.pod("trial", image, schedulingGates=[{"name": name} for name in own_gates], **fields)
        pod = trial(sandbox, namespace, body)
        assert GATED_BY_ANNOTATION not in annotations_of(pod)
        return gates(pod), labels_of(pod).get(STATE_LABEL)

    wait_for(lambda: admitted(plain) == ([], None), "the webhook to know the plain image")
    assert admitted(plain, "example.com/quota") == (["example.com/quota"], None)
    assert admitted(plain, nodeName="any") == ([], None)
    assert admitted(plain, GATE) == ([GATE], "gated")
    assert admitted(plain, GATE, annotations=MARK) == ([GATE], "gated")
    assert admitted(demanding) == ([GATE], "gated")
    with pytest.raises(ApiError, match="bypasses the scheduler"):
        admitted(demanding, nodeName="any")


@pytest.mark.values(webhook={"failurePolicy": "Ignore"})
def test_under_ignore_a_pod_slips_through_and_that_is_reported(sandbox, fleet, namespace, push, capsys):
    fleet.add("slow", FLEET["slow"])
    image = push(needs("AVX512F"))
    assert "answers the API server" in status(sandbox, capsys)
    sandbox.product.webhook.kill()

    assert not gates(namespace.run("slipped", image))

    assert namespace.wait_bound("slipped") == "slow"
    assert "AVX512F" in namespace.wait_event("slipped", "IncompatibleNode", image)
    assert "does not answer the API server" in status(sandbox, capsys)
    counts = sandbox.kubectl("get", "--raw", "/metrics")
    assert 'apiserver_admission_webhook_fail_open_count{name="pods.compatgate.io"' in counts
