"""Adds a second release to a story. It shares the Namespace and the CRD with the first. Pure."""

from dataclasses import replace

from tests.model.releases import LEVELS, NEIGHBOURS, UNNAMED, Part, Release, level_marker
from tests.model.story import Step


def with_neighbour(lots, steps):
    first = steps[0].release.name
    name = "second" if first == UNNAMED or lots.random() < 0.5 else UNNAMED
    # A restore would undo a run beside it.
    free = [n for n, step in enumerate(steps) if not step.has("restore")]
    places = sorted(lots.sample(free, min(len(free), lots.randint(2, 3))))
    steps, release = list(steps), None
    for number, place in enumerate(places):
        if number and place == places[-1] and steps[place].command != "uninstall" and lots.random() < 0.4:
            beside = Step(release, "uninstall", ("--yes",))
        elif number and place and lots.random() < 0.35 and steps[place].command != "uninstall":
            beside = _claim(release, level_marker(lots.choice(LEVELS), 9), f"2.0.{number}")
        else:
            beside = Step(release := _release(number, name), "apply", ("--prune",))
        steps[place] = replace(steps[place], beside=beside)
    place = places[0] + 1
    if (
        place < len(steps)
        and steps[place].command in ("apply", "start", "rollback")
        and not steps[place].is_request
        and lots.random() < 0.4
    ):
        steps.insert(place, _claim(steps[place - 1].release, _release(9, name).parts[0], "1.0.9"))
    return steps


def _release(number, name):
    """Each one changes three objects, adds one and drops one."""
    parts = (
        Part("ConfigMap", f"{NEIGHBOURS}settings", 10, revision=number),
        Part("Deployment", f"{NEIGHBOURS}server", 20, traits=frozenset({"slow"}), revision=number),
        Part("Widget", f"{NEIGHBOURS}widget", 30, revision=number),
        Part("Secret", f"{NEIGHBOURS}only-in-{number}", 30),
    )
    return Release(f"2.0.{number}", parts, name)


def _claim(release, part, version):
    """With nothing else in it that could be refused."""
    own = (each for each in release.parts if each.component == "marker" or release.is_neighbour)
    return Step(Release(version, (*own, part), release.name), "apply", claims=part)
