"""Follows a resident operator, and the commands that talk to it."""

import time

from tests.model.evidence import NEVER, Pause, head_of, holds
from tests.model.judge_completed import not_in_place
from tests.model.judges import demand_none, judge_exit
from tests.model.story import AFTER, PAUSED, Act, Moment


def follow_resident(stage, step):
    outcome = _until_at_rest(stage, step)
    if outcome == "done":
        restores = len(stage.undone)
        stage.act(AFTER)
        if len(stage.undone) > restores or stage.user.request:
            outcome = _until_at_rest(stage, step)
    if outcome == "done":
        _until_repaired(stage, step)
    if step.stays and outcome in ("done", "left"):
        return "stays"
    _stop(stage)
    return "done" if outcome == "left" else outcome


def follow_request(stage, step):
    """`cvo rollback`, which leaves the work to the resident."""
    user = stage.user

    def is_leading():
        lease = stage.cluster.get(user.lease)
        return stage.process.poll() or (lease and lease["spec"].get("holderIdentity"))

    stage.until(is_leading, lambda: "the resident does not take its Lease")
    if stage.process.poll():
        return "ended"
    request = user.ask(step.command, *step.flags)
    stage.until(request.poll, lambda: "cvo rollback does not end")
    if not request.run.was_killed:
        assert request.run.exit_code == 0, f"cvo rollback failed:\n{request.excerpt()}"
        revision = stage.recording.catch_up()
        demand_none(judge_exit(stage.evidence(), step, revision))
    _stop(stage)
    return "ended" if request.run.was_killed else "done"


def _stop(stage):
    if not stage.process.poll():
        stage.process.terminate()
        stage.until(stage.process.poll, lambda: "cvo start does not stop")


def _until_at_rest(stage, step):
    def outcome():
        process = stage.process
        if process.run.exit_code is not None:
            return "ended"
        if stage.user.request:
            return "pausing"
        if step.has("give_up") and stage.hopeless:
            return "left"
        if process.said("Milestone", process.events_at_restore, reason="Reconciling"):
            return "done"
        if is_refusal(process, step):
            return "refused"
        if stuck := {event["task"]["name"] for event in process.said("TaskBlocked", final=True)}:
            jobs = [job["metadata"]["name"] for job in stage.recording.live("Job") if holds(job, "Failed")]
            delete_failed(stage, [step.release.part(name) for name in stuck.intersection(jobs)])
        return None

    found = stage.until(outcome, lambda: "The resident neither completes the release nor refuses it.")
    if found != "pausing":
        return found
    _sit_out_pause(stage, step)
    if step.stays and step.abandoned:
        return "left"
    stage.pause = stage.pause._replace(resuming=time.monotonic())
    _succeed(stage, stage.user.ask("resume"))
    return _until_at_rest(stage, step)


def _sit_out_pause(stage, step):
    """Gives the resident reasons to write: drift, a gate that opens, a restart."""
    _succeed(stage, stage.user.request)
    stage.pause = Pause(time.monotonic())
    stage.act(PAUSED)
    stage.settle()
    if step.has("restart"):
        stage.user.kill()
        stage.clear_after_exit()
        stage.user.start()
        process = stage.process
        stage.until(
            lambda: (
                process.poll() or process.said("Milestone", reason="Paused") or process.said("TaskApplied")
            ),
            lambda: "The new resident does not say that it is paused.",
        )


def _succeed(stage, request):
    stage.until(request.poll, lambda: "the request to the resident does not end")
    assert request.run.exit_code == 0, f"the request to the resident failed:\n{request.excerpt()}"
    stage.user.request = None


def _until_repaired(stage, step):
    stage.recording.catch_up()
    release = step.release

    def drift():
        return list(not_in_place(stage.evidence(), release, release.parts, NEVER))

    stage.until(lambda: not drift(), lambda: f"The resident does not repair this: {drift()}")
    assert head_of(stage.evidence().at(NEVER)["ClusterVersion", release.name]) == (
        release.version,
        "Completed",
    )


def is_refusal(process, step):
    """A refusal must name an object that cvo has reason to keep."""
    events = process.said("TaskBlocked", final=True) + process.said("Error")
    events += process.said("Milestone", reason="PreconditionBlock")
    return any(name in str(event) for event in events for name in step.refusable)


def delete_failed(stage, jobs):
    """As cvo advises for a Job that has failed."""
    for part in jobs:
        stage.perform(Act(Moment("failed", part.name), "delete", part))
        stage.recording.catch_up()
