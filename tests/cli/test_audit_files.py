"""`compatgate audit` on manifests and saved nodes, with no cluster and no kubeconfig."""

import json
from html.parser import HTMLParser

import pytest
import yaml

from sandbox import objects
from tests.cli.running import cli
from tests.cli.saved_cluster import OFFLINE, deployment, line_of, saved_nodes

OLD = {"nodeSelector": {"pool": "old"}}
RAY = """\
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray}
spec:
  headGroupSpec:
    template:
      spec:
        containers:
        - {name: head, image: "rayproject/ray:2.9"}
  workerGroupSpecs:
  - groupName: db
    template:
      metadata: {labels: {a: b}}
      spec:
        nodeSelector: {pool: old}
        containers:
        - {name: worker, image: "mongo:7"}
"""
JOB_SET = """\
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: set}
spec:
  replicatedJobs:
  - name: a
    template:
      spec:
        template:
          spec:
            nodeSelector: {pool: old}
            containers: [{name: a, image: "mongo:7"}]
"""
CUSTOM_PREDICTOR = """\
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: model}
spec:
  predictor:
    nodeSelector: {pool: old}
    containers:
    - {name: kserve-container, image: "mongo:7"}
"""


@pytest.fixture
def audit(write):
    write("nodes.yaml", saved_nodes())
    return lambda *arguments, **options: cli(
        "audit", "--features", "nodes.yaml", *OFFLINE, *arguments, **options
    )


def custom(kind, spec, api="example.com/v1"):
    return yaml.safe_dump({"apiVersion": api, "kind": kind, "metadata": {"name": "it"}, "spec": spec})


def statuses(result):
    return {row["name"]: row["status"] for row in result.data["workloads"]}


@pytest.mark.parametrize(
    "files", [["-f", "a.yaml", "b.yaml"], ["-f", "a.yaml", "-f", "b.yaml"], ["a.yaml", "b.yaml"], ["."]]
)
def test_several_files_may_follow(audit, write, files):
    write("a.yaml", deployment("a", "mongo:7", **OLD))
    write("b.yaml", deployment("b", "nginx"))

    result = audit(*files, "-o", "json")

    assert (result.code, result.err, statuses(result)) == (1, "", {"a": "Blocked", "b": "Safe"})
    assert [row["images"] for row in result.data["workloads"]] == [["mongo:7"], ["nginx"]]


@pytest.mark.parametrize(
    ("manifest", "bar", "code"),
    [
        (deployment("a", "mongo:7"), (), 0),
        (deployment("a", "mongo:7"), ("--fail-on", "exposed"), 1),
        (deployment("a", "mongo:7", **OLD), ("--fail-on", "Blocked"), 1),
        (deployment("a", "mongo:7", **OLD), ("--fail-on", "Misplaced"), 0),
        (deployment("a", "Not An Image"), ("--sources", "Platform"), 1),
        (deployment("a", "Not An Image"), ("--sources", "Platform", "--fail-on", "Blocked"), 0),
        (deployment("a", "nginx"), ("--fail-on", "Safe"), 2),
    ],
)
def test_the_exit_code_follows_the_bar(audit, manifest, bar, code):
    assert audit("-f", "-", *bar, stdin=manifest).code == code


@pytest.mark.parametrize("as_json", [False, True])
def test_a_finding_points_at_the_line_of_its_image(audit, write, as_json):
    text = deployment("a", "nginx", "mongo:7", **OLD)
    if as_json:
        text = json.dumps(yaml.safe_load(text), indent="\t")
    write("app", text)

    (row,) = audit("-f", "app", "-o", "json").data["workloads"]

    (finding,) = row["findings"]
    assert (finding["file"], finding["line"], finding["images"]) == (
        "app",
        line_of(text, "mongo:7"),
        ["mongo:7"],
    )
    assert f"  app:{finding['line']}: No node" in audit("-f", "app").out


def test_one_workload_in_two_overlays_has_each_finding_in_its_own_file(audit, write):
    write("prod.yaml", deployment("a", "mongo:7", **OLD))
    write("staging.yaml", deployment("a", "mongo:7"))
    (row,) = audit("prod.yaml", "staging.yaml", "-o", "json").data["workloads"]
    found = [(finding["status"], finding["file"]) for finding in row["findings"]]
    assert found == [("Blocked", "prod.yaml"), ("Exposed", "staging.yaml")]


