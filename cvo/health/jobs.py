"""Judges a Job."""

from collections.abc import Sequence
from dataclasses import replace

from cvo.health.check_types import Blocker, Observed, Severity, update_failed
from cvo.health.pods import pod_problem
from cvo.objects import Json, condition, dig, explanation, holds
from cvo.payload.task import Task

FAILED_TEXT = "the Job failed: "


def has_ended(job: Json) -> bool:
    return holds(job, "Complete") or holds(job, "Failed")


def succeeded(job: Observed) -> Blocker | None:
    if holds(job.live, "Complete"):
        return None
    identity, stuck = job.identity, pod_problem(job.pods)
    counts = [f"{dig(job.live, 'status', key) or 0} {key}" for key in ("active", "succeeded", "failed")]
    detail = "it is suspended" if dig(job.live, "spec", "suspend") else ", ".join(counts)
    advice = f"See `kubectl -n {identity.namespace} describe job {identity.name}`."
    return failure(job) or Blocker(
        "JobRunning",
        Severity.WAIT,
        identity.ref,
        f"job {identity.place} has not succeeded",
        detail=stuck.text if stuck else detail,
        advice=stuck.advice if stuck else advice,
        stuck=bool(stuck),
    )


def failure(job: Observed) -> Blocker | None:
    if not holds(job.live, "Failed"):
        return None
    identity, stuck = job.identity, pod_problem(job.pods)
    logs = f"See `kubectl -n {identity.namespace} logs job/{identity.name}`."
    advice = (
        f"{logs} To run it again, "
        f"`kubectl -n {identity.namespace} delete job {identity.name}`, and repeat any `cvo apply`."
    )
    if hook := job.task and job.task.hook:
        if hook.delete_on_failure:
            advice = "Its policy hook-failed deletes it, with its log. To run it again, repeat `cvo apply`."
        elif hook.replace_failed:
            advice = f"{logs} To run it again, repeat `cvo apply`."
    text = f"{FAILED_TEXT}{explanation(condition(job.live, 'Failed'))}" + (f"; {stuck.text}" if stuck else "")
    return replace(update_failed(job.name, identity.ref, text, advice), terminal=True)


def queued_behind_job(later: Sequence[Task]) -> tuple[str, str]:
    """What to say of the manifests that follow a Job in its file, and what to try."""
    names = ", ".join(str(task.identity) for task in later[:3])
    if len(later) > 3:
        names += f" and {len(later) - 3} more"
    verb = "are" if len(later) > 1 else "is"
    note = f"{names} {verb} later in {later[0].file}, and so {verb} queued behind the Job"
    return note, "If the Job needs what is queued behind it, move that ahead of the Job."
