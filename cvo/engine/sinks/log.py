"""The event stream as plain log lines, in the words that people search upstream's logs for."""

from cvo.apply.result import ApplyResult
from cvo.engine import events
from cvo.health.check_types import Severity
from cvo.health.operators import is_operator
from cvo.text import one_line
from cvo.times import timestamp


def log_lines(event: events.Event) -> list[str]:
    text = _text(event)
    return [f"{timestamp(event.time, 'milliseconds')} {one_line(text)}"] if text else []


def repair_text(event: events.Repaired) -> str:
    if event.outcome is ApplyResult.CREATED:
        return f"Repaired {event.task}: not found, creating"
    return f"Repaired {event.task}: it was changed" + (
        f" by {', '.join(event.managers)}" if event.managers else ""
    )


def prune_text(event: events.Pruned) -> str:
    return {
        events.PruneResult.DELETED: f"Pruned {event.identity}",
        events.PruneResult.GONE: f"Not pruning {event.identity}: it is already gone",
        events.PruneResult.KEPT: f"Not pruning {event.identity}: {event.why}",
        events.PruneResult.FAILED: f"error pruning {event.identity}: {event.why}",
    }[event.result]


def _text(event: events.Event) -> str | None:
    match event:
        case events.Announced():
            return f'{event.step} on the context "{event.context}" ({event.server})'
        case events.KubeEvent(warning=True):
            return f"warning: {event.message}"
        case events.Info():
            return event.message
        case events.Warned():
            return f"warning: {event.message}"
        case events.RolloutStarted():
            state = f"in state {event.plan.mode.state} at attempt {event.plan.attempt}"
            state += f", rolling back from {back.from_version}" if (back := event.plan.rollback) else ""
            return f"apply: {event.plan.version} on generation {event.generation} {state}"
        case events.TaskStarted():
            return f"Running sync for {event.task}"
        case events.Repaired():
            return repair_text(event)
        case events.DriftUnrepaired():
            return f"error running apply for {event.task}: {event.blocker.description}"
        case events.DriftCleared():
            return f"{event.task} is as its manifest says again"
        case events.TaskApplied() if event.outcome is not ApplyResult.UNCHANGED:
            return f"{event.outcome.title()} {event.task}"
        case events.TaskBlocked(blocker=blocker):
            if blocker.severity is Severity.WAIT or (is_operator(blocker) and not blocker.terminal):
                return f"Waiting for {event.task}: {blocker.description}"
            return f"error running apply for {event.task}: {blocker.description}"
        case events.TaskNotVerified() if not event.task.require_health:  # Otherwise its gate says so.
            return f"warning: {event.task} is not verified: {event.why}"
        case events.TaskFinished():
            return f"Done syncing for {event.task}"
        case events.TaskSkipped():
            return f"Skipping {event.task}: {event.why}"
        case events.Pruned():
            return prune_text(event)
        case events.Ended():
            errors = "; ".join(each.blocker.message for _, each in event.blocked)
            return f"Result of work: {event.result}, errs=[{errors}]"
    return None
