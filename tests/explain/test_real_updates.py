"""Real OpenShift updates: those that are going well give no finding, and the others lead with their cause."""

import csv

from cvo.explain.archive import read_archive
from cvo.explain.detector_context import Analysis
from cvo.explain.run_detectors import diagnose


def test_each_is_diagnosed_as_expected(reference):
    with (reference / "stuck" / "expected.tsv").open() as file:
        _, *rows = csv.reader(file, delimiter="\t")
    assert rows
    for name, _, expected in rows:
        findings = diagnose(Analysis(read_archive(reference / "stuck" / f"{name}.tar.gz")))
        if expected == "none":
            assert findings == [], name
        else:
            assert (expected in findings[0].summary, len(findings) <= 3) == (True, True), (name, findings)
