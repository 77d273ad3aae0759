"""DRA's DeviceClasses, and whether a claim on them can bring an NVIDIA GPU."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Final

from compatgate.fleet.gpu_slices import DRIVER
from compatgate.objects import Json
from compatgate.placement.device_claims import DeviceClaim

# How a driver's own classes select its devices. A further condition is read only if it cannot undo that.
_ONE_DRIVER: Final = re.compile(r"""\s*device\.driver\s*==\s*(["'])([^"'\\]+)\1\s*(&&[^|?]*)?""")


@dataclass(frozen=True, slots=True)
class DeviceClass:
    driver: str
    """The driver that its selectors keep it to. Empty if that cannot be told."""
    extended_resource: str = ""
    """The resource, such as `example.com/gpu`, by which a pod can ask for its devices with no claim."""


class Claimed(Enum):
    """What a claim is for."""

    MAYBE_GPU = auto()
    OTHER_DEVICES = auto()
    MISSING = auto()
    """The claim, or one of its classes, does not exist. The scheduler would not place its pod."""


def read_device_class(obj: Json) -> DeviceClass:
    spec = obj.get("spec") or {}
    expressions = ((each.get("cel") or {}).get("expression") or "" for each in spec.get("selectors") or ())
    drivers = (match[2] for match in map(_ONE_DRIVER.fullmatch, expressions) if match)
    return DeviceClass(next(drivers, ""), spec.get("extendedResourceName") or "")


def extended_resources(classes: Iterable[DeviceClass]) -> dict[str, str]:
    """Return the extended resources that these classes provide, each with its class's driver."""
    return {each.extended_resource: each.driver for each in classes if each.extended_resource}


def what_is_claimed(
    claim: DeviceClaim, obj: Json | None, class_named: Callable[[str], DeviceClass | None]
) -> Claimed:
    """Tell what a claim is for from `obj`, its ResourceClaim or template, in any API version."""
    if obj is None:
        return Claimed.MISSING
    spec = obj.get("spec") or {}
    if claim.is_template:
        spec = spec.get("spec") or {}
    drivers = set()
    for name in _class_names(spec, claim.request):
        device_class = class_named(name)
        if device_class is None:
            return Claimed.MISSING
        drivers.add(device_class.driver)
    return Claimed.OTHER_DEVICES if drivers.isdisjoint({"", DRIVER}) else Claimed.MAYBE_GPU


def _class_names(claim_spec: Json, only_request: str) -> Iterator[str]:
    for request in (claim_spec.get("devices") or {}).get("requests") or ():
        if only_request and request.get("name") != only_request:
            continue
        # v1beta1 has no `exactly`.
        for alternative in request.get("firstAvailable") or [request.get("exactly") or request]:
            yield alternative.get("deviceClassName") or ""
