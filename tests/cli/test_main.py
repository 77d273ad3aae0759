import contextlib
import os
import pty
import signal
import socket
import subprocess
import sys

import click
import jsonschema
import pytest
import yaml

from compatgate.cli.completion import candidates
from compatgate.cli.main import run
from compatgate.config.load import parse_config
from compatgate.config.model import Configuration
from sandbox.objects import features, needs
from tests.cli.running import EXAMPLES, PROGRAMS, cli

GPU = EXAMPLES / "gpu.yaml"


def kubeconfig(server):
    return {
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": {"token": "hidden-token"}}],
    }


@pytest.fixture
def port():
    """A socket that refuses connections until it is told to listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def test_lint_passes_a_good_spec_from_standard_input():
    result = cli("lint", "-", stdin=needs("AVX2"))
    assert (result.code, result.out) == (0, "<stdin>: ok\n")


def test_lint_names_the_file_line_and_likely_word(write):
    bad = write("bad.yaml", GPU.read_text().replace("matchFeatures", "matchFeature", 1))
    result = cli("lint", bad, GPU)
    assert result.code == 1
    assert result.lines[0].startswith("bad.yaml:8: error: compatibilities[0].rules[0]")
    assert "matchFeatures" in result.lines[0]
    assert result.lines[-1] == f"{GPU}: ok"


def test_warnings_fail_only_a_strict_lint(write):
    doubtful = write("doubtful.yaml", GPU.read_text().replace("nvidia_uvm", "nvidia-uvm"))
    result = cli("lint", doubtful, "-o", "json")
    assert result.code == 0
    assert [finding["severity"] for finding in result.data["files"][0]["findings"]] == ["warning"]
    assert cli("lint", "--strict", doubtful).code == 1


def test_an_unreadable_file_is_an_error_and_the_others_are_still_linted():
    result = cli("lint", "absent.yaml", ".", GPU)
    assert result.code == 2
    assert result.err == "error: absent.yaml: No such file or directory\nerror: .: Is a directory\n"
    assert result.out == f"{GPU}: ok\n"


def test_an_endless_file_is_not_read_to_its_end():
    result = cli("lint", "/dev/zero")
    assert result.code == 1
    assert "1 MiB" in result.out


def test_the_printed_defaults_are_the_default_configuration():
    for output in ("yaml", "json"):
        printed = cli("config", "defaults", "-o", output).out
        assert parse_config(printed) == Configuration()
        assert "onLookupFailure" in printed
        assert cli("config", "check", "-", stdin=printed).code == 0


def test_config_check_says_no_with_the_nearest_valid_name(write):
    result = cli("config", "check", write("c.yaml", "profiles: [{name: a, placment: Auto}]"))
    assert result.code == 1
    assert "profiles[0].placment: unknown field; did you mean placement?" in result.out
    assert cli("config", "check", "c.yaml", "-o", "json").data["valid"] is False
    assert cli("config", "check", "absent.yaml").code == 2


def test_the_schemas_accept_good_files_and_refuse_a_misspelt_key():
    defaults = cli("config", "defaults", "-o", "json").data
    for kind, good in ("spec", yaml.safe_load(GPU.read_text())), ("config", defaults):
        schema = cli("schema", kind).data
        jsonschema.validate(good, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(good | {"verison": "v1"}, schema)


@pytest.mark.parametrize(
    "arguments", [("-o", "yaml", "lint", GPU), ("lint", GPU, "-oyaml"), ("-n", "x", "lint", "-o=yaml", GPU)]
)
def test_flags_are_written_in_any_of_kubectls_ways(arguments):
    assert yaml.safe_load(cli(*arguments).out)["files"][0]["valid"] is True


def test_a_misspelt_command_gets_a_suggestion():
    result = cli("explian")
    assert result.code == 2
    assert "Did you mean 'explain'?" in result.err


@pytest.mark.parametrize("command", [("check", "--spec", GPU), ("explain", "web")])
def test_a_cluster_that_cannot_be_used_is_one_line_and_no_secret(command, write, port):
    down = write("down", kubeconfig(f"http://127.0.0.1:{port.getsockname()[1]}"))
    broken = write("broken", "users: [{token: hidden-token")
    for flags, message in [
        (("--kubeconfig", down), "cannot reach the API server"),
        (("--kubeconfig", down, "--context", "elsewhere"), "elsewhere"),
        (("--kubeconfig", broken), "cannot use broken"),
        (("--kubeconfig", "absent"), "cannot use absent"),
    ]:
        for result in cli(*flags, *command), cli(*command, *flags):
            assert (result.code, result.out) == (2, "")
            assert message in result.err.splitlines()[-1]
            assert "hidden-token" not in result.err


def test_a_bug_is_reported_without_a_traceback(monkeypatch, capsys):
    monkeypatch.setattr("compatgate.cli.commands.lint.lint_file", lambda *_: {}["oops"])
    assert run(["lint", str(GPU)]) == 2
    assert capsys.readouterr().err.startswith("error: unexpected KeyError: 'oops'")


def test_an_interrupt_ends_a_hanging_command_quietly(port):
    port.listen()
    image = f"127.0.0.1:{port.getsockname()[1]}/app"
    process = subprocess.Popen(
        [PROGRAMS / "compatgate", "show", "--plain-http", image],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process:
        assert process.stderr.readline() == f"Looking up {image}...\n"
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 130)


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([PROGRAMS / "compatgate", "lint", GPU], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def on_a_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
    with subprocess.Popen(
        [PROGRAMS / "compatgate", *arguments], stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        shown = b""
        # Linux reports the end of a terminal's output as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize("arguments", [("lint", GPU), ("config", "check", "absent.yaml")])
def test_a_terminal_gets_colour_unless_told_otherwise(arguments):
    coloured = on_a_terminal(*arguments)
    assert on_a_terminal(*arguments, NO_COLOR="1") == click.unstyle(coloured) != coloured


def test_a_terminal_sees_progress(write):
    shown = on_a_terminal("check", "--spec", GPU, "--features", write("node.json", features()))
    assert shown.index("Checking 1 node") < shown.index("0 of 1 node")


def test_kubectl_runs_and_completes_it_as_a_plugin(binaries):
    def kubectl(*arguments):
        environment = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
        return subprocess.run(
            [binaries / "kubectl", *arguments], env=environment, capture_output=True, text=True
        )

    assert kubectl("compatgate", "lint", "-h").stdout.startswith("Usage: kubectl compatgate lint")
    assert kubectl("__complete", "compatgate", "schema", "").stdout.split() == ["spec", "config", ":4"]


def test_bash_completes_with_the_printed_script():
    script = (
        "source <(compatgate completion bash); COMP_WORDS=(compatgate config d); COMP_CWORD=2;"
        '_compatgate_completion compatgate; echo "${COMPREPLY[@]}"'
    )
    environment = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=environment, text=True) == "defaults\n"


def test_completion_leaves_files_to_the_shell():
    assert candidates(["lint", ""]) == [":0"]
    assert candidates(["check", "-o", "j"]) == ["json", ":4"]


def test_offline_commands_and_help_import_nothing_slow(write):
    node = write("node.json", features())
    commands = [
        ["lint", str(GPU)],
        ["check", "--spec", str(GPU), "--features", node],
        ["schema", "spec"],
        ["-h"],
    ]
    program = (
        f"import sys; from compatgate.cli.main import run; codes = [run(c) for c in {commands}];"
        "print(codes, {'kubernetes', 'pydantic', 'requests', 'rich', 'cryptography'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith(
        "[0, 1, 0, 0] set()\n"
    )
