"""The ways in which a container is given an NVIDIA GPU."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Final

from compatgate.objects import Json
from compatgate.placement.resources import DEVICE_CLASS_PREFIX

GPU_CLASS: Final = f"{DEVICE_CLASS_PREFIX}gpu.nvidia.com"
"""The limit that asks NVIDIA's DRA driver for a whole GPU."""
_DEVICE_CLASSES: Final = (GPU_CLASS, f"{DEVICE_CLASS_PREFIX}mig.nvidia.com")
_PLUGIN_RESOURCES: Final = ("nvidia.com/gpu", "nvidia.com/mig-")
_VISIBLE_DEVICES: Final = "NVIDIA_VISIBLE_DEVICES"
_NO_DEVICES: Final = ("", "void", "none")


class GpuRoute(Enum):
    DEVICE_PLUGIN = auto()
    DRA = auto()
    """A pod does not say what kind of device a claim is for, so it counts until it is known to be another."""
    RUNTIME = auto()
    """NVIDIA's container runtime gives the GPUs that a variable names, which the image may set."""


def gpu_route(container: Json, runtime_class: str, by_claims: bool = True) -> GpuRoute | None:
    """Tell from the pod alone how a container may be given a GPU, or return None if it is given none."""
    resources = container.get("resources") or {}
    limits = [name for name, count in (resources.get("limits") or {}).items() if str(count) != "0"]
    if any(name.startswith(_PLUGIN_RESOURCES) for name in limits):
        return GpuRoute.DEVICE_PLUGIN
    if (by_claims and resources.get("claims")) or any(name in _DEVICE_CLASSES for name in limits):
        return GpuRoute.DRA
    if runtime_class.startswith("nvidia"):
        own_variables = dict(gpu_variables(container))
        if own_variables.get(_VISIBLE_DEVICES) not in _NO_DEVICES:
            return GpuRoute.RUNTIME
    return None


def gpu_variables(container: Json) -> tuple[tuple[str, str], ...]:
    """Return what a container sets of NVIDIA's variables. One that is not literal counts as empty."""
    variables = ((entry.get("name") or "", entry.get("value") or "") for entry in container.get("env") or ())
    return tuple((name, value) for name, value in variables if name.startswith(("NVIDIA_", "CUDA_VERSION")))


def runtime_gives_gpu(environment: Mapping[str, str]) -> bool:
    """Whether NVIDIA's container runtime gives a GPU to a process with these variables."""
    if _VISIBLE_DEVICES in environment:
        return environment[_VISIBLE_DEVICES] not in _NO_DEVICES
    # It gives every GPU to an image from before that variable.
    return bool(environment.get("CUDA_VERSION")) and not environment.get("NVIDIA_REQUIRE_CUDA")
