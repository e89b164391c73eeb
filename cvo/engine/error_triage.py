"""Decides what a task's error means: wait for a dependency, retry, or fail. Pure."""

from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

from cvo.apply.errors import ManifestError, RefusedWriteError, StaleSchemaError, error_blocker
from cvo.health.check_types import Blocker, Severity
from cvo.kube.errors import ApiError, KubeError, NotServedError
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task
from cvo.plan.model import Plan

DEPENDENCY_PENDING = "DependencyPending"

_QUIET_TRIES = 2
_WEBHOOK_IS_DOWN = "failed calling webhook"
_PLACEHOLDERS = "Add it to the payload, create it in the cluster, or pass --stand-ins."


class Triage(NamedTuple):
    blocker: Blocker | None
    """None for an error that is not worth a report yet. With a terminal one, the task fails."""
    dependency: Task | None = None
    """The task to wait for. With none, it is retried after a pause."""


def triage(
    plan: Plan,
    task: Task,
    error: KubeError | ManifestError,
    tries: int,
    done: Container[Task],
    just_changed: Container[Task] = (),
) -> Triage:
    """`done` are the namespaces and CRDs that are ready. The server may lag behind `just_changed`."""
    crd = plan.crds.get(task.type)
    if isinstance(error, RefusedWriteError):
        return _fail(task, error, error.advice)
    if isinstance(error, ManifestError):
        if crd and crd not in done and not plan.graph.waits_for(crd, task):
            return _wait_for(task, crd)
        if crd and crd in just_changed:
            return Triage(None)
        return _fail(task, error, f"Correct {task.source}. {error.advice}".strip())

    dependency, advice = None, ""
    if isinstance(error, ApiError) and (namespace := error.missing_namespace):
        dependency = plan.namespaces.get(namespace)
        advice = "" if dependency else f"Nothing creates the namespace {namespace}. {_PLACEHOLDERS}"
    elif isinstance(error, NotServedError):
        if never := _why_never_served(task, crd):
            return _fail(task, error, never)
        dependency = crd
        advice = "" if crd else f"No CRD defines {task.kind}.{task.group}. {_PLACEHOLDERS}"
    elif isinstance(error, StaleSchemaError):
        dependency = plan.schema_of(task)

    if dependency and dependency not in done:
        if not plan.graph.waits_for(dependency, task):
            return _wait_for(task, dependency)
        text = f"it needs {dependency}, which is ordered after it"
        return _fail(task, error, f"Move {dependency.source} ahead of {task.source}.", text)
    if not advice and tries <= _QUIET_TRIES:
        return Triage(None)
    if dependency and isinstance(error, StaleSchemaError):
        return Triage(_schema_pending(task, dependency, error))
    if plan.has_components and _WEBHOOK_IS_DOWN in str(error):  # It may have only just started.
        return Triage(replace(error_blocker(task, error, advice), severity=Severity.GRACE, stuck=True))
    return Triage(error_blocker(task, error, advice))


def _why_never_served(task: Task, crd: Task | None) -> str:
    advice = f"Check apiVersion and kind in {task.source}."
    if is_built_in(task.type):
        return advice
    if crd and crd.defines and task.api_version.rpartition("/")[2] not in crd.defines.versions:
        return f"{advice} {crd.source} serves {', '.join(crd.defines.versions) or 'no version'}."
    return ""


def _fail(task: Task, error: Exception, advice: str, text: str = "") -> Triage:
    return Triage(replace(error_blocker(task, error, advice, text), terminal=True))


def _wait_for(task: Task, dependency: Task) -> Triage:
    ref = dependency.identity.ref
    advice = f"It comes from {dependency.source}, which has not been applied yet."
    return Triage(
        Blocker(DEPENDENCY_PENDING, Severity.WAIT, ref, f"{task} needs {ref}", advice=advice), dependency
    )


def _schema_pending(task: Task, crd: Task, error: StaleSchemaError) -> Blocker:
    cause = "It is create-only, so cvo does not update it" if crd.create_only else "A busy server can be slow"
    return Blocker(
        "CustomResourceSchemaPending",
        Severity.WAIT,
        task.identity.ref,
        f"{task} needs the schema of {crd.source}",
        detail=str(error),
        advice=f"{cause}. Check that `kubectl get crd {crd.name} -o yaml` shows that schema.",
        stuck=True,
    )
