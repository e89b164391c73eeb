"""What holds a task back, and what several such things add up to in ClusterVersion's conditions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum

SLOW_MINUTES = 30
SLOW_MACHINE_CONFIG_MINUTES = 90
DEGRADED_MINUTES = 40


class Severity(Enum):
    WAIT = "wait"
    """Expected in a healthy rollout."""
    GRACE = "grace"
    """A failure once it has lasted 40 minutes."""
    REPORT = "report"
    """A failure that holds back no manifest."""
    FAIL = "fail"


@dataclass(frozen=True, slots=True)
class Blocker:
    reason: str
    effect: Severity
    subject: str
    """What follows `waiting on`: an operator's name, or `deployment/NS/NAME`."""
    message: str
    """What the Failing condition would say."""
    summary: str = ""
    """What the Progressing condition would say of it as a failure."""
    detail: str = ""
    """How far it has come, or what the object says of itself."""
    advice: str = ""
    stuck: bool = False
    """`detail` names a fault, so it belongs in the status too."""


@dataclass(frozen=True, slots=True)
class BlockedSince:
    blocker: Blocker
    since: datetime


@dataclass(frozen=True, slots=True)
class Assessment:
    failing: str = "False"
    failing_reason: str = ""
    failing_message: str = ""
    reason: str = ""
    """Progressing's reason."""
    detail: str = ""


# Reason: the predicate in the singular and the plural, which clients parse.
_OPERATOR_STATES = {
    "ClusterOperatorNoVersions": ("does not declare expected versions", "do not declare expected versions"),
    "ClusterOperatorNotAvailable": ("is not available", "are not available"),
    "ClusterOperatorDegraded": ("is degraded", "are degraded"),
    "ClusterOperatorUpdating": ("is updating versions", "are updating versions"),
}


def operator_blocker(name: str, reason: str, effect: Severity, detail: str, advice: str) -> Blocker:
    state = _OPERATOR_STATES[reason][0]
    message, summary = f"Cluster operator {name} {state}", f"the cluster operator {name} {state}"
    return Blocker(reason, effect, name, message, summary, detail, advice)


def is_operator(blocker: Blocker) -> bool:
    return blocker.reason in _OPERATOR_STATES


def assess(held: Sequence[BlockedSince], now: datetime, *, reconciling: bool) -> Assessment:
    if reconciling:
        # Nothing is tolerated at rest, but for a rollout that the pass itself has just caused.
        errors = _collapse(
            h.blocker for h in held if h.blocker.effect is not Severity.WAIT or is_operator(h.blocker)
        )
        return _failure(errors, errors, _summaries(errors)) if errors else Assessment()

    if any(h.blocker.effect is Severity.FAIL for h in held):
        held = [h for h in held if h.blocker.effect is not Severity.REPORT]
    waits = [h for h in held if h.blocker.effect is Severity.WAIT]
    errors = _collapse(h.blocker for h in held if h.blocker.effect is not Severity.WAIT)
    everything = errors + _collapse(h.blocker for h in waits if is_operator(h.blocker))
    effects = {error.effect for error in errors}
    if Severity.FAIL in effects:
        return _failure(errors, everything, _summaries(errors))
    if Severity.REPORT in effects:
        return _failure(errors, everything, errors[0].message)
    degraded = [h for h in held if h.blocker.effect is Severity.GRACE]
    if late := [h for h in degraded if now - h.since > timedelta(minutes=DEGRADED_MINUTES)]:
        detail = f"wait has exceeded {DEGRADED_MINUTES} minutes for these operators: {_names(late)}"
        return _failure(errors, everything, detail)
    return _tolerated(degraded, waits, everything, now) if held else Assessment()


def _tolerated(
    degraded: list[BlockedSince], waits: list[BlockedSince], errors: list[Blocker], now: datetime
) -> Assessment:
    reason = errors[0].reason if errors else min(h.blocker.reason for h in waits)
    slow = [h for h in waits if now - h.since > timedelta(minutes=_slow_minutes(h))]
    # `waiting on` comes last, since clients read the names from there to the end.
    parts = [f"waiting up to {DEGRADED_MINUTES} minutes on {_names(degraded)}"] if degraded else []
    if not slow:
        parts += [f"waiting on {_names(waits)}"] if waits else []
        return Assessment(reason=reason, detail="; ".join(parts))
    groups = [
        f"{_names([h for h in slow if _slow_minutes(h) == minutes])} over {minutes} minutes"
        for minutes in sorted({_slow_minutes(h) for h in slow})
    ]
    message = f"waiting on {' and '.join(groups)} which is longer than expected"
    slow_reason = "SlowClusterOperator" if any(is_operator(h.blocker) for h in slow) else "SlowRollout"
    return Assessment("Unknown", slow_reason, message, reason, "; ".join([*parts, message]))


def _slow_minutes(held: BlockedSince) -> int:
    return SLOW_MACHINE_CONFIG_MINUTES if held.blocker.subject == "machine-config" else SLOW_MINUTES


def _names(held: Iterable[BlockedSince]) -> str:
    blockers = {h.blocker for h in held}
    return ", ".join(sorted({f"{b.subject} ({b.detail})" if b.stuck else b.subject for b in blockers}))


def _collapse(blockers: Iterable[Blocker]) -> list[Blocker]:
    """Operators that share a reason become one blocker, in the plural."""
    groups: dict[str, dict[str, Blocker]] = {}
    for blocker in blockers:
        key = blocker.reason if is_operator(blocker) else blocker.message
        groups.setdefault(key, {})[blocker.subject] = blocker
    collapsed = []
    for key, members in groups.items():
        blocker = next(iter(members.values()))
        if len(members) > 1 and key in _OPERATOR_STATES:
            names, state = ", ".join(sorted(members)), _OPERATOR_STATES[key][1]
            reason = key.replace("ClusterOperator", "ClusterOperators")
            message, summary = f"Cluster operators {names} {state}", f"some cluster operators {state}"
            blocker = Blocker(reason, blocker.effect, names, message, summary)
        collapsed.append(blocker)
    return sorted(collapsed, key=lambda blocker: blocker.message)


def _summaries(errors: list[Blocker]) -> str:
    return "; ".join(dict.fromkeys(error.summary or error.message for error in errors))


def _failure(errors: list[Blocker], everything: list[Blocker], detail: str) -> Assessment:
    reason = "MultipleErrors" if len(everything) > 1 else errors[0].reason
    if len(errors) == 1:
        return Assessment("True", errors[0].reason, errors[0].message, reason, detail)
    bullets = "".join(f"\n* {error.message}" for error in errors)
    return Assessment("True", reason, f"Multiple errors are preventing progress:{bullets}", reason, detail)