@pytest.mark.parametrize(
    "text", [RAY, JOB_SET, CUSTOM_PREDICTOR], ids=["RayCluster", "JobSet", "InferenceService"]
)
def test_pod_templates_are_found_wherever_an_object_has_them(audit, text):
    result = audit("-f", "-", "-o", "json", stdin=text)
    (row,) = result.data["workloads"]
    assert (result.code, row["status"], result.data["notJudged"]) == (1, "Blocked", [])
    assert [finding["line"] for finding in row["findings"]] == [line_of(text, "mongo:7")]
    assert row["reasons"][0].startswith("In spec.workerGroupSpecs[0].template: ") is (text is RAY)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"predictor": {"model": {"modelFormat": {"name": "sklearn"}}}}, "spec.predictor.model.modelFormat"),
        ({"predictor": {"model": {"image": "a"}}}, "spec.predictor.model.image"),
        ({"predictor": {"sklearn": {"storageUri": "gs://a"}}}, "spec.predictor.sklearn.storageUri"),
        ({"chart": {"spec": {"chart": "a"}}}, "spec.chart"),
        ({"imageName": "postgres:16"}, "spec.imageName"),
        ({"values": {"image": {"repository": "a"}}}, "spec.values.image"),
        ({"steps": [{"image": "a"}]}, "spec.steps[0].image"),
        ({"podTemplate": {"spec": {"containers": [{"name": "es"}]}}}, "the container 'es'"),
        ({"containers": [{"name": "a", "image": "{{inputs.parameters.image}}"}]}, "the container 'a'"),
    ],
)
def test_an_image_that_is_named_in_another_way_is_listed_as_not_judged(audit, spec, words):
    text = custom("Thing", spec)
    result = audit("-f", "-", "-o", "json", stdin=text)
    (entry,) = result.data["notJudged"]
    assert (result.code, entry["kind"], words in entry["reason"]) == (0, "Thing", True)
    assert "Not judged Thing default/it" in audit("-f", "-", stdin=text).lines


def test_a_sidecar_is_judged_though_the_operator_supplies_the_main_image(audit):
    containers = [{"name": "main"}, {"name": "sidecar", "image": "mongo:7"}]
    result = audit("-f", "-", "-o", "json", stdin=custom("Prometheus", {"containers": containers, **OLD}))
    assert (statuses(result), len(result.data["notJudged"])) == ({"it": "Blocked"}, 1)
    assert result.data["workloads"][0]["partlyJudged"]


def test_containers_with_no_template_are_scheduled_by_the_fields_around_them(audit):
    step = {"containerSet": {"containers": [{"name": "a", "image": "mongo:7"}]}}
    inherited = custom("Workflow", {"nodeSelector": {"pool": "new"}, "templates": [step]})
    overridden = custom("Workflow", {"nodeSelector": {"pool": "new"}, "templates": [step | OLD]})
    assert statuses(audit("-", "-o", "json", stdin=inherited)) == {"it": "Safe"}
    assert statuses(audit("-", "-o", "json", stdin=overridden)) == {"it": "Blocked"}


def with_device(name, resource, **spec):
    container = {"name": "a", "image": "mongo:7", "resources": {"limits": {resource: 1}}}
    return deployment(name, containers=[container], **spec)


@pytest.fixture
def tainted_gpu(write, audit):
    gpu = objects.node("gpu", {"pool": "gpu"}, [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}])
    gpu["status"]["allocatable"] = {"nvidia.com/gpu": "1"}
    write("nodes.yaml", saved_nodes(gpu, objects.node_feature("gpu", objects.features("AVX"))))


