"""A release's own rules: what they make of an object, and what is refused when they are loaded."""

import pytest
from msgspec.structs import replace

from cvo.health.check_types import Observed, Severity
from cvo.health.checks_by_kind import check_of, health_of, judge
from cvo.objects import Identity, Kind
from cvo.payload.components.config import read_config
from cvo.payload.health_rules import HealthRule
from cvo.status.object_health import fault_of
from tests.support.manifests import config_map, deployment, job, manifest, ready, service
from tests.support.tasks import tasks_of

READY = "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == '{}')"
FLUX = {"failed": READY.format("False"), "current": READY.format("True")}
COUNTS = {"current": "status.ready == spec.size", "failed": "status.phase == 'Lost'"}


def database(status=None, **metadata):
    live = manifest("db.example.com/v1", "Database", "a", "shop", spec={"size": 3, "password": "hunter2"})
    live["metadata"] |= metadata
    return live if status is None else live | {"status": status}


def observed(live, rule=None, **settings):
    (task,) = tasks_of("10_ant")
    rule = rule and HealthRule(live["kind"], **rule)
    return Observed(live, replace(task, **Identity.of(live)._asdict(), rule=rule, **settings))


@pytest.mark.parametrize(
    ("rule", "live", "state", "words"),
    [
        (COUNTS, database({"ready": 3}), "Current", "status.phase is missing"),
        (COUNTS, database({"ready": 3} | ready(False)), "Current", "current is true"),
        (COUNTS, database({"ready": 1} | ready()), "InProgress", "status.ready is 1; spec.size is 3"),
        (COUNTS, database({"ready": 3, "phase": "Lost"}), "Failed", 'status.phase is "Lost"'),
        (
            COUNTS | {"in_progress": "true"},
            database({"ready": 3, "phase": "Lost"}),
            "InProgress",
            "inProgress",
        ),
        (COUNTS, database(), "InProgress", "; status is missing"),
        (COUNTS, database({"phase": "Up"}), "InProgress", "status.ready is missing"),
        (COUNTS, database({"ready": 3}, deletionTimestamp="2026"), "InProgress", "being deleted"),
        (COUNTS, database({"ready": 3, "observedGeneration": 1}, generation=2), "InProgress", "generation 2"),
        (FLUX, database(ready()), "Current", ""),
        (FLUX, database(ready(False, "Creating", "1 of 3")), "Failed", "Ready=False Creating: 1 of 3"),
        (FLUX, database(ready("Unknown")), "InProgress", ""),
        (FLUX, database({"conditions": None}), "InProgress", "status.conditions is missing"),
        ({"current": "!has(status.error)"}, database(), "InProgress", "status is missing"),
        ({"current": "!has(self.status)"}, database(), "Current", ""),
        ({"current": "status.?a.?b.orValue(1) == 1"}, database({}), "Current", ""),
        (
            {"current": "status.?conditions.orValue([]).exists(c, c.reason != '')"},
            database(ready()),
            "Current",
            "",
        ),
        ({"current": "status.conditions.exists(c, c.since > 0)"}, database(ready()), "InProgress", '"since"'),
        ({"current": "status.nodes[0].up"}, database({"nodes": []}), "InProgress", "item 0 of a list"),
        (
            {"current": "status.a.lowerAscii().split('-')[0].matches('^up')"},
            database({"a": "UP-1"}),
            "Current",
            "",
        ),
        ({"current": "status.load < 1.5"}, database({"load": 1}), "Current", ""),
        ({"current": "has(metadata.managedFields)"}, database(managedFields=[{}]), "InProgress", ""),
        (
            {"current": "status.ready > 2"},
            database({"ready": "3"}),
            "Unknown",
            "> does not take (string, int)",
        ),
        ({"current": "status.phase"}, database({"phase": "Up"}), "Unknown", "type string, not true or false"),
        (
            {"current": "true", "failed": "status.a.b"},
            database({"a": 1}),
            "Unknown",
            "failed cannot be evaluated",
        ),
        ({"current": "status.a == 1"}, database({"a": 2**70}), "Unknown", "out of range"),
        ({"current": "data.done == 'yes'"}, config_map("c"), "InProgress", "data is missing"),
        ({"current": "has(status.loadBalancer.ingress)"}, service("s", "a", []), "InProgress", ""),
        ({"current": "spec.template != null"}, deployment("web"), "Current", ""),
    ],
)
def test_what_a_rule_makes_of_an_object(rule, live, state, words):
    health = health_of(observed(live, rule))
    assert (health.state, words in health.why) == (state, True), health.why
    assert (judge(observed(live, rule)) is None) == (state == "Current")


