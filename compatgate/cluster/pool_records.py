"""How a pool's record is stored."""

import hashlib
from typing import Final

import orjson

from compatgate.cluster.records import read_blob, read_header, record_body
from compatgate.fleet.samples import PoolKey, PoolRecord, Sample
from compatgate.matching.features import Features, FeatureStore, dump_features
from compatgate.names import RECORD_LABEL
from compatgate.objects import Json, format_time, parse_time

POOL_RECORDS: Final = f"{RECORD_LABEL}=pool"


def pool_record_name(pool: PoolKey) -> str:
    return f"compatgate-pool-{hashlib.sha256(str(pool).encode()).hexdigest()[:32]}"


def pool_record_body(record: PoolRecord) -> Json:
    """Samples mostly share their features, so each feature is stored once and referred to by position."""
    table = {entry: None for sample in record.samples for entry in sample.features.items()}
    positions = {entry: position for position, entry in enumerate(table)}
    content = {
        "features": [dump_features(Features({name: feature})) for name, feature in table],
        "samples": [
            {
                "platform": sample.platform,
                "labels": dict(sorted(sample.labels)),
                "varied": sorted(sample.varied),
                "features": [positions[entry] for entry in sample.features.items()],
            }
            for sample in record.samples
        ],
    }
    pool = record.pool
    header = {"label": pool.label, "pool": pool.name, "lastSeen": format_time(record.last_seen)}
    return record_body("pool", pool_record_name(pool), header, {"samples.json.gz": orjson.dumps(content)})


def read_pool_record(record: Json, store: FeatureStore) -> PoolRecord:
    header, content = read_header(record), orjson.loads(read_blob(record, "samples.json.gz"))
    table = dict(enumerate(map(store.read, content["features"])))
    samples = (
        Sample(
            sample["platform"],
            frozenset(sample["labels"].items()),
            Features(dict(entry for position in sample["features"] for entry in table[position].items())),
            frozenset(sample.get("varied", ())),
        )
        for sample in content["samples"]
    )
    return PoolRecord(
        PoolKey(header["label"], header["pool"]), frozenset(samples), parse_time(header["lastSeen"])
    )
