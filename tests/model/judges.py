"""Says which judges see which command. Pure."""

from tests.model.evidence import head_of
from tests.model.judge_completed import early_levels, false_completions, false_success
from tests.model.judge_deletions import unasked_deletions
from tests.model.judge_jobs import silent_reruns
from tests.model.judge_neighbour import trespasses, wrong_managers
from tests.model.judge_rollback import false_rollback, rerun_jobs, rollback_deletions
from tests.model.judge_stops import false_stop, writes_beyond_until, writes_in_pause
from tests.model.judge_uninstall import false_uninstall, uninstall_deletions, wrong_order

_ALWAYS = (false_completions, trespasses, wrong_managers)
_BY_COMMAND = {
    "apply": (early_levels, unasked_deletions, silent_reruns, writes_beyond_until),
    "start": (early_levels, unasked_deletions, silent_reruns, writes_in_pause),
    "rollback": (early_levels, rollback_deletions, rerun_jobs),
    "uninstall": (uninstall_deletions, wrong_order),
}


def judge_step(evidence, step, since):
    """What is wrong with all that has happened since that revision."""
    return [line for judge in (*_ALWAYS, *_BY_COMMAND[step.command]) for line in judge(evidence, step, since)]


def judge_exit(evidence, step, revision):
    """What is wrong with an exit code of 0."""
    return [
        f"cvo {step.command} exited 0 by {revision}, but {line}" for line in _untrue(evidence, step, revision)
    ]


def demand_none(problems):
    if problems := list(problems):
        raise AssertionError("\n".join(problems))


def _untrue(evidence, step, revision):
    release = step.release
    if step.command == "uninstall":
        yield from false_uninstall(evidence, step, revision)
    elif step.until:
        yield from false_stop(evidence, step, revision)
    else:
        yield from false_success(evidence, release, revision)
        head = head_of(evidence.at(revision)["ClusterVersion", release.name])
        if head != (release.version, "Completed"):
            yield f"the history says {head}"
        elif step.command == "rollback":
            yield from false_rollback(evidence, step, revision)
