"""YAML is read as Kubernetes reads it."""

import json
import subprocess

import pytest

from cvo.payload.errors import LineError
from cvo.payload.yaml_documents import decode
from cvo.testenv.binaries import find_programs

SCALARS = """= 2024-01-01 2024-01-01T00:00:00Z 1:30 1e3 1E+3 12e03 1e999
y n Y yes No on OFF tRUE ~ null Null nULL
0o644 0644 0999 08 0x1F 0b101 -0b11 1_000 _1 +1 -0 1.10 1. .5 -.5 +.5e1 1.2.3 0x 1e 9223372036854775807
123456789012345678901234567890 0.1e-7 <<""".split()  # noqa: SIM905
STRUCTURES = [
    "{a: 1, a: 2}",
    "{1: a, on: b, 1.5: c, 0x10: d}",
    "{base: &b {x: 1, z: 1}, one: {<<: *b, x: 2}, two: {x: 2, <<: *b}, three: {<<: [{x: 3}, *b]}}",
    "[!!str 1, !!int '2', !!float '3', !!binary aGk=, !custom 4, '', \"\\x41\\u00e9\"]",
    "|\n    no final newline",
]


def read(text):
    return [item if isinstance(item, LineError) else item.value for item in decode(text)]


def test_values_are_those_that_kubectl_reads():
    lines = "".join(f"\n  - {value}" for value in SCALARS + STRUCTURES)
    text = f"apiVersion: example.com/v1\nkind: Sample\nmetadata: {{name: a}}\nvalues:{lines}"
    kubectl = [find_programs() / "kubectl", "label", "--local", "-f", "-", "a=b", "-o", "json"]
    theirs = json.loads(
        subprocess.run(kubectl, input=text, capture_output=True, text=True, check=True).stdout
    )
    (ours,) = read(text + "\n")
    for source, mine, wanted in zip(SCALARS + STRUCTURES, ours["values"], theirs["values"], strict=True):
        assert (mine, type(mine)) == (wanted, type(wanted)), source


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("---\n# only a comment\n---\nnull\n--- # fine\na: 1\n---\n", [{"a": 1}]),
        ('{"a": 1}\n{"b":\t2}', [{"a": 1}, {"b": 2}]),
        ("{a: 1}\n---\n{b: 2}\n", [{"a": 1}, {"b": 2}]),
        ("a: |\n  ---\n  b\n", [{"a": "---\nb\n"}]),
    ],
)
def test_documents_are_split(text, values):
    assert read(text) == values


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\n--- b: 2\n", 2, "only a comment may follow"),
        ("a: 1\n---\nb: 1\n\tc: 2\n", 4, "invalid YAML"),
        ('{"a": 1,\n"b": [}\n', 2, "invalid JSON"),
        ("a: 1\nb: .inf\n", 2, "quote it"),
        ("a: &x [*x]\n", 1, "no finished anchor"),
        ("a: 1\nb: \x00\n", 2, "invalid YAML"),
        ("a: " + "[" * 999 + "]" * 999 + "\n", 1, "nested more than"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            8,
            "aliases expand",
        ),
    ],
    ids=range(8),
)
def test_a_fault_has_its_line(text, line, words):
    (error,) = (item for item in read(text) if isinstance(item, LineError))
    assert (error.line, words in str(error)) == (line, True)
