"""The D rules: how an operator behaves at rest, and under faults."""

from collections.abc import Callable

from cvo.objects import mappings
from cvo.testing.contract.operator_history import (
    Findings,
    OperatorHistory,
    Passed,
    Span,
    Violation,
    is_healthy,
    quote,
    says,
    version,
)
from cvo.testing.timeline import Entry

_BRIEF_FAULTS = ("kill-operator", "restart-api-server", "replace-operand-pod")


def _holds_still(story: OperatorHistory, *conditions: tuple[str, str]) -> Findings:
    for span in story.quiet_episodes("idle", "kill-operator"):
        if not isinstance(span, Span):
            yield span
            continue
        yield Passed()
        for name, usual in conditions:
            for turn in story.turns(span, name, usual):
                yield Violation(f"With nothing wrong it reported {quote(turn, name)}", (span.start, turn))


def health_holds_still(story: OperatorHistory) -> Findings:
    return _holds_still(story, ("Available", "True"), ("Degraded", "False"))


def no_idle_progress(story: OperatorHistory) -> Findings:
    return _holds_still(story, ("Progressing", "False"))


def reports_a_change(story: OperatorHistory) -> Findings:
    for span in story.episodes("reconfigure"):
        turns, last = story.turns(span, "Progressing", "False"), story.state_at(span.end)
        if turns and says(last, "Progressing") == "False":
            yield Passed()
        else:
            text = (
                "It did not clear Progressing after a change" if turns else "A change did not set Progressing"
            )
            yield from story.overdue(span.start, span, Violation(text, (span.start, last)))


def _after_install(story: OperatorHistory) -> Span | None:
    ends = story.timeline.of("end", "completed")
    return Span(ends[0], story.last) if ends else None


def degraded_is_lasting(story: OperatorHistory) -> Findings:
    for span in story.quiet_episodes(*_BRIEF_FAULTS):
        if not isinstance(span, Span):
            yield span
        elif is_healthy(last := story.state_at(span.end)):
            yield Passed()
        else:
            text = f"A passing fault left it at {quote(last, 'Available')}, {quote(last, 'Degraded')}"
            yield from story.overdue(span.start, span, Violation(text, (span.start, last)))
    life = _after_install(story)
    for turn in story.turns(life, "Degraded", "False") if life else ():
        if (seconds := story.lasted(turn, "Degraded", "False")) is not None:
            brief = Violation(f"It reported {quote(turn, 'Degraded')} for only {seconds:.1f}s", (turn,))
            yield brief if seconds < story.thresholds.flap else Passed()


def _is_partial(workload: Entry) -> bool:
    return not workload.data.get("deleted") and bool(0 < workload.data["available"] < workload.data["wanted"])


def available_while_serving(story: OperatorHistory) -> Findings:
    if (life := _after_install(story)) is None:
        return
    if any(entry.name in story.operands and _is_partial(entry) for entry in story.within(life, "workload")):
        yield Passed()
    for turn in story.turns(life, "Available", "True"):
        operands = [entry for ref, entry in story.at(turn, "workload").items() if ref in story.operands]
        if all(entry.data["available"] for entry in operands) and (
            partial := list(filter(_is_partial, operands))
        ):
            yield Violation(
                f"It reported {quote(turn, 'Available')} while pods still served", (*partial, turn)
            )


def restores_its_status(story: OperatorHistory) -> Findings:
    def related(state: Entry | None) -> list[str]:
        return sorted(map(str, mappings(state.data if state else None, "status", "relatedObjects")))

    facets: dict[str, tuple[Callable[[Entry | None], object], str]] = {
        "delete-cluster-operator": (
            version,
            "It did not create its deleted ClusterOperator again, with its version",
        ),
        "edit-related-objects": (related, "It did not restore its relatedObjects"),
    }
    for fault, (facet, text) in facets.items():
        for span in story.episodes(fault):
            before = facet(story.state_at(span.start))
            if any(facet(write) == before for write in story.writes_in(span)):
                yield Passed()
            else:
                yield from story.overdue(
                    span.start, span, Violation(text, (span.start, *story.states_in(span)[-1:]))
                )


def stops_writing(story: OperatorHistory) -> Findings:
    for span in story.quiet_episodes("idle"):
        if not isinstance(span, Span):
            yield span
        elif len(writes := story.writes_in(span)) > 1:  # One may be the tail of what came before.
            yield Violation("It goes on changing its status while idle", (span.start, *writes[:3]))
        else:
            yield Passed()
