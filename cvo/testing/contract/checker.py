"""The table of rules, and the function that holds a timeline against it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cvo.testing.contract import install, status_format, steady_state, update
from cvo.testing.contract.operator_history import (
    Findings,
    OperatorHistory,
    Pending,
    Violation,
    operators_under_test,
)
from cvo.testing.contract.thresholds import Thresholds, Waiver
from cvo.testing.contract.verdicts import Outcome, Report, Verdict
from cvo.testing.timeline import Timeline
from cvo.text import one_line

_MAX_VIOLATIONS = 3


class Rule(NamedTuple):
    title: str
    check: Callable[[OperatorHistory], Findings]
    needs: str
    """What exercises it."""
    fails: bool = True
    """Otherwise a violation is a warning."""


_WRITE, _INSTALL, _UPDATE = "a status write", "an install", "an update that reaches the operator"
_ROLLOUT, _IDLE = "an update that replaces an operand's pods", "a spell at rest"

RULES = {
    "A1": Rule(
        "Available, Progressing and Degraded are all reported", status_format.three_conditions, _WRITE
    ),
    "A2": Rule(
        "Each condition is listed once, with a valid status and a time", status_format.well_formed, _WRITE
    ),
    "A3": Rule(
        "lastTransitionTime moves exactly when the status does",
        status_format.transition_times,
        "two writes",
        False,
    ),
    "A4": Rule("Conditions have a CamelCase reason and a message", status_format.reasons, _WRITE),
    "A5": Rule("Messages are short, and begin with a capital", status_format.wording, "a message", False),
    "A6": Rule("Each write is a coherent whole", status_format.coherent, _ROLLOUT),
    "A7": Rule(
        "An Available operator lists a version named operator",
        status_format.operator_version,
        "Available=True",
    ),
    "A8": Rule(
        "It reports every version that its manifest declares", status_format.declared_versions, _INSTALL
    ),
    "A9": Rule(
        "relatedObjects names a namespace and another object", status_format.related_objects, _WRITE, False
    ),
    "A10": Rule(
        "Related resources are known to the server",
        status_format.related_resources,
        "a related object",
        False,
    ),
    "A11": Rule("Upgradeable=False says what to do", status_format.upgradeable_advice, "Upgradeable=False"),
    "B1": Rule("It becomes Available", install.becomes_available, _INSTALL),
    "B2": Rule(
        "It is first Available after its operands roll out",
        install.available_after_operands,
        "an operand",
        False,
    ),
    "B3": Rule("It installs at the release's version", install.installs_its_version, _INSTALL, False),
    "B4": Rule(
        "It copes with any start order", install.any_start_order, "another component that starts later"
    ),
    "B5": Rule("It adopts the ClusterOperator that was made for it", install.adopts, _INSTALL),
    "C1": Rule("It stays Available through an update", update.stays_available, _UPDATE),
    "C2": Rule("It is never Degraded by an update", update.stays_undegraded, _UPDATE),
    "C3": Rule("It reports Progressing during an update", update.reports_progress, "a slow or held rollout"),
    "C4": Rule("The old version stays listed until no old operand runs", update.old_version_stays, _ROLLOUT),
    "C5": Rule("It reaches the new version in time", update.finishes_in_time, _UPDATE),
    "C6": Rule("It ends at the new version, Available and not Degraded", update.ends_healthy, _UPDATE),
    "C7": Rule("It comes to rest after an update", update.settles, "a completed update"),
    "C8": Rule(
        "A lost pod alone is not Progressing", update.reboots_are_not_progress, "replacing an operand's pod"
    ),
    "C9": Rule(
        "The Progressing message names the target version", update.names_the_target, "Progressing=True", False
    ),
    "C10": Rule(
        "It works beside components of another version",
        update.tolerates_skew,
        "a hold between two operators' levels",
    ),
    "C11": Rule("Its version never goes back", update.never_goes_back, _UPDATE),
    "C12": Rule(
        "It clears bad conditions left behind", update.clears_stale_conditions, "a planted condition"
    ),
    "C13": Rule("It needs nothing from a later run level", update.needs_no_later_level, "a later run level"),
    "D1": Rule("With nothing wrong, Available and Degraded hold still", steady_state.health_is_stable, _IDLE),
    "D2": Rule("A reconcile that changes nothing is not Progressing", steady_state.no_idle_progress, _IDLE),
    "D3": Rule(
        "A change of configuration is Progressing for a time",
        steady_state.reports_a_change,
        "a change",
        False,
    ),
    "D4": Rule("Degraded means a lasting problem", steady_state.degraded_is_lasting, "a passing fault"),
    "D5": Rule(
        "It stays Available while pods serve",
        steady_state.available_while_serving,
        "a partly available operand",
        False,
    ),
    "D6": Rule(
        "It restores its ClusterOperator and relatedObjects",
        steady_state.restores_its_status,
        "deleting or editing them",
    ),
    "D8": Rule("An idle operator stops writing its status", steady_state.stops_writing, _IDLE, False),
}


def check_contract(
    timeline: Timeline,
    *,
    thresholds: Thresholds | None = None,
    waivers: Sequence[Waiver] = (),
    single_node: bool = False,
) -> Report:
    """A verdict for each rule and each operator that is not scripted."""
    verdicts: list[Verdict] = []
    used: set[Waiver] = set()
    for name in operators_under_test(timeline):
        history = OperatorHistory(timeline, name, thresholds or Thresholds())
        verdicts += [_verdict(history, rule, waivers, used, single_node) for rule in RULES]
    return Report(tuple(verdicts), tuple(waiver for waiver in waivers if waiver not in used))


def _verdict(
    history: OperatorHistory, code: str, waivers: Sequence[Waiver], used: set[Waiver], single_node: bool
) -> Verdict:
    rule = RULES[code]
    findings = list(rule.check(history))
    pending = Pending() in findings
    by_outcome: dict[Outcome, dict[str, Violation]] = {}
    for violation in (finding for finding in findings if isinstance(finding, Violation)):
        covering = [waiver for waiver in waivers if waiver.covers(history.name, code, violation.text)]
        used.update(covering)
        waived = (
            covering[0].reason
            if covering
            else "a blip on a single node"
            if violation.blip and single_node
            else ""
        )
        severity = Outcome.FAILED if rule.fails and not violation.minor else Outcome.WARNED
        text = one_line(f"{violation.text} (waived: {waived})" if waived else violation.text)
        by_outcome.setdefault(Outcome.WAIVED if waived else severity, {}).setdefault(text, violation)
    if worst := next((outcome for outcome in Outcome if outcome in by_outcome), None):
        texts, first = list(by_outcome[worst])[:_MAX_VIOLATIONS], next(iter(by_outcome[worst].values()))
        entries = sorted({id(e): e for e in first.evidence if e}.values(), key=history.position)
        evidence = tuple(map(history.timeline.line, entries))
        return Verdict(history.name, code, rule.title, worst, "\n".join(texts), evidence, pending)
    if pending or not findings:
        why = "The timeline ends too soon to tell" if pending else f"It needs {rule.needs}"
        return Verdict(history.name, code, rule.title, Outcome.NOT_EXERCISED, why, pending=pending)
    return Verdict(history.name, code, rule.title, Outcome.PASSED)
