"""Why an object could not be applied, in the words of ClusterVersion's status."""

import base64
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from cvo.kube.errors import ApiError, KubeError, NotServedError
from cvo.objects import SECRET, Json, dig
from cvo.payload.selection import Task
from cvo.status.blockers import Blocker, Severity

_MAX_TEXT = 600
_BULKY_VALUE = re.compile(r"^Invalid value: .{120,}: (?=[^:]+$)", re.DOTALL)
_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&"}


class ManifestError(Exception):
    """The server will refuse this manifest however often it is sent."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message)
        self.advice = advice


class BusyError(KubeError):
    """The object cannot be written yet."""


class _Words(NamedTuple):
    reason: str
    cause: str
    summary: str


_PREFIX = "UpdatePayload"
_SOME = "some resources could not be updated"
_INVALID = _Words(
    "ResourceInvalid",
    "the object is invalid, possibly due to local cluster configuration",
    "some cluster configuration is invalid",
)
_NOT_SERVED = _Words(
    "ResourceTypeMissing",
    "the server does not recognize this resource, check extension API servers",
    "a required extension is not available to update",
)
_OTHER = _Words("Failed", "", "the update could not be applied")
_DOWN = _Words(
    "ClusterDown", "the server is down or not responding", "the control plane is down or not responding"
)
_BY_CODE = {
    401: _Words("ClusterUnauthorized", *["could not authenticate to the server"] * 2),
    403: _Words(
        "ResourceForbidden",
        "the server has forbidden updates to this resource",
        "the server is rejecting updates",
    ),
    404: _Words("ResourceNotFound", "resource may have been deleted", _SOME),
    409: _Words("ResourceConflict", "someone else is updating this resource", _SOME),
    422: _INVALID,
    429: _Words(
        "ClusterOverloaded",
        "the server is overloaded and is not accepting updates",
        "the control plane is overloaded and is not accepting updates",
    ),
    500: _Words(
        "ClusterError",
        "the server is reporting an internal error",
        "the control plane is reporting an internal error",
    ),
    502: _DOWN,
    503: _DOWN,
    504: _DOWN,
}


def failure(task: Task, error: Exception | str, advice: str = "", text: str = "") -> Blocker:
    """Every error about a manifest passes here, so this is where Secret values are masked."""
    if isinstance(error, ApiError):
        words = _BY_CODE.get(429 if error.reason == "ServerTimeout" else error.code, _OTHER)
    elif isinstance(error, ManifestError):
        words, advice = _INVALID, advice or error.advice
    else:
        words = _NOT_SERVED if isinstance(error, NotServedError) else _OTHER
    text = text or str(error)
    if task.manifest.identity.type == SECRET:
        text = mask(text, task.manifest.body())
    text = text if len(text) <= _MAX_TEXT else f"{text[: _MAX_TEXT // 2]} ... {text[-_MAX_TEXT // 2 :]}"
    message = ": ".join(filter(None, (f"Could not update {task}", words.cause, text)))
    subject = task.manifest.identity.ref
    return Blocker(_PREFIX + words.reason, Severity.FAIL, subject, message, words.summary, text, advice)


def drift_conflict(task: Task, rivals: Sequence[str]) -> Blocker:
    """It holds back no manifest."""
    who = (
        f"the field manager {', '.join(rivals)} keeps changing it"
        if rivals
        else "it keeps being changed or deleted"
    )
    text = (
        f"{who}, so its repairs are backed off. Stop that, leave the field out of the manifest, or make the "
        "object unmanaged in the ClusterVersion's spec.overrides"
    )
    return replace(failure(task, ApiError(409, {}), text=text), effect=Severity.REPORT)


def invalid_fields(error: ApiError) -> str:
    """The fields at fault, without the whole pod template that the server may quote."""
    causes = [(cause.get("field"), _BULKY_VALUE.sub("", str(cause.get("message")))) for cause in error.causes]
    return "; ".join(f"{field}: {text}" if field else text for field, text in causes) or str(error)


def secret_values(secret: Json) -> set[str]:
    """Each in base64 and plain: as it is, without the blanks around it, and as JSON escapes it."""
    plain = set(filter(None, (dig(secret, "stringData") or {}).values()))
    encoded = {base64.b64encode(value.encode()).decode() for value in plain}
    for value in filter(None, (dig(secret, "data") or {}).values()):
        encoded.add(value)
        with suppress(ValueError):
            plain.add(base64.b64decode(value).decode())
    plain |= {value.strip() for value in plain}
    escaped = {json.dumps(value, ensure_ascii=only)[1:-1] for value in plain for only in (True, False)}
    return (encoded | plain | escaped | {value.translate(_GO_ESCAPES) for value in escaped}) - {""}


def mask(text: str, secret: Json) -> str:
    for value in sorted(secret_values(secret), key=len, reverse=True):
        # A value of a few characters is masked only as a word, or it would shred the message.
        pattern = re.escape(value) if len(value) > 5 else rf"(?<!\w){re.escape(value)}(?!\w)"
        text = re.sub(pattern, "***", text)
    return text
