"""Plays a story as cvo's user would, and asks the judges after each step."""

from dataclasses import replace

from tests.model.evidence import NEVER, holds
from tests.model.judge_completed import not_in_place
from tests.model.judge_end import differences_from_fresh, leftovers
from tests.model.judge_jobs import job_runs
from tests.model.judge_neighbour import false_refusal
from tests.model.judges import demand_none, judge_exit, judge_step
from tests.model.play_resident import delete_failed, follow_request, follow_resident, is_refusal
from tests.support.waiting import eventually

_MOST_RUNS = 6


def play(stage, steps):
    end, next_door = None, None
    for earlier, step in zip([None, *steps], steps, strict=False):
        if step.command == "uninstall" and not earlier.abandoned:
            end = _end(stage, steps[:-1])
        since = stage.settle()
        stage.begin(step)
        try:
            _roll_out(stage, step)
            if step.beside:
                _follow_neighbour(stage, step.beside)
                next_door = next_door if step.beside.claims else step.beside
        finally:  # What the judges find is the likely cause of any other failure.
            _judge(stage, earlier, step, since)
        if next_door and next_door.command == "apply":
            release, evidence = next_door.release, stage.evidence(stage.neighbour)
            demand_none(not_in_place(evidence, release, release.parts, NEVER))
    if end := end or (steps[-1].command != "uninstall" and _end(stage, steps)):
        _compare_with_fresh(stage, *end)


def _judge(stage, earlier, step, since):
    stage.recording.catch_up()
    evidence, problems = stage.evidence(), []
    if step.beside:
        problems += judge_step(stage.evidence(stage.neighbour), step.beside, since)
    if step.is_request:  # Until the resident takes it up, it is at work for the earlier step.
        heads = evidence.heads(step.release)
        began = next(
            (at for at, version, _ in heads if at > since and version == step.release.version), NEVER
        )
        problems += judge_step(evidence.before(began), replace(earlier, beside=step.beside), since)
        since = began - 1
    for each in (*stage.undone, evidence):
        problems += judge_step(each, step, since)
    stage.undone.clear()
    demand_none(problems)


def _roll_out(stage, step):
    """Runs the same command until it succeeds. Each failure must have a cause in the story."""
    has_failed = False
    for attempt in range(_MOST_RUNS):
        restores = len(stage.undone)
        if attempt or not step.is_request:
            stage.user.start()
        process = stage.process
        follow = (
            follow_request if step.is_request else follow_resident if step.command == "start" else _follow
        )
        outcome = follow(stage, step)
        assert "Traceback" not in process.stderr, "cvo crashed"
        if outcome == "stays":
            return
        stage.clear_after_exit()
        if outcome == "done" or (process.run.was_killed and step.abandoned):
            return
        if process.run.was_killed:
            stage.until(lambda: _jobs_have_ended(stage), lambda: "a Job never ends")
        elif len(stage.undone) > restores and process.run.exit_code == 1:
            continue
        elif is_refusal(process, step):
            return
        elif step.command in ("apply", "start") and (failed := _failed_jobs(stage, step)):
            if step.abandoned and not step.has("kill"):
                return
            if has_failed:  # The first time, the user only tries again.
                delete_failed(stage, failed)
            has_failed = True
        else:
            raise AssertionError(f"cvo ended with {process.run.exit_code}, with no cause in the story")
    raise AssertionError(f"{step.release.version} has not completed in {_MOST_RUNS} runs")


def _follow(stage, step):
    """A command that ends by itself."""
    process = stage.process
    stage.until(
        lambda: process.poll() or (step.has("give_up") and stage.hopeless), lambda: "cvo does not end"
    )
    if not process.poll():
        process.terminate()
        stage.until(process.poll, lambda: "cvo does not stop")
        assert process.run.exit_code == 1, "cvo was stopped at a gate, and did not exit 1"
        return "done"
    if step.claims:
        demand_none(false_refusal(step, process.run, process.stderr, stage.neighbour.step.release.name))
    elif process.run.exit_code != 0:
        return "ended"
    else:
        _judge_exit(stage, stage.user)
    return "done"


def _follow_neighbour(stage, step):
    process = stage.neighbour.process
    stage.until(process.poll, lambda: "the second release does not end")
    stage.diary.append(f"  the second release: exit {process.run.exit_code}")
    if step.claims:
        demand_none(false_refusal(step, process.run, process.stderr, stage.user.step.release.name))
    else:
        assert process.run.exit_code == 0, f"the second release failed:\n{process.excerpt()}"
        _judge_exit(stage, stage.neighbour)


def _judge_exit(stage, user):
    revision = stage.recording.catch_up()
    demand_none(judge_exit(stage.evidence(user), user.step, revision))
    if user.step.command == "uninstall":
        demand_none(f"cvo uninstall exited 0, but left {name}" for name in user.stored_state())


def _failed_jobs(stage, step):
    evidence, jobs = stage.evidence(), (part for part in step.release.parts if part.kind == "Job")
    return [part for part in jobs if any(run.failed < NEVER for run in job_runs(evidence, part.name)[-1:])]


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


def _end(stage, steps):
    """The last release, and the evidence of how it has ended."""
    release = steps[-1].release
    expiring = {part.name for part in release.parts if part.has("short-ttl")}

    def unexpired():
        return expiring & {job["metadata"]["name"] for job in stage.recording.live("Job")}

    stage.until(lambda: not unexpired(), lambda: f"The TTL of {unexpired()} was never set.")
    revision, evidence = stage.settle(), stage.evidence()
    if steps[-1].command != "rollback":  # That leaves what was there before.
        demand_none(leftovers(evidence, [step for step in steps if not step.claims], revision))
    return evidence, release, revision


def _compare_with_fresh(stage, evidence, release, revision):
    ns = f"fresh-{stage.ns}"
    demand_none(differences_from_fresh(evidence, release, revision, ns, _install_afresh(stage, release, ns)))


def _install_afresh(stage, release, ns):
    cluster = stage.cluster
    stage.forget_releases()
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
