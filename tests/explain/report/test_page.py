"""The page, in a real browser."""

import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from cvo.explain.archive import pack
from cvo.explain.report import page
from cvo.explain.snapshot import Snapshot
from cvo.plan.graph import Graph
from cvo.testing.runtime import artifacts
from tests.explain.report.journals import HOURS, at, stalled
from tests.support.browser import chromium
from tests.support.manifests import config_map, deployment, operator
from tests.support.runs import cvo

MARKUP = """"'></title></style></svg><script>ran=1</script><img src=x.png onerror=ran=1>&amp;"""
HOSTILE, SHOWN = MARKUP + "\x1b[2J\u202e\u200f\0", MARKUP + r"\x1b[2J\u202e\u200f\x00"
OPEN_ALL = "document.querySelectorAll('details').forEach(row => row.open = true)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page. By the end of the test, it must have asked for nothing and upset nothing."""
    path = tmp_path / "report.html"

    def show(snapshot=None, **options):
        if snapshot:
            path.write_bytes(page.render(snapshot).encode())
        browser.open(path, **options)

    yield show
    assert browser.requests() == [path.as_uri()]
    assert browser.complaints() == []


def text(browser, selector):
    return browser.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")


def crashing_deployment(name, pod_name):
    web = deployment(name, "ns")
    web["metadata"]["generation"] = 1
    metadata = {"name": pod_name, "namespace": "ns", "labels": {"pod-template-hash": "1"}}
    metadata["ownerReferences"] = [{"name": f"{name}-1"}]
    status = {"containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}
    return [web, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}]


def test_hostile_text_runs_nothing_and_shows_as_it_is(browser, show):
    journal = stalled(HOSTILE)
    journal.operator(30, HOSTILE, HOSTILE, HOSTILE, Degraded=True)
    journal.version = HOSTILE
    journal.manifest(30, "other", "crasher", 8, 9, kind="Deployment")
    journal.objects += crashing_deployment("crasher", HOSTILE)
    logs = {f"ns/{HOSTILE}/app": f"{HOSTILE}\nmore"}
    show(journal.snapshot(3 * HOURS, context=HOSTILE, writer=HOSTILE, gaps=[HOSTILE], logs=logs), width=360)
    browser.evaluate(OPEN_ALL)
    places = ("h1", "dl", ".finding", "pre", ".gaps", ".has-blocked .name", ".remark", ".waits", ".changes")
    for place in (*places, ".history", ".finding:last-child code", ".operator .name"):
        assert SHOWN in text(browser, place), place
    assert SHOWN in browser.evaluate("document.title")
    assert browser.evaluate("document.querySelector('#manifest-4 .row').title") == f"{SHOWN}.yaml"
    assert browser.evaluate("[typeof ran, document.querySelector('script, img')]") == ["undefined", None]
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_policy_would_stop_markup_that_got_through(browser, tmp_path):
    source = page.render(stalled().snapshot(100)).replace("<main>", "<main><script>ran=1</script>")
    (path := tmp_path / "spoilt.html").write_bytes(source.encode())
    browser.open(path)
    assert browser.evaluate("typeof ran") == "undefined"
    assert "Content Security Policy" in str(browser.complaints())


def test_the_keyboard_opens_rows_and_narrows_the_chart(browser, show):
    show(stalled().snapshot(3 * HOURS), scheme="dark")
    assert browser.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 26)"
    assert "2h59m" in browser.evaluate("document.querySelector('.ruler').textContent")
    assert "ns/first" not in text(browser, "#rollout")
    browser.evaluate("document.querySelector('#only-critical').focus()")
    browser.press("Tab")
    browser.press("Enter")
    assert all(name in text(browser, "#rollout .chart") for name in ("ns/first", "ns/left-out", "last"))
    browser.evaluate("document.querySelector('#only-critical').focus()")
    browser.press(" ")
    shown = text(browser, "#rollout .chart")
    assert [name for name in ("ns/first", "ns/left-out", "last") if name in shown] == ["ns/first"]
    browser.evaluate("document.querySelector('.waits a').focus()")
    browser.press("Enter")
    assert "blocked for 2h59m" in text(browser, ".has-blocked")


def test_a_stalled_cluster_is_reported_live_and_from_an_archive(cluster, ns, browser, show, tmp_path):
    cluster.report("app", "1.0.0", message=MARKUP, Degraded=True)
    run = cluster.start("1.0.0", {"10_app": [config_map("a", ns), operator("app", "1.0.0")]})
    run.blocked("app")
    run.stop()
    assert cluster.cvo("gather", "-o", tmp_path / "a.tar.gz").returncode == 0
    assert cluster.cvo("report", cwd=tmp_path).stdout == "Wrote cvo-report.html\n"
    assert cvo("report", "--from", tmp_path / "a.tar.gz", "-o", tmp_path / "report.html").returncode == 0
    show()
    assert MARKUP in text(browser, "#findings")
    assert 'clusteroperator "app"' in text(browser, ".waits tbody tr")
    assert "The run was interrupted" in text(browser, ".outages")
    assert "has-blocked" in (tmp_path / "cvo-report.html").read_text().partition("<main>")[2]


@pytest.mark.parametrize(
    ("snapshot", "words"),
    [
        (Snapshot(at(0), "empty"), ["No release has been applied", "no rollout to draw"]),
        (stalled().snapshot(100, plan=None, timeline=[]), ["no journal of this release", "Degraded=True"]),
        (stalled().snapshot(100, timeline=[]), ["5 manifests, but has no times"]),
        (stalled().snapshot(100, timeline=stalled().entries[1:]), ["no longer has its beginning"]),
        (stalled().snapshot(-60), ["Critical path"]),
    ],
    ids=["no release", "no journal", "no timeline", "part of a timeline", "a clock that is behind"],
)
def test_the_page_says_what_it_can(snapshot, words):
    source = page.render(snapshot)
    assert [word for word in words if word not in source] == []


@pytest.mark.parametrize(("stage", "words"), [(10, "cannot write"), (None, "is damaged")])
def test_a_bad_path_or_archive_is_a_usage_error(tmp_path, stage, words):
    snapshot = stalled().snapshot(100)
    first, *rest = snapshot.plan.graph.nodes
    graph = Graph((replace(first, stage=stage), *rest), by_levels=True)
    snapshot = replace(snapshot, plan=msgspec.structs.replace(snapshot.plan, graph=graph))
    (archive := tmp_path / "a.tar.gz").write_bytes(pack(snapshot, ""))
    result = cvo("report", "--from", archive, "-o", tmp_path / "absent" / "a.html")
    assert (result.returncode, words in result.stderr) == (2, True)


def test_the_harness_goes_on_when_the_page_cannot_be_made():
    files = asyncio.run(artifacts._page(SimpleNamespace(client=None)))
    assert list(files) == ["report-error.txt"]
