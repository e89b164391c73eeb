"""Why an object could not be applied, in the words of ClusterVersion's status."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cvo.errors import CvoError
from cvo.health.check_types import Blocker, Severity, update_failed
from cvo.kube.errors import ApiError, KubeError, NotServedError
from cvo.payload.task import Task

_DENIAL = re.compile(r"admission webhook .* denied the request|ValidatingAdmissionPolicy .* denied request")
_BULKY_VALUE = re.compile(r"^Invalid value: .{120,}: (?=[^:]+$)", re.DOTALL)


class ManifestError(CvoError):
    """The server will refuse this manifest however often it is sent."""


class RefusedWriteError(ManifestError):
    """It is cvo that refuses, since the write may destroy something or do work twice."""


class BusyError(KubeError):
    """The object cannot be written yet."""


class StaleSchemaError(KubeError):
    """The server does not know fields that the release's own CRD names."""

    def __init__(self, fields: Sequence[str]) -> None:
        super().__init__(f"the server does not accept {', '.join(fields)} yet")


class _Words(NamedTuple):
    reason: str
    cause: str
    summary: str


BACKED_OFF = "so its repairs are backed off"
"""Marks a drift conflict, which has the same reason as any other conflict."""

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
_DOWN = _Words(
    "ClusterDown", "the server is down or not responding", "the control plane is down or not responding"
)
_UNAUTHORIZED = "could not authenticate to the server"
_BY_CODE = {
    401: _Words("ClusterUnauthorized", _UNAUTHORIZED, _UNAUTHORIZED),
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


def error_blocker(task: Task, error: Exception, advice: str = "", text: str = "") -> Blocker:
    """`text` replaces the error's own."""
    words = _NOT_SERVED if isinstance(error, NotServedError) else None
    if isinstance(error, ApiError):
        words = _BY_CODE.get(429 if error.reason == "ServerTimeout" else error.code)
    elif isinstance(error, ManifestError) and not isinstance(error, RefusedWriteError):
        words, advice = _INVALID, advice or error.advice
    blocker = update_failed(str(task), task.identity.ref, text or str(error), advice)
    if words is None:
        return blocker
    message = f"Could not update {task}: {words.cause}: {blocker.detail}"
    return replace(blocker, reason=_PREFIX + words.reason, message=message, summary=words.summary)


def drift_conflict(task: Task, managers: Sequence[str]) -> Blocker:
    """It blocks no manifest."""
    who = (
        f"the field manager {', '.join(managers)} keeps changing it"
        if managers
        else "it keeps being changed or deleted"
    )
    text = (
        f"{who}, {BACKED_OFF}. Stop that, leave the field out of the manifest, or make the "
        "object unmanaged in the ClusterVersion's spec.overrides"
    )
    return replace(error_blocker(task, ApiError(409, {}), text=text), severity=Severity.REPORT)


def keeps_changing(task: Task, change: str) -> Blocker:
    advice = (
        "Stop whatever changes it, or leave that field out of the manifest. "
        f"To leave the object as it is, pass --unmanaged {task.identity.ref}."
    )
    return error_blocker(task, ApiError(409, {}), advice, f"it keeps being {change}")


def is_denial(error: ApiError) -> bool:
    """An admission webhook or policy has said no, whatever the status code that it chose."""
    return bool(_DENIAL.search(str(error)))


def invalid_fields(error: ApiError) -> str:
    """The fields at fault, without the whole pod template that the server may quote."""
    causes = [(cause.get("field"), _BULKY_VALUE.sub("", str(cause.get("message")))) for cause in error.causes]
    return "; ".join(f"{field}: {text}" if field else text for field, text in causes).rstrip() or str(error)
