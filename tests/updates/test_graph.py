"""What a graph offers, and what its risks make of that."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvo.updates import risks
from cvo.updates.graph import MAX_CONDITIONAL, UpdatesError, read_offers
from cvo.updates.service import GraphQuery, url_of
from tests.support.graphs import ALWAYS, graph, promql, risk
from tests.support.mutations import JUNK, mutated, paths

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HERE, NEXT = "4.30.2", "4.30.3"
IMAGES = {version: f"image:{version}" for version in (HERE, NEXT, "4.30.10", "4.30.11")}
ANSWERS = {"yes": True, "no": False, "broken": "it gave nothing"}


def fields(content, accepted=(), before=None, now=NOW):
    return risks.status_fields(read_offers(content, HERE, "stable"), ANSWERS, accepted, before or {}, now)


def versions(status):
    offered = [release["version"] for release in status["availableUpdates"] or ()]
    return offered, [entry["release"]["version"] for entry in status["conditionalUpdates"]]


@pytest.mark.parametrize(
    ("edges", "conditional", "wanted"),
    [
        ([(HERE, NEXT), (HERE, "4.30.10"), (NEXT, "4.30.11")], [], (["4.30.10", NEXT], [])),
        ([(NEXT, HERE)], [], ([], [])),
        ([(HERE, NEXT)], [(HERE, NEXT, risk("DiskStall"))], ([], [NEXT])),
        ([(HERE, NEXT)], [(HERE, NEXT, risk("A", {"type": "Horoscope"}))], ([], [])),
        ([(HERE, NEXT)], [(HERE, NEXT, risk("A", ALWAYS | promql("no") | ALWAYS))], ([], [])),
        ([(HERE, NEXT)], [(HERE, NEXT, risk("A") | {"url": "not a URL"})], ([], [])),
        ([(HERE, NEXT)], [(HERE, NEXT, risk("A", promql("yes")), risk("A", promql("no")))], ([], [])),
        ([(HERE, "4.30.10")], [(HERE, NEXT, risk("A") | {"matchingRules": ALWAYS})], (["4.30.10"], [])),
        ([], [(HERE, NEXT, risk("A")), (HERE, NEXT, risk("B"))], ([], [])),
        ([], [(HERE, NEXT, risk("A", promql("no")))], ([NEXT], [NEXT])),
    ],
)
def test_which_updates_are_listed(edges, conditional, wanted):
    assert versions(fields(graph(IMAGES, edges, conditional))) == wanted


@pytest.mark.parametrize(
    ("named", "accepted", "status", "reason"),
    [
        ([risk("DiskStall", {"type": "Horoscope"}, ALWAYS)], (), "False", "DiskStall"),
        ([risk("disk stall")], (), "False", "ExposedToRisks"),
        ([risk("disk stall"), risk("B", promql("broken"))], (), "False", "ExposedToRisks"),
        ([risk("A", promql("no"), ALWAYS)], (), "True", "NotExposedToRisks"),
        ([risk("A", promql("broken"), promql("yes"))], (), "False", "A"),
        ([risk("A", promql("broken"))], ["A"], "Unknown", "EvaluationFailed"),
        ([risk("A", promql("not asked yet"), promql("no"))], (), "Unknown", "EvaluationFailed"),
        ([risk("A"), risk("B")], (), "False", "MultipleReasons"),
        ([risk("A"), risk("B", promql("broken"))], (), "False", "MultipleReasons"),
        ([risk("A"), risk("B")], ["B"], "False", "A"),
        ([risk("A"), risk("B", promql("no"))], ["A"], "True", "AllExposedRisksAccepted"),
    ],
)
def test_what_is_recommended(named, accepted, status, reason):
    found = fields(graph(IMAGES, conditional=[(HERE, NEXT, *named)]), accepted)
    [entry] = found["conditionalUpdates"]
    assert [(c["type"], c["status"], c["reason"]) for c in entry["conditions"]] == [
        ("Recommended", status, reason)
    ]
    assert bool(found["availableUpdates"]) == (status == "True")
    assert "Horoscope" not in str(entry)


def test_a_condition_keeps_its_time_until_its_status_changes():
    content = graph(IMAGES, conditional=[(HERE, NEXT, risk("A"))])
    first, later = fields(content), NOW + timedelta(hours=1)
    assert fields(content, before=first, now=later) == first
    assert "T01:00" in str(fields(content, ["A"], first, later)["conditionalUpdates"][0]["conditions"])


def test_a_great_many_risks_still_fit_in_the_status():
    images = {HERE: "here"} | {f"4.31.{n}": f"image:{n}" for n in range(600)}
    conditional = [
        (HERE, v, risk(f"R{n}") | {"message": "x" * 9000}) for n, v in enumerate(images) if v != HERE
    ]
    found = fields(graph(images, conditional=conditional))
    assert len(json.dumps(found)) < 1.1 * risks.MAX_STATUS
    assert versions(found)[1][0] == "4.31.599"


def test_moving_to_multi_offers_the_same_version_alone():
    content = json.loads(graph(IMAGES, [(HERE, NEXT)]))
    content["nodes"][0]["metadata"] = {
        "release.openshift.io/architecture": "multi",
        "io.openshift.upgrades.graph.release.channels": "stable,,fast",
    }
    offers = read_offers(json.dumps(content).encode(), HERE, "stable", to_multi=True)
    assert offers.plain == [
        {"version": HERE, "image": IMAGES[HERE], "architecture": "Multi", "channels": ["fast", "stable"]}
    ]


NODES = [{"version": HERE, "payload": "a"}, {"version": NEXT, "payload": "b"}]
EDGE = {"from": HERE, "to": NEXT}


def test_risks_that_are_no_list_withhold_only_their_target():
    content = json.loads(graph(IMAGES, [(HERE, NEXT), (HERE, "4.30.10")]))
    content["conditionalEdges"] = [{"edges": [EDGE], "risks": risk("A")}]
    assert versions(fields(json.dumps(content).encode())) == (["4.30.10"], [])


@pytest.mark.parametrize(
    ("content", "reason", "words"),
    [
        ([], "ResponseInvalid", "not a JSON object"),
        ({"nodes": NODES[1:]}, "VersionNotFound", 'version 4.30.2 not found in the "stable" channel'),
        ({"nodes": [*NODES, {"version": "5"}]}, "ResponseInvalid", 'node 2 has the version "5"'),
        ({"nodes": NODES, "edges": [[0]]}, "ResponseInvalid", "not a pair"),
        ({"nodes": NODES, "edges": [[0, -1]]}, "ResponseInvalid", "leads to node -1"),
        ({"nodes": [NODES[0] | {"metadata": {"url": 7}}]}, "ResponseInvalid", "invalid current node"),
        (
            {"nodes": [NODES[0], {"version": NEXT}], "edges": [[0, 1]]},
            "ResponseInvalid",
            "invalid recommended update",
        ),
        (
            {"nodes": NODES, "conditionalEdges": [{"edges": [{"from": HERE, "to": "9.0.0"}]}]},
            "ResponseInvalid",
            "no node for conditional update 9.0.0",
        ),
        (
            {"nodes": NODES, "conditionalEdges": [{"edges": [EDGE]}] * (MAX_CONDITIONAL + 1)},
            "ResponseInvalid",
            "more than 2000 conditional edges lead from 4.30.2",
        ),
    ],
)
def test_a_bad_graph_has_its_reason(content, reason, words):
    with pytest.raises(UpdatesError, match=words) as caught:
        read_offers(json.dumps(content).encode(), HERE, "stable")
    assert caught.value.reason == reason


SOUND = graph(IMAGES, [(HERE, NEXT), (HERE, "4.30.10")], [(HERE, NEXT, risk("A", promql("yes"), ALWAYS))])


@given(st.sampled_from(list(paths(json.loads(SOUND)))), JUNK)
def test_any_one_wrong_value_gives_an_error_or_sound_lists(path, junk):
    content = mutated(json.loads(SOUND), path, junk)
    with suppress(UpdatesError):
        found = fields(json.dumps(content).encode())
        assert all(isinstance(release["image"], str) for release in found["availableUpdates"] or ())
        if path[:3] == ("conditionalEdges", 0, "risks"):
            assert NEXT not in versions(found)[0]


QUERY = GraphQuery("https://u.invalid/graph?z=1&arch=x", "stable", "A" * 32, HERE, "multi")


def test_the_question_is_added_to_the_service_s_own_query():
    cluster = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"
    assert (
        url_of(QUERY) == f"https://u.invalid/graph?arch=multi&channel=stable&id={cluster}&version=4.30.2&z=1"
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"service": "ftp://u"}, "InvalidURI"),
        ({"cluster_id": "x"}, "InvalidID"),
        ({"channel": ""}, "NoChannel"),
        ({"service": ""}, "NoUpstream"),
    ],
)
def test_with_a_setting_amiss_there_is_no_request_to_make(change, reason):
    with pytest.raises(UpdatesError) as caught:
        url_of(QUERY._replace(**change))
    assert caught.value.reason == reason
