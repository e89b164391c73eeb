"""Judges what a rollback deletes, runs and leaves. judge_completed.py sees to its order and gates. Pure."""

from tests.model.evidence import differences
from tests.model.judge_deletions import why_not_prunable, why_not_replaced, wrong_deletions
from tests.model.judge_end import contents, may_stay
from tests.model.releases import is_from


def rollback_deletions(evidence, step, since):
    return wrong_deletions(evidence, step, since, _why_unasked)


def rerun_jobs(evidence, step, since):
    for first, *_ in evidence.lives.values():
        if first.key[0] == "Job" and first.revision > since:
            yield f"the rollback created Job {first.key[1]} at {first.revision}"


def false_rollback(evidence, step, revision):
    """`cvo rollback` has exited 0. All must be as when its target completed."""
    target, objects = step.release, evidence.at(revision)
    then = evidence.at(_completed(evidence, target))
    for part in target.parts:
        if part.kind != "Job" and not part.has("delete", "create-only") and part.key in objects:
            wanted, found = (_released(evidence, each[part.key]) for each in (then, objects))
            if wanted != found:
                lines = differences(wanted, found) or [f"has more: {differences(found, wanted)}"]
                yield f"{part.kind} {part.name} is not as it was: {'; '.join(lines)}"
    for (kind, name), obj in objects.items():
        if not is_from(target, kind, name):
            continue
        if _is_later(evidence, target, (kind, name), obj) and not may_stay(evidence, objects, obj):
            yield f"{kind} {name} is a later release's, and is still there"


def _why_unasked(evidence, step, deletion):
    part = step.release.part(deletion.key[1])
    if part and part.has("delete"):
        return ""
    if part and part.kind != "Job":
        return why_not_replaced(evidence, part, deletion)
    if not _is_later(evidence, step.release, deletion.key, deletion.obj):
        return "no later release created it"
    return why_not_prunable(evidence, deletion)


def _is_later(evidence, target, key, obj):
    """A Job is later by its own creation, and any other object by the first of its name."""
    if key[0] == "Job":
        first = evidence.lives[obj["metadata"]["uid"]][0]
    else:
        first = next(change for change in evidence.changes if change.key == key)
    return first.revision > _completed(evidence, target)


def _completed(evidence, target):
    return next(at for at, *head in evidence.heads(target) if head == [target.version, "Completed"])


def _released(evidence, obj):
    """Without the fields that others have added, then or since."""
    found = contents(obj, evidence.ns)
    for deed in evidence.deeds:
        if deed.effect in ("added", "protected") and deed.act.target.name == obj["metadata"]["name"]:
            found = _without(found, deed.fields or {})
    return found


def _without(base, fields):
    nested = {key: _without(base[key], fields[key]) for key in base if isinstance(fields.get(key), dict)}
    return {key: value for key, value in base.items() if key not in fields} | nested
