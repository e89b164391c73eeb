"""Every rule has a timeline that keeps it, one that breaks it, and one that does not exercise it."""

import itertools

import pytest

from cvo.testing import Entry, Outcome, Thresholds, Timeline, Waiver, check_contract
from cvo.testing.contract.checker import RULES
from cvo.times import parse_timestamp

OLD, NEW = "1.0.0", "1.1.0"
EPOCH = parse_timestamp("2030-01-01T00:00:00Z").timestamp()
RELATED = [
    {"group": "", "resource": "namespaces", "name": "ns"},
    {"group": "apps", "resource": "deployments"},
]
OWN, OPERAND = "deployment/ns/operator", "deployment/ns/operand"


def op(version, edit=None, uid="first", planted=False, **changed):
    """A write. `edit` changes its status, after transition times are filled in."""
    states = {"Available": True, "Progressing": False, "Degraded": False} | changed
    return (
        "operator",
        "op",
        {"version": version, "states": states, "edit": edit, "uid": uid, "planted": planted},
    )


def workload(version, available=1, wanted=1):
    data = {"template": version, "images": [version], "wanted": wanted, "available": available}
    return "workload", OPERAND, data | {"rolled_out": available == wanted}


def pod(owner, version, **changed):
    data = {"workload": owner, "revision": version, "images": [version], "running": True}
    return "pod", f"ns/{owner}-{version}", data | {"terminating": False, "restarts": 0} | changed


def start(mode, version):
    plan = {"versions": {"operator": version}, "level": "50", "chain": "50/op", "workloads": [OWN]}
    operators = {
        "op": plan | {"later": ["70/next"], "scripted": False},
        "next": plan | {"chain": "70/next", "workloads": [], "later": [], "scripted": True},
    }
    return "pass", mode, {"version": version, "operators": operators, "workloads": [OWN], "retired": []}


def fault(name, **data):
    return "fault", "op", {"fault": name, **data}


def end(name="completed"):
    return "end", name, {"stuck": ["op"] if name == "stuck" else []}


def chain(name):
    return "chain", name, {}


def life(**changed):
    """A model operator's life, step by step. A step is replaced by name; `stop` ends the life there.

    A number lets that many seconds pass. Each entry takes a tenth of one.
    """
    steps = {
        "install": [
            start("install", OLD),
            chain("50/op"),
            ("operator", "op", {"uid": "first", "status": {}}),
        ],
        "starts": [pod(OWN, OLD), chain("70/next")],
        "first_write": [op(None, Available=False, Progressing=True), workload(OLD, 0)],
        "installs": [pod(OPERAND, OLD), workload(OLD), op(OLD), end(), 5],
        "update": [start("update", NEW), chain("50/op"), pod(OWN, NEW), pod(OWN, OLD, deleted=True)],
        "progresses": [op(OLD, Progressing=True)],
        "rolls": [
            workload(NEW),
            ("held", OPERAND, {}),
            2,
            pod(OPERAND, NEW),
            pod(OPERAND, OLD, deleted=True),
        ],
        "arrives": [op(NEW)],
        "hold": [("held", "level/70", {})],
        "next_level": [2, chain("70/next"), end()],
        "rests": [5],
        "idle": [fault("idle"), 2],
        "reconfigure": [fault("reconfigure"), op(NEW, Progressing=True, Upgradeable=False), op(NEW)],
        "reboot": [fault("replace-operand-pod"), workload(NEW, 1, 2)],
        "rebooted": [2, workload(NEW, 2, 2)],
        "plant": [fault("plant-condition", condition="Degraded"), op(NEW, Degraded=True, planted=True)],
        "clears": [op(NEW), ("cleared", "op", {"condition": "Degraded"})],
        "delete": [fault("delete-cluster-operator"), ("operator", "op", {"deleted": True, "status": {}})],
        "returns": [op(NEW, uid="second")],
    }
    assert changed.keys() <= steps.keys()
    script = itertools.takewhile(lambda step: step != "stop", itertools.chain(*(steps | changed).values()))
    served = [
        ("discovery", group, {"resources": [name]})
        for group, name in (("", "namespaces"), ("apps", "deployments"))
    ]
    return timeline([*script, *served])


