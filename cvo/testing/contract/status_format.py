"""The A rules: what each status write must look like."""

import re
from collections import Counter
from collections.abc import Iterator

from cvo.objects import Json, condition, mappings, versions_of
from cvo.testing.contract.operator_history import (
    Findings,
    OperatorHistory,
    Passed,
    Violation,
    is_at,
    status_of,
    version,
)
from cvo.testing.timeline import Entry
from cvo.times import parse_timestamp

_UNHEALTHY = {("Available", "False"), ("Degraded", "True"), ("Upgradeable", "False")}
_REASON = re.compile(r"[A-Z][A-Za-z0-9_]*(::[A-Za-z0-9_]+)*")
_MAX_WORDS = 12
# lastTransitionTime counts whole seconds.
_CLOCK_RESOLUTION = 2


def _conditions(history: OperatorHistory) -> Iterator[tuple[Entry, Json]]:
    return (
        (write, found) for write in history.writes for found in mappings(write.data, "status", "conditions")
    )


def three_conditions(history: OperatorHistory) -> Findings:
    for write in history.writes:
        absent = [name for name in ("Available", "Progressing", "Degraded") if status_of(write, name) is None]
        yield Violation(f"A write has no {' or '.join(absent)} condition", (write,)) if absent else Passed()


def well_formed(history: OperatorHistory) -> Findings:
    for write, found in _conditions(history):
        name = found.get("type")
        if Counter(c.get("type") for c in mappings(write.data, "status", "conditions"))[name] > 1:
            yield Violation(f"{name} is listed more than once", (write,))
        if found.get("status") not in ("True", "False", "Unknown"):
            yield Violation(f"{name} has the status {found.get('status')!r}", (write,))
        yield (
            Passed()
            if found.get("lastTransitionTime")
            else Violation(f"{name} has no lastTransitionTime", (write,))
        )


def transition_times(history: OperatorHistory) -> Findings:
    for write, found in _conditions(history):
        name, before = found.get("type", ""), history.previous(write)
        was = condition(before.data, name) if before and not before.data.get("planted") else {}
        if not (since := was.get("lastTransitionTime")):
            continue
        moved = found.get("lastTransitionTime") != since
        if found.get("status") == was.get("status") and moved:
            yield Violation(
                f"The lastTransitionTime of {name} moved, and its status did not", (before, write)
            )
        recent = write.time - parse_timestamp(since).timestamp() < _CLOCK_RESOLUTION
        if found.get("status") != was.get("status") and not moved and not recent:
            yield Violation(
                f"The status of {name} changed, and its lastTransitionTime did not", (before, write)
            )
        yield Passed()


def reasons(history: OperatorHistory) -> Findings:
    for write, found in _conditions(history):
        label, reason = f"{found.get('type')}={found.get('status')}", found.get("reason")
        minor = (found.get("type"), found.get("status")) not in _UNHEALTHY
        if absent := [key for key in ("reason", "message") if not found.get(key)]:
            yield Violation(f"{label} has no {' or '.join(absent)}", (write,), minor)
        if reason and not _REASON.fullmatch(reason):
            yield Violation(f"The reason {reason!r} of {label} is not CamelCase", (write,), minor)
        yield Passed()


def wording(history: OperatorHistory) -> Findings:
    for write, found in _conditions(history):
        name, message = found.get("type"), found.get("message")
        if not message:
            continue
        if message[0].islower():
            yield Violation(f"The message of {name} does not begin with a capital", (write,))
        if name == "Progressing" and len(message.split()) > _MAX_WORDS:
            yield Violation(f"The message of Progressing has more than {_MAX_WORDS} words", (write,))
        if name == "Available" and re.search(r"[.!?](\s|$)|\n", message):
            yield Violation("The message of Available is not one unpunctuated sentence", (write,))
        yield Passed()


def coherent(history: OperatorHistory) -> Findings:
    for update in history.rollouts("update"):
        if history.old_operand_pods(update, update.start):
            for write in history.writes_in(update.span):
                if is_at(write, update.expected) and status_of(write, "Progressing") != "True":
                    old = history.old_operand_pods(update, write)
                    text = f"A write says that it rests at {version(write)} while its operands are old"
                    yield Violation(text, (*old[:2], write)) if old else Passed()


def operator_version(history: OperatorHistory) -> Findings:
    for write in history.writes:
        if status_of(write, "Available") == "True":
            yield (
                Passed()
                if version(write)
                else Violation("It is Available with no version named operator", (write,))
            )


def declared_versions(history: OperatorHistory) -> Findings:
    for each in (*history.rollouts("install"), *history.rollouts("update")):
        states = history.states_in(each.span)
        if whole := [state for state in states if is_at(state, each.expected)]:
            yield Passed()
            if "operator-image" not in dict(versions_of(whole[-1].data)):
                yield Violation("It reports no version named operator-image", (whole[-1],), minor=True)
        elif each.stuck:
            seen = versions_of(states[-1].data) if states else []
            absent = ", ".join(
                f"{name}={text}" for name, text in each.expected.items() if (name, text) not in seen
            )
            yield Violation(f"It never reported {absent}", (*states[-1:], each.end))


def related_objects(history: OperatorHistory) -> Findings:
    for write in history.writes[-1:]:
        kinds = {
            entry.get("resource") == "namespaces"
            for entry in mappings(write.data, "status", "relatedObjects")
        }
        text = "relatedObjects should name a namespace and at least one other object"
        yield Passed() if kinds == {True, False} else Violation(text, (write,))


def related_resources(history: OperatorHistory) -> Findings:
    served = {entry.name: entry.data["resources"] for entry in history.timeline.of("discovery")}
    for write in history.writes[-1:]:
        for entry in mappings(write.data, "status", "relatedObjects"):
            group, resource = entry.get("group") or "", entry.get("resource") or ""
            if resource != resource.lower():
                yield Violation(f"The related resource {resource} is not in lower case", (write,))
            elif group in served:
                text = f'The server has no resource "{resource}" in the group "{group}"'
                yield Passed() if resource in served[group] else Violation(text, (write,))


def upgradeable_advice(history: OperatorHistory) -> Findings:
    for write, found in _conditions(history):
        if (found.get("type"), found.get("status")) == ("Upgradeable", "False"):
            yield (
                Passed() if found.get("message") else Violation("Upgradeable=False has no message", (write,))
            )
