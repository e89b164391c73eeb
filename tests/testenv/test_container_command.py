import sys
from pathlib import Path

import pytest

from cvo.errors import UsageError
from cvo.testenv.binaries import find_programs
from cvo.testenv.container_command import arguments, expand, parse_runs, pattern_for, program_name, relocate


@pytest.mark.parametrize(
    ("mine", "command", "args", "expected"),
    [
        ("./op", "", "--a b", "--a b"),
        ("./op start", "op start", "--config=/c -v=2", "--config=/c -v=2"),
        ("./op start", "op start --namespace ns", "", "--namespace ns"),
        ("python op.py", "python3 -u /app/op.py", "run", "run"),
        ("./op --listen=:1", "", "--listen=:8443 --b", "--b"),
        ("./op --listen :1", "", "--a --listen :8443 run", "--a run"),
        ("./op --verbose", "", "--verbose run", "run"),
    ],
)
def test_what_follows_the_user_s_command(mine, command, args, expected):
    assert arguments(mine.split(), {"command": command.split(), "args": args.split()}) == expected.split()


def test_a_go_program_is_called_what_its_container_calls_it():
    container = {"command": ["the-operator", "start"]}
    assert program_name(str(find_programs() / "etcd"), container) == "the-operator"
    assert program_name(sys.executable, container) == sys.executable


def test_variables_expand_as_on_a_kubelet():
    assert expand("$(A) $$(A) $(B) $A", {"A": "1"}) == "1 $(A) $(B) $A"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--config=/etc/op/c.yaml", "--config=/r/etc/op/c.yaml"),
        ("/etc/op:/etc/op/b", "/r/etc/op:/r/etc/op/b"),
        ("file:///etc/op/c", "file:///r/etc/op/c"),
        ("/etc/operator /usr/etc/op https://h/etc/op", "/etc/operator /usr/etc/op https://h/etc/op"),
    ],
)
def test_only_whole_mount_paths_move(text, expected):
    assert relocate(text, ["/etc/op"], Path("/r")) == expected


@pytest.mark.parametrize(
    ("image", "pattern"),
    [
        ("h:5000/a:1", "h:5000/a:1"),
        ("h:5000/a:2", "h:5000/a"),
        ("h:5000/a:2@sha256:0", "h:5000/a"),
        ("h:5000/ab", None),
    ],
)
def test_the_closest_pattern_wins(image, pattern):
    assert pattern_for({"h:5000/a": [], "h:5000/a:1": []}, {"image": image}) == pattern


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["sh"], "must read IMAGE=COMMAND"),
        (["a=no-such-program"], "not an executable"),
        (["a=sh '"], "unclosed quote"),
        (["a=sh", "a=sh"], "twice"),
    ],
)
def test_a_bad_mapping_is_an_error(texts, words):
    with pytest.raises(UsageError, match=words):
        parse_runs(texts)
