"""The A rules: what each status write must look like."""

import re
from collections import Counter
from collections.abc import Iterator

from cvo.objects import Json, condition, mappings, versions_of
from cvo.testing.contract.operator_history import Breach, Findings, Kept, Story, is_at, says, version
from cvo.testing.timeline import Entry
from cvo.times import parse_timestamp

_UNHEALTHY = {("Available", "False"), ("Degraded", "True"), ("Upgradeable", "False")}
_REASON = re.compile(r"[A-Z][A-Za-z0-9_]*(::[A-Za-z0-9_]+)*")
_MOST_WORDS = 12
# lastTransitionTime counts whole seconds.
_CLOCK_GRAIN = 2


def _conditions(story: Story) -> Iterator[tuple[Entry, Json]]:
    return (
        (write, found) for write in story.writes for found in mappings(write.data, "status", "conditions")
    )


def three_conditions(story: Story) -> Findings:
    for write in story.writes:
        absent = [name for name in ("Available", "Progressing", "Degraded") if says(write, name) is None]
        yield Breach(f"A write has no {' or '.join(absent)} condition", (write,)) if absent else Kept()


def well_formed(story: Story) -> Findings:
    for write, found in _conditions(story):
        name = found.get("type")
        if Counter(c.get("type") for c in mappings(write.data, "status", "conditions"))[name] > 1:
            yield Breach(f"{name} is listed more than once", (write,))
        if found.get("status") not in ("True", "False", "Unknown"):
            yield Breach(f"{name} has the status {found.get('status')!r}", (write,))
        yield (
            Kept()
            if found.get("lastTransitionTime")
            else Breach(f"{name} has no lastTransitionTime", (write,))
        )


def transition_times(story: Story) -> Findings:
    for write, found in _conditions(story):
        name, before = found.get("type", ""), story.previous(write)
        was = condition(before.data, name) if before and not before.data.get("planted") else {}
        if not (since := was.get("lastTransitionTime")):
            continue
        moved = found.get("lastTransitionTime") != since
        if found.get("status") == was.get("status") and moved:
            yield Breach(f"The lastTransitionTime of {name} moved, and its status did not", (before, write))
        recent = write.time - parse_timestamp(since).timestamp() < _CLOCK_GRAIN
        if found.get("status") != was.get("status") and not moved and not recent:
            yield Breach(f"The status of {name} changed, and its lastTransitionTime did not", (before, write))
        yield Kept()


def reasons(story: Story) -> Findings:
    for write, found in _conditions(story):
        label, reason = f"{found.get('type')}={found.get('status')}", found.get("reason")
        minor = (found.get("type"), found.get("status")) not in _UNHEALTHY
        if absent := [key for key in ("reason", "message") if not found.get(key)]:
            yield Breach(f"{label} has no {' or '.join(absent)}", (write,), minor)
        if reason and not _REASON.fullmatch(reason):
            yield Breach(f"The reason {reason!r} of {label} is not CamelCase", (write,), minor)
        yield Kept()


def wording(story: Story) -> Findings:
    for write, found in _conditions(story):
        name, message = found.get("type"), found.get("message")
        if not message:
            continue
        if message[0].islower():
            yield Breach(f"The message of {name} does not begin with a capital", (write,))
        if name == "Progressing" and len(message.split()) > _MOST_WORDS:
            yield Breach(f"The message of Progressing has more than {_MOST_WORDS} words", (write,))
        if name == "Available" and re.search(r"[.!?](\s|$)|\n", message):
            yield Breach("The message of Available is not one unpunctuated sentence", (write,))
        yield Kept()


def coherent(story: Story) -> Findings:
    for update in story.passes("update"):
        if story.old_operand_pods(update, update.start):
            for write in story.writes_in(update.span):
                if is_at(write, update.expected) and says(write, "Progressing") != "True":
                    old = story.old_operand_pods(update, write)
                    text = f"A write says that it rests at {version(write)} while its operands are old"
                    yield Breach(text, (*old[:2], write)) if old else Kept()


def operator_version(story: Story) -> Findings:
    for write in story.writes:
        if says(write, "Available") == "True":
            yield (
                Kept()
                if version(write)
                else Breach("It is Available with no version named operator", (write,))
            )


def declared_versions(story: Story) -> Findings:
    for each in (*story.passes("install"), *story.passes("update")):
        states = story.states_in(each.span)
        if whole := [state for state in states if is_at(state, each.expected)]:
            yield Kept()
            if "operator-image" not in dict(versions_of(whole[-1].data)):
                yield Breach("It reports no version named operator-image", (whole[-1],), minor=True)
        elif each.stuck:
            seen = versions_of(states[-1].data) if states else []
            absent = ", ".join(
                f"{name}={text}" for name, text in each.expected.items() if (name, text) not in seen
            )
            yield Breach(f"It never reported {absent}", (*states[-1:], each.end))


def related_objects(story: Story) -> Findings:
    for write in story.writes[-1:]:
        kinds = {
            entry.get("resource") == "namespaces"
            for entry in mappings(write.data, "status", "relatedObjects")
        }
        text = "relatedObjects should name a namespace and at least one other object"
        yield Kept() if kinds == {True, False} else Breach(text, (write,))


def related_resources(story: Story) -> Findings:
    served = {entry.name: entry.data["resources"] for entry in story.timeline.of("discovery")}
    for write in story.writes[-1:]:
        for entry in mappings(write.data, "status", "relatedObjects"):
            group, resource = entry.get("group") or "", entry.get("resource") or ""
            if resource != resource.lower():
                yield Breach(f"The related resource {resource} is not in lower case", (write,))
            elif group in served:
                text = f'The server has no resource "{resource}" in the group "{group}"'
                yield Kept() if resource in served[group] else Breach(text, (write,))


def upgradeable_advice(story: Story) -> Findings:
    for write, found in _conditions(story):
        if (found.get("type"), found.get("status")) == ("Upgradeable", "False"):
            yield Kept() if found.get("message") else Breach("Upgradeable=False has no message", (write,))
