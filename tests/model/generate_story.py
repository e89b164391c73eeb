"""Makes a story from a seed. Pure."""

import random
from dataclasses import replace

from tests.model import generate_acts as some
from tests.model.generate_neighbour import with_neighbour
from tests.model.generate_releases import first_release, is_refusable, next_release
from tests.model.releases import LEVELS, UNNAMED, Release
from tests.model.story import AFTER, BEFORE, Act, Moment, Step

_NOTHING = Release("", ())


def generate(seed):
    lots = random.Random(seed)
    steps = _releases(lots, name=lots.choice((UNNAMED, UNNAMED, UNNAMED, "first")))
    if lots.random() < 0.45:
        steps = _with_uninstall(lots, steps)
    return with_neighbour(lots, steps) if lots.random() < 0.45 else steps


def _releases(lots, name):
    rolls_back = lots.random() < 0.5
    count = lots.choice((2, 3, 3) if rolls_back else (3, 3, 4))
    restored = lots.randrange(1, count) if lots.random() < 0.1 else None
    # From a rollback's target on, nothing may be refused. Or it would not be known where the rollback goes.
    undone = lots.randrange(1, count) if rolls_back else -1
    target = max(0, undone - lots.choice((1, 1, 2))) if rolls_back else -1
    steps, releases = [], []
    for number in range(count):
        is_last, earlier = number == count - 1, steps[-1].release if steps else _NOTHING
        is_safe = is_last or target <= number <= undone
        if steps:
            releases.append(
                next_release(lots, number, earlier, steps[-1].refusable, is_safe, number == undone)
            )
        else:
            releases.append(first_release(lots, name))
        release, is_undone = releases[-1], target < number <= undone
        step = _step(
            lots, release, earlier, is_safe, is_last and not is_undone, is_undone, number == restored
        )
        if (
            0 < target <= number <= undone
        ):  # So that there are older leftovers, which a rollback must not take.
            step = replace(step, flags=())
        if number == undone:
            steps += _rolled_back(lots, step, earlier, releases[target:])
            continue
        steps += _in_two(lots, step)
        if not (step.refusable or step.abandoned) and lots.random() < 0.1:
            steps.append(_step(lots, release, release, is_safe, is_last))
    return steps


def _step(lots, release, earlier, is_safe, is_last, is_undone=False, is_restored=False):
    command, is_update = lots.choice(("apply", "apply", "start")), bool(earlier.parts) and release != earlier
    flags = ["--prune"] * (is_last or lots.random() < 0.6)
    flags += ["--install-order=levels"] * (not earlier.parts and lots.random() < 0.5)
    moments = some.write_moments(lots, release, earlier)

    acts = some.protections(lots, release, earlier, moments, is_safe) if is_update and not is_undone else []
    refusable = {part.name for part in release.parts if is_update and is_refusable(part, earlier)}
    refusable |= {act.target.name for act in acts if release.part(act.target.name)}
    targets = [part for part in some.disturbable(release) if part.name not in refusable]
    if existing := [earlier.part(part.name) for part in targets if earlier.part(part.name)]:
        acts += [some.disturb(lots, BEFORE, lots.choice(existing)) for _ in range(lots.randint(0, 2))]
    if is_last and (plain := [p for p in existing if p.kind == "ConfigMap" and not p.traits]):
        acts.append(Act(BEFORE, "add_with_helm", lots.choice(plain)))
    acts += some.disturbances(lots, release, targets, moments, lots.randint(is_update, 1 + is_update))
    if command == "start":
        acts += [some.disturb(lots, AFTER, part) for part in lots.sample(targets, lots.randint(0, 1))]

    is_killed = False
    if is_restored:
        at_rest = command == "start" and not refusable and lots.random() < 0.7
        acts.append(Act(AFTER if at_rest else moments[-1], "restore"))
    elif command == "start" and not refusable and lots.random() < 0.5:
        acts += some.pause(lots, targets, moments)
    elif is_killed := bool(moments) and lots.random() < 0.35:
        acts.append(Act(some.kill_moment(lots, release, earlier, moments), "kill"))
    abandoned = is_killed and is_update and not is_safe and lots.random() < 0.3
    return Step(release, command, tuple(flags), tuple(acts), frozenset(refusable), abandoned)


