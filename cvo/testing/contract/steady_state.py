"""The D rules: how an operator behaves in a steady state, and under faults."""

from collections.abc import Callable

from cvo.objects import mappings
from cvo.testing.contract.operator_history import OperatorHistory, Span
from cvo.testing.contract.read_status import describe, is_healthy, status_of, version
from cvo.testing.contract.rule import Rule
from cvo.testing.contract.rule_results import Findings, Passed, Violation
from cvo.testing.timeline import Entry

_BRIEF_FAULTS = ("kill-operator", "restart-api-server", "replace-operand-pod")


def _is_stable(history: OperatorHistory, *conditions: str) -> Findings:
    for span in history.quiet_spans("idle", "kill-operator"):
        if not isinstance(span, Span):
            yield span
            continue
        yield Passed()
        for name in conditions:
            for change in history.transitions(span, name):
                text = f"With nothing wrong it reported {describe(change, name)}"
                yield Violation(text, (span.start, change))


def health_is_stable(history: OperatorHistory) -> Findings:
    return _is_stable(history, "Available", "Degraded")


def no_idle_progress(history: OperatorHistory) -> Findings:
    return _is_stable(history, "Progressing")


def reports_a_change(history: OperatorHistory) -> Findings:
    for span in history.fault_spans("reconfigure"):
        began, last = history.transitions(span, "Progressing"), history.state_at(span.end)
        text = "It did not clear Progressing after a change" if began else "A change did not set Progressing"
        if began and status_of(last, "Progressing") == "False":
            yield Passed()
        else:
            yield from history.overdue(span.start, span, Violation(text, (span.start, last)))


def _after_install(history: OperatorHistory) -> Span | None:
    ends = history.timeline.of("end", "completed")
    return Span(ends[0], history.last) if ends else None


def degraded_is_lasting(history: OperatorHistory) -> Findings:
    for span in history.quiet_spans(*_BRIEF_FAULTS):
        if not isinstance(span, Span):
            yield span
        elif is_healthy(last := history.state_at(span.end)):
            yield Passed()
        else:
            text = f"A passing fault left it at {describe(last, 'Available')}, {describe(last, 'Degraded')}"
            yield from history.overdue(span.start, span, Violation(text, (span.start, last)))
    installed = _after_install(history)
    for change in history.transitions(installed, "Degraded") if installed else ():
        if (seconds := history.duration(change, "Degraded")) is not None:
            text = f"It reported {describe(change, 'Degraded')} for only {seconds:.1f}s"
            yield Violation(text, (change,)) if seconds < history.thresholds.flap else Passed()


def _is_partial(workload: Entry) -> bool:
    return not workload.data.get("deleted") and bool(0 < workload.data["available"] < workload.data["wanted"])


def available_while_serving(history: OperatorHistory) -> Findings:
    if (installed := _after_install(history)) is None:
        return
    if any(e.name in history.operands and _is_partial(e) for e in history.within(installed, "workload")):
        yield Passed()
    for change in history.transitions(installed, "Available"):
        operands = [entry for ref, entry in history.at(change, "workload").items() if ref in history.operands]
        partial = list(filter(_is_partial, operands))
        if partial and all(entry.data["available"] for entry in operands):
            text = f"It reported {describe(change, 'Available')} while pods still served"
            yield Violation(text, (*partial, change))


def restores_its_status(history: OperatorHistory) -> Findings:
    def related(state: Entry | None) -> list[str]:
        return sorted(map(str, mappings(state.data if state else None, "status", "relatedObjects")))

    text = "It did not create its deleted ClusterOperator again, with its version"
    yield from _restores(history, "delete-cluster-operator", version, text)
    yield from _restores(history, "edit-related-objects", related, "It did not restore its relatedObjects")


def _restores(history: OperatorHistory, fault: str, read: Callable[..., object], text: str) -> Findings:
    for span in history.fault_spans(fault):
        before = read(history.state_at(span.start))
        if any(read(write) == before for write in history.writes_in(span)):
            yield Passed()
        else:
            violation = Violation(text, (span.start, *history.states_in(span)[-1:]))
            yield from history.overdue(span.start, span, violation)


def stops_writing(history: OperatorHistory) -> Findings:
    for span in history.quiet_spans("idle"):
        if not isinstance(span, Span):
            yield span
        elif len(writes := history.writes_in(span)) > 1:  # One may be the tail of what came before.
            yield Violation("It goes on changing its status while idle", (span.start, *writes[:3]))
        else:
            yield Passed()


_IDLE = "an idle period"

RULES = {
    "D1": Rule("With nothing wrong, Available and Degraded hold still", health_is_stable, _IDLE),
    "D2": Rule("A reconcile that changes nothing is not Progressing", no_idle_progress, _IDLE),
    "D3": Rule("A change of configuration is Progressing for a time", reports_a_change, "a change", False),
    "D4": Rule("Degraded means a lasting problem", degraded_is_lasting, "a passing fault"),
    "D5": Rule(
        "It stays Available while pods serve", available_while_serving, "a partly available operand", False
    ),
    "D6": Rule(
        "It restores its ClusterOperator and relatedObjects", restores_its_status, "deleting or editing them"
    ),
    "D8": Rule("An idle operator stops writing its status", stops_writing, _IDLE, False),
}
