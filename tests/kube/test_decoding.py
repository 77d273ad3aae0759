import json

import orjson
import pytest

from compatgate.kube.decoding import decode

DEEP = b'{"f:a":' * 1100 + b"{}" + b"}" * 1100


@pytest.mark.parametrize(
    "odd", [DEEP, b"[" * 9000 + b"]" * 9000, b'{"f:\xff":{}}'], ids=["maps", "lists", "bytes"]
)
def test_only_the_odd_part_of_the_odd_object_is_lost_and_that_object_is_logged(odd, caplog):
    awkward = {"metadata": {"name": "other"}, "text": '{[\\"' * 500 + "\\"}
    pod = {"metadata": {"namespace": "n", "name": "odd", "managedFields": ["ODD"]}, "spec": {"a": [1]}}
    page = json.dumps({"metadata": {}, "items": [awkward, pod, awkward]}).encode().replace(b'"ODD"', odd)

    before, read, after = decode(page)["items"]

    assert before == after == awkward
    assert read["spec"] == pod["spec"]
    assert orjson.dumps(read)
    assert [record.key for record in caplog.records] == ["n/odd"]


@pytest.mark.parametrize(
    "data", [b"", b"<html>", b"[" * 5000, DEEP[:-1], DEEP + b"}", b'"\\' * 100_000], ids=len
)
def test_what_is_not_json_is_still_refused(data):
    with pytest.raises(orjson.JSONDecodeError):
        decode(data)
