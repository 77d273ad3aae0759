"""What keeps a run from changing the machine."""

import os
from pathlib import Path

import pytest

from sandbox.helm import CHECKOUT
from sandbox.processes import run


@pytest.mark.parametrize(
    "path", ["/etc", CHECKOUT, "/sys", "/proc/sys/kernel/hostname", "/proc/sys/vm/swappiness"]
)
def test_the_machines_files_and_settings_are_read_only(path):
    assert os.statvfs(path).f_flag & os.ST_RDONLY


def test_every_cgroup_is_read_only():
    options = run(["findmnt", "--noheadings", "--output=VFS-OPTIONS", "--types=cgroup,cgroup2"]).split()
    assert {each.partition(",")[0] for each in options} == {"ro"}


def test_there_is_no_route_out_and_no_process_of_the_machine_is_in_sight():
    assert run(["ip", "route", "show", "default"]) == ""
    assert "enter.sh" in Path("/proc/1/cmdline").read_text()
