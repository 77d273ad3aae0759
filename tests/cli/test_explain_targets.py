import pytest

from compatgate.cli.explain.targets import POD, WORKLOADS
from tests.cli.running import cli


@pytest.mark.parametrize(
    ("kinds", "words"),
    [
        (["Pod"], "po pod pods Pod"),
        (["Deployment"], "deploy deployment Deployment deployments.apps deploy.apps deployments.v1.apps"),
        (["StatefulSet"], "sts statefulset statefulsets.apps"),
        (["DaemonSet"], "ds daemonset"),
        (["ReplicaSet"], "rs replicaset.apps"),
        (["Job"], "job jobs.batch"),
        (["CronJob"], "cj cronjob cronjobs.batch"),
        ([], "jobs.batch.volcano.sh statefulsets.apps.kruise.io rollout"),
    ],
)
def test_kinds_are_spelled_as_for_kubectl(kinds, words):
    for word in words.split():
        assert [kind.name for kind in (POD, *WORKLOADS) if kind.is_spelled(word)] == kinds


@pytest.mark.parametrize("words", ["deploy/web other", "a/b/c", "/web", "deploy/", "deploy/..", "a b c"])
def test_anything_but_one_object_is_a_usage_error(words):
    result = cli("explain", *words.split())
    assert (result.code, result.err.startswith("Usage:")) == (2, True)
