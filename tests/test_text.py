import pytest

from compatgate.text import closest, decoded, int64


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("0", 0),
        ("+007", 7),
        ("0" * 5000 + "1", 1),
        ("-9223372036854775808", -(2**63)),
        ("9223372036854775807", 2**63 - 1),
        *((bad, None) for bad in (None, "", "-", "9223372036854775808", "9" * 5000, "1_0", " 1", "1\n", "٣")),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_integers_are_read_as_go_reads_them(text, number):
    assert int64(text) == number


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_text_is_the_same_in_each_encoding_that_yaml_allows(encoding, mark):
    assert decoded(f"{mark}name: café".encode(encoding)) == "name: café"


def test_a_mistyped_word_leads_to_the_name_in_its_own_case():
    assert closest("nodenme", ["nodeName", "workers"]) == "nodeName"
    assert closest("zebra", ["nodeName", "workers"]) is None
