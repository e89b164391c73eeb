"""Completion: what is offered, and what Tab does in the real shells."""

import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete

from cvo.cli.app import app
from tests.support.waiting import eventually

# The lines of the manual. Then Ctrl-T writes the command line to a file, and clears it.
SHELLS = {
    "bash": (
        ["--norc", "-i"],
        """eval "$(cvo completion bash)"; """
        """bind -x '"\\C-t": echo "$READLINE_LINE" >> lines; READLINE_LINE='""",
    ),
    "zsh": (
        ["-f", "-i"],
        """autoload -U compinit; compinit -uD; eval "$(cvo completion zsh)"; """
        """note() { echo "$BUFFER" >> lines; BUFFER= }; zle -N note; bindkey '^T' note""",
    ),
    "fish": (
        ["--no-config", "-i"],
        "cvo completion fish | source; bind \\ct 'commandline >> lines; commandline \"\"'",
    ),
}
TYPED_AND_COMPLETED = {
    "cvo unin": "cvo uninstall",
    "cvo plan --payl": "cvo plan --payload",
    "cvo plan --payload my-rel": "cvo plan --payload my-release",
    "cvo plan -o js": "cvo plan -o json",
}


def offered(line):
    *words, typed = line.split(" ")
    return ShellComplete(app, {}, "cvo", "_CVO_COMPLETE").get_completions(words, typed)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("re", "resume report release"),
        ("--v", "--version"),
        ("release ", "new push sign"),
        ("cluster ", "up load down"),
        ("apply --wait", "--wait-for"),
        ("apply --dry", ""),
        ("apply --timeout nonsense --payload a --payload b --wait-for ", "workloads all"),
        ("cluster up --provider ", "local kind"),
        ("cluster up --kubernetes 1.2", "1.29"),
        ("test --cluster k", "kind"),
        ("completion ", "bash zsh fish"),
    ],
)
def test_commands_flags_and_choices_are_offered(line, words):
    assert [item.value for item in offered(line)] == words.split()


def test_the_clusters_that_exist_are_offered(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert offered("cluster down --name ") == []
    for name in ("one", "other", "two"):
        (tmp_path / "cvo/clusters" / name).mkdir(parents=True)
    assert [item.value for item in offered("cluster down --name o")] == ["one", "other"]


def parameters(group):
    for name in group.commands:
        command = group.get_command(click.Context(group), name)
        yield from parameters(command) if isinstance(command, click.Group) else command.params


def test_whatever_the_help_calls_a_path_is_completed_as_one():
    paths = [p for p in parameters(app) if re.match("PATH|FILE|DIR|SOURCE|ARCHIVE|OLD", p.metavar or "")]
    assert len(paths) > 40
    for parameter in paths:
        (item,) = parameter.shell_complete(click.Context(app), "a")
        assert item.type in ("file", "dir"), parameter.opts


def test_completing_a_command_s_name_loads_no_command():
    result = subprocess.run(
        [sys.executable, "-v", "-m", "cvo"],
        env=os.environ | {"_CVO_COMPLETE": "bash_complete", "COMP_WORDS": "cvo ", "COMP_CWORD": "1"},
        capture_output=True,
        text=True,
    )
    assert "plain,apply" in result.stdout
    assert "cvo.cli.app" in result.stderr and "cvo.cli.commands." not in result.stderr


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_the_real_shell(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not on PATH")
    flags, setup = SHELLS[shell]
    cases = TYPED_AND_COMPLETED | (
        {"cvo plan --output=js": "cvo plan --output=json"} if shell == "zsh" else {}
    )
    (tmp_path / "my-release").mkdir()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    keyboard, terminal = pty.openpty()
    os.set_blocking(keyboard, False)
    screen = bytearray()

    def lines(count):
        with suppress(BlockingIOError):  # The shell stops if nobody reads what it draws.
            screen.extend(os.read(keyboard, 65536))
        written = (tmp_path / "lines").read_text().splitlines() if (tmp_path / "lines").exists() else []
        return len(written) == count and written

    with subprocess.Popen(
        [shell, *flags],
        cwd=tmp_path,
        env={"PATH": path, "HOME": str(tmp_path), "TERM": "dumb"},
        preexec_fn=lambda: os.login_tty(terminal),
    ) as process:
        try:
            os.write(keyboard, f"{setup}; echo ready > lines\n".encode())
            eventually(lambda: lines(1), screen.decode)
            os.write(keyboard, "".join(f"{typed}\t\x14" for typed in cases).encode())
            _, *completed = eventually(lambda: lines(1 + len(cases)), screen.decode)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert [line.rstrip("/ ") for line in completed] == list(cases.values())
