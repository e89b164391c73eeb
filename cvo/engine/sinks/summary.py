"""The last lines of `cvo apply`: how it ended, what was awaited, and what to try."""

from cvo.apply.server_side import ApplyResult
from cvo.engine.events import Ended, PruneResult, Result
from cvo.status.blockers import Blocker, Severity
from cvo.text import indented, one_line
from cvo.times import format_duration

_SHOWN = 8
_FATES = {PruneResult.DELETED: "pruned", PruneResult.KEPT: "not pruned"}


def describe(blocker: Blocker) -> str:
    said = blocker.detail in blocker.message
    return blocker.message if said else f"{blocker.message}: {blocker.detail}"


def summary(event: Ended) -> list[str]:
    took = format_duration(event.seconds)
    if event.ending is Result.COMPLETED:
        counts = [f"{event.outcomes[o]} {o}" for o in ApplyResult if o in event.outcomes]
        fates = [pruned.fate for pruned in event.pruned]
        counts += [f"{fates.count(fate)} {word}" for fate, word in _FATES.items() if fate in fates]
        head = f"Cluster version is {event.version} ({', '.join(counts) or 'nothing to apply'}; {took})"
        if failed := [pruned.identity.ref for pruned in event.pruned if pruned.fate is PruneResult.FAILED]:
            return [head, one_line(f"Could not prune {_some(failed)}. Run the same command to try again.")]
        return [head]

    opening = {Result.FAILED: "failed", Result.TIMED_OUT: "timed out", Result.INTERRUPTED: "interrupted"}
    more_time = ", with a longer --timeout if it is only slow" if event.ending is Result.TIMED_OUT else ""
    cause = "Mend that, then run" if event.ending is Result.FAILED else "Run"
    return [
        f"error: {opening[event.ending]} after {took}; {event.version} is not completely applied",
        *account(event),
        f"{cause} the same command to go on from here{more_time}.",
    ]


def account(event: Ended) -> list[str]:
    """What an unfinished run was waiting for, and what it never reached."""
    lines = []
    # Causes first: a task that only lacks another's namespace or CRD says nothing new.
    held = sorted(
        event.held,
        key=lambda p: (p[1].blocker.reason == "DependencyPending", p[1].blocker.effect is Severity.WAIT),
    )
    for task, (blocker, since) in ((task, (h.blocker, h.since)) for task, h in held[:_SHOWN]):
        waited = format_duration((event.time - since).total_seconds())
        label = (
            "Stopped at"
            if event.ending is Result.FAILED and blocker.effect is Severity.FAIL
            else f"Waited {waited} for"
        )
        lines.append(one_line(f"{label} {task}, from {task.manifest.source}"))
        lines.append(f"  {indented(describe(blocker), '    ')}")
        lines += [f"  Try: {one_line(blocker.advice)}"] if blocker.advice else []
    if len(held) > _SHOWN:
        lines.append(one_line(f"Also waiting: {_some([h.blocker.subject for _, h in held[_SHOWN:]])}"))
    if event.busy and not held:
        lines.append(
            one_line(f"Waiting for the API server's answer on {_some([str(t) for t in event.busy])}")
        )
    if event.unreached:
        count = "1 manifest was" if len(event.unreached) == 1 else f"{len(event.unreached)} manifests were"
        lines.append(one_line(f"{count} not reached, starting with {event.unreached[0]}"))
    return lines


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
