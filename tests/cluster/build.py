"""A fleet in memory, fed as the informers feed it."""

import itertools

from compatgate import parse_spec
from compatgate.config.model import NodeFeatures
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.node_features import read_report
from compatgate.matching.features import FeatureStore
from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.objects import Key, format_time
from compatgate.placement.nodes import read_node
from controller.pools.book import PoolBook
from sandbox import objects

NFD = NodeFeatures().namespace


def requirement(spec, tags=()):
    return Requirement.of({ANY_PLATFORM: parse_spec(spec)}, tags)


def stored(pod, uid="uid-1"):
    """As the API server would return it."""
    metadata = {"namespace": "shop", "uid": uid, "resourceVersion": "7", "creationTimestamp": format_time(0)}
    return pod | {"metadata": pod["metadata"] | metadata}


class World:
    def __init__(self, settings=None):
        self.fleet = Fleet()
        self.nodes = {}
        self.now = 0
        self.pools = PoolBook(self.fleet, {"pool"}, ttl=3600)
        self.fleet.on_change(lambda change: self.pools.node_changed(change, self.now))
        self._settings = settings or NodeFeatures()
        self._store = FeatureStore()
        self._parts = {}
        self._uids = itertools.count()

    def add(self, name, features, labels=None, taints=(), created=0):
        """A label given as None is left out."""
        if features is not None:
            self.describe(name, features)
        node = objects.node(name, taints=taints)
        node["metadata"] |= {"uid": f"node-{next(self._uids)}", "creationTimestamp": format_time(created)}
        self.nodes[name] = node
        self.label(name, labels or {})

    def label(self, name, labels):
        metadata = self.nodes[name]["metadata"]
        metadata["labels"] = {k: v for k, v in (metadata["labels"] | labels).items() if v is not None}
        self.fleet.set_node(Key("", name), None, read_node(self.nodes[name]))

    def remove(self, name):
        del self.nodes[name]
        self.fleet.set_node(Key("", name), None, None)

    def describe(self, node, features, name=None, namespace=NFD):
        key = Key(namespace, name or node)
        part = read_report(objects.node_feature(node, features, name, namespace), self._settings, self._store)
        self.fleet.set_part(key, self._parts.get(key), part)
        self._parts[key] = part

    def undescribe(self, name, namespace=NFD):
        key = Key(namespace, name)
        self.fleet.set_part(key, self._parts.pop(key), None)

    def compatible(self, requirement):
        return set(self.fleet.match(requirement).nodes)
