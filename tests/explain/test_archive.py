"""`cvo gather`: what an archive holds, what it never holds, and that it stays readable."""

import base64
import gzip
import io
import json
import sys
import tarfile
from pathlib import Path

import pytest

from cvo.cli.explanation import as_text
from cvo.cluster.launch import Command
from cvo.errors import UsageError
from cvo.explain.archive import read_archive
from cvo.explain.case import Case
from cvo.explain.diagnosis import diagnose
from tests.support.clusters import local_cluster
from tests.support.diagnoses import await_finding
from tests.support.manifests import deployment, secret

STORED = Path(__file__).parents[1] / "stored"
MARKER = "hunter2-planted-marker"
HOSTILE = "\x1b]0;owned\x07\u202e"


def test_a_secret_that_a_pod_prints_is_masked_and_its_escapes_stay_text(tmp_path):
    code = f"import os; raise SystemExit('cannot log in with ' + os.environ['WORD'] + {HOSTILE!a})"
    with local_cluster(tmp_path, runs={"app.invalid/app": Command([sys.executable, "-c", code])}) as cluster:
        env = [
            {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "s", "key": "word"}}},
            {"name": "DB_PASSWORD", "value": "written-in-the-manifest"},
        ]
        web = deployment("web", env=env, terminationMessagePolicy="FallbackToLogsOnError")
        run = cluster.start("1.0.0", {"10_app": [secret("s", "default", stringData={"word": MARKER}), web]})
        await_finding(cluster, "StuckWorkload", "The log of")
        run.stop()
        assert cluster.cvo("gather", "-o", tmp_path / "a.tar.gz").returncode == 0
        printed = cluster.cvo("explain").stdout
        assert "No such file" in cluster.cvo("gather", "-o", tmp_path / "absent" / "a").stderr
    assert "cannot log in with ***\\x1b]0;owned\\x07\\u202e" in printed
    content = gzip.decompress((tmp_path / "a.tar.gz").read_bytes()).decode(errors="replace")
    assert "cannot log in with ***" in content
    for value in (MARKER, base64.b64encode(MARKER.encode()).decode(), "written-in-the-manifest"):
        assert value not in content + printed


def test_an_archive_of_format_1_opens():
    case = Case(read_archive(STORED / "gather-1.tar.gz"))
    assert [finding.code for finding in diagnose(case)] == ["StuckWorkload"]
    assert "Updating 1.0.0 to 1.1.0" in as_text(case, diagnose(case))


def archive_of(content, name="snapshot.json"):
    packed, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(content := json.dumps(content).encode())
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


EMPTY = {"format": 1, "taken": "2030-01-01T00:00:00Z", "context": "c"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"text", "not a whole archive"),
        (archive_of(EMPTY)[:60], "not a whole archive"),
        (archive_of(EMPTY, "../other"), "not a whole archive"),
        (archive_of(EMPTY | {"format": 2}), "format 2, from a newer cvo"),
        (archive_of([]), "is damaged"),
        (archive_of(EMPTY | {"taken": "noon"}), "is damaged"),
        (archive_of(EMPTY | {"timeline": [7]}), "is damaged"),
        (archive_of(EMPTY | {"objects": [{}]}), "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_named(tmp_path, content, words):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(UsageError, match=words):
        read_archive(tmp_path / "a")
