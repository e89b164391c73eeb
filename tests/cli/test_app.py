"""What holds for the command line as a whole: help, start-up, usage errors and Ctrl-C."""

import json
import signal
import socket
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from cvo import __version__
from cvo.cli.app import app
from cvo.cli.options.parse_values import pairs
from cvo.errors import CvoError
from tests.support.manifests import config_map, write_files, write_release

HEAVY = {"asyncio", "aiohttp", "yaml", "rich", "pydantic", "kubernetes"}
LIST_IMPORTS = """
import sys
from cvo.cli.app import app

app(sys.argv[1:], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


def invoke(*words):
    return CliRunner().invoke(app, words, prog_name="cvo", catch_exceptions=False)


def heavy_imports(line, cwd=None):
    command = [sys.executable, "-c", LIST_IMPORTS, *line.split()]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)
    return HEAVY & set(result.stderr.split())


@pytest.mark.parametrize("line", ["--help", "release --help"])
def test_listing_the_commands_imports_nothing_heavy(line):
    assert not heavy_imports(line)


@pytest.mark.parametrize(
    "line", ["plan --payload r", "lint --payload r", "release new a=m --version 1.0.0 --to out"]
)
def test_a_command_that_needs_no_cluster_imports_no_http_client(tmp_path, line):
    write_release(tmp_path / "r", "1.0.0", {"10_a": config_map("c")})
    write_files(tmp_path / "m", {"c.yaml": json.dumps(config_map("c"))})
    assert heavy_imports(line, tmp_path) == {"yaml"}


@pytest.mark.parametrize("group", [app, app.commands["release"]], ids=["cvo", "release"])
def test_a_listed_summary_is_the_command_s_own(group):
    for name, listed in group.commands.items():
        command = group.get_command(click.Context(group), name)
        assert (command.name, command.get_short_help_str(200)) == (name, listed.help)


def test_help_keeps_the_order_of_commands_and_shows_defaults():
    commands = invoke("-h").stdout.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in commands[:3]] == ["apply", "start", "upgrade"]
    text = " ".join(invoke("apply", "-h").stdout.split())
    assert "--output [text|json]" in text and "[default: text]" in text and "[default: 30m]" in text


def test_the_version_is_one_line():
    assert invoke("--version").stdout == f"cvo {__version__}\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "Commands:"),
        ("cluster", "Commands:"),
        ("aply", "No such command"),
        ("apply", "Missing option '--payload'"),
        ("apply --payload p --workers 0", "Invalid value for '--workers'"),
        ("plan --payload p -o yaml", "is not one of 'text', 'json', 'dot'"),
        ("test --scale nan", "Invalid value for '--scale'"),
    ],
)
def test_a_usage_error_exits_2(words, said):
    result = invoke(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


@pytest.mark.parametrize(("command", "flag"), [("apply", "--timeout"), ("start", "--update-service")])
def test_a_bad_flag_is_reported_before_the_payload_is_sought(command, flag):
    with pytest.raises(CvoError, match=flag):
        invoke(command, "--payload", "", flag, "bad")


@pytest.mark.parametrize(("command", "code", "said"), [("plan", 130, ""), ("apply", 1, "error: interrupted")])
def test_ctrl_c_exits_130_unless_the_command_has_more_to_say(command, code, said):
    with socket.create_server(("127.0.0.1", 0)) as silent_registry:
        silent_registry.settimeout(30)
        image = f"oci://127.0.0.1:{silent_registry.getsockname()[1]}/a:1"
        process = subprocess.Popen(
            [sys.executable, "-m", "cvo", command, "--payload", image],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A test run that was started in the background ignores SIGINT, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        with silent_registry.accept()[0]:
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate(timeout=30)
    assert (process.returncode, output.partition("\n")[0]) == (code, said)


def test_applying_does_not_import_the_display():
    assert heavy_imports("apply --help") == {"asyncio", "aiohttp", "yaml"}


def test_a_dry_run_is_pointed_to_diff():
    with pytest.raises(CvoError) as caught:
        invoke("apply", "--payload", "p", "--dry-run")
    assert "cvo diff" in caught.value.advice


@pytest.mark.parametrize("command", ["report", "gather"])
def test_a_format_is_not_taken_for_a_file_s_name(command):
    result = invoke(command, "-o", "json")
    assert (result.exit_code, "names a file" in result.stderr) == (2, True)


def test_a_forgotten_scheme_is_pointed_out():
    with pytest.raises(CvoError) as caught:
        invoke("plan", "--payload", "registry.invalid:5000/shop/release:1.0.0")
    assert "oci://registry.invalid:5000/shop/release:1.0.0" in caught.value.advice


def commands_of(group, words=()):
    for name in group.commands:
        command = group.get_command(click.Context(group), name)
        is_group = isinstance(command, click.Group)
        yield from commands_of(command, (*words, name)) if is_group else [((*words, name), command)]


@pytest.mark.parametrize(
    "flag",
    ["--payload", "-n", "--profile", "--exclude", "--feature-set", "--feature-gates", "--capabilities"],
)
def test_a_flag_that_chooses_what_is_applied_is_refused_twice_by_every_command(flag):
    having = [words for words, command in commands_of(app) if any(flag in p.opts for p in command.params)]
    assert having
    for words in having:
        result = invoke(*words, flag, "base", flag, "prod")
        assert (result.exit_code, "may be given only once" in result.stderr) == (2, True), words


def test_other_flags_may_be_repeated(tmp_path):
    write_release(tmp_path, "1.0.0", {"10_a": [config_map("a"), config_map("b")]})
    twice = ["--unmanaged=configmap/default/a", "--unmanaged=configmap/default/b", "-o", "text", "-o", "json"]
    assert json.loads(invoke("plan", f"--payload={tmp_path}", *twice).stdout)["nodes"]


def test_one_name_may_not_have_two_values():
    assert pairs("--image", ["a=1", "a=1"]) == {"a": "1"}
    with pytest.raises(CvoError, match='--image gives "a" two values'):
        pairs("--image", ["a=1", "a=2"])


def test_a_push_warns_of_a_manifest_that_the_image_will_lack(tmp_path):
    write_files(tmp_path, {"a.json": json.dumps(config_map("a")), "sub/b.json": json.dumps(config_map("b"))})
    words = ["release", "push", "--payload", str(tmp_path), "--to", "127.0.0.1:1/a:1"]
    result = CliRunner().invoke(app, words)
    assert "sub/b.json looks like a manifest, and is not read" in result.stderr
    assert "has no release-metadata" in str(result.exception)  # So no registry was asked.