def _in_two(lots, step):
    """Sometimes the user first applies a part of the release."""
    if step.refusable or step.has("restore") or lots.random() > 0.2:
        return [step]
    first = _until(lots, replace(step, abandoned=False))
    later = [act for act in step.acts if act not in first.acts]
    return [first, replace(step, acts=tuple(later))]


def _until(lots, step):
    level = lots.choice(LEVELS[:-1])

    def is_reached(moment):
        part = step.release.part(moment.subject)
        return moment == BEFORE or moment.kind == "write" or (part and part.level <= level)

    acts = tuple(act for act in step.acts if is_reached(act.moment) and act.verb != "cvo_pause")
    return replace(step, command="apply", until=level, acts=acts)


def _rolled_back(lots, step, earlier, releases):
    """`releases` go from the target to the one that is rolled back."""
    step = _ended(lots, step, earlier)
    target, undone = releases[0], releases[-1]
    moments = [
        each for each in some.write_moments(lots, target, undone) if not each.subject.startswith("job")
    ]
    added = {p.name: p for later in releases[1:] for p in later.parts if not target.part(p.name)}
    acts = some.protect_some(lots, added.values())
    acts += some.disturbances(lots, target, some.disturbable(target), moments, lots.randint(0, 2))
    names_target = len(releases) > 2
    if lots.random() < 0.4:
        pruned = [Moment("deleted", name) for name in added]
        moment = lots.choice((some.kill_moment(lots, target, undone, moments), *pruned))
        acts.append(Act(moment, "kill"))
        # It may have ended by then, and the same command without --to would be a new rollback.
        names_target |= step.stays or moment.kind == "write"
    flags = (f"--to={target.version}",) * names_target
    return [step, Step(target, "rollback", flags, tuple(acts), is_request=step.stays)]


def _ended(lots, step, earlier):
    """The update completes, or is left in one of the ways in which updates fail."""
    if step.has("restore"):
        return step
    moments = some.write_moments(lots, step.release, earlier)
    waits = [moment for moment in moments if moment.kind == "waiting"]
    jobs = [moment for moment in waits if step.release.part(moment.subject).kind == "Job"]
    if step.has("cvo_pause"):
        return replace(step, stays=True, abandoned=lots.random() < 0.6)
    way = lots.choice(
        ("complete", "complete", "kill", "until", *["give_up"] * 3 * bool(waits), *["fail"] * 3 * bool(jobs))
    )
    if way in ("complete", "give_up") and lots.random() < 0.6:
        step = replace(step, command="start", stays=True)
    if way == "complete":
        return step
    acts = [act for act in step.acts if act.verb != "kill"]
    if way == "until":
        return _until(lots, step)
    moment = lots.choice({"kill": moments, "give_up": waits, "fail": jobs}[way])
    if way == "fail":
        acts = [act for act in acts if act.moment != moment]
        return replace(
            step,
            command="apply",
            acts=(*acts, Act(moment, way, step.release.part(moment.subject))),
            abandoned=True,
        )
    return replace(step, acts=(*acts, Act(moment, way)), abandoned=True)


def _with_uninstall(lots, steps):
    """Sometimes of a release that was killed half-way."""
    last = steps[-1]
    kills = [act for act in last.acts if act.verb == "kill" and act.moment.kind != "write"]
    if kills and last.command != "rollback" and lots.random() < 0.5:
        last = replace(last, abandoned=True)
    parts = [part for part in last.release.parts if not part.has("delete")]
    acts = some.protect_some(lots, parts)
    if lots.random() < 0.5:
        moments = (Moment("deleted", lots.choice(parts).name), Moment("write", lots.randint(1, 20)))
        acts.append(Act(lots.choice(moments), "kill"))
    return [*steps[:-1], last, Step(last.release, "uninstall", ("--yes",), tuple(acts))]
