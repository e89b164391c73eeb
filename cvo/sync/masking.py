"""Keeps the values of a release's Secrets out of events, where a pod, operator or webhook repeats them."""

import re
from dataclasses import replace

from cvo.objects import SECRET
from cvo.payload.contents import Payload
from cvo.resources.errors import secret_values
from cvo.sync import events

# A shorter value is more likely a word, such as `postgres`, than a secret.
_SHORTEST = 9


class Mask:
    def __init__(self) -> None:
        self._pattern: re.Pattern[str] | None = None

    def __call__(self, event: events.Event) -> events.Event:
        if isinstance(event, events.PassStarted):
            self._pattern = _pattern(event.payload)
        if not (pattern := self._pattern):
            return event
        match event:
            case events.TaskBlocked(blocker=blocker) | events.DriftHeld(blocker=blocker):
                message, detail = (pattern.sub("***", text) for text in (blocker.message, blocker.detail))
                return replace(event, blocker=replace(blocker, message=message, detail=detail))
            case events.Warned():
                return replace(event, message=pattern.sub("***", event.message))
            case events.OperatorChanged():
                conditions = [
                    found | {"message": pattern.sub("***", str(found["message"]))}
                    if "message" in found
                    else found
                    for found in event.conditions
                ]
                return replace(event, conditions=conditions)
        return event


def _pattern(payload: Payload) -> re.Pattern[str] | None:
    secrets = (task.manifest for task in payload.tasks if task.manifest.identity.type == SECRET)
    values = {value.strip() for secret in secrets for value in secret_values(secret.body())}
    # Clients parse objects' names in messages, and those are no secret.
    names = " ".join(task.manifest.identity.ref for task in payload.tasks) if values else ""
    hidden = sorted(
        (value for value in values if len(value) >= _SHORTEST and value not in names), key=len, reverse=True
    )
    return re.compile("|".join(re.escape(value[:1000]) for value in hidden)) if hidden else None
