"""Names what a story has in it, so that a few seeds can be chosen to meet everything. Pure."""

from tests.model.releases import UNNAMED, WIDGET_OPERATOR
from tests.model.story import Moment


def features(steps):
    found = {
        name for earlier, step in zip([None, *steps], steps, strict=False) for name in _of(earlier, step)
    }
    beside = [step.beside.command for step in steps if step.beside]
    if beside and ("uninstall" in beside or "uninstall" in found):
        found.add("uninstall of one of two releases")
    for number, step in enumerate(steps):
        dropped = [
            part for part in steps[0].release.parts if not step.release.part(part.name) and not part.traits
        ]
        if step.command == "rollback" and dropped and not any("--prune" in s.flags for s in steps[1:number]):
            found.add("rollback with older leftovers")
    return found


def _of(earlier, step):
    release, command = step.release, "rollback request" if step.is_request else step.command
    dropped = [act for act in step.acts if act.target and not release.part(act.target.name)]
    has_finalizer = release.part(WIDGET_OPERATOR) and any(part.has("finalizer") for part in release.parts)
    killed = "rollout" if step.command in ("apply", "start") else step.command
    found = {
        command: True,
        f"{killed} killed": step.has("kill"),
        "restore": step.has("restore"),
        "edit at a gate": any(
            act.verb in ("edit", "undo") and act.moment == Moment("waiting", act.target.name)
            for act in step.acts
        ),
        "prune of a protected object": "--prune" in step.flags and dropped,
        "until": step.until,
        "pause": step.has("cvo_pause"),
        "restart in a pause": step.has("restart"),
        "rollback of a failed update": step.command == "rollback" and (earlier.abandoned or earlier.until),
        "rollback of a completed update": step.command == "rollback"
        and not (earlier.abandoned or earlier.until),
        "rollback that prunes": step.command == "rollback" and _adds_for_good(earlier, step),
        "uninstall of an operator": command == "uninstall" and has_finalizer,
        "two releases": step.beside,
        "named first release": release.name != UNNAMED,
        "claim": step.claims or (step.beside and step.beside.claims),
    }
    return [name for name, is_there in found.items() if is_there]


def _adds_for_good(update, rollback):
    """Whether the update is sure to create an object that nothing keeps the rollback from deleting."""
    touched = {act.target.name for act in (*update.acts, *rollback.acts) if act.target}
    added = [part for part in update.release.parts if not rollback.release.part(part.name)]
    plain = [part for part in added if not part.has("keep", "claims", "short-ttl", "delete")]
    is_whole = not (update.abandoned or update.until or update.claims)
    return is_whole and any(part.name not in touched for part in plain)