def timeline(script):
    entries, clock, since = [], EPOCH, {}
    for step in [*script, ("now", "", {})]:
        clock += 0.1 if isinstance(step, tuple) else step
        if isinstance(step, tuple):
            kind, name, data = step
            entries.append(
                Entry(clock, kind, name, written(data, clock, since) if "states" in data else data)
            )
    return Timeline(entries)


def written(data, clock, since):
    conditions = []
    for name, status in data["states"].items():
        if since.get(name, (None,))[0] != status:
            since[name] = status, f"2030-01-01T00:{int(clock - EPOCH) // 60:02}:{int(clock - EPOCH) % 60:02}Z"
        words = {"reason": "Because", "message": f"On the way to {NEW}", "lastTransitionTime": since[name][1]}
        conditions.append({"type": name, "status": str(status)} | words)
    versions = [
        {"name": name, "version": data["version"]}
        for name in ("operator", "operator-image")
        if data["version"]
    ]
    status = {"conditions": conditions, "versions": versions, "relatedObjects": RELATED}
    if data["edit"]:
        data["edit"](status)
    return {"status": status, "uid": data["uid"], "planted": data["planted"]}


def available(**fields):
    return lambda status: status["conditions"][0].update(fields)


def sets(**fields):
    return lambda status: status.update(fields)


