"""Writes what a release must keep: `python -m tests.compatibility.record FOLDER`, in a checkout of it.

The records, receipts and node labels are those that its controller writes to a real API server.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from compatgate.config.load import load_config
from compatgate.kube.resources import CONFIG_MAPS
from compatgate.names import DECISION_ANNOTATION, DEFAULT_NAMESPACE, RECORD_LABEL, TAGS_ANNOTATION
from sandbox.objects import compatibility, features, label_in, required, spec
from sandbox.stack import start_sandbox
from sandbox.waiting import wait_for
from tests.compatibility.surface import declared_names, served_names

PROFILES = [
    {"name": "names", "placement": "Names"},
    {"name": "label", "placement": "NodeLabel"},
    {"name": "pools", "placement": "Pools", "poolLabel": "size"},
    {"name": "unverified", "onLookupFailure": "Release", "releaseAfter": "0s"},
]


def stored(sandbox):
    sandbox.fleet.add("fast", features("AVX2", "AVX512F"), {"size": "big"})
    sandbox.fleet.add("slow", features("AVX2"), {"size": "small"})
    image = sandbox.registry.push(
        spec(compatibility("AVX512F", tag="fast", weight=9), compatibility("AVX2", tag="slow"))
    )

    def place(namespace, name, image):
        tags, own = {TAGS_ANNOTATION: "fast"}, required(label_in("kubernetes.io/os", "linux"))
        namespace.run(name, image, annotations=tags, affinity=own)
        namespace.wait_bound(name)
        return namespace.pod(name)

    spaces = {profile["name"]: sandbox.namespace(profile["name"], profile["name"]) for profile in PROFILES}
    pods = {
        name: place(namespace, name, f"{image}-gone" if name == "unverified" else image)
        for name, namespace in spaces.items()
    }
    # Pods go by Names until the nodes have their label.
    while "NodeLabel" not in pods["label"]["metadata"]["annotations"][DECISION_ANNOTATION]:
        spaces["label"].delete_pod("label")
        pods["label"] = place(spaces["label"], "label", image)

    def records():
        return list(sandbox.client.items(CONFIG_MAPS, DEFAULT_NAMESPACE, RECORD_LABEL))

    wait_for(lambda: len(records()) == 3, "a record of the requirement and of each pool")
    objects = {"pods": pods, "records": records(), "nodes": [sandbox.fleet.node("fast")]}
    for each in [*pods.values(), *objects["records"], *objects["nodes"]]:
        each["metadata"].pop("managedFields", None)
        each.pop("status", None)
    return objects


def write(folder):
    def as_json(name, data):
        (folder / name).write_text(json.dumps(data, indent=1) + "\n")

    def as_lines(name, lines):
        (folder / name).write_text("".join(f"{line}\n" for line in sorted(set(lines))))

    as_lines("declared.txt", declared_names())
    as_json("config.json", load_config(folder / "config.yaml").model_dump(mode="json", by_alias=True))
    with start_sandbox({"config": {"profiles": PROFILES}}) as sandbox:
        as_json("stored.json", stored(sandbox))
    with start_sandbox() as sandbox, TemporaryDirectory() as scratch:
        as_lines("served.txt", served_names(sandbox, sandbox.namespace(), Path(scratch)))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
