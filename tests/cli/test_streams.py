"""A closed or full stream, or too little memory, gives a clear error or success."""

import errno
import json
import os
import shlex
import subprocess

import pytest

from cvo.cli.app import _for_the_user
from tests.support.manifests import config_map, widget, write_files, write_release
from tests.support.runs import CVO

FULL = "error: cannot write to standard output: No space left on device\n"


def shell(line, before="", **options):
    command = ["sh", "-c", f"{before}exec {shlex.join(CVO)} {line}"]
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)
    return result.returncode, result.stderr


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("plan --payload . >&- <&-", (0, "")),
        ("plan --payload . >/dev/full", (1, FULL)),
        ("--help >/dev/full", (1, FULL)),
        ("absent 2>/dev/full", (2, "")),
    ],
)
def test_a_stream_that_takes_nothing(tmp_path, line, wanted):
    assert shell(line, cwd=write_release(tmp_path, "1.0.0", {"10_a": config_map("c")})) == wanted


def test_a_reader_that_has_gone_is_not_mentioned():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert shell("--help", stdout=pipe) == (1, "")


@pytest.mark.parametrize("streams", [">&- 2>&-", "-o json >/dev/full 2>/dev/full"])
def test_an_update_goes_on_without_its_output(cluster, ns, streams):
    release = cluster.release("1.0.0", {"10_a": config_map("c", ns)})
    assert shell(f"apply --payload {release} --kubeconfig {cluster.kubeconfig} {streams}") == (0, "")
    assert cluster.history() == [("1.0.0", "Completed")]


def test_a_manifest_that_does_not_fit_in_memory(tmp_path):
    text = json.dumps(widget("example.com", "ns", {"list": "HERE"})).replace('"HERE"', f"[{'[],' * 10**6}0]")
    code, said = shell("plan --payload .", "ulimit -v 150000; ", cwd=write_files(tmp_path, {"a.json": text}))
    assert (code, said.splitlines()[0]) == (1, "error: out of memory")


@pytest.mark.parametrize(
    "error",
    [
        ExceptionGroup("tasks", [MemoryError()]),
        ValueError("Not enough memory to allocate buffer for parsing"),
        OSError(errno.ENOMEM, "fork"),
        RuntimeError("can't start new thread"),
        ImportError("_ssl.so: failed to map segment from shared object"),
    ],
)
def test_other_signs_of_too_little_memory(error):
    assert str(_for_the_user(error)).startswith("out of memory")
