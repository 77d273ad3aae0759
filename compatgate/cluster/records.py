"""Records: ConfigMaps in our namespace, which hold what must outlive a restart or a registry."""

import base64
import zlib
from dataclasses import dataclass
from typing import Final

import orjson

from compatgate.matching.requirement import Requirement
from compatgate.names import RECORD_LABEL
from compatgate.objects import Json
from compatgate.spec.errors import SpecError
from compatgate.spec.parse import parse_spec

VERSION: Final = 1
REQUIREMENT_RECORDS: Final = f"{RECORD_LABEL}=requirement"
_MOST_UNPACKED = 64 * 2**20

DAMAGED: Final = (KeyError, TypeError, ValueError, AttributeError, zlib.error, SpecError)
"""What reading a record that has been edited by hand can raise."""


def record_body(kind: str, name: str, header: Json, blobs: dict[str, bytes]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {RECORD_LABEL: kind}},
        "data": {"record.json": orjson.dumps({"version": VERSION} | header).decode()},
        "binaryData": {
            key: base64.b64encode(zlib.compress(blob, wbits=31)).decode() for key, blob in blobs.items()
        },
    }


def read_header(record: Json) -> Json:
    header: Json = orjson.loads(record["data"]["record.json"])
    if header["version"] != VERSION:
        raise ValueError(f"record version {header['version']} is unknown")
    return header


def read_blob(record: Json, key: str) -> bytes:
    return zlib.decompressobj(wbits=31).decompress(
        base64.b64decode(record["binaryData"][key]), _MOST_UNPACKED
    )


@dataclass(frozen=True, slots=True)
class RequirementRecord:
    """Lets drift, node labels and the extender work with no registry, and no pull secret, at hand."""

    requirement: Requirement
    labelled: bool = False
    """Whether nodes are to carry its label."""

    def body(self) -> Json:
        specs = self.requirement.specs
        files = {name: spec and f"{spec.digest.partition(':')[2]}.yaml.gz" for name, spec in specs.items()}
        header: Json = {"platforms": files, "tags": self.requirement.tags, "labelled": self.labelled}
        if self.requirement.inferred:
            header["inferred"] = True
        blobs = {file: spec.source for name, file in files.items() if file and (spec := specs[name])}
        return record_body("requirement", requirement_record_name(self.requirement.key), header, blobs)


def requirement_record_name(key: str) -> str:
    return f"compatgate-requirement-{key}"


def read_requirement_record(record: Json) -> RequirementRecord:
    header = read_header(record)
    parsed = {file: parse_spec(read_blob(record, file)) for file in set(header["platforms"].values()) if file}
    specs = {name: parsed.get(file) for name, file in header["platforms"].items()}
    key = record["metadata"]["name"].removeprefix(requirement_record_name(""))
    requirement = Requirement.stored(key, specs, header["tags"], header.get("inferred") is True)
    if requirement is None:
        raise ValueError("its content does not match its name")
    return RequirementRecord(requirement, bool(header["labelled"]))
