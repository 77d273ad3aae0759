"""How an audit judges a workload."""

import pytest

from compatgate.names import SKIP_LABEL, SourceName
from sandbox.objects import label_in, pod, required, workload
from tests.operations.audit.rig import BUILD, NOW, PAST, app, owned, run, running, with_gpu


@pytest.mark.parametrize(
    ("obj", "options", "status", "fits", "words"),
    [
        (app("plain"), {}, "Safe", 3, ""),
        (app("avx"), {}, "Exposed", 2, "1 lacks cpu.cpuid AVX"),
        (app("avx", nodeSelector={"name": "new"}), {}, "Safe", 1, ""),
        (app("avx", nodeSelector={"name": "old"}), {}, "Blocked", 0, "No node that it may use fits"),
        (
            app("plain", nodeSelector={"name": "none"}),
            {},
            "Blocked",
            0,
            "No node matches its nodeSelector name=none",
        ),
        (app("plain", "DaemonSet", nodeSelector={"name": "none"}), {}, "Safe", 0, ""),
        (app("avx", "DaemonSet"), {}, "Exposed", 2, "shop.unfit.compatgate.io/app"),
        (app("avx", "DaemonSet"), {"enforced": True}, "Safe", 2, "shop.unfit.compatgate.io/app"),
        (app("plain", tolerations=[{"operator": "Exists"}]), {}, "Exposed", 3, "linux/s390x"),
        (with_gpu(app("avx")), {}, "Safe", 1, ""),
        (app("gone"), {}, "Unknown", 0, "Cannot look up"),
        (app("gone avx", nodeSelector={"name": "old"}), {}, "Blocked", 0, "AVX"),
        (app("avx"), {"enforced": True}, "Safe", 2, ""),
        (app("avx"), {"enforced": True, "profile": "defualt"}, "Blocked", 2, "defualt"),
        (app("amd64"), {"enforced": True}, "Exposed", 2, "Add Platform to the sources"),
        (app("avx", labels={SKIP_LABEL: "true"}), {"enforced": True}, "Exposed", 2, SKIP_LABEL),
        (app("amd64"), {"nfd": False}, "Exposed", 2, "linux/arm64"),
        (app("avx amd64"), {"nfd": False}, "Unknown", 0, "Node Feature Discovery"),
        (running("avx", "new"), {}, "Safe", 2, ""),
        (running("avx", "old"), {}, "Misplaced", 2, "create the pod anew"),
        (running("avx", "old"), {"enforced": True}, "Misplaced", 2, "compatgate places"),
        (running("avx", "old"), {"nfd": False}, "Unknown", 0, "not published"),
        (running("plain", "old", imageID=f"r.example/plain@{PAST}"), {}, "Misplaced", 3, PAST),
    ],
)
def test_a_workload_is_judged_on_the_nodes_that_it_may_use(obj, options, status, fits, words):
    (row,) = run(obj, **options).rows
    assert (row.now.status, row.now.fits) == (status, fits)
    assert words in " ".join(f"{each.reason} {each.step}" for each in row.now.troubles)


@pytest.mark.parametrize("enforced", [True, False])
@pytest.mark.parametrize("selector", [{}, {"name": "old"}])
def test_a_misplaced_daemon_set_is_told_how_to_leave_unfit_nodes_out(enforced, selector):
    stray = running("avx", "old", owner=("DaemonSet", "app"))
    (row,) = run(app("avx", "DaemonSet", nodeSelector=selector), stray, enforced=enforced).rows
    assert row.now.status == "Misplaced"
    assert "{key: shop.unfit.compatgate.io/app, operator: DoesNotExist}" in row.now.troubles[0].step


def test_a_daemon_set_that_leaves_unfit_nodes_out_is_told_nothing():
    terms = [{"matchExpressions": [{"key": "shop.unfit.compatgate.io/app", "operator": "DoesNotExist"}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    (row,) = run(app("avx", "DaemonSet", affinity={"nodeAffinity": required}), enforced=True).rows
    assert row.now.troubles == []


@pytest.mark.parametrize("nfd", [True, False])
@pytest.mark.parametrize("bare", [True, False])
def test_an_inferred_need_that_could_not_be_checked_is_named(nfd, bare):
    obj = pod("db", "mongo:7", nodeSelector={"name": "new"})
    if bare:
        obj["metadata"]["uid"], obj["spec"]["nodeName"] = "db", "new"
    (row,) = run(obj if bare else workload("Deployment", obj), nfd=nfd, sources=(SourceName.CATALOG,)).rows
    assert row.now.status == "Safe"
    told = [("cpu.cpuid" in each.reason, "not be checked on 1 " in each.reason) for each in row.now.troubles]
    assert told == ([] if nfd else [(True, True)])


def test_pods_come_under_their_top_owners():
    job = app("plain", "Job")
    cron = {"kind": "CronJob", "metadata": {"name": "nightly"}, "spec": {"jobTemplate": job}}
    done = owned(app("gone", "Job"), None, "done")
    report = run(
        cron,
        owned(app("plain", "StatefulSet"), ("Prometheus", "main")),
        owned(app("gone", "Job"), ("CronJob", "nightly"), "nightly-1"),
        done | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}},
        owned(app("gone", "ReplicaSet"), ("Rollout", "web"), "web-1"),
        running("avx", "old", "nightly-1-x", ("Job", "nightly-1")),
        running("plain", "old", "app-0", ("StatefulSet", "app")),
        running("avx", "new", "web-1-x", ("ReplicaSet", "web-1")),
    )
    assert [(*row.now.key[1:], row.now.status) for row in report.rows] == [
        ("CronJob", "nightly", "Misplaced"),
        ("Rollout", "web", "Exposed"),
        ("Prometheus", "main", "Safe"),
    ]


def test_an_image_is_looked_up_once_whatever_names_it():
    asked = []
    pods = [
        running("plain", "new", f"app-{n}", imageID=f"r.example/plain@{digest}")
        for n, digest in enumerate((NOW, NOW, BUILD, PAST, PAST))
    ]
    assert run(app("plain"), *pods, asked=asked).images.total == 1
    assert asked == ["r.example/plain:1", f"r.example/plain@{PAST}"]


def test_platforms_that_the_webhook_added_are_not_the_workloads_own_affinity():
    added = required(label_in("kubernetes.io/arch", "amd64"))
    annotations = {"compatgate.io/platforms": "linux/amd64"}
    body = pod(
        "a", "r.example/amd64:1", annotations=annotations, nodeSelector={"name": "arm"}, affinity=added
    )
    (row,) = run(body).rows
    assert (row.now.status, row.now.failing_images) == ("Blocked", ["r.example/amd64:1"])
