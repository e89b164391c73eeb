"""Keeps the values of a release's Secrets out of output, where a pod, operator or webhook repeats them."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cvo.apply.errors import secret_values
from cvo.engine import events
from cvo.objects import SECRET
from cvo.payload.selection import Payload

# A shorter value is more likely a word, such as `postgres`, than a secret.
_SHORTEST = 9


class Mask:
    """Learns the values from each pass as it starts."""

    def __init__(self) -> None:
        self._hide: Callable[[str], str] = str

    def __call__(self, event: events.Event) -> events.Event:
        hide = self._hide
        match event:
            case events.PassStarted():
                self._hide = text_mask(event.payload)
            case events.TaskBlocked(blocker=blocker) | events.DriftHeld(blocker=blocker):
                masked = replace(blocker, message=hide(blocker.message), detail=hide(blocker.detail))
                return replace(event, blocker=masked)
            case events.Warned():
                return replace(event, message=hide(event.message))
            case events.OperatorChanged():
                conditions = [
                    found | {"message": hide(str(found["message"]))} if "message" in found else found
                    for found in event.conditions
                ]
                return replace(event, conditions=conditions)
        return event


def text_mask(payload: Payload) -> Callable[[str], str]:
    secrets = (task.manifest for task in payload.tasks if task.manifest.identity.type == SECRET)
    values = {value.strip() for secret in secrets for value in secret_values(secret.body())}
    # Clients parse objects' names in messages, and those are no secret.
    names = " ".join(task.manifest.identity.ref for task in payload.tasks) if values else ""
    hidden = sorted(
        (value for value in values if len(value) >= _SHORTEST and value not in names), key=len, reverse=True
    )
    pattern = re.compile("|".join(re.escape(value[:1000]) for value in hidden))
    return partial(pattern.sub, "***") if hidden else str