@pytest.mark.parametrize(
    ("manifest", "status", "words"),
    [
        (deployment("a", "a", nodeSelector={"pool": "nwe"}), "Blocked", "its nodeSelector pool=nwe"),
        (
            deployment("a", "a", affinity=objects.required(objects.label_in("a", "b"))),
            "Blocked",
            "node affinity",
        ),
        (deployment("a", "a", nodeSelector={"pool": "gpu"}), "Blocked", "does not tolerate: nvidia.com/gpu"),
        (deployment("a", "a", nodeName="gone"), "Blocked", "no such node"),
        (with_device("a", "nvidia.com/gpu", **OLD), "Blocked", "selects offers nvidia.com/gpu"),
        (with_device("a", "nvidia.com/gpu"), "Safe", ""),
        (
            with_device("a", "nvidia.com/gpus", nodeSelector={"pool": "new"}),
            "Safe",
            "No node offers nvidia.com/gpus",
        ),
        (
            deployment("a", "mongo:7").replace("Deployment", "DaemonSet"),
            "Misplaced",
            "would get a pod on each",
        ),
    ],
)
def test_a_workloads_own_constraints_are_named_when_they_are_the_cause(
    audit, tainted_gpu, manifest, status, words
):
    (row,) = audit("-", "-o", "json", stdin=manifest).data["workloads"]
    assert (row["status"], words in " ".join(row["reasons"])) == (status, True), row["reasons"]


def test_a_runtime_class_brings_its_selector_and_tolerations(audit, tainted_gpu):
    scheduling = {
        "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    }
    runtime = yaml.safe_dump({"kind": "RuntimeClass", "metadata": {"name": "r"}, "scheduling": scheduling})
    text = f"{runtime}---\n{deployment('a', 'mongo:7', runtimeClassName='r')}"
    (row,) = audit("-", "-o", "json", stdin=text).data["workloads"]
    assert (row["status"], row["fits"]) == ("Safe", 1)


@pytest.mark.parametrize(
    "join",
    [
        lambda texts: "---\n".join(f"\ufeff{text}" for text in texts),
        lambda texts: "\n".join(json.dumps(yaml.safe_load(text), indent=2) for text in texts),
        lambda texts: "\r\n".join(json.dumps(yaml.safe_load(text)) for text in texts),
    ],
    ids=["with byte order marks", "jq", "jq -c"],
)
def test_files_that_were_joined_are_read_as_kubectl_reads_them(audit, join):
    text = join([deployment("a", "nginx"), deployment("b", "mongo:7", **OLD)])
    result = audit("-", "-o", "json", stdin=text)
    assert statuses(result) == {"a": "Safe", "b": "Blocked"}
    assert result.data["workloads"][0]["findings"][0]["line"] == line_of(text, "mongo:7")


def test_a_folders_links_are_followed_and_a_chart_is_refused(audit, write, tmp_path):
    write("top/a.yaml", deployment("a", "nginx"))
    write("other/b.yaml", deployment("b", "nginx"))
    (tmp_path / "top/linked").symlink_to("../other")
    (tmp_path / "other/back").symlink_to("../top")
    assert statuses(audit("top", "-o", "json")).keys() == {"a", "b"}
    write("other/Chart.yaml", "apiVersion: v2")
    assert "helm template top/linked" in audit("top").err


def test_what_only_looks_like_a_pod_is_counted_and_passed_over(audit):
    pattern = {"rules": [{"validate": {"pattern": {"spec": {"containers": [{"image": "!*:latest"}]}}}}]}
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"image": "a"}}
    text = f"{custom('ClusterPolicy', pattern, 'kyverno.io/v1')}---\n{yaml.safe_dump(settings)}"

    refused = audit("-f", "-", stdin=text)
    allowed = audit("-f", "-", "--allow-empty", stdin=text)

    assert (refused.code, "no pod or workload" in refused.err) == (2, True)
    assert (allowed.code, allowed.lines[-1]) == (
        0,
        "Passed over 2 objects in which no image is named: ClusterPolicy, ConfigMap.",
    )