STUCK = [60, end("stuck"), "stop"]
BLIP = [op(OLD, Progressing=True, Available=False), op(OLD, Progressing=True)]
FAILED, WARNED = Outcome.FAILED, Outcome.WARNED
BREACHES = [
    (
        "A1",
        FAILED,
        "no Degraded condition",
        life(arrives=[op(NEW, lambda status: status["conditions"].pop())]),
    ),
    ("A2", FAILED, "has the status 'Yes'", life(rests=[op(NEW, Upgradeable="Yes")])),
    ("A2", FAILED, "more than once", life(rests=[op(NEW, available(type="Degraded"))])),
    ("A2", FAILED, "no lastTransitionTime", life(arrives=[op(NEW, available(lastTransitionTime=None))])),
    ("A3", WARNED, "moved", life(arrives=[op(NEW, available(lastTransitionTime="2030-01-02T00:00:00Z"))])),
    ("A3", WARNED, "changed", life(rests=[5, op(NEW, available(status="False"))])),
    (
        "A4",
        FAILED,
        "Available=False has no reason",
        life(first_write=[op(None, available(reason=""), Available=False)]),
    ),
    ("A4", WARNED, "not CamelCase", life(arrives=[op(NEW, available(reason="all good"))])),
    ("A5", WARNED, "capital", life(arrives=[op(NEW, available(message="fine"))])),
    ("A5", WARNED, "unpunctuated", life(arrives=[op(NEW, available(message="Fine. Really"))])),
    ("A6", FAILED, "rests at 1.1.0", life(progresses=[op(NEW)])),
    ("A7", FAILED, "no version named operator", life(first_write=[op(None)])),
    ("A8", FAILED, "never reported operator=1.1.0", life(arrives=STUCK)),
    ("A8", WARNED, "operator-image", life(arrives=[op(NEW, lambda status: status["versions"].pop())])),
    ("A9", WARNED, "should name a namespace", life(returns=[op(NEW, sets(relatedObjects=RELATED[1:]))])),
    ("A10", WARNED, 'no resource "pod"', life(returns=[op(NEW, sets(relatedObjects=[{"resource": "pod"}]))])),
    ("A10", WARNED, "lower case", life(returns=[op(NEW, sets(relatedObjects=[{"resource": "Pods"}]))])),
    (
        "A11",
        FAILED,
        "no message",
        life(rests=[op(NEW, available(type="Upgradeable", status="False", message=""))]),
    ),
    ("B1", FAILED, "never became Available", life(installs=STUCK)),
    ("B2", WARNED, f"before {OPERAND}", life(first_write=[workload(OLD, 0), op(OLD)])),
    ("B3", WARNED, "reported 0.9.0", life(first_write=[op("0.9.0", Available=False)])),
    ("B4", FAILED, "started before 70/next", life(installs=STUCK)),
    ("B5", FAILED, "never wrote", life(first_write=STUCK)),
    ("B5", FAILED, "replaced", life(first_write=[op(None, uid="other", Available=False)])),
    ("C1", FAILED, "Available=False", life(progresses=BLIP)),
    ("C2", FAILED, "Degraded=Unknown", life(rests=[op(NEW, Degraded="Unknown"), 5, op(NEW)])),
    ("C3", FAILED, "never reported Progressing", life(progresses=[])),
    ("C4", FAILED, "old operand pods still ran", life(progresses=[op(NEW, Progressing=True)])),
    ("C5", FAILED, "took 63s", life(arrives=[60, op(NEW)])),
    ("C5", FAILED, "still at 1.0.0", life(arrives=STUCK)),
    ("C6", FAILED, "Degraded=True", life(arrives=[op(NEW, Degraded=True), *STUCK])),
    ("C7", FAILED, "did not come to rest", life(arrives=[op(NEW, Progressing=True)], rests=[15])),
    ("C8", FAILED, "Progressing=True", life(rebooted=[op(NEW, Progressing=True), 2, op(NEW)])),
    (
        "C9",
        WARNED,
        "names 1.1.0",
        life(progresses=[op(OLD, lambda s: s["conditions"][1].update(message="Busy"), Progressing=True)]),
    ),
    (
        "C10",
        FAILED,
        "Between run levels",
        life(hold=[("held", "level/70", {}), op(NEW, Degraded=True), op(NEW)]),
    ),
    ("C11", FAILED, "went back to 1.0.0", life(arrives=[op(NEW), op(OLD), op(NEW)])),
    ("C11", FAILED, "back to its old template", life(progresses=[workload(NEW), workload(OLD)])),
    ("C12", FAILED, "never cleared", life(clears=[15, "stop"])),
    (
        "C13",
        FAILED,
        "once 70/next",
        life(
            arrives=[
                op(NEW, Degraded=True),
                60,
                end("stuck"),
                start("forced", NEW),
                chain("70/next"),
                op(NEW),
                "stop",
            ]
        ),
    ),
    (
        "D1",
        FAILED,
        "Available=False",
        life(idle=[fault("kill-operator"), op(NEW, Available=False), 2, op(NEW)]),
    ),
    ("D2", FAILED, "Progressing=True", life(idle=[fault("idle"), op(NEW, Progressing=True), 2, op(NEW)])),
    ("D3", WARNED, "did not set Progressing", life(reconfigure=[fault("reconfigure"), 15])),
    ("D4", FAILED, "for only 0.1s", life(rebooted=[op(NEW, Degraded=True), op(NEW), 2])),
    ("D4", FAILED, "A passing fault left it", life(rebooted=[op(NEW, Degraded=True), 15, "stop"])),
    ("D5", WARNED, "pods still served", life(rebooted=[op(NEW, Available=False), 2, op(NEW)])),
    ("D6", FAILED, "deleted ClusterOperator", life(returns=[15])),
    (
        "D6",
        FAILED,
        "relatedObjects",
        life(rests=[fault("edit-related-objects"), op(NEW, sets(relatedObjects=[]), planted=True), 15]),
    ),
    (
        "D8",
        WARNED,
        "while idle",
        life(idle=[fault("idle"), *(op(NEW, available(message=f"At {n}")) for n in range(3)), 2]),
    ),
]


def outcome(story, rule, **terms):
    return check_contract(story, **terms).verdict("op", rule).outcome


