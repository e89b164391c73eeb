"""Chooses what others do around a release, and when. Pure."""

from tests.model.generate_releases import is_replaced
from tests.model.releases import WIDGET_OPERATOR
from tests.model.story import AFTER, BEFORE, PAUSED, Act, Moment

_DISTURBANCES = {
    "ConfigMap": ("edit", "edit", "delete", "replace", "add_by_hand", "fill_in"),
    "Secret": ("edit", "delete", "replace", "fill_in"),
    "Service": ("edit", "delete", "fill_in"),
    "Deployment": ("undo", "undo", "undo", "edit", "edit", "delete", "replace", "autoscale", "pause"),
    "StatefulSet": ("edit", "delete", "add_by_hand"),
    "Job": ("delete",),
    "Widget": ("edit", "delete", "fill_in"),
    "ClusterOperator": ("delete",),
}
_PROTECTIONS = (
    *("take_with_helm", "take_with_flux", "take_with_argo", "take_with_applier"),
    *("mark_to_keep", "attach_claim", "attach_claim"),
)


def disturbable(release):
    return [part for part in release.parts if part.component in ("a", "b") and not part.has("delete")]


def write_moments(lots, release, earlier):
    """Only the objects that the rollout is sure to write, in a random order."""
    moments = []
    for part in release.parts if release != earlier else ():
        before = earlier.part(part.name)
        runs_again = part.kind == "Job" and part.has("recreate")
        if not part.has("delete") and (not before or runs_again or part != before):
            waits = part.has("slow") and not (before and part.has("create-only"))
            moments.append(Moment("waiting" if waits else "written", part.name))
    lots.shuffle(moments)
    return moments


def disturb(lots, moment, part):
    verbs = _DISTURBANCES[part.kind]
    if part.kind == "Job" and moment == Moment("waiting", part.name):
        verbs = ("delete", "fail", "fail")
    if part.has("slow") and moment != AFTER:  # A pause would end the wait that another act relies on.
        verbs = [verb for verb in verbs if verb != "pause"]
    return Act(moment, lots.choice(verbs), part)


def disturbances(lots, release, targets, moments, count):
    """Acts during the rollout, each on another object. They aim mostly at a gate that is open or waits."""
    acts, targets = [], list(targets)
    for _ in range(count):
        weights = [{"Deployment": 5, "Job": 3}.get(part.kind, 1) for part in targets]
        if not (moments and targets):
            break
        targets.remove(part := lots.choices(targets, weights)[0])
        own = [moment for moment in moments if moment.subject == part.name]
        later = [moment for moment in moments if release.part(moment.subject).level > part.level]
        moment = lots.choice((own if lots.random() < 0.6 else later) or later or moments)
        acts.append(disturb(lots, moment, part))
    return acts


def protections(lots, release, earlier, moments, is_safe):
    """Gives cvo a reason to keep some of the objects that it is about to delete."""
    acts = []
    for before in earlier.parts:
        part = release.part(before.name)
        if before.name == WIDGET_OPERATOR or before.kind == "Job" or before.has("delete"):
            continue
        if part is None and lots.random() < 0.6:
            verbs = _PROTECTIONS + ("replace",) * (before.kind in ("ConfigMap", "Secret"))
            acts.append(Act(lots.choice((BEFORE, lots.choice(moments))), lots.choice(verbs), before))
        elif part and (part.has("delete") or is_replaced(part, earlier)) and not is_safe:
            sooner = [moment for moment in moments if release.part(moment.subject).level < part.level]
            if lots.random() < 0.3:
                acts.append(Act(lots.choice((BEFORE, *sooner[:1])), lots.choice(_PROTECTIONS), before))
    return acts


def kill_moment(lots, release, earlier, moments):
    """Most often while a Job runs, or between a deletion and the replacement."""
    jobs = [moment for moment in moments if release.part(moment.subject).kind == "Job"]
    replaced = [Moment("deleted", part.name) for part in release.parts if is_replaced(part, earlier)]
    return lots.choice((*jobs, *jobs, *replaced, moments[0], Moment("write", lots.randint(1, 20))))


def protect_some(lots, parts):
    """Before a rollback or an uninstall, which would delete them."""
    parts = [p for p in parts if p.component in ("a", "b") and p.kind not in ("Job", "ClusterOperator")]
    return [Act(BEFORE, lots.choice(_PROTECTIONS), part) for part in parts if lots.random() < 0.25]


def pause(lots, targets, moments):
    """`cvo pause` during the rollout or after it, and what happens until `cvo resume`."""
    waits = [moment for moment in moments if moment.kind == "waiting"]
    moment = lots.choice((*waits, *moments[:2], AFTER, AFTER))
    drifting = [p for p in targets if p.kind not in ("Job", "ClusterOperator") and not p.has("create-only")]
    acts = [
        Act(PAUSED, lots.choice(("edit", "delete")), part)
        for part in lots.sample(drifting, len(drifting))[:2]
    ]
    return [Act(moment, "cvo_pause"), *acts, *[Act(PAUSED, "restart")] * (lots.random() < 0.5)]
