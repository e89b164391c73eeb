"""The A rules: what each status write must look like."""

import re
from collections import Counter
from collections.abc import Iterator

from cvo.objects import Json, condition, mappings, versions_of
from cvo.testing.contract.operator_history import OperatorHistory
from cvo.testing.contract.read_status import is_at, status_of, version
from cvo.testing.contract.rule import INSTALL, ROLLOUT, WRITE, Rule
from cvo.testing.contract.rule_results import Findings, Passed, Violation
from cvo.testing.timeline import Entry
from cvo.times import parse_timestamp

_UNHEALTHY = {("Available", "False"), ("Degraded", "True"), ("Upgradeable", "False")}
_REASON = re.compile(r"[A-Z][A-Za-z0-9_]*(::[A-Za-z0-9_]+)*")
_MAX_WORDS = 12
# lastTransitionTime counts whole seconds.
_CLOCK_RESOLUTION = 2


def _conditions(history: OperatorHistory) -> Iterator[tuple[Entry, Json]]:
    for write in history.writes:
        for found in mappings(write.data, "status", "conditions"):
            yield write, found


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
        if not found.get("lastTransitionTime"):
            yield Violation(f"{name} has no lastTransitionTime", (write,))
        yield Passed()


def transition_times(history: OperatorHistory) -> Findings:
    for write, found in _conditions(history):
        name, before = found.get("type", ""), history.previous(write)
        was = condition(before.data, name) if before and not before.data.get("planted") else {}
        if not (since := was.get("lastTransitionTime")):
            continue
        moved = found.get("lastTransitionTime") != since
        if found.get("status") == was.get("status") and moved:
            text = f"The lastTransitionTime of {name} moved, and its status did not"
            yield Violation(text, (before, write))
        recent = write.time - parse_timestamp(since).timestamp() < _CLOCK_RESOLUTION
        if found.get("status") != was.get("status") and not moved and not recent:
            text = f"The status of {name} changed, and its lastTransitionTime did not"
            yield Violation(text, (before, write))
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
            text = "It is Available with no version named operator"
            yield Passed() if version(write) else Violation(text, (write,))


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
        related = mappings(write.data, "status", "relatedObjects")
        kinds = {entry.get("resource") == "namespaces" for entry in related}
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
            text = "Upgradeable=False has no message"
            yield Passed() if found.get("message") else Violation(text, (write,))


RULES = {
    "A1": Rule("Available, Progressing and Degraded are all reported", three_conditions, WRITE),
    "A2": Rule("Each condition is listed once, with a valid status and a time", well_formed, WRITE),
    "A3": Rule(
        "lastTransitionTime moves exactly when the status does", transition_times, "two writes", False
    ),
    "A4": Rule("Conditions have a CamelCase reason and a message", reasons, WRITE),
    "A5": Rule("Messages are short, and begin with a capital", wording, "a message", False),
    "A6": Rule("Each write is a coherent whole", coherent, ROLLOUT),
    "A7": Rule("An Available operator lists a version named operator", operator_version, "Available=True"),
    "A8": Rule("It reports every version that its manifest declares", declared_versions, INSTALL),
    "A9": Rule("relatedObjects names a namespace and another object", related_objects, WRITE, False),
    "A10": Rule("Related resources are known to the server", related_resources, "a related object", False),
    "A11": Rule("Upgradeable=False says what to do", upgradeable_advice, "Upgradeable=False"),
}
