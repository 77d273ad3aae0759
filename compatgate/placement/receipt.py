"""The decision annotation: what was checked, and how the pod was narrowed."""

import re
from dataclasses import dataclass
from typing import Final

import orjson

from compatgate.names import DECISION_ANNOTATION
from compatgate.objects import Json, annotations_of
from compatgate.placement.constraints import Shape
from compatgate.placement.forms import Form

VERSION: Final = 1
REQUIREMENT_KEY: Final = re.compile("[0-9a-f]{32}")


@dataclass(frozen=True, slots=True)
class CheckedImage:
    image: str
    digest: str | None = None
    artifacts: tuple[str, ...] = ()
    """The digests of the artifacts in force: one, or one a platform."""
    requirement: str | None = None
    """The key of its record and of its node label."""
    unverified: bool = False


@dataclass(frozen=True, slots=True)
class Receipt:
    images: tuple[CheckedImage, ...] = ()
    form: Form | None = None
    nodes: int | None = None
    """How many nodes were compatible; for Pools, how many the named pools had."""
    own_terms: Shape = ()
    """The pod's required terms before we appended to them."""

    @property
    def requirements(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(image.requirement for image in self.images if image.requirement))

    def encode(self, uid: str) -> str:
        images = [
            _compact(
                image=i.image,
                digest=i.digest,
                artifacts=i.artifacts,
                requirement=i.requirement,
                unverified=i.unverified or None,
            )
            for i in self.images
        ]
        rest = _compact(form=self.form, nodes=self.nodes, ownTerms=self.own_terms)
        return orjson.dumps({"version": VERSION, "podUID": uid, "images": images} | rest).decode()


def receipt_of(pod: Json) -> Receipt | None:
    """None unless the pod has a readable one that was made for it, and not copied from another."""
    try:
        data = orjson.loads(annotations_of(pod)[DECISION_ANNOTATION])
        if data["version"] != VERSION or data["podUID"] != pod["metadata"]["uid"]:
            return None
        return Receipt(
            images=tuple(map(_read_image, data["images"])),
            form=Form(data["form"]) if "form" in data else None,
            nodes=int(data["nodes"]) if "nodes" in data else None,
            own_terms=tuple(
                (int(expressions), int(fields)) for expressions, fields in data.get("ownTerms", ())
            ),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _read_image(data: Json) -> CheckedImage:
    key = data.get("requirement")
    if key is not None and not REQUIREMENT_KEY.fullmatch(key):
        raise ValueError("not a requirement's key")
    return CheckedImage(
        image=str(data["image"]),
        digest=str(data["digest"]) if "digest" in data else None,
        artifacts=tuple(map(str, data.get("artifacts", ()))),
        requirement=key,
        unverified=bool(data.get("unverified")),
    )


def _compact(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, ())}