def test_a_string_outside_the_status_is_never_quoted():
    assert "hunter2" not in health_of(observed(database({}), {"current": "spec.password == ''"})).why


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('current = "stauts.ready"', 'there is no variable "stauts"; did you mean "status"?'),
        ('current = "status.phase == Up"', 'there is no variable "Up". Put a string in quotes'),
        ('current = "status.phase.lower() == 1"', 'there is no function "lower"'),
        ('current = "length(status.a) == 1"', 'there is no function "length"'),
        ('current = "status.ready + 1"', "its result is of the type int, not true or false"),
        ('current = "status.?ready"', "its result is of the type optional, not true or false"),
        ('current = "status.a = 1"', 'syntax error at "= 1"'),
        ('current = "status.a =="', "it ends too soon"),
        ('current = "has(status)"', "has(self.status)"),
        ("current = \"size(status.a) == 'a'\"", "== does not take (int, string)"),
        ('current = """\ntrue &&\n  nope"""', 'there is no variable "nope"'),
        ('current = " "', "current is empty"),
        ('inProgress = "1"\ncurrent = "true"', "inProgress does not compile"),
    ],
)
def test_a_bad_expression_is_refused_in_one_line(line, words):
    (error,) = read_config(f'[[component]]\nname = "a"\npath = "a"\n[[health]]\nkind = "A.b.c"\n{line}\n')
    assert (error.line, words in str(error), "\n" in str(error)) == (6, True, False), str(error)


@pytest.mark.parametrize(
    ("kind", "ending"),
    [
        ("Deployment.apps", ""),
        ("Service", ""),
        ("Deployment", 'did you mean "Deployment.apps"?'),
        ("service.v1", 'did you mean "Service"?'),
        ("Deploymnet.apps", 'did you mean "Deployment.apps"?'),
        ("Database.db.example.com", "matches no object of the release"),
    ],
)
def test_a_rule_for_a_kind_that_is_not_there_is_named(kind, ending):
    why = HealthRule(kind, "true").why_idle([Kind("apps", "Deployment"), Kind("", "Service")], "the release")
    assert (why.endswith(ending), bool(why)) == (True, bool(ending))


def test_under_wait_for_workloads_only_a_rule_for_a_workload_is_a_gate():
    tasks = [
        observed(obj, {"current": "false"}).task for obj in (deployment("a"), config_map("a"), database())
    ]
    assert [bool(check_of(task, everything=False)) for task in tasks] == [True, False, False]
    assert all(map(check_of, tasks))


def test_a_job_that_has_ended_against_its_rule_ends_the_run():
    done = job("a") | {"status": {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}}
    blocker = judge(observed(done, {"current": "status.succeeded == 2"}))
    assert (blocker.terminal, blocker.severity) == (True, Severity.FAIL)


def test_a_no_wait_object_is_a_fault_only_if_it_is_missing():
    failed = job("a") | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    for live in (database(ready(False)), deployment("web"), failed):
        seen = observed(live, no_wait=True)
        assert fault_of(seen.task, seen, everything=True) is None
    assert fault_of(observed(database(), no_wait=True).task, None).reason == "ObjectMissing"
