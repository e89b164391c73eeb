"""Judges whether each of two releases keeps to its own. Pure."""

from tests.model.releases import GROUP, NEIGHBOURS, UNNAMED

_STATE = ("clusterversions", "leases")


def trespasses(evidence, step, since):
    release, shared = step.release, (evidence.ns, f"widgets.{GROUP}")
    for write in evidence.manifest_writes():
        if step.claims:
            yield f"it claims {step.claims.name}, and still sent {write}"
        elif write.name not in shared and write.name.startswith(NEIGHBOURS) != release.is_neighbour:
            yield f"release {release.name} sent {write}, which is the other release's"
    for write in evidence.writes:
        if write.plural in _STATE and write.name != release.name:
            yield f"release {release.name} sent {write}, which is the other release's"


def wrong_managers(evidence, step, since):
    """Only a release's own field manager may be on its objects."""
    release = step.release
    own = "cvo" if release.name == UNNAMED else f"cvo-release-{release.name}"
    keys = {part.key for part in release.parts if part != step.claims}
    for change in evidence.changes:
        if change.revision > since and change.key in keys:
            entries = change.obj["metadata"].get("managedFields", ())
            managers = {entry["manager"] for entry in entries}
            if wrong := {m for m in managers if m == "cvo" or m.startswith("cvo-release-")} - {own}:
                yield f"{' '.join(change.key)} of release {release.name} has the field managers {wrong}"
                keys.discard(change.key)


def false_refusal(step, run, stderr, owner):
    """The run of a release that claims an object of `owner` has ended."""
    if run.exit_code != 3:
        yield f"it claims {step.claims.name}, and exited {run.exit_code}, not 3"
    elif not all(word in f"{run.events}{stderr}" for word in (step.claims.name, owner)):
        yield f"the refusal does not name {step.claims.name} and its owner, {owner}"
