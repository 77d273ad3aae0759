"""Files for an audit with no cluster."""

import yaml

from sandbox import objects

# These two ask no registry.
OFFLINE = ("--sources", "Catalog,Policy")


def saved_nodes(*more):
    """Return what kubectl would print for a node with AVX, one without, and any further objects."""
    items = list(more)
    for name, flags in (("old", ()), ("new", ("AVX",))):
        items += [objects.node(name, {"pool": name}), objects.node_feature(name, objects.features(*flags))]
    return yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items})


def deployment(name, *images, **spec):
    body = objects.workload("Deployment", objects.pod(name, *images, **spec))
    return yaml.safe_dump(body, sort_keys=False)


def line_of(text, words):
    """Return the number of the one line that has these words."""
    (number,) = [number for number, line in enumerate(text.splitlines(), 1) if words in line]
    return number
