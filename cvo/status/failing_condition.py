"""What a rollout's blockers add up to in the ClusterVersion's conditions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cvo.health.check_types import Blocker, Severity
from cvo.health.operators import STATES, is_operator

SLOW_MINUTES = 30
SLOW_MACHINE_CONFIG_MINUTES = 90
DEGRADED_MINUTES = 40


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


def assess(blocked: Sequence[BlockedSince], now: datetime, *, reconciling: bool) -> Assessment:
    if reconciling:
        # Nothing is tolerated at rest, but for a rollout that the reconcile itself has just caused.
        errors = _collapse(
            b.blocker for b in blocked if b.blocker.severity is not Severity.WAIT or is_operator(b.blocker)
        )
        return _failure(errors, errors, _summaries(errors)) if errors else Assessment()

    if any(b.blocker.severity is Severity.FAIL for b in blocked):
        blocked = [b for b in blocked if b.blocker.severity is not Severity.REPORT]
    waits = [b for b in blocked if b.blocker.severity is Severity.WAIT]
    errors = _collapse(b.blocker for b in blocked if b.blocker.severity is not Severity.WAIT)
    everything = errors + _collapse(b.blocker for b in waits if is_operator(b.blocker))
    effects = {error.severity for error in errors}
    if Severity.FAIL in effects:
        return _failure(errors, everything, _summaries(errors))
    if Severity.REPORT in effects:
        return _failure(errors, everything, errors[0].message)
    degraded = [b for b in blocked if b.blocker.severity is Severity.GRACE]
    if late := [b for b in degraded if now - b.since > timedelta(minutes=DEGRADED_MINUTES)]:
        detail = f"wait has exceeded {DEGRADED_MINUTES} minutes for these operators: {_names(late)}"
        return _failure(errors, everything, detail)
    return _tolerated(degraded, waits, everything, now) if blocked else Assessment()


def _tolerated(
    degraded: list[BlockedSince], waits: list[BlockedSince], errors: list[Blocker], now: datetime
) -> Assessment:
    reason = errors[0].reason if errors else min(b.blocker.reason for b in waits)
    slow = [b for b in waits if now - b.since > timedelta(minutes=_slow_minutes(b))]
    # `waiting on` comes last, since clients read the names from there to the end.
    parts = [f"waiting up to {DEGRADED_MINUTES} minutes on {_names(degraded)}"] if degraded else []
    if not slow:
        parts += [f"waiting on {_names(waits)}"] if waits else []
        return Assessment(reason=reason, detail="; ".join(parts))
    groups = [
        f"{_names([b for b in slow if _slow_minutes(b) == minutes])} over {minutes} minutes"
        for minutes in sorted({_slow_minutes(b) for b in slow})
    ]
    message = f"waiting on {' and '.join(groups)} which is longer than expected"
    slow_reason = "SlowClusterOperator" if any(is_operator(b.blocker) for b in slow) else "SlowRollout"
    return Assessment("Unknown", slow_reason, message, reason, "; ".join([*parts, message]))


def _slow_minutes(blocked: BlockedSince) -> int:
    return slow_minutes(blocked.blocker.subject)


def slow_minutes(subject: str) -> int:
    return SLOW_MACHINE_CONFIG_MINUTES if subject == "machine-config" else SLOW_MINUTES


def _names(blocked: Iterable[BlockedSince]) -> str:
    blockers = {each.blocker for each in blocked}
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
        if len(members) > 1 and key in STATES:
            names, state = ", ".join(sorted(members)), STATES[key][1]
            reason = key.replace("ClusterOperator", "ClusterOperators")
            message, summary = f"Cluster operators {names} {state}", f"some cluster operators {state}"
            blocker = Blocker(reason, blocker.severity, names, message, summary)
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
