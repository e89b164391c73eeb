"""The last lines of `cvo apply`: how it ended, what was awaited, and what to try."""

from cvo.apply.result import ApplyResult
from cvo.engine.error_triage import DEPENDENCY_PENDING
from cvo.engine.events import Ended, PruneResult, Result
from cvo.health.check_types import Severity
from cvo.plan.model import Plan
from cvo.text import counted, indented, one_line
from cvo.times import format_duration

_SHOWN = 8
_PRUNE_WORDS = {PruneResult.DELETED: "pruned", PruneResult.KEPT: "not pruned"}


def summary(event: Ended, plan: Plan | None = None) -> list[str]:
    took = format_duration(event.seconds)
    abandoned = plan.rollback.from_version if plan and plan.rollback else ""
    if event.went_well:
        counts = [f"{event.outcomes[o]} {o}" for o in ApplyResult if o in event.outcomes]
        results = [pruned.result for pruned in event.pruned]
        counts += [
            f"{results.count(result)} {word}" for result, word in _PRUNE_WORDS.items() if result in results
        ]
        if plan and not counts:  # With no plan, a resident did the work.
            counts = ["nothing to apply"]
        lines = _outcome(event, f"({', '.join(counts)}; {took})" if counts else f"({took})", abandoned)
        lines += [one_line(f"Not verified: {n.task.identity}: {n.why}") for n in event.not_verified]
        if failed := [pruned.identity.ref for pruned in event.pruned if pruned.result is PruneResult.FAILED]:
            return [*lines, one_line(f"Could not prune {_some(failed)}. Run the same command to try again.")]
        return lines

    opening = {Result.FAILED: "failed", Result.TIMED_OUT: "timed out", Result.INTERRUPTED: "interrupted"}
    more_time = ", with a longer --timeout if it is only slow" if event.result is Result.TIMED_OUT else ""
    cause = "Fix the error, then run" if event.result is Result.FAILED else "Run"
    left = f"{event.version} is not completely applied"
    if abandoned:
        left = f"the rollback from {abandoned} to {event.version} is not complete"
    return [
        f"error: {opening.get(event.result, event.result)} after {took}; {left}",
        *unfinished_work(event),
        f"{cause} the same command to continue{more_time}.",
    ]


def _outcome(event: Ended, counts: str, abandoned: str) -> list[str]:
    if event.result is Result.COMPLETED:
        origin = f", rolled back from {abandoned}" if abandoned else ""
        lines = [f"Cluster version is {event.version}{origin} {counts}"]
        partly = f"It was complete already. Nothing after level {event.until} was applied again or checked."
        return [*lines, partly] if event.until else lines
    left = (
        f"{counted(len(event.unreached), 'manifest')} held back"
        if event.unreached
        else "no manifest held back"
    )
    return [
        f"Paused after level {event.until} {counts}; {event.version} is not complete, with {left}",
        *(
            one_line(f"Left for the next run: {each.blocker.description}")
            for _, each in event.blocked[:_SHOWN]
        ),
        "Run the same command without --until to go on.",
    ]


def unfinished_work(event: Ended) -> list[str]:
    """What an unfinished run was waiting for, and what it never reached."""
    lines = []
    # Causes first: a task that only lacks another's namespace or CRD says nothing new.
    blocked = sorted(
        event.blocked,
        key=lambda p: (p[1].blocker.reason == DEPENDENCY_PENDING, p[1].blocker.severity is Severity.WAIT),
    )
    for task, each in blocked[:_SHOWN]:
        blocker, waited = each.blocker, format_duration((event.time - each.since).total_seconds())
        label = (
            "Stopped at"
            if event.result is Result.FAILED and blocker.severity is Severity.FAIL
            else f"Waited {waited} for"
        )
        lines.append(one_line(f"{label} {task}, from {task.source}"))
        lines.append(f"  {indented(blocker.description, '    ')}")
        lines += [f"  Try: {one_line(blocker.advice)}"] if blocker.advice else []
    if len(blocked) > _SHOWN:
        lines.append(one_line(f"Also waiting: {_some([h.blocker.subject for _, h in blocked[_SHOWN:]])}"))
    if event.in_flight and not blocked:
        lines.append(
            one_line(f"Waiting for the API server's answer on {_some([str(t) for t in event.in_flight])}")
        )
    if event.unreached:
        count = "1 manifest was" if len(event.unreached) == 1 else f"{len(event.unreached)} manifests were"
        lines.append(one_line(f"{count} not reached, starting with {event.unreached[0]}"))
    return lines


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
