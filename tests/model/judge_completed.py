"""Judges whether the release was running when cvo said so, and when it went on to a run level. Pure."""

from tests.model.evidence import differences, history_of, holds, image_of, is_terminating
from tests.model.judge_jobs import job_runs
from tests.model.releases import WORKLOADS

_GATED = (*WORKLOADS, "Job", "ClusterOperator")


def false_completions(evidence, step, since):
    for revision, version, state in evidence.heads(step.release):
        if revision > since and state == "Completed":
            if version != step.release.version or step.until:
                yield f"at {revision}, {version} became Completed, which nobody asked for"
            for problem in false_success(evidence, step.release, revision):
                yield f"Completed was written at {revision}, but {problem}"


def false_success(evidence, release, revision):
    yield from not_in_place(evidence, release, release.parts, revision)
    objects = evidence.at(revision)
    for part in release.parts:
        is_paused = objects.get(part.key, {}).get("spec", {}).get("paused")
        if is_paused and not evidence.warnings(release.version, part.name, "paused"):
            yield f"{part.name} is paused, and cvo gave no warning"


def early_levels(evidence, step, since):
    release = step.release
    for marker in (part for part in release.parts if part.component == "marker"):
        wanted = marker.manifest(evidence.ns)["data"]
        changes = (c for c in evidence.changes if c.key == marker.key and c.revision > since)
        revision = next((change.revision for change in changes if change.obj["data"] == wanted), 0)
        was_there = evidence.at(since).get(marker.key, {}).get("data") == wanted
        if was_there or not revision or not _is_ordered(evidence, step, revision):
            continue
        # Another chain of this level may have begun first, and set off an act.
        later = {part.name for part in release.parts if part.level >= marker.level}
        disturbed = {act.target.name for act in step.acts if act.target and act.moment.subject in later}
        gated = [p for p in release.parts if p.kind in _GATED and p.name not in later | disturbed]
        for problem in not_in_place(evidence, release, gated, revision):
            yield f"run level {marker.level} began at {revision}, but {problem}"


def not_in_place(evidence, release, parts, revision):
    objects = evidence.at(revision)
    for part in parts:
        live = objects.get(part.key)
        if part.has("delete"):
            problems = ["was not deleted"] if live and not is_terminating(live) else []
        elif part.kind == "Job":
            problems = _job_problems(evidence, release, part, revision)
        elif not live or is_terminating(live):
            problems = ["is being deleted" if live else "does not exist"]
        elif part.has("create-only"):
            problems = []
        else:
            problems = differences(_fields(part.manifest(evidence.ns)), live)
            problems = problems or _health_problems(evidence, part, objects, revision)
        yield from (f"{part.kind} {part.name} {problem}" for problem in problems)


def _fields(manifest):
    """The items of a list do not say their kind."""
    return {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind")}


def _is_ordered(evidence, step, revision):
    history = history_of(evidence.at(revision).get(("ClusterVersion", step.release.name), {}))
    return "--install-order=levels" in step.flags or any(state == "Completed" for _, state in history)


def _job_problems(evidence, release, part, revision):
    since = evidence.start_of(release.version) if part.has("recreate") else 0
    runs = [run for run in job_runs(evidence, part.name) if since < run.created <= revision]
    if not any(run.succeeded <= revision and run.image == part.image for run in runs):
        return [f"has not succeeded for this release: {runs}"]
    return []


def _health_problems(evidence, part, objects, revision):
    live = objects[part.key]
    if part.kind == "ClusterOperator":
        return [] if holds(live, "Available") else ["is not Available"]
    if part.kind not in WORKLOADS or live["spec"].get("paused"):
        return []
    # A controller may count its pods again at any time, so one good report for this spec is enough.
    reports = (c.obj for c in evidence.lives[live["metadata"]["uid"]] if c.revision <= revision)
    if not any(_is_rolled_out(report, live["metadata"]["generation"]) for report in reports):
        return [f"has not rolled out generation {live['metadata']['generation']}: {live['status']}"]
    pods = (obj for (kind, _), obj in objects.items() if kind == "Pod")
    if not any(image_of(pod) == part.image and holds(pod, "Ready") for pod in pods):
        return [f"has no ready pod of {part.image}"]
    return []


def _is_rolled_out(workload, generation):
    status, counts = workload.get("status", {}), ("replicas", "updatedReplicas", "availableReplicas")
    is_current = status.get("observedGeneration") == generation
    return is_current and all(status.get(count, 0) == workload["spec"]["replicas"] for count in counts)
