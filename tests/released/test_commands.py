"""The released commands and flags, as commands.yaml lists them. More may come; none may go or change."""

import json
from pathlib import Path

import click
import pytest
import yaml

from cvo.cli.app import app
from tests.support.manifests import config_map, operator, write_files, write_release
from tests.support.runs import cvo

RELEASED = yaml.safe_load(Path(__file__).with_name("commands.yaml").read_text())
UNLESS_LISTED = {"default": None, "env": None, "required": False, "repeats": False}


def context_of(words):
    context = click.Context(app, **app.context_settings)
    for word in words.split()[1:]:
        assert word in context.command.list_commands(context)
        command = context.command.get_command(context, word)
        context = click.Context(command, context, **command.context_settings)
    return context


def parameters_of(context):
    """Options by each of their names, and arguments by their place."""
    parameters = context.command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    options = {name: each for each in parameters if each not in arguments for name in each.opts}
    return options | {f"argument {place}": each for place, each in enumerate(arguments, 1)}


def describe(parameter, context):
    info, is_flag = parameter.to_info_dict(), getattr(parameter, "is_flag", False)
    default = info["default"]() if callable(info["default"]) else info["default"]
    if default in (None, (), []) or (is_flag and default is False):
        default = None
    elif not isinstance(default, int | float):
        default = str(default)
    choices = getattr(parameter.type, "choices", ())
    return {
        "takes": "nothing" if is_flag else "value",
        "also": parameter.opts + parameter.secondary_opts,
        "choices": [parameter.type.normalize_choice(choice, context) for choice in choices],
        "default": default,
        "env": parameter.envvar,
        "required": parameter.required,
        "repeats": parameter.multiple or parameter.nargs == -1,
    }


@pytest.mark.parametrize("words", RELEASED)
def test_a_command_keeps_its_flags_and_arguments(words):
    context = context_of(words)
    parameters = parameters_of(context)
    assert {"-h", "--help", *RELEASED[words]} <= parameters.keys()
    for name, released in RELEASED[words].items():
        found, wanted = describe(parameters[name], context), UNLESS_LISTED | released
        for may_grow in ("also", "choices"):
            assert set(wanted.pop(may_grow, ())) <= set(found.pop(may_grow)), name
        assert found == wanted, name


@pytest.mark.parametrize("words", RELEASED)
def test_a_command_requires_nothing_new(words):
    required = [each for each in parameters_of(context_of(words)).items() if each[1].required]
    released = [parameter for name, parameter in required if name in RELEASED[words]]
    assert [name for name, parameter in required if parameter not in released] == []


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("--version", 0),
        ("--help", 0),
        ("plan --payload good", 0),
        ("lint --payload good", 0),
        ("lint --payload doubtful", 0),
        ("lint --payload doubtful --strict", 1),
        ("lint --payload hanging", 1),
        ("no-such-command", 2),
        ("plan", 2),
        ("plan --payload good --no-such-flag", 2),
        ("plan --payload absent", 2),
        ("plan --payload broken", 2),
        ("lint --payload broken", 2),
        ("apply --payload good", 2),
        ("start --payload good --listen=", 2),
        ("diff --payload good", 2),
        ("status", 2),
        ("history", 2),
        ("explain", 2),
        ("upgrade", 2),
        ("gather", 2),
        ("report --from absent", 2),
        ("test", 2),
    ],
)
def test_with_no_cluster_a_command_exits_as_released(tmp_path, line, code):
    write_release(tmp_path / "good", "1.0.0", {"10_a": config_map("c")})
    write_release(tmp_path / "doubtful", "1.0.0", {"10_a": config_map("c"), "20_b": config_map("c")})
    write_release(tmp_path / "hanging", "1.0.0", {"10_a": operator("a", None)})
    write_files(tmp_path / "broken", {"1.json": json.dumps(config_map("c")), "2.yaml": "kind: [\n"})
    nowhere = {"KUBECONFIG": str(tmp_path / "none"), "KUBERNETES_SERVICE_HOST": ""}
    result = cvo(*line.split(), cwd=tmp_path, env=nowhere)
    assert (result.returncode, "Traceback" in result.stderr) == (code, False), result.stderr
