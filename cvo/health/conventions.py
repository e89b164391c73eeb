"""Judges an object of any kind by the conventions that controllers follow in a status.

The status may have any shape. What has another shape than the conventions expect says nothing.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cvo.health.check_types import Health, State
from cvo.health.words import Meaning, meaning_if_true, meaning_of, words_of
from cvo.objects import Json, dig, explanation, mappings

_STATES = {Meaning.GOOD: State.CURRENT, Meaning.BUSY: State.IN_PROGRESS, Meaning.BAD: State.FAILED}
_WORST_FIRST = (State.FAILED, State.IN_PROGRESS, State.CURRENT)
_PER_PARENT = ("parents", "ancestors", "listeners")
_SUMMARIES = ("Ready", "Available", "Healthy", "Succeeded")
"""The first of these that an object has sums up its lesser conditions."""
_NEVER_LESSER = frozenset(
    """Accepted Available Degraded Error Failed Failing Healthy Issuing Programmed Progressing Reconciled
    Reconciling ResolvedRefs Stalled Succeeded Synced Updating Upgrading""".split()  # noqa: SIM905
)
_TURNS = ("active", "complete", "completed", "done", "finished", "running", "scheduled", "updated")
"""Conditions that end in these take turns, so one that is False may only be past, or not due."""
_DONE = ("Available", "Complete", "Completed", "Ready", "Succeeded", "Success", "Successful")
_PHASES = ("phase", "state", "status", "health")
_FLAGS = ("ready", "healthy", "available", "synced", "valid", "compliant")
_ERRORS = ("failureMessage", "failureReason", "errorMessage", "error")
_NOT_THE_PRESENT = ("desired", "target", "last", "previous", "expected", "history")
_RUN_TO_AN_END = ("job", "run", "workflow", "backup", "restore", "build", "migration")


class _Condition(NamedTuple):
    type: str
    status: str
    reason: str
    generation: int | None
    text: str


def by_conventions(live: Json) -> Health:
    status = live.get("status")
    if not status:
        return Health(State.UNKNOWN, "it has no status")
    status = status if isinstance(status, dict) else {"status": status}
    generation, conditions = _number(dig(live, "metadata", "generation")), _conditions(status)
    found = [*_of_conditions(conditions, generation), *_of_parents(live, status, generation)]
    summary = _summary(conditions)
    # A controller that says which generation is ready has said all that matters.
    if not (summary and summary.type == "Ready" and summary.generation is not None):
        found += _of_phases(
            status,
            str(live.get("kind")),
            thorough=not found,
            is_ready=bool(summary and summary.status == "True"),
        )
        found += _of_flags(status)
    if not (summary and summary.type == "Ready"):
        found += _of_counts(live, status)
    unknown = Health(State.UNKNOWN, "its status has no condition or phase that says whether it is ready")
    return next((each for state in _WORST_FIRST for each in found if each.state is state), unknown)


def why_behind(live: Json) -> str:
    """Empty unless the status is that of an earlier spec."""
    return _behind(_observed_generation(live.get("status")), _number(dig(live, "metadata", "generation")))


def reports_generation(live: Json) -> bool:
    status = live.get("status")
    holders = [status, *(entry for key in _PER_PARENT for entry in mappings(status, key))]
    return _observed_generation(status) is not None or any(
        each.generation is not None for holder in holders for each in _conditions(holder)
    )


def declares_health(status_schema: Any) -> bool:
    """Whether the schema of a status has conditions or a phase."""
    fields = dig(status_schema, "properties") or {}
    has_conditions = [dig(fields, key, "items", "properties", "conditions") for key in _PER_PARENT]
    has_phase = (_is_phase(key) and dig(field, "type") == "string" for key, field in fields.items())
    return "conditions" in fields or any(has_conditions) or any(has_phase)


def _observed_generation(status: Any) -> int | None:
    """Some name it `reconciledGeneration`, or `lastEvaluatedGeneration`."""
    if not isinstance(status, dict):
        return None
    keys = ["observedGeneration", *(key for key in status if key.endswith("edGeneration"))]
    return next((_number(status[key]) for key in keys if key in status and key != "desiredGeneration"), None)


def _behind(observed: int | None, generation: int | None) -> str:
    if observed is None or generation is None or observed >= generation:
        return ""
    return f"its controller has not seen generation {generation} yet, only {observed}"


def _number(value: Any) -> int | None:
    if isinstance(value, str) and value.isascii() and value.isdecimal() and len(value) < 20:
        return int(value)
    return value if type(value) is int else None


def _conditions(holder: Any) -> list[_Condition]:
    """Some controllers append to the list, so of each type the last one counts."""
    listed = dig(holder, "conditions")
    entries = mappings(holder, "conditions")
    if isinstance(listed, dict):
        entries = [{"type": name} | entry for name, entry in listed.items() if isinstance(entry, dict)]
    by_type = {}
    for entry in entries:
        name, status = entry.get("type"), entry.get("status")
        if isinstance(name, str) and isinstance(status, str | bool):
            text = f"{name}={status} {explanation(entry)}".strip()
            generation = _number(entry.get("observedGeneration"))
            reason = str(entry.get("reason") or "")
            name = name[:1].upper() + name[1:]
            by_type[name] = _Condition(name, str(status).capitalize(), reason, generation, text)
    return list(by_type.values())


def _summary(conditions: list[_Condition]) -> _Condition | None:
    return next((each for name in _SUMMARIES for each in conditions if each.type == name), None)


def _of_conditions(conditions: list[_Condition], generation: int | None) -> Iterator[Health]:
    summary = _summary(conditions)
    newest = max((each.generation for each in conditions if each.generation is not None), default=None)
    current = [each for each in conditions if not _behind(each.generation, generation)]
    if why := _behind(newest, generation):
        yield Health(State.IN_PROGRESS, why)
        return
    if summary and summary not in current:
        yield Health(State.IN_PROGRESS, _behind(summary.generation, generation))
    for each in sorted(current, key=lambda each: each is not summary):
        outweighed = summary and summary.status == "True" and each.type not in _NEVER_LESSER
        if (each is summary or not outweighed) and (state := _state_of(each)):
            yield Health(state, each.text)


def _state_of(condition: _Condition) -> State | None:
    meaning, reason = meaning_if_true(condition.type), meaning_of(condition.reason)
    if condition.status == "True":
        # A Deployment stays Progressing when it is done, and kinds that copy it do too.
        is_done = meaning is Meaning.BUSY and condition.reason.endswith(_DONE)
        return _STATES[meaning] if meaning and not is_done else None
    if meaning is Meaning.BAD:
        return None
    if condition.status == "False" and reason is Meaning.BAD:
        return State.FAILED
    is_due = meaning is Meaning.GOOD and words_of(condition.type)[-1] not in _TURNS
    return State.IN_PROGRESS if is_due else None


def _of_parents(live: Json, status: Json, generation: int | None) -> Iterator[Health]:
    """In the Gateway API, each parent's controller reports on its own, and may not clean up."""

    def place(ref: Any) -> list[object]:
        return [dig(ref, key) for key in ("name", "sectionName", "port")]

    wanted = [place(ref) for ref in mappings(live, "spec", "parentRefs")]
    for key in _PER_PARENT:
        entries = mappings(status, key)
        entries = [each for each in entries if place(each.get("parentRef")) in wanted] or entries
        for entry in entries:
            name = dig(entry, "parentRef", "name") or dig(entry, "ancestorRef", "name") or entry.get("name")
            for health in _of_conditions(_conditions(entry), generation):
                yield Health(health.state, f"for {name}, {health.why}" if name else health.why)