def test_a_policy_counts_in_a_file_that_is_larger_than_a_policy_may_be(audit):
    rules = yaml.safe_load(objects.needs("AVX"))["compatibilities"]
    policy = custom(
        "CompatibilityPolicy",
        {"images": [{"repository": "app"}], "compatibilities": rules},
        "compatgate.io/v1alpha1",
    )
    text = f"{policy}---\n{deployment('a', 'app', **OLD)}# {'x' * (2 << 20)}"
    assert statuses(audit("-f", "-", "-o", "json", stdin=text)) == {"a": "Blocked"}


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_saved_nodes_keep_their_taints_cordons_and_devices(write, dump):
    gpu = objects.node("gpu", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    gpu["status"]["allocatable"] = {"nvidia.com/gpu": "1"}
    cordoned = objects.node("cordoned") | {"spec": {"unschedulable": True}}
    uncordoned = objects.node("uncordoned") | {"spec": {"unschedulable": False}}
    write("nodes", dump(yaml.safe_load(saved_nodes(gpu, cordoned, uncordoned))))
    container = {"name": "a", "image": "a", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    write("a.yaml", deployment("plain", "a"))
    write("b.yaml", deployment("gpu", containers=[container], tolerations=[{"operator": "Exists"}]))

    rows = cli("audit", "--features", "nodes", *OFFLINE, "a.yaml", "b.yaml", "-o", "json").data["workloads"]

    assert {row["name"]: row["fits"] for row in rows} == {"plain": 3, "gpu": 1}


def test_a_native_toleration_compares_numbers(write):
    node = objects.node("sla", taints=[{"key": "sla", "value": "990", "effect": "NoSchedule"}])
    write("nodes.yaml", yaml.safe_dump(node))
    for name, value in (("met", "950"), ("unmet", "995")):
        write(name, deployment(name, "a", tolerations=[{"key": "sla", "operator": "Gt", "value": value}]))
    result = cli("audit", "--features", "nodes.yaml", *OFFLINE, "met", "unmet", "-o", "json")
    assert statuses(result) == {"met": "Safe", "unmet": "Blocked"}


def test_saved_namespaces_tell_where_compatgate_enforces(audit, write):
    labels = {"compatgate.io/enabled": "true"}
    write("nodes.yaml", saved_nodes({"kind": "Namespace", "metadata": {"name": "shop", "labels": labels}}))
    write("a.yaml", deployment("a", "mongo:7"))
    assert statuses(audit("a.yaml", "-o", "json", "-n", "shop")) == {"a": "Safe"}
    assert statuses(audit("a.yaml", "-o", "json", "-n", "other")) == {"a": "Exposed"}

    def with_label(name, labels):
        write("ns.yaml", yaml.safe_dump({"kind": "Namespace", "metadata": {"name": name, "labels": labels}}))
        return statuses(audit("a.yaml", "ns.yaml", "-o", "json", "-n", name))["a"]

    assert with_label("shop", {"team": "a"}) == "Safe"
    assert with_label("shop", {"compatgate.io/enabled": "false"}) == "Exposed"
    assert with_label("other", labels) == "Safe"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            yaml.safe_dump(objects.node_feature("a", objects.features())),
            "no Node; expected what `kubectl get",
        ),
        ("kind: Node\nmetadata: {name: a}\nspec: {taints: {key: a}}", "Node a: spec.taints must be a list"),
        (deployment("a", "a"), "holds a Deployment"),
        ("kind: Node\nmetadata: {}", "Node (object 1): it has no metadata.name"),
        ("kind: Namespace", "Namespace (object 1): it has no metadata.name"),
    ],
)
def test_saved_nodes_that_would_mislead_are_refused(audit, write, content, words):
    write("nodes.yaml", content)
    result = audit("-f", "-", stdin=deployment("a", "a"))
    assert (result.code, words in result.err) == (2, True), result.err


@pytest.mark.parametrize("kind", ["Namespace", "RuntimeClass", "DeviceClass", "ResourceClaim"])
def test_an_object_with_no_name_is_refused_with_its_line(audit, kind):
    result = audit("-", stdin=f"# first\nkind: {kind}\n---\n{deployment('a', 'a')}")
    assert (result.code, result.err) == (2, f"error: <stdin>:2: {kind}: it has no metadata.name\n")


def test_a_second_file_of_nodes_among_the_manifests_gets_a_warning(audit, write):
    write("more.yaml", saved_nodes())
    assert "give each such file to --features" in audit("more.yaml", "-", stdin=deployment("a", "a")).err


