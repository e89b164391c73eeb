"""The times that the page is drawn from."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvo.explain.detector_context import Analysis
from cvo.explain.report.condition_history import health_of, operator_history
from cvo.explain.report.critical_path import critical_path
from cvo.explain.report.formatting import elapsed
from cvo.explain.report.rollout_gaps import outages, restarts
from cvo.explain.report.task_spans import read_schedule
from cvo.explain.report.time_axis import Axis
from cvo.times import timestamp
from tests.explain.report.journals import HOURS, WEEKS, Journal, at, stalled


def schedule_of(journal, time=100, **fields):
    return read_schedule(Analysis(journal.snapshot(time, **fields)))


def path_of(journal, time=100, **fields):
    schedule = schedule_of(journal, time, **fields)
    links = critical_path(schedule.plan, schedule.all_spans)
    return [(link.span.task.name, link.seconds) for link in links]


def test_the_path_takes_the_slowest_chain_of_each_level():
    journal = Journal()
    journal.manifest(10, "a", "a1", 0, 1)
    journal.manifest(10, "a", "a2", 1, 5)
    journal.manifest(10, "b", "b1", 0, 4)
    journal.manifest(20, "c", "c1", 5, 6)
    journal.manifest(20, "d", "d1", 6, 9)  # It waited for a worker, and not for c1.
    assert path_of(journal) == [("a1", 1), ("a2", 4), ("d1", 3)]


def test_a_workload_holds_its_operator_but_not_the_manifests_between():
    journal = Journal()
    journal.manifest(10, "a", "web", 0, 7, kind="Deployment")
    journal.manifest(10, "a", "between", 1, 2)
    journal.manifest(10, "a", "gate", 2, 9, kind="ClusterOperator")
    assert path_of(journal) == [("web", 7), ("gate", 2)]


def test_in_an_install_the_path_crosses_chains_only_for_what_was_needed():
    journal = Journal("install")
    supplier = journal.manifest(10, "a", "supplier", 0, 5)
    journal.manifest(20, "b", "bystander", 0, 5.5)
    journal.block(
        journal.manifest(30, "c", "user", 0, 6), 1, "DependencyPending", f"needs {supplier['object']}"
    )
    assert path_of(journal) == [("supplier", 5), ("user", 1)]


def test_an_operator_that_relapses_is_on_the_path_twice():
    journal = Journal()
    gate = journal.manifest(10, "a", "gate", 0, 2, kind="ClusterOperator")
    journal.manifest(20, "b", "middle", 2, 3)
    journal.block(gate, 3)
    journal.add(50, "cleared", **gate)
    journal.manifest(30, "c", "last", 50, 51)
    assert path_of(journal) == [("gate", 2), ("middle", 1), ("gate", 47), ("last", 1)]


@pytest.mark.parametrize(
    ("mode", "opening", "start", "path"),
    [
        ("update", {}, 5, [("a1", 5), ("b1", 4)]),
        ("install", {"byLevels": True}, 5, [("a1", 5), ("b1", 4)]),
        ("install", {"byLevels": False}, 0, [("b1", 9)]),
        ("install", {}, 5, [("b1", 4)]),
    ],
    ids=["update", "install by levels", "install at once", "install in an early journal"],
)
def test_the_path_outlives_a_plan_that_reconciling_has_replaced(mode, opening, start, path):
    rollout, later = Journal(mode, **opening), Journal("reconcile")
    added = later.manifest(10, "a", "added")
    for journal in (rollout, later):
        journal.manifest(10, "a", "a1", 0, 5)
        journal.manifest(20, "b", "b1", start, 9)
    rollout.begin(50, mode="reconcile")
    rollout.add(51, "task", **added, started=timestamp(at(51)), outcome="created")
    plan = later.snapshot(100).plan
    assert path_of(rollout, complete=True, plan=plan) == path
    assert Analysis(rollout.snapshot(100, complete=True, plan=plan)).progress.plan.mode == mode


def test_a_stalled_path_ends_at_what_has_been_held_longest():
    journal = stalled()
    journal.block(journal.manifest(20, "other", "newer"), 60)
    assert path_of(journal) == [("first", 8), ("web", 12), ("dns", 80)]
    assert critical_path(journal.snapshot(0).plan, []) == []


@given(st.lists(st.tuples(st.integers(1, 3), st.sampled_from("ab"), st.integers(0, 5), st.integers(0, 5))))
def test_whatever_the_times_the_links_do_not_overlap(manifests):
    journal = Journal()
    for number, (level, component, start, took) in enumerate([(1, "a", 0, 0), *sorted(manifests)]):
        kind = ("Deployment", "ClusterOperator", "ConfigMap")[number % 3]
        journal.manifest(level, component, f"m{number}", start, start + took, kind=kind)
    schedule = schedule_of(journal)
    spans = schedule.all_spans
    links = critical_path(schedule.plan, spans)
    times = [time for link in links for time in (link.start, link.span.end)]
    assert times == sorted(times)
    assert times[-1] == max(span.end for span in spans)


def test_each_manifest_has_a_state():
    states = schedule_of(stalled()).states.values()
    assert list(states) == ["done", "skipped", "done", "blocked", "queued"]


def test_a_stall_is_folded_however_often_it_retries():
    journal = stalled()
    for minute in range(1, 180):
        journal.begin(minute * 60, attempt=minute)
    schedule = schedule_of(journal, 3 * HOURS)
    axis = Axis(schedule.start, schedule.end, schedule.key_times)
    assert [axis.place(at(time)) for time in (0, 10, 20, 3 * HOURS)] == pytest.approx([0, 42, 84, 100])
    assert [seconds for _, seconds in axis.ticks()] == [0, 5, 10, 15, 20]


def test_an_even_rollout_is_not_folded():
    axis = Axis(at(0), at(HOURS), map(at, range(0, HOURS, 300)))
    assert [stretch.folded for stretch in axis.stretches] == [False]


@given(st.lists(st.floats(0, 10 * WEEKS), min_size=1))
def test_the_axis_keeps_order_and_its_labels_apart(seconds):
    times = sorted(map(at, seconds))
    axis = Axis(times[0], times[-1], times)
    places = [axis.place(time) for time in times]
    assert places == sorted(places)
    assert places[0] == 0 and places[-1] < 100.001
    labels = [elapsed(seconds) for _, seconds in axis.ticks()]
    assert len(set(labels)) == len(labels) <= 10


def test_weeks_of_reconciling_do_not_stretch_a_completed_rollout():
    journal = Journal()
    about = journal.manifest(10, "a", "a1", 0, 20)
    journal.begin(WEEKS, mode="reconcile")
    journal.block(about, WEEKS + 1)
    schedule = schedule_of(journal, 3 * WEEKS, complete=True)
    assert (schedule.end, len(schedule.all_spans), restarts(schedule)) == (at(20), 1, [])


def test_outages_lie_between_runs_and_where_the_server_was_down():
    journal = Journal()
    for name, start in (("a", 2), ("b", 3)):
        journal.block(journal.manifest(10, name, name, 0, 9), start, "UpdatePayloadClusterDown")
    journal.add(30, "end", ending="timeout")
    journal.begin(40, attempt=1)
    schedule = schedule_of(journal)
    assert restarts(schedule) == [at(40)]
    assert [(o.start, o.end, o.why[:17]) for o in outages(schedule, abandoned=True)] == [
        (at(2), at(9), "The API server di"),
        (at(30), at(40), "The run timed out"),
        (at(40), at(100), "The run wrote not"),
    ]


def test_the_live_operator_follows_what_the_journal_saw():
    journal = stalled()
    journal.operator(70, "dns", "2.0.0", recorded=False)
    own = operator_history(Analysis(journal.snapshot(100)), at(0))["dns"]
    assert [(one.time, health_of(one), one.version) for one in own] == [
        (at(1), "available", "1.0.0"),
        (at(20), "degraded", "1.0.0"),
        (at(70), "available", "2.0.0"),
    ]
