import re

from tests.cli.running import ROOT
from tests.compatibility.surface import declared_names, missing


def test_no_name_or_default_of_the_release_is_gone():
    assert missing("declared.txt", declared_names()) == []


def test_the_example_of_the_python_api_holds():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.DOTALL)
    assert "assert" in example
    exec(example, {})
