"""A stored journal with any one value wrong is called damaged, or can be used."""

import base64
import gzip
import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from cvo.cli.render.timeline import timeline_lines
from cvo.explain.detector_context import Analysis
from cvo.explain.overview_text import overview
from cvo.explain.report.page import render
from cvo.explain.run_detectors import diagnose
from cvo.explain.snapshot import Snapshot
from cvo.state import journal_format
from cvo.state.journal_format import UnreadableError, parse
from cvo.times import now
from tests.support.mutations import JUNK, mutated, paths

VERSION, *STORED = json.loads((Path(__file__).parents[1] / "stored" / "journal-1.json").read_text())
PARTS = {
    part: json.loads(gzip.decompress(base64.b64decode(stored["binaryData"]["json.gz"])))
    for part, stored in zip(journal_format.PARTS, STORED, strict=True)
}


@settings(max_examples=150)
@given(st.sampled_from([path for path in paths(PARTS) if len(path) > 1]), JUNK)
def test_any_one_wrong_value(path, junk):
    try:
        plan, objects, entries = (
            parse(part, content) for part, content in mutated(PARTS, path, junk).items()
        )
    except UnreadableError:
        return
    snapshot = Snapshot(now(), "c", VERSION, None, plan, objects, entries)
    analysis = Analysis(snapshot)
    assert overview(analysis)
    assert diagnose(analysis)
    assert "<html" in render(snapshot)
    assert list(timeline_lines(entries.records))
