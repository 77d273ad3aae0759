import json
import os
import shutil

import pytest
from kubernetes.config import incluster_config

from compatgate.kube.client import Client
from compatgate.kube.connection import Connection
from compatgate.kube.errors import BadKubeconfig
from compatgate.kube.resources import NAMESPACES


def test_in_a_pod_a_rotated_token_is_read_as_soon_as_the_old_one_is_refused(
    control_plane, tmp_path, monkeypatch
):
    host, port = control_plane.url.removeprefix("https://").split(":")
    token = tmp_path / "token"
    token.write_text("expired")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(control_plane.ca))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    for name, value in {
        "HOME": str(tmp_path),
        "KUBERNETES_SERVICE_HOST": host,
        "KUBERNETES_SERVICE_PORT": port,
    }.items():
        monkeypatch.setenv(name, value)

    client = Client.connect()
    token.write_text(control_plane.token)

    assert client.get(NAMESPACES, "default")["kind"] == "Namespace"


def kubeconfig(folder, name, server="https://127.0.0.1:1", user=None, current=True, **cluster):
    document = {
        "current-context": name if current else "",
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
        "clusters": [{"name": name, "cluster": {"server": server, **cluster}}],
        "users": [{"name": name, "user": user or {"token": name}}],
    }
    (folder / name).write_text(json.dumps(document))
    return str(folder / name)


@pytest.mark.parametrize(
    ("files", "chosen"),
    [("staging prod", "staging"), ("prod staging", "prod"), ("absent empty idle prod staging", "prod")],
)
def test_of_several_files_the_first_with_a_current_context_wins(tmp_path, monkeypatch, files, chosen):
    kubeconfig(tmp_path, "staging", "https://127.0.0.1:1")
    kubeconfig(tmp_path, "prod", "https://127.0.0.1:2")
    kubeconfig(tmp_path, "idle", current=False)
    (tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in files.split()))

    connection = Connection()

    assert connection.host == {"staging": "https://127.0.0.1:1", "prod": "https://127.0.0.1:2"}[chosen]
    assert connection.default_namespace() == chosen
    assert connection.identity() == [("Authorization", f"Bearer {chosen}")]


def test_reading_credentials_again_never_changes_the_cluster(tmp_path, monkeypatch):
    files = [kubeconfig(tmp_path, "staging"), kubeconfig(tmp_path, "prod", "https://127.0.0.1:2")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    connection = Connection()

    kubeconfig(tmp_path, "staging", current=False)
    connection.reload()

    assert connection.host == "https://127.0.0.1:1"


def who(control_plane, tmp_path, user):
    shutil.copy(control_plane.ca, tmp_path / "ca.crt")
    file = kubeconfig(tmp_path, "config", control_plane.url, user, **{"certificate-authority": "ca.crt"})
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return Client.connect(file).request("POST", path, {})["status"]["userInfo"]


def test_a_user_with_as_is_impersonated(control_plane, tmp_path):
    user = {"token": control_plane.token, "as": "dev", "as-uid": "7", "as-groups": ["a", "b"]}

    seen = who(control_plane, tmp_path, user | {"as-user-extra": {"example.com/team": ["x", "y"]}})

    assert (seen["username"], seen["uid"], seen["groups"][:2]) == ("dev", "7", ["a", "b"])
    assert seen["extra"] == {"example.com/team": ["x", "y"]}


def plugin(folder, script, **fields):
    if script is not None:
        (folder / "login").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "login").chmod(0o700)
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", **fields}}


def test_a_plugins_prompt_is_shown_and_its_token_used(control_plane, tmp_path, capfd):
    script = """echo "Open this link" >&2; printf '{"status": {"token": "%s"}}' "$TOKEN" """
    user = plugin(tmp_path, script, env=[{"name": "TOKEN", "value": control_plane.token}])

    assert "system:masters" in who(control_plane, tmp_path, user)["groups"]
    assert "Open this link" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("script", "fields", "message"),
    [
        ("exit 3", {}, "failed with exit code 3"),
        (None, {"installHint": "Get it from IT"}, "is not installed. Get it from IT"),
        (None, {"command": __file__}, "is not executable"),
        ("echo secret", {}, "did not print an ExecCredential"),
        ("""echo '{"status": {}}'""", {}, "gave no token"),
        ("true", {"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
def test_a_plugin_that_gives_no_credential_stops_the_program(tmp_path, script, fields, message):
    file = kubeconfig(tmp_path, "config", user=plugin(tmp_path, script, **fields))

    with pytest.raises(BadKubeconfig, match=message):
        Connection(file)
