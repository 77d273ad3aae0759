"""The example specs, and the page on writing specs."""

import re
import shlex

import pytest

from compatgate.spec.template.functions import FUNCTIONS
from tests.cli.running import EXAMPLES, ROOT, cli

PAGE = (ROOT / "docs" / "specs.md").read_text()
FITTING = {
    "avx512-with-fallback.yaml": {"gpu-1": 100, "edge-1": 10},
    "avx512.yaml": {"gpu-1": 0},
    "cuda.yaml": {"gpu-1": 0},
    "x86-64-v3.yaml": {"gpu-1": 0, "edge-1": 0},
    "gpu.yaml": {"gpu-1": 0},
    "dpdk.yaml": {"edge-1": 0},
    "ebpf-agent.yaml": {"gpu-1": 0, "edge-1": 0},
}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("path", sorted(EXAMPLES.iterdir()), ids=lambda path: path.name)
def test_an_example_is_clean_and_fits_the_nodes_that_it_should(path):
    (linted,) = cli("lint", path, "-o", "json").data["files"]
    expected = {"only compatgate knows gpu.nvidia"} if path.name == "cuda.yaml" else set()
    assert {finding["message"].partition(";")[0] for finding in linted["findings"]} == expected
    nodes = cli("check", "--spec", path, "--features", ROOT / "examples" / "node-features.yaml", "-o", "json")
    assert {n["name"]: n["weight"] for n in nodes.data["nodes"] if n["compatible"]} == FITTING[path.name]


def test_the_commands_on_the_page_print_what_it_shows(tmp_path, write):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    names = {write(text.split()[1], text) for text in blocks("yaml")}
    used = set()
    for session in re.split(r"^\$ compatgate ", "".join(blocks("console")), flags=re.MULTILINE)[1:]:
        command, _, shown = session.partition("\n")
        assert cli(*shlex.split(command)).out == shown
        used.update(command.split())
    assert names
    assert names <= used


def test_the_page_lists_every_function_that_is_not_built_into_go():
    table = PAGE.partition("| For | Functions |")[2].partition("\n\n")[0]
    listed = " ".join(re.findall(r"`(.*)`", table)).split()
    built_in = "and or not len index slice eq ne lt le gt ge print printf println html js urlquery call"
    assert sorted([*listed, *built_in.split()]) == sorted(FUNCTIONS)


@pytest.mark.parametrize(
    ("feature", "module", "code"),
    [("loadedmodule", "vfio_pci", 0), ("enabledmodule", "vfio-pci", 0), ("enabledmodule", "ixgbe", 1)],
)
def test_dpdk_takes_vfio_loaded_or_built_in(feature, module, code, write):
    nic = {"vendor": "8086", "class": "0200", "sriov_totalvfs": "8"}
    node = {
        "flags": {f"kernel.{feature}": {"elements": {module: {}}}},
        "attributes": {"memory.hugepages": {"elements": {"enabled": "true"}}},
        "instances": {"pci.device": {"elements": [{"attributes": nic}]}},
    }
    assert cli("check", "--spec", EXAMPLES / "dpdk.yaml", "--features", write("n.json", node)).code == code
