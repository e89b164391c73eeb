"""Why the API server refuses a manifest, where no other object is to blame."""

import re
from collections.abc import Iterator

from cvo.apply.errors import BACKED_OFF
from cvo.explain.blocked_objects import BlockedObject
from cvo.explain.detector_context import Analysis, Finding
from cvo.objects import NAMESPACE, Identity

_NO_NAMESPACE = re.compile(r'namespaces "([-a-z0-9]+)" not found')
_NO_API = re.compile(r'no matches for kind "(\w+)" in version "([^"]+)"')
_STAND_INS = "Add it to the release, create it in the cluster, or pass --stand-ins."


def missing_namespace(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    match = _NO_NAMESPACE.search(blocked.message)
    identity = Identity(*NAMESPACE, "", match[1] if match else blocked.identity.namespace)
    task = analysis.progress.task_of(identity)
    if identity.name and not analysis.snapshot.ask(identity) and analysis.snapshot.lacks(identity):
        advice = _STAND_INS
        if task and blocked.task and task.skip:
            advice = f"It is unmanaged or disabled: {task.skip}."
        elif task and blocked.task and analysis.progress.has_components:
            advice = f"In the release, {analysis.progress.how_to_move(task, blocked.task)}."
        elif task and blocked.task:
            advice = f"Move {task.file} ahead of {blocked.task.file}."
        yield _cannot_apply(blocked, "MissingNamespace", f"The {identity} does not exist", advice)


def missing_api(_analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    if (
        blocked.reason == "UpdatePayloadResourceTypeMissing"
        or "does not recognize this resource" in blocked.message
    ):
        match = _NO_API.search(blocked.message)
        what = f"{match[1]} at {match[2]}" if match else blocked.identity.kind
        advice = blocked.advice or "Install the CRD, or the operator, that brings it."
        yield _cannot_apply(blocked, "MissingAPI", f"The cluster does not serve {what}", advice)


def _cannot_apply(blocked: BlockedObject, code: str, cause: str, advice: str) -> Finding:
    return Finding(code, f"{cause}, so {blocked} cannot be applied.", (blocked.message,), advice)


def refused_manifest(analysis: Analysis, blocked: BlockedObject) -> Iterator[Finding]:
    if BACKED_OFF in blocked.message:
        summary = f"Something else keeps undoing the repairs of {blocked}."
        yield Finding(
            "DriftFight", summary, (blocked.message,), "Stop that, or give up the field or the object."
        )
        return
    source = f", from {analysis.progress.file_of(blocked.task)}," if blocked.task else ""
    advice = (
        blocked.advice or "Fix what the server names. `cvo diff` shows its answer without applying anything."
    )
    yield Finding(
        "ManifestNotApplied", f"The {blocked}{source} could not be applied.", (blocked.message,), advice
    )
