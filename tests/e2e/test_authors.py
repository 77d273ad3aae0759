"""What an image's author asks of a cluster in CI."""

from sandbox.objects import features, needs
from tests.cli.running import cli


def test_a_name_is_found_and_a_release_is_gated_on_the_clusters_nodes(sandbox, fleet, push):
    fleet.add("new", features("AVX2", "FMA3"), {"pool": "new"})
    fleet.add("old", features("AVX2"))
    cluster = "--kubeconfig", sandbox.plane.kubeconfig
    assert cli("features", "fma", *cluster).lines[1:] == ["cpu.cpuid FMA3 1/2"]

    check = "check", push(needs("FMA3")), "--require-artifact", *cluster
    assert [cli(*check, *flags).code for flags in [(), ("--all-nodes",), ("--all-nodes", "-lpool=new")]] == [
        0,
        1,
        0,
    ]
    sandbox.kubectl("cordon", "new")
    result = cli(*check)
    assert result.code == 1
    assert "Cordoned, and so not counted: new." in result.err