def _is_phase(key: str) -> bool:
    words = words_of(key)
    return bool(words) and words[-1] in _PHASES and words[0] not in _NOT_THE_PRESENT


def _of_phases(status: Json, kind: str, *, thorough: bool, is_ready: bool) -> Iterator[Health]:
    """With `thorough`, it also reads fields such as `clusterState` and `database.phase`."""
    runs_to_an_end = any(word in _RUN_TO_AN_END for word in words_of(kind)[-1:])
    own = [(key, value) for key, value in status.items() if _is_phase(key) and isinstance(value, str)]
    own = [pair for pair in own if pair[0] in _PHASES] or (own if thorough else [])
    message = next((text for key in ("message", "reason") if isinstance(text := status.get(key), str)), "")
    for path, value in own or (_nested_phases(status, depth=2) if thorough else ()):
        if is_ready and words_of(value)[:1] == ["scaling"]:  # With an autoscaler, that may never end.
            continue
        unfinished = own and runs_to_an_end and value.lower() == "running"
        if meaning := Meaning.BUSY if unfinished else meaning_of(value):
            yield Health(_STATES[meaning], f"{path} is {value}" + (f": {message}" if message else ""))


def _of_flags(status: Json) -> Iterator[Health]:
    for key in _FLAGS:
        value = status.get(key)
        if isinstance(value, bool | str):
            text = str(value).lower() if isinstance(value, bool) else value
            if meaning := {"true": Meaning.GOOD, "false": Meaning.BUSY}.get(text.lower(), meaning_of(text)):
                yield Health(_STATES[meaning], f"{key} is {text}")
    for key in _ERRORS:
        if isinstance(error := status.get(key), str) and error:
            yield Health(State.FAILED, f"{key}: {error}")


def _nested_phases(holder: Json, depth: int) -> Iterator[tuple[str, str]]:
    for key, inner in holder.items():
        if isinstance(inner, dict) and not set(words_of(key)[:1]) & set(_NOT_THE_PRESENT):
            own = [(name, inner[name]) for name in _PHASES if isinstance(inner.get(name), str)]
            for path, value in own or (_nested_phases(inner, depth - 1) if depth > 1 else ()):
                yield f"{key}.{path}", value


def _of_counts(live: Json, status: Json) -> Iterator[Health]:
    """`readyReplicas` against `replicas`, `availableNodes` against `expectedNodes`, and the like."""
    ready, desired = status.get("numberReady"), status.get("desiredNumberScheduled")
    if type(ready) is int and type(desired) is int:  # As in a DaemonSet.
        status = {"readyPods": ready, "desiredPods": desired}
    for key, value in status.items():
        state, *rest = words_of(key) or [""]
        if state not in ("ready", "available") or len(rest) != 1 or type(value) is not int:
            continue
        noun = rest[0]
        totals = (
            dig(live, "spec", noun),
            *(status.get(prefix + noun.capitalize()) for prefix in ("desired", "expected")),
            status.get(noun),
        )
        if (wanted := next((total for total in totals if type(total) is int), None)) is not None:
            why = f"{value} of {wanted} {noun} are {state}"
            yield Health(State.CURRENT if value >= wanted else State.IN_PROGRESS, why)
