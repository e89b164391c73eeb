"""The D rules: how an operator behaves at rest, and under faults."""

from collections.abc import Callable

from cvo.objects import mappings
from cvo.testing.contract.operator_history import (
    Findings,
    OperatorHistory,
    Passed,
    Span,
    Violation,
    describe,
    is_healthy,
    status_of,
    version,
)
from cvo.testing.timeline import Entry

_BRIEF_FAULTS = ("kill-operator", "restart-api-server", "replace-operand-pod")


def _is_stable(history: OperatorHistory, *conditions: tuple[str, str]) -> Findings:
    for span in history.quiet_spans("idle", "kill-operator"):
        if not isinstance(span, Span):
            yield span
            continue
        yield Passed()
        for name, normal in conditions:
            for change in history.transitions(span, name, normal):
                yield Violation(
                    f"With nothing wrong it reported {describe(change, name)}", (span.start, change)
                )


def health_is_stable(history: OperatorHistory) -> Findings:
    return _is_stable(history, ("Available", "True"), ("Degraded", "False"))


def no_idle_progress(history: OperatorHistory) -> Findings:
    return _is_stable(history, ("Progressing", "False"))


def reports_a_change(history: OperatorHistory) -> Findings:
    for span in history.fault_spans("reconfigure"):
        transitions, last = history.transitions(span, "Progressing", "False"), history.state_at(span.end)
        if transitions and status_of(last, "Progressing") == "False":
            yield Passed()
        else:
            text = (
                "It did not clear Progressing after a change"
                if transitions
                else "A change did not set Progressing"
            )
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
    for change in history.transitions(installed, "Degraded", "False") if installed else ():
        if (seconds := history.duration(change, "Degraded", "False")) is not None:
            brief = Violation(
                f"It reported {describe(change, 'Degraded')} for only {seconds:.1f}s", (change,)
            )
            yield brief if seconds < history.thresholds.flap else Passed()


def _is_partial(workload: Entry) -> bool:
    return not workload.data.get("deleted") and bool(0 < workload.data["available"] < workload.data["wanted"])


def available_while_serving(history: OperatorHistory) -> Findings:
    if (installed := _after_install(history)) is None:
        return
    if any(
        entry.name in history.operands and _is_partial(entry)
        for entry in history.within(installed, "workload")
    ):
        yield Passed()
    for change in history.transitions(installed, "Available", "True"):
        operands = [entry for ref, entry in history.at(change, "workload").items() if ref in history.operands]
        if all(entry.data["available"] for entry in operands) and (
            partial := list(filter(_is_partial, operands))
        ):
            yield Violation(
                f"It reported {describe(change, 'Available')} while pods still served", (*partial, change)
            )


def restores_its_status(history: OperatorHistory) -> Findings:
    def related(state: Entry | None) -> list[str]:
        return sorted(map(str, mappings(state.data if state else None, "status", "relatedObjects")))

    readers: dict[str, tuple[Callable[[Entry | None], object], str]] = {
        "delete-cluster-operator": (
            version,
            "It did not create its deleted ClusterOperator again, with its version",
        ),
        "edit-related-objects": (related, "It did not restore its relatedObjects"),
    }
    for fault, (read, text) in readers.items():
        for span in history.fault_spans(fault):
            before = read(history.state_at(span.start))
            if any(read(write) == before for write in history.writes_in(span)):
                yield Passed()
            else:
                yield from history.overdue(
                    span.start, span, Violation(text, (span.start, *history.states_in(span)[-1:]))
                )


def stops_writing(history: OperatorHistory) -> Findings:
    for span in history.quiet_spans("idle"):
        if not isinstance(span, Span):
            yield span
        elif len(writes := history.writes_in(span)) > 1:  # One may be the tail of what came before.
            yield Violation("It goes on changing its status while idle", (span.start, *writes[:3]))
        else:
            yield Passed()