def test_a_model_life_keeps_every_rule():
    report = check_contract(life())
    assert [(v.operator, v.rule, v.outcome) for v in report.verdicts] == [
        ("op", r, Outcome.PASSED) for r in RULES
    ]


def test_every_rule_can_be_broken():
    assert {rule for rule, *_ in BREACHES} == set(RULES)


@pytest.mark.parametrize(("rule", "expected", "words", "story"), BREACHES, ids=[row[0] for row in BREACHES])
def test_a_breach_is_found_with_its_evidence(rule, expected, words, story):
    verdict = check_contract(story).verdict("op", rule)
    assert (verdict.outcome, words in verdict.detail) == (expected, True), str(verdict)
    assert 0 < len(verdict.evidence) < 6
    assert set(verdict.evidence) <= set(str(story).splitlines())


def test_what_never_happened_is_not_exercised():
    report = check_contract(life(starts=["stop"]))
    assert {verdict.outcome for verdict in report.verdicts} == {Outcome.NOT_EXERCISED}


@pytest.mark.parametrize(
    ("rule", "story"),
    [
        ("C3", life(progresses=[], rolls=[])),
        ("C3", life(progresses=[5, ("release", "pod", {})], rolls=[])),
        ("C4", life(rolls=[], rests=["stop"])),
        (
            "C12",
            life(
                installs=[
                    op(OLD),
                    end(),
                    fault("plant-condition", condition="A"),
                    ("cleared", "op", {"condition": "A"}),
                ],
                plant=["stop"],
            ),
        ),
        ("C13", life(arrives=STUCK)),
        ("D2", life(progresses=[fault("kill-operator"), op(OLD, Progressing=True)], rests=["stop"])),
    ],
)
def test_a_rule_that_was_not_put_to_the_test_does_not_pass(rule, story):
    assert outcome(story, rule) is Outcome.NOT_EXERCISED


def test_a_verdict_is_pending_while_the_operator_still_has_time():
    verdict = check_contract(life(returns=[13])).verdict("op", "D6")
    assert (verdict.outcome, verdict.pending) == (Outcome.NOT_EXERCISED, True)


def test_thresholds_scale():
    assert outcome(life(arrives=[60, op(NEW)]), "C5", thresholds=Thresholds().scaled(2)) is Outcome.PASSED


def test_time_under_a_hold_is_not_the_operator_s():
    assert outcome(life(arrives=[60, ("release", "operands", {}), op(NEW)]), "C5") is Outcome.PASSED


def test_a_single_node_waives_only_a_short_blip():
    assert outcome(life(progresses=BLIP), "C1", single_node=True) is Outcome.WAIVED
    assert outcome(life(progresses=[BLIP[0], 20, BLIP[1]]), "C1", single_node=True) is FAILED


@pytest.mark.parametrize(
    ("narrowing", "expected"),
    [
        ({}, Outcome.WAIVED),
        ({"operator": "op", "matching": "Because"}, Outcome.WAIVED),
        ({"operator": "other"}, FAILED),
        ({"matching": "NoPods"}, FAILED),
    ],
)
def test_a_waiver_excuses_only_what_it_matches(narrowing, expected):
    waiver = Waiver("C1", "A known bug", **narrowing)
    report = check_contract(life(progresses=BLIP), waivers=[waiver])
    assert report.verdict("op", "C1").outcome is expected
    assert report.unused_waivers == ((waiver,) if expected is FAILED else ())


@pytest.mark.parametrize(
    ("rule", "reason", "words"), [("C1", " ", "needs a reason"), ("Z1", "Why", "no rule")]
)
def test_a_waiver_needs_a_rule_and_a_reason(rule, reason, words):
    with pytest.raises(ValueError, match=words):
        Waiver(rule, reason)


def test_a_saved_timeline_gets_the_same_verdicts():
    story = life(progresses=BLIP)
    assert check_contract(Timeline.from_json(story.to_json())) == check_contract(story)
