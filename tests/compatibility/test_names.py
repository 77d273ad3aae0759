import ast
import re
from collections import defaultdict

from tests.cli.running import ROOT
from tests.compatibility.surface import declared_names, missing


def test_no_name_or_default_of_the_release_is_gone():
    assert missing("declared.txt", declared_names()) == []


def test_the_example_of_the_python_api_holds():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.DOTALL)
    assert "assert" in example
    exec(example, {})


def test_no_two_public_classes_share_a_name():
    homes = defaultdict(list)
    for package in ("compatgate", "webhook", "controller", "certs"):
        for path in (ROOT / package).rglob("*.py"):
            for statement in ast.parse(path.read_bytes()).body:
                if isinstance(statement, ast.ClassDef) and not statement.name.startswith("_"):
                    homes[statement.name].append(str(path.relative_to(ROOT)))
    assert "Spec" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
