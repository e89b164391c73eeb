"""`cvo gather`: what an archive holds, what it never holds, and that it stays readable."""

import io
import json
import tarfile
from pathlib import Path

import pytest

from cvo.cli.render.explain import as_text
from cvo.errors import UsageError
from cvo.explain.archive import read_archive
from cvo.explain.detector_context import Analysis
from cvo.explain.run_detectors import diagnose

STORED = Path(__file__).parents[1] / "stored"


def test_an_archive_of_format_1_opens():
    analysis = Analysis(read_archive(STORED / "gather-1.tar.gz"))
    assert [finding.code for finding in diagnose(analysis)] == ["StuckWorkload"]
    assert "Updating 1.0.0 to 1.1.0" in as_text(analysis, diagnose(analysis))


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


def test_the_text_counts_the_gaps_that_it_does_not_list(tmp_path):
    (tmp_path / "a").write_bytes(archive_of(EMPTY | {"gaps": [f"gap {number}" for number in range(10)]}))
    text = as_text(Analysis(read_archive(tmp_path / "a")), [])
    assert text.endswith("  gap 7\n  and 2 more, which -o json lists")
