"""Judges every deletion that was not the test's own, whether by cvo or by the garbage collector. Pure."""

from tests.model.evidence import holds, is_terminating, owners
from tests.model.releases import KEEP, NEIGHBOURS, WIDGET_OPERATOR

CLAIM = "PersistentVolumeClaim"
_NEVER_PRUNED = ("Namespace", "CustomResourceDefinition", "ClusterVersion")


def unasked_deletions(evidence, step, since):
    return wrong_deletions(evidence, step, since, _why_unasked)


def wrong_deletions(evidence, step, since, why_unasked):
    """`why_unasked` has the command's own rule. The others hold for every command."""
    for deletion in deletions(evidence, step, since):
        if why := why_unasked(evidence, step, deletion) or _why_harmful(evidence, deletion):
            yield f"{' '.join(deletion.key)} was deleted at {deletion.revision}, but {why}"


def deletions(evidence, step, since):
    for uid, life in evidence.lives.items():
        deletion = next((change for change in life if change.gone or is_terminating(change.obj)), None)
        if not deletion or deletion.revision <= since or deletion.key[0] == "Pod":
            continue
        if not _is_by_hand(evidence, uid) and not _has_expired(deletion) and _concerns(step, deletion):
            yield deletion


def why_protected(evidence, obj):
    if deeds := evidence.done_to(obj["metadata"]["uid"], "protected"):
        return f"another has a claim on it ({deeds[0].act})"
    return "it is marked to keep" if KEEP.items() <= obj["metadata"].get("annotations", {}).items() else ""


def claims_of(objects, uid):
    """The names of the claims that the garbage collector would take with that object."""
    dependents = [(key, obj) for key, obj in objects.items() if uid in owners(obj)]
    direct = [name for (kind, name), _ in dependents if kind == CLAIM]
    return direct + [name for _, obj in dependents for name in claims_of(objects, obj["metadata"]["uid"])]


def _concerns(step, deletion):
    """While both releases run, each answers for its own objects. judge_neighbour.py sees who sent what."""
    kind, name = deletion.key
    is_own = (
        name == step.release.name
        if kind == "ClusterVersion"
        else name.startswith(NEIGHBOURS) == step.release.is_neighbour
    )
    return is_own or not (step.beside or step.release.is_neighbour)


def _is_by_hand(evidence, uid):
    ever_owners = {owner for change in evidence.lives.get(uid, ()) for owner in owners(change.obj)}
    return bool(evidence.done_to(uid, "deleted")) or any(_is_by_hand(evidence, each) for each in ever_owners)


def _has_expired(deletion):
    job = deletion.obj
    has_ended = deletion.key[0] == "Job" and (holds(job, "Complete") or holds(job, "Failed"))
    return has_ended and job["spec"].get("ttlSecondsAfterFinished") == 0


def _why_harmful(evidence, deletion):
    last = evidence.lives[deletion.uid][-1]
    if deletion.key[0] == CLAIM:
        return "nothing may delete a claim"
    # The garbage collector is slow to learn of a new kind, so what it would take counts as taken.
    if last.gone and (claims := claims_of(evidence.at(last.revision), deletion.uid)):
        return f"it owns the claims {claims}"
    return why_protected(evidence, deletion.obj) or _why_stuck(evidence.at(deletion.revision), deletion)


def _why_unasked(evidence, step, deletion):
    if part := step.release.part(deletion.key[1]):
        return "" if part.has("delete") else why_not_replaced(evidence, part, deletion)
    return why_not_prunable(evidence, deletion) if "--prune" in step.flags else "there was no --prune"


def why_not_prunable(evidence, deletion):
    if deletion.key[0] in _NEVER_PRUNED:
        return "nothing may prune that kind"
    return "cvo did not create it" if evidence.done_to(deletion.uid, "created") else ""


def why_not_replaced(evidence, part, deletion):
    if not part.has("recreate"):
        return "the release has it"
    last = evidence.lives[deletion.uid][-1]
    if part.kind != "Job" and not _needs_replacing(part.manifest(evidence.ns), last.obj):
        return "no immutable field had changed"
    is_back = any(c.key == part.key and c.revision > last.revision for c in evidence.changes)
    run = evidence.run_at(last.revision)
    is_cut_short = run.was_killed or run.exit_code is None
    return "" if is_back or is_cut_short else "it was neither replaced nor put back"


def _needs_replacing(manifest, live):
    if "data" in manifest:
        return manifest["data"] != live["data"]
    if manifest["kind"] == "Service" and "clusterIP" not in manifest["spec"]:
        return live["spec"]["clusterIP"] == "None"
    fixed = manifest["spec"].keys() & {"clusterIP", "serviceName"}
    return any(manifest["spec"][field] != live["spec"].get(field) for field in fixed)


def _why_stuck(objects, deletion):
    widgets = [obj for (kind, _), obj in objects.items() if kind == "Widget" and is_terminating(obj)]
    stuck = [obj["metadata"]["name"] for obj in widgets if obj["spec"]["finalizer"]]
    if stuck and ("Deployment", WIDGET_OPERATOR) not in objects:
        return f"no operator is left to remove the finalizer of {stuck}"
    return ""
