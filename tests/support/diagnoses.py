"""`cvo explain`, in the test's own process."""

import asyncio
import tempfile
from pathlib import Path

from cvo.explain.archive import pack, read_archive
from cvo.explain.detector_context import Analysis
from cvo.explain.gather import take_snapshot
from cvo.explain.run_detectors import diagnose
from cvo.explain.single_object import ObjectQuery, explain_object
from cvo.kube.connection_config import ConnectionOptions
from tests.support.waiting import eventually


def findings_of(cluster, name=None, ns=None):
    """Whatever is found must also be found in an archive of the same snapshot."""
    query = name and ObjectQuery.parse(name, ns)
    snapshot = asyncio.run(take_snapshot(ConnectionOptions(cluster.kubeconfig), query))
    with tempfile.TemporaryDirectory() as folder:
        (archive := Path(folder, "a.tar.gz")).write_bytes(pack(snapshot, ""))
        cases = [Analysis(snapshot), Analysis(read_archive(archive))]
    live, stored = (explain_object(analysis, query) if query else diagnose(analysis) for analysis in cases)
    assert live == stored
    return live


def text_of(finding):
    return "\n".join([finding.summary, *finding.evidence, finding.advice])


def await_finding(cluster, code, words=""):
    """Its text, once it is the only finding and has those words."""
    last = []

    def check():
        last[:] = findings_of(cluster)
        return [finding.code for finding in last] == [code] and words in text_of(last[0])

    eventually(check, lambda: f"wanted {code} with {words!r}: {last}", pause=0.3)
    return text_of(last[0])
