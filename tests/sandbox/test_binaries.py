import platform

import pytest

from sandbox.binaries import KUBERNETES_VARIABLE, OWN_FOLDER_VARIABLE, PROGRAMS, ensure_binaries
from sandbox.errors import SandboxError


def test_a_folder_of_the_users_own_must_hold_every_program(tmp_path, monkeypatch):
    monkeypatch.setenv(OWN_FOLDER_VARIABLE, str(tmp_path))
    for name in PROGRAMS:
        (tmp_path / name).touch(mode=0o755)
    assert ensure_binaries() == tmp_path

    (tmp_path / "etcd").unlink()
    (tmp_path / "oras").chmod(0o644)
    with pytest.raises(SandboxError, match=r"which lacks etcd, oras$"):
        ensure_binaries()


def test_a_version_that_is_not_pinned_is_told_which_are(monkeypatch):
    monkeypatch.delenv(OWN_FOLDER_VARIABLE, raising=False)
    monkeypatch.setenv(KUBERNETES_VARIABLE, "1.3")

    with pytest.raises(SandboxError, match=r"is '1\.3', but must be 1\.34 or 1\.30"):
        ensure_binaries()


def test_another_platform_is_told_what_to_provide(monkeypatch):
    monkeypatch.delenv(OWN_FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")

    with pytest.raises(SandboxError, match=f"aarch64.*{OWN_FOLDER_VARIABLE}.*kube-apiserver"):
        ensure_binaries()
