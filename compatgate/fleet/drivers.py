"""What a GPU's driver adds to a node. It comes minutes after the node does, and is the first thing to go."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final

from compatgate.matching.derived import nvidia_versions
from compatgate.matching.features import LOCAL_LABEL, Features, merge_features, read_features

_MODULES: Final = "kernel.loadedmodule"
_DRIVERS: Final = ("nvidia", "amdgpu", "i915", "habanalabs", "neuron")
_LABELLERS: Final = ("nvidia.com/", "amd.com/", "beta.amd.com/", "gpu.intel.com/", "habana.ai/")
TIMESTAMP_LABEL: Final = "nvidia.com/gfd.timestamp"


@dataclass(frozen=True, slots=True)
class GpuDriver:
    modules: frozenset[str] = frozenset()
    local_labels: Mapping[str, str] = field(default_factory=dict)
    node_labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, features: Features, labels: Mapping[str, str]) -> "GpuDriver":
        loaded, local = features.elements(_MODULES), features.get(LOCAL_LABEL)
        return cls(
            frozenset(name for name in (loaded and loaded.flags) or () if name.startswith(_DRIVERS)),
            _labellers(local.attributes() if local else {}),
            _labellers(labels),
        )

    def __len__(self) -> int:
        return len(self.modules) + len(self.local_labels) + len(self.node_labels)

    def beyond(self, other: "GpuDriver") -> "GpuDriver":
        """What this has and `other` does not. Another version of the driver is not a missing one."""
        if nvidia_versions(other.local_labels, other.node_labels):
            return GpuDriver(self.modules - other.modules)
        return GpuDriver(
            self.modules - other.modules,
            {key: value for key, value in self.local_labels.items() if key not in other.local_labels},
            {key: value for key, value in self.node_labels.items() if key not in other.node_labels},
        )

    def lost_in(self, later: "GpuDriver") -> bool:
        """Whether a module, or the versions, are gone. An operator's other labels come and go as it works."""
        versions = [bool(nvidia_versions(each.local_labels, each.node_labels)) for each in (self, later)]
        return not self.modules <= later.modules or versions == [True, False]

    def added_to(self, features: Features) -> Features:
        flags = {_MODULES: {"elements": dict.fromkeys(self.modules)}} if self.modules else {}
        attributes = {LOCAL_LABEL: {"elements": self.local_labels}} if self.local_labels else {}
        return merge_features([features, read_features({"flags": flags, "attributes": attributes})])


def device_makers(features: Features) -> frozenset[str]:
    """A node can get another's driver only if it has the devices."""
    devices = features.elements("pci.device")
    return frozenset(each.get("vendor", "") for each in devices.instances) if devices else frozenset()


def _labellers(labels: Mapping[str, str]) -> dict[str, str]:
    return {
        key: value for key, value in labels.items() if key.startswith(_LABELLERS) and key != TIMESTAMP_LABEL
    }
