"""The JSON form of events. docs/output.md is the contract."""

from collections import Counter

from cvo.cli.render.plan import task_json
from cvo.cli.render.printing import object_json
from cvo.engine import events
from cvo.errors import CvoError
from cvo.health.check_types import Blocker
from cvo.objects import Json
from cvo.times import now, timestamp

_TAGS: dict[type[events.Event], str] = {
    events.Announced: "Announced",
    events.Info: "Noted",
    events.PlaceholderCreated: "StoodIn",
    events.KubeEvent: "Milestone",
    events.Warned: "Warned",
    events.RolloutStarted: "PassStarted",
    events.TaskStarted: "TaskStarted",
    events.TaskApplied: "TaskApplied",
    events.TaskBlocked: "TaskBlocked",
    events.TaskCleared: "TaskCleared",
    events.TaskNotVerified: "TaskNotVerified",
    events.TaskVerified: "TaskVerified",
    events.TaskFinished: "TaskFinished",
    events.TaskSkipped: "TaskSkipped",
    events.Repaired: "Repaired",
    events.DriftUnrepaired: "DriftHeld",
    events.DriftCleared: "DriftCleared",
    events.OperatorChanged: "OperatorChanged",
    events.PutBack: "PutBack",
    events.Pruned: "Pruned",
    events.Ended: "Ended",
}


def event_json(event: events.Event) -> Json:
    head = {"time": timestamp(event.time, "milliseconds"), "event": _TAGS[type(event)]}
    return (
        head
        | ({"task": task_json(event.task)} if isinstance(event, events.TaskEvent) else {})
        | _fields(event)
    )


def error_json(error: CvoError) -> Json:
    head = {"time": timestamp(now(), "milliseconds"), "event": "Error"}
    return head | {"message": str(error), "advice": error.advice, "exitCode": error.exit_code}


def _blocker(blocker: Blocker) -> Json:
    return {
        "reason": blocker.reason,
        "waitingOn": blocker.subject,
        "message": blocker.message,
        "detail": blocker.detail,
        "advice": blocker.advice,
    }


def _fields(event: events.Event) -> Json:
    match event:
        case events.Announced():
            return {"context": event.context, "server": event.server, "step": event.step}
        case events.KubeEvent():
            return {"reason": event.reason, "message": event.message, "warning": event.warning}
        case events.Repaired():
            return {"outcome": event.outcome, "managers": event.managers}
        case events.DriftUnrepaired():
            return _blocker(event.blocker) | {"managers": event.managers}
        case events.Info() | events.Warned():
            return {"message": event.message}
        case events.RolloutStarted(plan=plan):
            release = {"version": plan.version, "image": plan.image}
            release |= {"rolledBackFrom": plan.rollback.from_version} if plan.rollback else {}
            return release | {"mode": plan.mode.value, "attempt": plan.attempt, "total": len(plan.tasks)}
        case events.TaskApplied():
            return {"outcome": event.outcome}
        case events.TaskBlocked():
            return _blocker(event.blocker) | {"final": event.blocker.terminal}
        case events.TaskSkipped() | events.TaskNotVerified():
            return {"why": event.why}
        case events.OperatorChanged():
            return {key: getattr(event, key) for key in ("name", "versions", "conditions", "deleted")}
        case events.PutBack():
            return {"object": object_json(event.identity)}
        case events.Pruned():
            return {"object": object_json(event.identity), "outcome": event.result, "why": event.why}
        case events.Ended():
            return {
                "result": event.result,
                "version": event.version,
                "seconds": round(event.seconds, 3),
                "outcomes": event.outcomes,
                "blocked": [
                    {"task": task_json(task)} | _blocker(each.blocker) for task, each in event.blocked
                ],
                "unreached": len(event.unreached),
                "pruned": dict(Counter(pruned.result for pruned in event.pruned)),
                "notVerified": [object_json(n.task.identity) | {"why": n.why} for n in event.not_verified],
            } | ({"until": event.until} if event.until else {})
    return {}
