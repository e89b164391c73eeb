"""Clears the leftovers in a live object that make a valid manifest invalid once merged. Pure."""

import copy

from cvo.kube.errors import ApiError
from cvo.objects import CRD, DAEMON_SET, DEPLOYMENT, SERVICE, STATEFUL_SET, Identity, Json, Kind, dig
from cvo.payload.kinds import is_built_in

# Parts that only make sense whole: a default, or another manager's key, can contradict the manifest.
_WHOLE: dict[Kind, str] = {
    CRD: "spec.conversion",
    DAEMON_SET: "spec.updateStrategy",
    DEPLOYMENT: "spec.strategy",
    SERVICE: "spec.ports",
    STATEFUL_SET: "spec.updateStrategy",
}


def fix_up(live: Json, body: Json, error: ApiError) -> Json | None:
    """`live` with the parts at fault taken whole from the manifest, or None if that cannot help."""
    kind = Identity.of(body).type
    parts = set()
    for cause in error.causes:
        field = str(cause.get("field") or "")
        if kind in _WHOLE and field.startswith(_WHOLE[kind]):
            parts.add(_WHOLE[kind])
        elif not is_built_in(kind) and dig(body, *field.split(".")) in ({}, []):
            parts.add(field)  # Apply turns a map that it has emptied into null.
        elif field not in ("", "<nil>"):
            return None
    result = copy.deepcopy(live)
    for part in parts:
        *parents, last = part.split(".")
        if isinstance(holder := dig(result, *parents), dict):
            holder.pop(last, None)
            if (wanted := dig(body, *parents, last)) is not None:
                holder[last] = wanted
    return None if result == live else result
