import json
import re

import pytest

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.manifests import read_manifests
from compatgate.placement.view import view_of
from sandbox import objects

CHART = """\
---
# Source: app/templates/disabled.yaml
---
apiVersion: v1
kind: ConfigMap
metadata: {name: signs}
data: {equal: =, when: 2024-13-45}
---
# Source: app/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  namespace:
spec:
  template:
    metadata:
      annotations: null
    spec:
      nodeSelector: {version: 1.10}
      tolerations:
      containers:
      - &base {name: app, image: "r.example/app:1"}
      - {<<: *base, name: twin}
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "out.yaml").write_bytes(text.encode(encoding))
    return read_manifests([str(tmp_path)], "shop").pods


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CHART, "utf-8-sig"),
        (CHART.replace("\n", "\r\n"), "utf-16"),
        (f"Pulled: r.example/charts/app:1\nDigest: sha256:0\n{CHART}", "utf-8"),
    ],
)
def test_helms_output_is_read_however_it_was_saved(tmp_path, text, encoding):
    (found,) = read(tmp_path, text, encoding)
    spec = found.template["spec"]
    assert found.key == ("shop", "Deployment", "app")
    assert spec["nodeSelector"] == {"version": "1.10"}
    assert [each["image"] for each in spec["containers"]] == ["r.example/app:1"] * 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CHART.replace("---\n", ""), "a second object begins with no --- before it"),
        (CHART.replace("kind: Deployment", "Kind: Deployment"), "an object has no kind"),
        (CHART.replace("{version: 1.10}", "[gpu]"), "Deployment app: spec.nodeSelector must be a mapping"),
        (CHART.replace("nodeSelector", "nodeselector"), "spec.nodeSelector must be spelled"),
        (CHART.replace('"r.example/app:1"', ""), "a container has no image"),
        (CHART.replace("  template:", "  templates:"), "it has no containers"),
    ],
)
def test_what_could_pass_a_gate_unjudged_is_refused(tmp_path, text, words):
    with pytest.raises(CommandError, match=re.escape(words)):
        read(tmp_path, text)


def test_a_manifest_gives_the_containers_that_the_same_pod_would_in_a_cluster(tmp_path):
    containers = [
        {"name": "a", "image": "a", "resources": {"claims": [{"name": "gpu"}]}},
        {"name": "b", "image": "b", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]},
    ]
    body = objects.pod("p", containers=containers, runtimeClassName="nvidia")

    (found,) = read(tmp_path, json.dumps(body))

    assert view_of(found.template) == view_of(body)