def test_all_lists_the_safe_workloads_with_their_images(audit):
    line = "Safe Deployment default/a 2 nginx"
    assert line not in audit("-f", "-", stdin=deployment("a", "nginx")).lines
    assert line in audit("-f", "-", "--all", stdin=deployment("a", "nginx")).lines


def test_sarif_has_each_finding_at_its_place_and_keeps_text_as_text(audit, write):
    text = deployment("[a](http://x.example){0}", "mongo:7", **OLD)
    write("my app/a.yaml", text)
    write("b.yaml", deployment("b", "mongo:7") + "---\n" + custom("Thing", {"image": "a"}))

    result = audit("my app", "b.yaml", "-o", "sarif")

    blocked, exposed, unjudged = result.data["runs"][0]["results"]
    levels = [(each["ruleId"], each["level"]) for each in (blocked, exposed, unjudged)]
    assert (result.code, levels) == (1, [("Blocked", "error"), ("Exposed", "warning"), ("NotJudged", "note")])
    assert blocked["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20app/a.yaml"},
        "region": {"startLine": line_of(text, "mongo:7")},
    }
    assert r"/\[a\](http://x.example){{0}}: " in blocked["message"]["text"]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_loads_nothing_and_keeps_text_as_text(audit, write):
    markup = "\"'></script><img src=x onerror=alert(1)>{{7*7}}"
    write("nodes.yaml", saved_nodes(objects.node(markup, {"kubernetes.io/os": markup})))
    write("<i>.yaml", deployment(f"{markup}\u202e", markup, "mongo:7", **OLD))

    page = Page(audit("<i>.yaml", "-o", "html").out)

    assert (page.tags.count("script"), {"img", "i", "link", "a"} & set(page.tags)) == (1, set())
    assert not page.attributes & {"src", "href", "onerror"}
    assert f"{markup}\\u202e" in page.text
    assert "No node that it may use fits" in page.text


def test_the_page_joins_the_kinds_of_node_that_it_has_no_room_for(audit, write):
    names = [f"n{number:02}" for number in range(20)]
    write("nodes.yaml", saved_nodes(*map(objects.node, names)))
    write("a.yaml", "---\n".join(deployment(name, "a", nodeName=name) for name in names))
    page = Page(audit("a.yaml", "-o", "html").out)
    assert "10 other kinds" in page.text
    assert page.text.count("fits\n") == 20


def test_other_commands_refuse_the_formats_of_audit():
    result = cli("-o", "html", "catalog")
    assert (result.code, "this command has no -o html" in result.err) == (2, True)


def test_no_misshapen_object_ends_in_a_bug(audit):
    """Replace each field of some objects in turn with values of the wrong type."""
    scheduling = {"nodeSelector": {"pool": "new"}, "tolerations": [{"operator": "Exists"}]}
    claim = {"devices": {"requests": [{"name": "a", "exactly": {"deviceClassName": "a"}}]}}
    container = {"name": "a", "image": "mongo:7", "resources": {"claims": [{"name": "a"}]}}
    spec = {
        "containers": [container],
        "runtimeClassName": "a",
        "resourceClaims": [{"name": "a", "resourceClaimName": "a"}],
        "affinity": objects.required(objects.label_in("pool", "new")),
    }
    whole = [
        {"kind": "Namespace", "metadata": {"name": "default", "labels": {"compatgate.io/enabled": "true"}}},
        {"kind": "RuntimeClass", "metadata": {"name": "a"}, "scheduling": scheduling},
        {
            "kind": "DeviceClass",
            "metadata": {"name": "a"},
            "spec": {"selectors": [{"cel": {"expression": "a"}}]},
        },
        {"kind": "ResourceClaim", "metadata": {"name": "a"}, "spec": claim},
        {"apiVersion": "a.example/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec},
    ]

    def damaged(value):
        yield from (None, "x", [], {})
        if isinstance(value, dict):
            for key, item in value.items():
                yield from (value | {key: wrong} for wrong in damaged(item))
        elif isinstance(value, list):
            for position, item in enumerate(value):
                yield from ([*value[:position], wrong, *value[position + 1 :]] for wrong in damaged(item))

    # `cli` itself fails on an unexpected error.
    assert {audit("-", stdin=json.dumps(each)).code for each in damaged(whole)} == {0, 1, 2}
