"""The JSON form of events. docs/output.md is the contract."""

from collections import Counter

from cvo.cli.render.plan import task_json
from cvo.engine import events
from cvo.errors import CvoError
from cvo.objects import Identity, Json
from cvo.status.blockers import Blocker
from cvo.times import now, timestamp


def event_json(event: events.Event) -> Json:
    head = {"time": timestamp(event.time, "milliseconds"), "event": type(event).__name__}
    return (
        head
        | ({"task": task_json(event.task)} if isinstance(event, events.TaskEvent) else {})
        | _fields(event)
    )


def error_json(error: CvoError) -> Json:
    head = {"time": timestamp(now(), "milliseconds"), "event": "Error"}
    return head | {"message": str(error), "advice": error.advice, "exitCode": error.exit_code}


def object_json(identity: Identity) -> Json:
    return {"kind": identity.kind, "namespace": identity.namespace, "name": identity.name}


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
        case events.Milestone():
            return {"reason": event.reason, "message": event.message, "warning": event.warning}
        case events.Repaired():
            return {"outcome": event.outcome, "managers": event.managers}
        case events.DriftHeld():
            return _blocker(event.blocker) | {"managers": event.rivals}
        case events.Noted() | events.Warned():
            return {"message": event.message}
        case events.PassStarted(payload=payload):
            release = {"version": payload.release.version, "image": payload.release.image}
            return release | {"mode": event.mode.value, "attempt": event.attempt, "total": len(payload.tasks)}
        case events.TaskApplied():
            return {"outcome": event.outcome}
        case events.TaskBlocked():
            return _blocker(event.blocker) | {"final": event.final}
        case events.TaskSkipped():
            return {"why": event.why}
        case events.OperatorChanged():
            return {key: getattr(event, key) for key in ("name", "versions", "conditions", "deleted")}
        case events.Pruned():
            return {"object": object_json(event.identity), "outcome": event.fate, "why": event.why}
        case events.Ended():
            return {
                "result": event.ending,
                "version": event.version,
                "seconds": round(event.seconds, 3),
                "outcomes": event.outcomes,
                "blocked": [{"task": task_json(task)} | _blocker(held.blocker) for task, held in event.held],
                "unreached": len(event.unreached),
                "pruned": dict(Counter(pruned.fate for pruned in event.pruned)),
            }
    return {}
