"""Plays a story as cvo's user would, and asks the judges after each step."""

from tests.model.evidence import holds
from tests.model.judge_completed import early_levels, false_completions, false_success, not_in_place
from tests.model.judge_deletions import unasked_deletions
from tests.model.judge_end import differences_from_fresh, leftovers
from tests.model.judge_jobs import NEVER, job_runs, silent_reruns
from tests.model.story import AFTER, Act, Moment
from tests.support.waiting import eventually

_JUDGES = (false_completions, early_levels, unasked_deletions, silent_reruns)
_MOST_RUNS = 6


def play(stage, steps):
    for step in steps:
        since = stage.settle()
        stage.begin(step)
        try:
            _roll_out(stage, step)
        finally:  # What the judges find is the likely cause of any other failure.
            stage.recording.catch_up()
            records = [*stage.undone, stage.evidence()]
            _demand_none(line for each in records for judge in _JUDGES for line in judge(each, step, since))
            stage.undone.clear()
    _compare_with_fresh(stage, steps)


def _demand_none(problems):
    if problems := list(problems):
        raise AssertionError("\n".join(problems))


def _roll_out(stage, step):
    """Runs the same command until it succeeds. Each failure must have a cause in the story."""
    has_failed = False
    for _ in range(_MOST_RUNS):
        restores = len(stage.undone)
        stage.start_cvo()
        process = stage.process
        outcome = _follow_resident(stage, step) if step.command == "start" else _follow_apply(stage, step)
        stage.clear_after_exit()
        assert "Traceback" not in process.stderr, "cvo crashed"
        if outcome == "completed" or (process.run.was_killed and step.abandoned):
            return
        if process.run.was_killed:
            stage.until(lambda: _jobs_have_ended(stage), lambda: "a Job never ends")
        elif len(stage.undone) > restores and process.run.exit_code == 1:
            continue
        elif _is_refusal(process, step):
            return
        elif failed := _failed_jobs(stage, step):
            if has_failed:  # The first time, the user only tries again.
                _delete(stage, failed)
            has_failed = True
        else:
            raise AssertionError(f"cvo ended with {process.run.exit_code}, with no cause in the story")
    raise AssertionError(f"{step.release.version} has not completed in {_MOST_RUNS} runs")


def _follow_apply(stage, step):
    stage.until(stage.process.poll, lambda: "cvo apply does not end")
    if stage.process.run.exit_code != 0:
        return "ended"
    revision = stage.recording.catch_up()
    problems = false_success(stage.evidence(), step.release, revision)
    _demand_none(f"cvo apply exited 0 by {revision}, but {problem}" for problem in problems)
    assert stage.cluster.history()[0] == (step.release.version, "Completed")
    return "completed"


def _follow_resident(stage, step):
    process = stage.process
    outcome = _until_at_rest(stage, step)
    if outcome == "completed":
        restores = len(stage.undone)
        stage.act(AFTER)
        if len(stage.undone) > restores:
            outcome = _until_at_rest(stage, step)
    if outcome == "completed":
        stage.recording.catch_up()

        def drift():
            return list(not_in_place(stage.evidence(), step.release, step.release.parts, NEVER))

        stage.until(lambda: not drift(), lambda: f"The resident does not repair this: {drift()}")
        assert stage.cluster.history()[0] == (step.release.version, "Completed")
    if not process.poll():
        process.terminate()
        stage.until(process.poll, lambda: "cvo start does not stop")
    return outcome


def _until_at_rest(stage, step):
    process = stage.process

    def outcome():
        if process.run.exit_code is not None:
            return "ended"
        if process.said("Milestone", process.events_at_restore, reason="Reconciling"):
            return "completed"
        if _is_refusal(process, step):
            return "refused"
        if stuck := {event["task"]["name"] for event in process.said("TaskBlocked", final=True)}:
            jobs = [job["metadata"]["name"] for job in stage.recording.live("Job") if holds(job, "Failed")]
            _delete(stage, [step.release.part(name) for name in stuck.intersection(jobs)])
        return None

    return stage.until(outcome, lambda: "The resident neither completes the release nor refuses it.")


def _is_refusal(process, step):
    """A refusal must name an object that cvo has reason to keep."""
    events = process.said("TaskBlocked", final=True) + process.said("Error")
    events += process.said("Milestone", reason="PreconditionBlock")
    return any(name in str(event) for event in events for name in step.refusable)


def _failed_jobs(stage, step):
    evidence, jobs = stage.evidence(), (part for part in step.release.parts if part.kind == "Job")
    return [part for part in jobs if any(run.failed < NEVER for run in job_runs(evidence, part.name)[-1:])]


def _delete(stage, jobs):
    """As cvo advises for a Job that has failed."""
    for part in jobs:
        stage.perform(Act(Moment("failed", part.name), "delete", part))
        stage.recording.catch_up()


def _jobs_have_ended(stage):
    """And expired, if they do so at once. A Job whose pod is held for an act goes on."""
    return all(
        stage.is_held(job)
        or (
            (holds(job, "Complete") or holds(job, "Failed"))
            and job["spec"].get("ttlSecondsAfterFinished") != 0
        )
        for job in stage.recording.live("Job")
    )


def _compare_with_fresh(stage, steps):
    release = steps[-1].release
    expiring = {part.name for part in release.parts if part.has("short-ttl")}

    def unexpired():
        return expiring & {job["metadata"]["name"] for job in stage.recording.live("Job")}

    stage.until(lambda: not unexpired(), lambda: f"The TTL of {unexpired()} was never set.")
    revision, evidence = stage.settle(), stage.evidence()
    _demand_none(leftovers(evidence, steps, revision))
    ns = f"fresh-{stage.ns}"
    _demand_none(differences_from_fresh(evidence, release, revision, ns, _install_afresh(stage, release, ns)))


def _install_afresh(stage, release, ns):
    cluster = stage.cluster
    cluster.forget_release()
    stage.callback(stage.remove, ns)
    run = cluster.start(release.version, release.files(ns))

    def is_over():
        for pod in cluster.pods(ns, fieldSelector="status.phase=Running"):
            if pod["metadata"].get("annotations", {}).get("cvo/simulate") == "unready":
                cluster.simulate(pod, None)
        return run.is_over()

    eventually(is_over, pause=0.1)
    run.wait()
    return {part.key: cluster.get(part.manifest(ns)) for part in release.parts}
