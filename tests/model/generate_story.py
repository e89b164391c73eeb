"""Makes a story from a seed. Pure."""

import random

from tests.model.generate_releases import first_release, is_refusable, is_replaced, next_release
from tests.model.releases import WIDGET_OPERATOR, Release
from tests.model.story import AFTER, BEFORE, Act, Moment, Step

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


def generate(seed):
    lots = random.Random(seed)
    count = lots.choice((3, 3, 4))
    restored = lots.randrange(1, count) if lots.random() < 0.1 else None
    steps = [_step(lots, first_release(lots), Release("", ()), is_last=False, is_restored=False)]
    for number in range(1, count):
        last, is_last = steps[-1], number == count - 1
        release = next_release(lots, number, last.release, last.refusable, is_last)
        steps.append(step := _step(lots, release, last.release, is_last, number == restored))
        if not (step.refusable or step.abandoned) and lots.random() < 0.15:
            steps.append(_step(lots, release, release, is_last, is_restored=False))
    return steps


def _step(lots, release, earlier, is_last, is_restored):
    command, is_update = lots.choice(("apply", "apply", "start")), bool(earlier.parts) and release != earlier
    flags = ["--prune"] * (is_last or lots.random() < 0.6)
    flags += ["--install-order=levels"] * (not earlier.parts and lots.random() < 0.5)
    targets = [p for p in release.parts if p.component in ("a", "b") and not p.has("delete")]
    moments = _moments(lots, release, earlier)

    acts = _protections(lots, release, earlier, moments, is_last) if is_update else []
    refusable = {part.name for part in release.parts if is_update and is_refusable(part, earlier)}
    refusable |= {act.target.name for act in acts if release.part(act.target.name)}
    targets = [part for part in targets if part.name not in refusable]
    if existing := [earlier.part(part.name) for part in targets if earlier.part(part.name)]:
        acts += [_disturb(lots, BEFORE, lots.choice(existing)) for _ in range(lots.randint(0, 2))]
    if is_last and (plain := [p for p in existing if p.kind == "ConfigMap" and not p.traits]):
        acts.append(Act(BEFORE, "add_with_helm", lots.choice(plain)))
    acts += _disturbances(lots, release, targets, moments, lots.randint(is_update, 1 + is_update))
    if command == "start":
        acts += [_disturb(lots, AFTER, part) for part in lots.sample(targets, lots.randint(0, 1))]

    is_killed = bool(moments) and not is_restored and lots.random() < 0.35
    if is_killed:
        acts.append(Act(_kill_moment(lots, release, earlier, moments), "kill"))
    if is_restored:
        at_rest = command == "start" and not refusable and lots.random() < 0.7
        acts.append(Act(AFTER if at_rest else moments[-1], "restore"))
    abandoned = is_killed and is_update and not is_last and lots.random() < 0.3
    return Step(release, command, tuple(flags), tuple(acts), frozenset(refusable), abandoned)


def _moments(lots, release, earlier):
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


def _disturb(lots, moment, part):
    verbs = _DISTURBANCES[part.kind]
    if part.kind == "Job" and moment == Moment("waiting", part.name):
        verbs = ("delete", "fail", "fail")
    if part.has("slow") and moment != AFTER:  # A pause would end the wait that another act relies on.
        verbs = [verb for verb in verbs if verb != "pause"]
    return Act(moment, lots.choice(verbs), part)


def _disturbances(lots, release, targets, moments, count):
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
        acts.append(_disturb(lots, moment, part))
    return acts


def _protections(lots, release, earlier, moments, is_last):
    """Gives cvo a reason to keep some of the objects that it is about to delete."""
    acts = []
    for before in earlier.parts:
        part = release.part(before.name)
        if before.name == WIDGET_OPERATOR or before.kind == "Job" or before.has("delete"):
            continue
        if part is None and lots.random() < 0.6:
            verbs = _PROTECTIONS + ("replace",) * (before.kind in ("ConfigMap", "Secret"))
            acts.append(Act(lots.choice((BEFORE, lots.choice(moments))), lots.choice(verbs), before))
        elif part and (part.has("delete") or is_replaced(part, earlier)) and not is_last:
            sooner = [moment for moment in moments if release.part(moment.subject).level < part.level]
            if lots.random() < 0.3:
                acts.append(Act(lots.choice((BEFORE, *sooner[:1])), lots.choice(_PROTECTIONS), before))
    return acts


def _kill_moment(lots, release, earlier, moments):
    """Most often while a Job runs, or between a deletion and the replacement."""
    jobs = [moment for moment in moments if release.part(moment.subject).kind == "Job"]
    replaced = [Moment("deleted", part.name) for part in release.parts if is_replaced(part, earlier)]
    return lots.choice((*jobs, *jobs, *replaced, moments[0], Moment("write", lots.randint(1, 20))))
