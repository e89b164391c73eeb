"""What holds for the command line as a whole: help, start-up, usage errors and Ctrl-C."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from cvo import __version__
from cvo.cli.app import app
from cvo.cli.startup import import_http
from cvo.errors import CvoError
from cvo.payload.options import LoadOptions

HEAVY = {"asyncio", "aiohttp", "yaml", "rich", "pydantic", "kubernetes"}
EVERY_HELP = """
import sys
from cvo.cli.app import app

def show(command, *words):
    app([*words, "--help"], standalone_mode=False)
    for name, child in getattr(command, "commands", {}).items():
        show(child, *words, name)

show(app)
print(*sys.modules, file=sys.stderr)
"""


def invoke(*words):
    return CliRunner().invoke(app, words, prog_name="cvo", catch_exceptions=False)


def test_help_imports_nothing_heavy():
    result = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True, check=True)
    assert "release sign [OPTIONS] IMAGE" in result.stdout
    assert not HEAVY & set(result.stderr.split())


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


def test_ctrl_c_exits_130_unless_the_command_has_more_to_say(monkeypatch):
    def interrupt(_choices):
        raise KeyboardInterrupt

    monkeypatch.setattr(LoadOptions, "load", interrupt)
    result = invoke("plan", "--payload", "p")
    assert (result.exit_code, result.output) == (130, "")
    with pytest.raises(CvoError, match="interrupted"):
        invoke("apply", "--payload", "p")


@pytest.mark.parametrize("setting", [None, "/some/bundle.pem"])
def test_start_up_leaves_the_trusted_authorities_as_they_were_set(monkeypatch, setting):
    monkeypatch.setenv("SSL_CERT_FILE", setting) if setting else monkeypatch.delenv("SSL_CERT_FILE", False)
    import_http()
    assert os.environ.get("SSL_CERT_FILE") == setting


def test_applying_imports_neither_the_official_client_nor_the_display():
    code = "import sys, cvo.cli.app, cvo.cli.render.progress, cvo.engine.rollout; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert HEAVY & set(modules.split()) == {"asyncio", "aiohttp", "yaml"}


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
