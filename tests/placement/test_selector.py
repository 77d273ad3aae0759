import pytest

from compatgate.placement.selector import parse_selector, selects

LABELS = {"a": {"pool": "gpu", "example.com/cores": "8"}, "b": {"pool": "cpu"}, "c": {"pool": ""}, "d": {}}
SELECTED = {
    "": "abcd",
    "pool=gpu": "a",
    " pool == gpu ": "a",
    "pool=": "c",
    "pool!=gpu": "bcd",
    "pool in (gpu, cpu)": "ab",
    "pool notin (gpu),pool": "bc",
    "!pool": "d",
    "example.com/cores>4, pool": "a",
    "example.com/cores<4": "",
}


@pytest.mark.parametrize(("text", "names"), SELECTED.items())
def test_a_selector_chooses_by_labels(text, names):
    assert "".join(name for name in LABELS if selects(parse_selector(text), LABELS[name])) == names


@pytest.mark.parametrize(
    "text", ["=gpu", "pool=a b", "pool in gpu", "pool in (a", "pool,", "pool>x", "!a=b", "a:b"]
)
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(ValueError, match="expected KEY=VALUE"):
        parse_selector(text)
