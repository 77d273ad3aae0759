"""What the API server's own admission plugins add to a pod, and so a template lacks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from compatgate.objects import Json
from compatgate.operations.audit.workloads import NextPod, Workload
from compatgate.placement.nodes import Toleration, tolerations_of


class RuntimeScheduling(NamedTuple):
    """Where a RuntimeClass sends its pods."""

    selector: tuple[tuple[str, str], ...]
    tolerations: tuple[Toleration, ...]


def read_runtime_class(obj: Json) -> RuntimeScheduling:
    scheduling = obj.get("scheduling") or {}
    selector = tuple(sorted((scheduling.get("nodeSelector") or {}).items()))
    return RuntimeScheduling(selector, tolerations_of({"spec": scheduling}))


def apply_runtime_classes(workload: Workload, classes: Mapping[str, RuntimeScheduling]) -> None:
    workload.templates = {
        _scheduled_by(template, classes.get(template.view.runtime_class)): None
        for template in workload.templates
    }


def _scheduled_by(template: NextPod, scheduling: RuntimeScheduling | None) -> NextPod:
    if scheduling is None:
        return template
    view = template.view
    own = replace(view.own, selector=tuple(dict.fromkeys((*view.own.selector, *scheduling.selector))))
    return replace(template, view=replace(view, own=own, written=own)).tolerating(scheduling.tolerations)
