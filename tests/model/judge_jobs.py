"""Judges whether a Job ran twice in silence. Pure."""

from itertools import pairwise
from typing import NamedTuple

from tests.model.evidence import NEVER, holds, image_of, owners


class JobRun(NamedTuple):
    """A Job that got a pod. The times are revisions."""

    image: str
    created: int
    succeeded: float
    failed: float


def job_runs(evidence, name):
    started = {uid for change in evidence.changes if change.key[0] == "Pod" for uid in owners(change.obj)}
    return [
        JobRun(image_of(life[0].obj), life[0].revision, _first(life, "Complete"), _first(life, "Failed"))
        for uid, life in evidence.lives.items()
        if life[0].key == ("Job", name) and (uid in started or _first(life, "Complete") < NEVER)
    ]


def silent_reruns(evidence, step, since):
    """A Job runs once, or with `cvo/recreate` once for each release. After a failure it may run again."""
    version = step.release.version
    for part in (part for part in step.release.parts if part.kind == "Job"):
        start = evidence.start_of(version) if part.has("recreate") else 0
        runs = [run for run in job_runs(evidence, part.name) if run.created > start]
        again = [run for before, run in pairwise(runs) if run.created > since and before.failed == NEVER]
        if len(again) > len(evidence.warnings(version, part.name, "again")):
            yield f"Job {part.name} ran again with no warning: {runs}"


def _first(life, condition):
    return next((change.revision for change in life if holds(change.obj, condition)), NEVER)
